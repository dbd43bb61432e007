/*
 * watch.h
 *		The trigger that registers a table, and its options.
 */
#ifndef HC_WATCH_H
#define HC_WATCH_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

#define HC_MAX_TTL (36525 * USECS_PER_DAY)

typedef struct HcWatch
{
	bool attempted;		 /* some trigger calls hotcache.sync() */
	Oid trigger;		 /* the one that counts, if any does */
	TransactionId xmin;	 /* of its catalog row */
	const char *problem; /* if none does: why, and what to do */
	int64 ttl;			 /* in microseconds; 0 for none */
	bool replicate;
} HcWatch;

extern char *hc_function_symbol(Oid function);
extern char *hc_quoted_table_name(Oid relid);

extern HcWatch hc_watch_inspect(Oid relid);
extern List *hc_watched_tables(void);
extern bool hc_watch_ever_attempted(Oid relid);
extern bool hc_watch_ever_replicated(Oid relid);

extern void hc_watch_attach(Oid relid, int64 ttl, bool replicate);
extern void hc_watch_detach(Oid relid);
extern void hc_watch_promote(Oid relid);

#endif
