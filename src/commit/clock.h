/*
 * clock.h
 *		The shared clock, and what a snapshot has seen of it.
 */
#ifndef HC_CLOCK_H
#define HC_CLOCK_H

#include "access/transam.h"
#include "utils/snapshot.h"

#include "base.h"

extern void hc_clock_request(void);
extern HcTick hc_clock_now(void);
extern HcTick hc_clock_horizon(Snapshot snapshot);
extern void hc_clock_forget_snapshots(void);

extern bool hc_snapshot_sees(Snapshot snapshot, TransactionId top_xid);
extern bool hc_xid_is_ancient(FullTransactionId xid);
extern bool hc_xid_has_been_replayed(FullTransactionId full_xid);

/* These need hc_lock.  Make a change with the next tick first, then publish the tick. */
extern HcTick hc_clock_next(void);
extern void hc_clock_publish(void);
extern void hc_clock_publish_commit(FullTransactionId xid, HcTick implied);

#endif
