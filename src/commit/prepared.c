/*
 * prepared.c
 *		Transactions that commit with no callback.
 *
 * PREPARE TRANSACTION leaves a marker that keeps its tables uncached.  Whoever
 * first finds the transaction finished flushes them, with a tick for its xid.
 *
 * Of the transactions that were open when the server started, or was promoted,
 * nothing is known but, on a primary, their databases.  The barrier keeps out
 * each snapshot that could miss one of its own database.
 */
#include "postgres.h"

#include "access/twophase.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "utils/snapmgr.h"

#include "commit/clock.h"
#include "commit/prepared.h"
#include "commit/slot.h"
#include "feed/queue.h"
#include "feed/record.h"
#include "region.h"
#include "settings.h"

#define MARKER_TABLES 12

typedef struct Marker
{
	FullTransactionId xid;
	HcTick prepared_at;
	Oid database;
	bool renames; /* see hc_feed_names_change */
	int table_count;
	Oid tables[MARKER_TABLES]; /* InvalidOid stands for all of the database */
} Marker;

typedef enum ServerRole
{
	ROLE_UNKNOWN,
	ROLE_STANDBY,
	ROLE_PRIMARY,
} ServerRole;

/* Only the markers themselves need hc_lock to be read. */
typedef struct Prepared
{
	ServerRole role; /* for which the barrier was raised */
	FullTransactionId barrier;
	bool had_stragglers; /* transactions were open when a primary raised it */
	int marker_count;
	Marker markers[FLEXIBLE_ARRAY_MEMBER];
} Prepared;

/* A transaction that was prepared when a primary raised the barrier. */
typedef struct Straggler
{
	TransactionId xid;
	Oid database;
} Straggler;

static Prepared *shared;
static Straggler *stragglers; /* max_prepared_xacts of them; fixed once the role is primary */

/* Each backend may hold one more marker than there are prepared transactions. */
static int
marker_capacity(void)
{
	return max_prepared_xacts == 0 ? 0 : max_prepared_xacts + MaxBackends;
}

static void
attach(void *memory, bool fresh)
{
	shared = memory;
}

static void
attach_stragglers(void *memory, bool fresh)
{
	stragglers = memory;
}

void
hc_prepared_request(void)
{
	hc_region_add(max_prepared_xacts * sizeof(Straggler), attach_stragglers);
	hc_region_add(offsetof(Prepared, markers) + marker_capacity() * sizeof(Marker), attach);
}

/* Asks the lock, which outlasts the sending of the transaction's invalidation messages. */
static bool
has_ended(FullTransactionId xid)
{
	LOCKTAG tag;

	if (RecoveryInProgress())
		return hc_xid_has_been_replayed(xid);
	if (TransactionIdIsCurrentTransactionId(XidFromFullTransactionId(xid)))
		return false;
	SET_LOCKTAG_TRANSACTION(tag, XidFromFullTransactionId(xid));
	return LockAcquire(&tag, ShareLock, true, true) != LOCKACQUIRE_NOT_AVAIL &&
		   LockRelease(&tag, ShareLock, true);
}

static void
announce(const Marker *marker)
{
	for (int table = 0; table < marker->table_count; table++)
		if (marker->tables[table] != ProcedureRelationId)
			hc_feed_flush(marker->database, marker->tables[table]);
	if (marker->renames)
		hc_feed_flush(marker->database, InvalidOid);
}

static void
settle_marker(FullTransactionId xid)
{
	bool committed = !RecoveryInProgress() && TransactionIdDidCommit(XidFromFullTransactionId(xid));

	LWLockAcquire(hc_lock, LW_EXCLUSIVE);
	for (int i = shared->marker_count - 1; i >= 0; i--)
	{
		Marker *marker = &shared->markers[i];

		if (!FullTransactionIdEquals(marker->xid, xid))
			continue;
		for (int table = 0; table < marker->table_count; table++)
			hc_slots_flush_at(marker->database, marker->tables[table], hc_clock_next(),
							  HC_INVALIDATED);
		hc_clock_publish_commit(xid, marker->prepared_at);
		if (committed)
			announce(marker);
		*marker = shared->markers[shared->marker_count - 1];
		HC_STORE(shared->marker_count, shared->marker_count - 1);
	}
	LWLockRelease(hc_lock);
	hc_queue_wake();
}

