/*
 * json.h
 *		Rows as JSON.
 */
#ifndef HC_JSON_H
#define HC_JSON_H

#include "rows.h"

/* "columns" is NULL for all.  Asking again for a known form needs no transaction. */
extern HcForm *hc_json_form(HcTable *table, ArrayType *columns);
extern void hc_json_append_rows(HcRead *read, HcForm *form, const HcKeys *keys, StringInfo out);

#endif
