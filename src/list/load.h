/*
 * load.h
 *		Reading a list from its table.
 */
#ifndef HC_LOAD_H
#define HC_LOAD_H

#include "list/definition.h"
#include "list/value.h"
#include "table/argument.h"

extern void hc_list_load_items(HcList *list, const HcArgument *filter, int64 offset, int limit,
							   HcListView *view);
extern HcListView hc_list_load_rows(HcList *list, const HcArgument *filter, const HcSlice *slice,
									const Bitmapset *columns);
extern void hc_list_load_total(HcList *list, const HcArgument *filter, HcListView *view);

/* An HcRowCallback's part: appends the slot's leading columns as an item. */
extern void hc_list_view_append_slot(HcListView *view, const HcLayout *item, TupleTableSlot *slot,
									 StringInfo buffer);

#endif
