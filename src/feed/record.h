/*
 * record.h
 *		The writer's side of the change feed.
 */
#ifndef HC_FEED_RECORD_H
#define HC_FEED_RECORD_H

#include "nodes/pg_list.h"

extern void hc_feed_prepare(List *targets);
extern void hc_feed_note_renaming(void);
extern bool hc_feed_names_change(List *targets);
extern void hc_feed_forget(void);

/* These need hc_lock, and then hc_queue_wake. */
extern void hc_feed_commit(void);
extern void hc_feed_flush(Oid database, Oid relid);

#endif