/* Flushes for each marked transaction that has ended; returns whether there was any. */
bool
hc_prepared_settle(void)
{
	bool settled = false;

	if (HC_LOAD(shared->marker_count) == 0)
		return false;

	FullTransactionId *xids = palloc(marker_capacity() * sizeof(FullTransactionId));

	LWLockAcquire(hc_lock, LW_SHARED);
	int count = shared->marker_count;

	for (int i = 0; i < count; i++)
		xids[i] = shared->markers[i].xid;
	LWLockRelease(hc_lock);

	for (int i = 0; i < count; i++)
		if (has_ended(xids[i]))
		{
			settle_marker(xids[i]);
			settled = true;
		}
	pfree(xids);
	return settled;
}

/*
 * For a transaction that ends with no xid.  If it wrote WAL it may have been
 * COMMIT PREPARED, so an empty item sends the feed's followers to find out.
 */
void
hc_prepared_rouse_followers(void)
{
	if (likely(XactLastRecEnd == InvalidXLogRecPtr) || !hc_queue_is_followed(MyDatabaseId) ||
		(HC_LOAD(shared->marker_count) == 0 && !HC_LOAD(shared->had_stragglers)))
		return;
	LWLockAcquire(hc_lock, LW_EXCLUSIVE);
	hc_queue_append(MyDatabaseId, (HcBytes){"", 0});
	LWLockRelease(hc_lock);
	hc_queue_wake();
}

static bool
add_marker(Marker *marker)
{
	LWLockAcquire(hc_lock, LW_EXCLUSIVE);
	bool has_room = shared->marker_count < marker_capacity();

	if (has_room)
	{
		/* On a standby, a tick may come before the commit that it stands for. */
		marker->prepared_at = RecoveryInProgress() ? 0 : hc_clock_now();
		shared->markers[shared->marker_count] = *marker;
		HC_STORE(shared->marker_count, shared->marker_count + 1);
	}
	LWLockRelease(hc_lock);
	return has_room;
}

void
hc_prepared_mark(FullTransactionId xid, Oid database, const List *relids, bool renames)
{
	Marker marker = {.xid = xid, .database = database, .renames = renames, .table_count = 1};

	if (max_prepared_xacts == 0 || HC_FAULT(PREPARED))
		return; /* PREPARE is about to fail */
	if (list_length(relids) <= MARKER_TABLES)
		for (marker.table_count = 0; marker.table_count < list_length(relids); marker.table_count++)
			marker.tables[marker.table_count] = list_nth_oid(relids, marker.table_count);

	while (!add_marker(&marker))
		if (!hc_prepared_settle())
		{
			CHECK_FOR_INTERRUPTS();
			pg_usleep(1000);
		}
}

/* Has a marked transaction changed this table of our database? */
bool
hc_prepared_touches(Oid relid)
{
	bool touches = false;

	if (likely(HC_LOAD(shared->marker_count) == 0))
		return false;

	LWLockAcquire(hc_lock, LW_SHARED);
	for (int i = 0; i < shared->marker_count; i++)
	{
		const Marker *marker = &shared->markers[i];

		for (int table = 0; table < marker->table_count && marker->database == MyDatabaseId;
			 table++)
			touches |= marker->tables[table] == relid || !OidIsValid(marker->tables[table]);
	}
	LWLockRelease(hc_lock);
	return touches;
}

