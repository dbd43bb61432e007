/*
 * call.h
 *		What the SQL functions share: taking arguments and returning rows.
 */
#ifndef HC_CALL_H
#define HC_CALL_H

#include "fmgr.h"

#include "rows.h"

extern Datum hc_required_arg(FunctionCallInfo fcinfo, int position, const char *name);
extern ArrayType *hc_optional_array_arg(FunctionCallInfo fcinfo, int position);
extern int64 hc_duration_arg(FunctionCallInfo fcinfo, int position, const char *name);
extern Oid hc_rowtype_arg(FunctionCallInfo fcinfo);
extern HcTable *hc_owned_table_arg(FunctionCallInfo fcinfo);
extern void hc_key_arg(FunctionCallInfo fcinfo, int position, const HcTable *table, HcKeys *key);
extern void hc_keys_arg(FunctionCallInfo fcinfo, int position, const HcTable *table, HcKeys *keys);

extern Datum hc_return_rows(FunctionCallInfo fcinfo, HcRead *read, const HcKeys *keys);
extern Datum hc_call_under_one_snapshot(PGFunction function, FunctionCallInfo fcinfo);
extern void hc_text_begin(StringInfo out);
extern Datum hc_text_end(StringInfo out);

extern void hc_require_own_key_type(const HcKeys *keys);
extern void hc_require_owner(Oid relid);
extern void hc_require_superuser(const char *action);

#endif
