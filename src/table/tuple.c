/*
 * tuple.c
 *		Rows in the form that the cache keeps.
 *
 * Values stay compressed, as they are on disk, but outlive their TOAST rows.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/htup_details.h"

#include "compat.h"
#include "table/tuple.h"

/* Overwrites out-of-line values with their contents. */
static HcBytes
form_tuple(TupleDesc desc, Datum *values, bool *nulls)
{
	for (int i = 0; i < desc->natts; i++)
		if (!nulls[i] && TupleDescAttr(desc, i)->attlen == -1 &&
			VARATT_IS_EXTERNAL(DatumGetPointer(values[i])))
			values[i] = PointerGetDatum(
				detoast_external_attr((struct varlena *) DatumGetPointer(values[i])));

	MinimalTuple tuple = hc_form_minimal_tuple(desc, values, nulls);

	return (HcBytes){(char *) tuple, (int) tuple->t_len};
}

/* Columns that are not asked for become NULL, so their TOAST rows are never read. */
HcBytes
hc_tuple_from_slot(TupleDesc desc, TupleTableSlot *slot, const Bitmapset *columns)
{
	Datum values[MaxHeapAttributeNumber];
	bool nulls[MaxHeapAttributeNumber];

	slot_getallattrs(slot);
	for (int i = 0; i < desc->natts; i++)
	{
		values[i] = slot->tts_values[i];
		nulls[i] = slot->tts_isnull[i] || !bms_is_member(i + 1, columns);
	}
	return form_tuple(desc, values, nulls);
}

/* From a query's result, which has these columns of the table in order from position "first" on. */
HcBytes
hc_tuple_from_result(TupleDesc desc, TupleTableSlot *slot, int first, const Bitmapset *columns)
{
	Datum values[MaxHeapAttributeNumber];
	bool nulls[MaxHeapAttributeNumber];

	slot_getallattrs(slot);
	memset(nulls, true, desc->natts);
	for (int attno = -1, i = first; (attno = bms_next_member(columns, attno)) >= 0; i++)
	{
		values[attno - 1] = slot->tts_values[i];
		nulls[attno - 1] = slot->tts_isnull[i];
	}
	return form_tuple(desc, values, nulls);
}

/* Only t_len and what follows the offset may be read, as for a slot that holds a minimal tuple. */
HeapTupleData
hc_tuple_as_heap(HcBytes tuple)
{
	return (HeapTupleData){.t_len = tuple.len + MINIMAL_TUPLE_OFFSET,
						   .t_data = (HeapTupleHeader) (tuple.data - MINIMAL_TUPLE_OFFSET)};
}

/* The values point into the tuple. */
void
hc_tuple_deform(TupleDesc desc, HcBytes tuple, Datum *values, bool *nulls)
{
	HeapTupleData heap = hc_tuple_as_heap(tuple);

	heap_deform_tuple(&heap, desc, values, nulls);
}
