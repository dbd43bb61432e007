/*
 * fence.h
 *		Warnings of commits that may be visible but are not yet applied.
 */
#ifndef HC_FENCE_H
#define HC_FENCE_H

#include "utils/snapshot.h"

#include "base.h"

extern void hc_fence_request(void);

/* For readers; these take no lock.  A NULL snapshot stands for the latest state. */
extern bool hc_fence_matters_to_key(Snapshot snapshot, int slot, uint32 key_hash);
extern bool hc_fence_matters_to_table(Snapshot snapshot, int slot);
extern void hc_stripe_prefetch(int slot, uint32 key_hash);

/* The rest need hc_lock. */
extern HcTick hc_stripe_tick(int slot, uint32 key_hash);
extern void hc_stripe_set_tick(int slot, uint32 key_hash, HcTick tick);

extern void hc_fence_announce(TransactionId xid, int slot);
extern HcTick hc_fence_announced_at(void);
extern void hc_fence_withdraw(void);
extern bool hc_fence_unslotted_before(HcTick tick);

extern void hc_fence_raise(int slot, uint32 key_hash);
extern bool hc_fence_is_uncontested(int slot, uint32 key_hash);
extern void hc_fence_lift(int slot, uint32 key_hash);

#endif
