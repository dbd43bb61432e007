/*
 * counters.c
 *		Statistics for each owner of entries.
 *
 * A hit must write no shared cache line, so a process gathers its counts
 * privately and publishes them now and then.  Owner 0 collects what belongs to
 * no table, or to one that is gone, so that the totals never fall.
 */
#include "postgres.h"

#include "port/atomics.h"
#include "port/pg_bitutils.h"
#include "storage/ipc.h"

#include "region.h"
#include "settings.h"
#include "store/counters.h"

#define PER_OWNER ((int) (sizeof(HcCounters) / sizeof(uint64)))
#define FIRST_BYPASS (HC_NUM_KINDS * HC_NUM_EVENTS)
#define PUBLISH_INTERVAL_US 10000

static pg_atomic_uint64 *counters;
static int counter_count;

/* Unpublished counts, direct-mapped by counter number. */
static struct
{
	int counter;
	uint64 times;
} pending[64];
static uint64 pending_mask;

static void
attach(void *memory, bool fresh)
{
	counters = memory;
	for (int i = 0; fresh && i < counter_count; i++)
		pg_atomic_init_u64(&counters[i], 0);
}

void
hc_counters_request(int owners)
{
	counter_count = owners * PER_OWNER;
	hc_region_add(counter_count * sizeof(pg_atomic_uint64), attach);
}

static void
publish_cell(int cell)
{
	pg_atomic_fetch_add_u64(&counters[pending[cell].counter], (int64) pending[cell].times);
	pending[cell].times = 0;
	pending_mask &= ~(UINT64CONST(1) << cell);
}

static void
count(int counter, uint64 times)
{
	int cell = counter % (int) lengthof(pending);

	if (times == 0)
		return;
	if (unlikely(pending[cell].counter != counter))
	{
		if (pending[cell].times > 0)
			publish_cell(cell);
		pending[cell].counter = counter;
	}
	pending[cell].times += times;
	pending_mask |= UINT64CONST(1) << cell;
}

void
hc_count(int owner, HcKind kind, HcEvent event, uint64 times)
{
	count(owner * PER_OWNER + (int) kind * HC_NUM_EVENTS + (int) event, times);
}

void
hc_count_bypass(int owner, HcKind kind, HcBypass reason, uint64 times)
{
	if (hc_preloaded)
		count(owner * PER_OWNER + FIRST_BYPASS + (int) kind * HC_NUM_BYPASSES + (int) reason,
			  times);
}

void
hc_counters_publish(void)
{
	while (pending_mask != 0)
		publish_cell(pg_rightmost_one_pos64(pending_mask));
}

static void
publish_at_exit(int code, Datum arg)
{
	hc_counters_publish();
}

/* For the end of each transaction: a busy session publishes 100 times a second. */
void
hc_counters_publish_if_due(TimestampTz now)
{
	static TimestampTz last_published = 0;

	if (pending_mask == 0 || (now >= last_published && now < last_published + PUBLISH_INTERVAL_US))
		return;
	if (last_published == 0)
		on_shmem_exit(publish_at_exit, 0);
	last_published = now;
	hc_counters_publish();
}

void
hc_counters_add_to(HcCounters *sum, int owner)
{
	uint64 *sums = (uint64 *) sum;

	hc_counters_publish();
	for (int i = 0; i < PER_OWNER; i++)
		sums[i] += pg_atomic_read_u64(&counters[owner * PER_OWNER + i]);
}

/* Makes the owner's number ready for another table. */
void
hc_counters_disown(int owner)
{
	hc_counters_publish();
	for (int i = 0; i < PER_OWNER; i++)
		pg_atomic_fetch_add_u64(
			&counters[i], (int64) pg_atomic_exchange_u64(&counters[owner * PER_OWNER + i], 0));
}

void
hc_counters_reset(void)
{
	hc_counters_publish();
	for (int i = 0; i < counter_count; i++)
		pg_atomic_write_u64(&counters[i], 0);
}
