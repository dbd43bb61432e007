/*
 * tuple.h
 *		Rows in the form that the cache keeps: minimal tuples with every column
 *		of the table, and none out of line.
 */
#ifndef HC_TUPLE_H
#define HC_TUPLE_H

#include "executor/tuptable.h"
#include "nodes/bitmapset.h"

#include "base.h"

extern HcBytes hc_tuple_from_slot(TupleDesc desc, TupleTableSlot *slot, const Bitmapset *columns);
extern HcBytes hc_tuple_from_result(TupleDesc desc, TupleTableSlot *slot, int first,
									const Bitmapset *columns);
extern HeapTupleData hc_tuple_as_heap(HcBytes tuple);
extern void hc_tuple_deform(TupleDesc desc, HcBytes tuple, Datum *values, bool *nulls);

#endif
