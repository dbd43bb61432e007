/*
 * layout.h
 *		Values of a few columns as one string of bytes: keys, filters and list items.
 */
#ifndef HC_LAYOUT_H
#define HC_LAYOUT_H

#include "executor/tuptable.h"
#include "fmgr.h"
#include "lib/stringinfo.h"

#include "base.h"

typedef struct HcColumn
{
	AttrNumber attno; /* 0 for an expression */
	Oid type;		  /* never a domain */
	Oid collation;
	Oid equality; /* operator; may be invalid if never compared */
	int16 typlen;
	bool byval;
	bool bitwise;  /* equal values have equal bytes */
	FmgrInfo hash; /* unless bitwise; fn_oid is invalid if there is none */
} HcColumn;

typedef struct HcLayout
{
	int count;
	HcColumn *columns;
} HcLayout;

extern void hc_column_init(HcColumn *column, AttrNumber attno, Oid type, Oid collation,
						   Oid equality);
extern Oid hc_opclass_operator(Oid opclass, int strategy);
extern void hc_layout_of_index(HcLayout *layout, HeapTuple index_row, const Oid *types);
extern bool hc_layout_is_hashable(const HcLayout *layout);
extern uint32 hc_layout_signature(const HcLayout *layout);

extern void hc_pack(const HcLayout *layout, const Datum *values, const bool *nulls, StringInfo out);
extern void hc_unpack(const HcLayout *layout, const char *data, int len, Datum *values,
					  bool *nulls);
extern void hc_key_of_slot(const HcLayout *key, TupleTableSlot *slot, Datum *values);
extern uint32 hc_key_hash(const HcLayout *layout, const Datum *values);
extern HcKey hc_key_make(const HcLayout *layout, const Datum *values, uint64 *word);
extern char *hc_key_to_text(const HcLayout *layout, const Datum *values);
extern TupleDesc hc_layout_record(const HcLayout *layout);

#endif