/* A transaction that has ended may be among them, which does no harm. */
static void
note_stragglers(void)
{
	LWLockAcquire(TwoPhaseStateLock, LW_SHARED);
	for (int i = 0; i < max_prepared_xacts; i++)
		stragglers[i] = (Straggler){PreparedXactProcs[i].xid, PreparedXactProcs[i].databaseId};
	LWLockRelease(TwoPhaseStateLock);
}

/*
 * Raises the barrier, once for each role of the server.  Every process calls
 * this before it runs a statement, so at start-up no new transaction is behind it.
 */
void
hc_barrier_raise(void)
{
	ServerRole role = RecoveryInProgress() ? ROLE_STANDBY : ROLE_PRIMARY;

	if (likely(HC_LOAD(shared->role) >= role))
		return;

	FullTransactionId next = ReadNextFullTransactionId();
	bool any_open = role == ROLE_PRIMARY && TransactionIdPrecedes(GetOldestActiveTransactionId(),
																  XidFromFullTransactionId(next));

	LWLockAcquire(hc_lock, LW_EXCLUSIVE);
	if (shared->role < role)
	{
		HC_STORE(shared->barrier.value, next.value);
		HC_STORE(shared->had_stragglers, any_open);
		if (any_open)
			note_stragglers();
		hc_slots_flush_at(InvalidOid, InvalidOid, hc_clock_next(), HC_INVALIDATED);
		hc_clock_publish();
		HC_STORE(shared->role, role);
	}
	LWLockRelease(hc_lock);
}

static bool
is_of_another_database(TransactionId xid, Oid database)
{
	for (int i = 0; i < max_prepared_xacts; i++)
		if (stragglers[i].xid == xid)
			return stragglers[i].database != database;
	return false;
}

static bool
misses_only_other_databases(Snapshot snapshot, TransactionId barrier, Oid database)
{
	if (snapshot->takenDuringRecovery || TransactionIdPrecedes(snapshot->xmax, barrier))
		return false;
	for (uint32 i = 0; i < snapshot->xcnt; i++)
		if (TransactionIdPrecedes(snapshot->xip[i], barrier) &&
			!is_of_another_database(snapshot->xip[i], database))
			return false;
	return true;
}

/* With no snapshot one can only hit, and an entry proves that the barrier was passed. */
bool
hc_barrier_admits_in(Oid database, Snapshot snapshot)
{
	hc_barrier_raise();
	if (snapshot == NULL)
		return true;
	if (snapshot->takenDuringRecovery != (HC_LOAD(shared->role) == ROLE_STANDBY))
		return false;

	FullTransactionId barrier = {HC_LOAD(shared->barrier.value)};

	return TransactionIdFollowsOrEquals(snapshot->xmin, XidFromFullTransactionId(barrier)) ||
		   hc_xid_is_ancient(barrier) ||
		   misses_only_other_databases(snapshot, XidFromFullTransactionId(barrier), database);
}

bool
hc_barrier_admits(Snapshot snapshot)
{
	return hc_barrier_admits_in(MyDatabaseId, snapshot);
}

/* On a primary: may a transaction from before the barrier have ended since this process last asked?
 */
bool
hc_barrier_has_lost_straggler(void)
{
	static int last_count = -1;
	int count = 0;

	hc_barrier_raise();
	if (likely(!HC_LOAD(shared->had_stragglers)) || last_count == 0)
		return false;

	Snapshot snapshot = GetLatestSnapshot();
	TransactionId barrier = (TransactionId) HC_LOAD(shared->barrier.value);

	/* A snapshot takes all from its xmax on to be running, and does not list them. */
	if (TransactionIdPrecedes(snapshot->xmax, barrier))
		count = (int) (barrier - snapshot->xmax);
	for (uint32 i = 0; i < snapshot->xcnt; i++)
		count += TransactionIdPrecedes(snapshot->xip[i], barrier);
	if (hc_xid_is_ancient(FullTransactionIdFromU64(HC_LOAD(shared->barrier.value))))
		count = 0;

	bool changed = count != last_count;

	last_count = count;
	return changed;
}
