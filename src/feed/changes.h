/*
 * changes.h
 *		The follower's side of the change feed.
 *
 *		hc_queue_want() in _PG_init;  hc_queue_follow();
 *		whenever the latch is set:
 *			while (hc_changes_are_pending())
 *				in a transaction: hc_changes_read(), then hc_changes_message()
 */
#ifndef HC_FEED_CHANGES_H
#define HC_FEED_CHANGES_H

#include "nodes/pg_list.h"

#include "feed/queue.h"

#define HC_FEED_CHANNEL "hotcache:changes"

/* All text here is UTF-8. */
typedef struct HcChangedKey
{
	uint32 hash; /* as in HcKey, and so the same for every spelling */
	char *text;	 /* as GET takes it: public.blogs:42 */
} HcChangedKey;

/* A change to a partition is also one to each of its ancestors. */
typedef struct HcChangedTable
{
	Oid relid;
	char *name; /* qualified and quoted */
	bool whole; /* any row may have changed, and there are no keys */
	List *keys; /* HcChangedKeys, each once */
} HcChangedTable;

/* Of some whole transactions; possibly of none. */
typedef struct HcChanges
{
	bool everything;	/* any row of any table may have changed, and no table is listed */
	List *tables;		/* HcChangedTables, each once */
	TimestampTz oldest; /* when the first was committed, if known; else DT_NOEND */
} HcChanges;

typedef bool (*HcTableFilter)(Oid relid, void *arg);

extern bool hc_changes_are_pending(void);
extern HcChanges hc_changes_read(void);
extern char *hc_changes_table_name(Oid relid);
extern char *hc_changes_message(const HcChanges *changes, uint64 seq, HcTableFilter filter,
								void *arg);

#endif
