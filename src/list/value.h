/*
 * value.h
 *		The value of a list's entry: a head of sorted items, a total, and a log.
 */
#ifndef HC_VALUE_H
#define HC_VALUE_H

#include "gate.h"

/* Pages that reach past this many items are read from the table. */
#define HC_MAX_HEAD 10000

#define HC_UNKNOWN_TOTAL (-1)
#define HC_NO_LOADER (-1)

/* The part of a list that a caller wants. */
typedef struct HcSlice
{
	int64 offset;
	int limit; /* 0 for no items */
	bool with_total;
} HcSlice;

typedef struct HcListEdit
{
	HcBytes item;
	int sign; /* 1 if it joins the list, -1 if it leaves */
} HcListEdit;

/* A private copy of part of a list. */
typedef struct HcListView
{
	int64 total;
	bool complete; /* no item follows those here */
	int64 first;   /* the position of items[0] in the list */
	int count;
	HcBytes *items;
	int wanted;			 /* how long a head readers have asked for */
	TimestampTz read_at; /* of a query: a time at or after which it was right */

	/* Set by hc_list_value_read. */
	List *corrections; /* HcListEdits that bring it to the reader's snapshot */
	bool should_fold;
	uint32 generation;
	int loader;
} HcListView;

extern void hc_list_value_read(HcEntry *entry, const HcRead *read, const HcSlice *slice,
							   HcListView *view);
extern HcSlice hc_list_value_extent(HcEntry *entry);
extern bool hc_list_view_covers(const HcListView *view, const HcSlice *slice);
extern void hc_list_view_cut(HcListView *view, const HcSlice *slice);
extern void hc_list_view_append(HcListView *view, HcBytes item);
extern int hc_list_head_for(const HcSlice *slice, int smallest);

/* These need hc_lock. */
extern HcEntry *hc_list_value_create(const HcName *name, HcKind kind, HcTick tick,
									 const HcListView *view, TimestampTz expiry);
extern void hc_list_value_rewrite(const HcName *name, const HcRead *read, const HcListView *view);
extern void hc_list_value_log(const HcName *name, const HcListEdit *edit, HcTick tick,
							  TransactionId xid);
extern int *hc_list_value_loader(HcEntry *entry);
extern uint32 hc_list_value_generation(HcEntry *entry);

#endif
