/*
 * list.h
 *		Reading pages and totals of lists, through the cache.
 */
#ifndef HC_LIST_H
#define HC_LIST_H

#include "list/definition.h"
#include "list/value.h"
#include "rows.h"

/* One page of either kind of list, and how its items lead to rows. */
typedef struct HcPage
{
	HcSlice slice;
	HcListView view; /* the items of the slice, and the total if it was asked for */
	const HcLayout *item;
	int key_positions[INDEX_MAX_KEYS];

	/* The list to read the rows from, where a key might lead to others as well; or NULL. */
	HcList *source;
	HcArgument *filter;
} HcPage;

extern void hc_list_request(void);

/* "link" is NULL if the slice has no items. */
extern void hc_list_read(HcRead *read, Oid index, const HcLink *link, const HcArgument *filter,
						 HcPage *page);
extern bool hc_list_probe(HcRead *read, Oid index, const HcLink *link, const HcArgument *filter,
						  HcPage *page);

extern bool hc_list_preload(HcRead *read, HcList *list, const HcArgument *filter,
							const HcSlice *slice, HcName *name);
extern bool hc_list_peek(HcRead *read, HcList *list, const HcArgument *filter, HcListView *view);
extern bool hc_list_entry_is_current(HcEntry *entry);

/* From page.c. */
extern HcSlice hc_slice_of_page(int page, int per_page, bool with_total);
extern void hc_page_argument(const HcPage *page, int position, const HcLayout *key,
							 HcArgument *argument);
extern void hc_page_keys(const HcPage *page, const HcLayout *key, HcKeys *keys);
extern void hc_page_keys_to_read(const HcPage *page, const HcTable *table,
								 const HcProjection *projection, HcKeys *keys);
extern void hc_page_begin_json(const HcPage *page, StringInfo out);
extern void hc_page_append_json(const HcPage *page, HcRead *rows, HcForm *form, StringInfo out);

#endif
