/*
 * clock.c
 *		The shared clock, and what a snapshot has seen of it.
 *
 * A snapshot's horizon is a tick such that it sees every commit up to that
 * tick.  Commits become visible in one order and tick in another, so the
 * horizon is found by walking back through the recent ones.
 */
#include "postgres.h"

#include "port/atomics.h"
#include "storage/procarray.h"
#include "utils/snapmgr.h"

#include "commit/clock.h"
#include "compat.h"
#include "region.h"

/* A snapshot that first reads after this many later commits is not served. */
#define RECENT_COMMITS 2048

typedef struct Commit
{
	HcTick tick;
	HcTick implied; /* whoever sees this commit sees all up to here */
	FullTransactionId xid;
} Commit;

/* Written under hc_lock, read without. */
typedef struct Clock
{
	HcTick now;
	uint64 commit_count;
	Commit commits[RECENT_COMMITS];
} Clock;

static Clock *shared;

/*
 * A horizon that stops short of some commit is final, so an old snapshot need
 * not walk again.  Within one transaction these fields identify a snapshot:
 * the set of running xids below a given xmax can only shrink.
 */
static struct
{
	TransactionId xmin;
	TransactionId xmax;
	uint32 running;
	HcTick horizon;
} remembered;

static void
attach(void *memory, bool fresh)
{
	shared = memory;
}

void
hc_clock_request(void)
{
	hc_region_add(sizeof(Clock), attach);
}

HcTick
hc_clock_now(void)
{
	return HC_LOAD(shared->now);
}

HcTick
hc_clock_next(void)
{
	hc_assert_locked();
	return shared->now + 1;
}

/* Publishes a tick that belongs to no transaction, and so holds no horizon back. */
void
hc_clock_publish(void)
{
	HC_STORE(shared->now, hc_clock_next());
}

void
hc_clock_publish_commit(FullTransactionId xid, HcTick implied)
{
	shared->commits[shared->commit_count % RECENT_COMMITS] =
		(Commit){hc_clock_next(), implied, xid};
	HC_STORE(shared->commit_count, shared->commit_count + 1);
	hc_clock_publish();
}

/* Is the xid so old that 32-bit comparisons would take it for a future one? */
bool
hc_xid_is_ancient(FullTransactionId xid)
{
	return HC_LOAD(hc_transam_variables->nextXid.value) - U64FromFullTransactionId(xid) >
		   PG_INT32_MAX;
}

/* Had this top-level transaction ended when the snapshot was taken? */
bool
hc_snapshot_sees(Snapshot snapshot, TransactionId top_xid)
{
	if (snapshot->takenDuringRecovery)
		return !XidInMVCCSnapshot(top_xid, snapshot);

	/* XidInMVCCSnapshot would search subtransactions too, and might read pg_subtrans. */
	if (TransactionIdPrecedes(top_xid, snapshot->xmin))
		return true;
	if (TransactionIdFollowsOrEquals(top_xid, snapshot->xmax))
		return false;
	for (uint32 i = 0; i < snapshot->xcnt; i++)
		if (snapshot->xip[i] == top_xid)
			return false;
	return true;
}

static HcTick
walk_back(Snapshot snapshot, HcTick horizon)
{
	uint64 count = HC_LOAD(shared->commit_count);
	HcTick seen_up_to = 0;

	for (; count > 0; count--)
	{
		Commit commit = shared->commits[(count - 1) % RECENT_COMMITS];

		pg_read_barrier();
		if (HC_LOAD(shared->commit_count) - count >= RECENT_COMMITS - 1)
			return 0; /* overwritten */
		if (commit.tick <= seen_up_to)
			break;
		if (hc_snapshot_sees(snapshot, XidFromFullTransactionId(commit.xid)) ||
			hc_xid_is_ancient(commit.xid))
			seen_up_to = Max(seen_up_to, commit.implied);
		else
			horizon = Min(horizon, commit.tick - 1);
		if (commit.tick - 1 <= seen_up_to)
			break;
	}
	return horizon;
}

/* A NULL snapshot stands for the latest state. */
HcTick
hc_clock_horizon(Snapshot snapshot)
{
	HcTick now = hc_clock_now();

	if (snapshot == NULL)
		return now;

	uint32 running = snapshot->takenDuringRecovery ? snapshot->subxcnt : snapshot->xcnt;

	if (remembered.xmax == snapshot->xmax && remembered.xmin == snapshot->xmin &&
		remembered.running == running)
		return remembered.horizon;

	HcTick horizon = walk_back(snapshot, now);

	if (horizon < now)
	{
		remembered.xmin = snapshot->xmin;
		remembered.xmax = snapshot->xmax;
		remembered.running = running;
		remembered.horizon = horizon;
	}
	return horizon;
}

void
hc_clock_forget_snapshots(void)
{
	remembered.xmax = InvalidTransactionId;
}

/*
 * On a standby: has the end of this transaction been replayed?  Unlike
 * TransactionIdIsInProgress, this works in a process that takes no snapshots.
 * One that crashed on the primary leaves no record, and ends by growing old.
 */
bool
hc_xid_has_been_replayed(FullTransactionId full_xid)
{
	TransactionId xid = XidFromFullTransactionId(full_xid);

	if (hc_xid_is_ancient(full_xid) ||
		TransactionIdPrecedes(xid, hc_transam_variables->oldestClogXid))
		return true;
	return TransactionIdDidCommit(xid) || TransactionIdDidAbort(xid) ||
		   TransactionIdPrecedes(xid, GetOldestTransactionIdConsideredRunning());
}
