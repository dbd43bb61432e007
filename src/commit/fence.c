/*
 * fence.c
 *		Warnings of commits that may be visible but are not yet applied.
 *
 * Before it commits, a writer announces its xid and raises a fence on the
 * stripe of each key that it changed.  A fence matters only to a snapshot that
 * sees the xid, so a writer that waits for its WAL flush stops no hits.
 * Stripes also remember when one of their keys last changed, for fills.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "storage/proc.h"

#include "commit/clock.h"
#include "commit/fence.h"
#include "commit/slot.h"
#include "compat.h"
#include "region.h"
#include "settings.h"
#include "store/entry.h"

#define CONTESTED (-1)

/* Both are written under hc_lock, and read without. */
typedef struct Stripe
{
	HcTick tick;
	uint32 fences;
	int writer; /* of every fence since there were none, or CONTESTED */
} Stripe;

typedef struct Writer
{
	TransactionId xid; /* invalid unless committing */
	uint32 slot_bits;
	HcTick announced_at;
} Writer;

static Stripe *stripes;
static uint32 stripe_count;
static Writer *writers;

static void
attach(void *memory, bool fresh)
{
	stripes = memory;
	writers = (Writer *) (stripes + stripe_count);
}

void
hc_fence_request(void)
{
	stripe_count = pg_prevpower2_32(Max(hc_region_total() / 16384, 2048));
	hc_region_add(stripe_count * sizeof(Stripe) + MaxBackends * sizeof(Writer), attach);
}

static Stripe *
stripe_of(int slot, uint32 key_hash)
{
	return &stripes[hc_store_hash(slot, key_hash) & (stripe_count - 1)];
}

/* HC_NO_SLOT has bit 0 to itself. */
static uint32
slot_bit(int slot)
{
	return slot == HC_NO_SLOT ? 1 : 2U << (slot % 31);
}

static bool
writer_matters(Snapshot snapshot, int number, int slot)
{
	TransactionId xid = HC_LOAD(writers[number].xid);

	if (!TransactionIdIsValid(xid) || !(HC_LOAD(writers[number].slot_bits) & slot_bit(slot)) ||
		HC_FAULT(FENCE))
		return false;
	return snapshot ? hc_snapshot_sees(snapshot, xid) :
					  HC_LOAD(GetPGProcByNumber(number)->xid) != xid;
}

bool
hc_fence_matters_to_table(Snapshot snapshot, int slot)
{
	for (int number = 0; number < MaxBackends; number++)
		if (writer_matters(snapshot, number, slot))
			return true;
	return false;
}

bool
hc_fence_matters_to_key(Snapshot snapshot, int slot, uint32 key_hash)
{
	Stripe *stripe = stripe_of(slot, key_hash);

	if (HC_LOAD(stripe->fences) == 0)
		return false;

	int writer = HC_LOAD(stripe->writer);

	return writer == CONTESTED ? hc_fence_matters_to_table(snapshot, slot) :
								 writer_matters(snapshot, writer, slot);
}

void
hc_stripe_prefetch(int slot, uint32 key_hash)
{
	__builtin_prefetch(stripe_of(slot, key_hash), 1);
}

HcTick
hc_stripe_tick(int slot, uint32 key_hash)
{
	hc_assert_locked();
	return stripe_of(slot, key_hash)->tick;
}

void
hc_stripe_set_tick(int slot, uint32 key_hash, HcTick tick)
{
	hc_assert_locked();
	stripe_of(slot, key_hash)->tick = tick;
}

/* Call once for each table that the transaction changed, with HC_NO_SLOT if it has none. */
void
hc_fence_announce(TransactionId xid, int slot)
{
	Writer *me = &writers[hc_my_proc_number()];

	hc_assert_locked();
	if (!TransactionIdIsValid(me->xid))
		me->announced_at = hc_clock_now();
	HC_STORE(me->slot_bits, me->slot_bits | slot_bit(slot));
	HC_STORE(me->xid, xid);
}

HcTick
hc_fence_announced_at(void)
{
	return writers[hc_my_proc_number()].announced_at;
}

void
hc_fence_withdraw(void)
{
	Writer *me = &writers[hc_my_proc_number()];

	hc_assert_locked();
	HC_STORE(me->xid, InvalidTransactionId);
	HC_STORE(me->slot_bits, 0);
}

/* Is a writer still committing that, before this tick, found some table of its without a slot? */
bool
hc_fence_unslotted_before(HcTick tick)
{
	hc_assert_locked();
	for (int number = 0; number < MaxBackends; number++)
		if ((writers[number].slot_bits & slot_bit(HC_NO_SLOT)) &&
			writers[number].announced_at < tick)
			return true;
	return false;
}

void
hc_fence_raise(int slot, uint32 key_hash)
{
	Stripe *stripe = stripe_of(slot, key_hash);
	int me = hc_my_proc_number();

	hc_assert_locked();
	HC_STORE(stripe->writer, stripe->fences == 0 || stripe->writer == me ? me : CONTESTED);
	HC_STORE(stripe->fences, stripe->fences + 1);
}

/* True if no other writer's fence has stood on the stripe while ours has. */
bool
hc_fence_is_uncontested(int slot, uint32 key_hash)
{
	hc_assert_locked();
	return stripe_of(slot, key_hash)->writer == hc_my_proc_number() || HC_FAULT(CONTESTED_REPLACE);
}

void
hc_fence_lift(int slot, uint32 key_hash)
{
	Stripe *stripe = stripe_of(slot, key_hash);

	hc_assert_locked();
	Assert(stripe->fences > 0);
	HC_STORE(stripe->fences, stripe->fences - 1);
}
