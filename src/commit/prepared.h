/*
 * prepared.h
 *		Transactions that commit with no callback: prepared ones, and those of
 *		an earlier life of the server.
 */
#ifndef HC_PREPARED_H
#define HC_PREPARED_H

#include "access/transam.h"
#include "nodes/pg_list.h"
#include "utils/snapshot.h"

extern void hc_prepared_request(void);

extern void hc_prepared_mark(FullTransactionId xid, Oid database, const List *relids, bool renames);
extern bool hc_prepared_touches(Oid relid);
extern bool hc_prepared_settle(void);
extern void hc_prepared_rouse_followers(void);

extern void hc_barrier_raise(void);
extern bool hc_barrier_admits_in(Oid database, Snapshot snapshot);
extern bool hc_barrier_admits(Snapshot snapshot);
extern bool hc_barrier_has_lost_straggler(void);

#endif
