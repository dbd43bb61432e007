/*
 * gate.c
 *		Decides whether a read may use the cache.
 *
 * The order of the steps is part of the protocol: lock, horizon, invalidation
 * messages, then the slot.  DDL ticks only after it has sent its messages, so a
 * horizon that reaches its tick comes with a description that reflects it.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/parallel.h"
#include "access/table.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_class.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/s_lock.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/wait_event.h"

#include "commit/clock.h"
#include "commit/fence.h"
#include "commit/prepared.h"
#include "commit/slot.h"
#include "commit/stage.h"
#include "compat.h"
#include "gate.h"
#include "region.h"
#include "settings.h"

/* Enough to create a slot, settle a prepared transaction and meet an invalidation. */
#define ATTEMPTS 5

/* A commit is applied microseconds after it is visible, unless its process loses the CPU. */
#define AWAIT_SPINS 200
#define AWAIT_SLEEPS 100
#define AWAIT_SLEEP_US 100

static uint64 late_snapshots;

/* Why no session can cache the table just now, and what to do about it; or NULL. */
const char *
hc_table_obstacle(const HcTable *table)
{
	if (!hc_preloaded)
		return "hotcache is not in shared_preload_libraries; add it there and restart the server";
	if (table->obstacle == NULL && !(table->watch.replicate && table->logged) &&
		RecoveryInProgress())
		return "a standby caches only logged tables that are watched with replicate => true";
	return table->obstacle;
}

/* Did the table have its present file and number of columns at the time of the snapshot? */
static bool
looked_the_same(const HcTable *table, Snapshot snapshot)
{
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	ScanKeyData key;

	ScanKeyInit(&key, Anum_pg_class_oid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(table->relid));

	SysScanDesc scan = systable_beginscan(catalog, ClassOidIndexId, true, snapshot, 1, &key);
	HeapTuple row = systable_getnext(scan);
	Form_pg_class then = row != NULL ? (Form_pg_class) GETSTRUCT(row) : NULL;
	bool same = then != NULL && then->relfilenode == table->filenode &&
				then->relnatts == table->desc->natts;

	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return same;
}

/*
 * True if a fresh snapshot must be taken.  SELECT locks a table before it takes
 * its snapshot, and a function after; under READ COMMITTED the function would
 * find a table that was rewritten in between empty, or a column that was added
 * and filled in between NULL, where SELECT would not.
 */
bool
hc_table_was_rewritten(const HcTable *table, Snapshot snapshot)
{
	TransactionId xmin = table->class_xmin;

	if (likely(TransactionIdPrecedes(xmin, snapshot->xmin)) || IsolationUsesXactSnapshot() ||
		IsInParallelMode() || snapshot->snapshot_type != SNAPSHOT_MVCC ||
		!XidInMVCCSnapshot(xmin, snapshot) || TransactionIdIsCurrentTransactionId(xmin))
		return false;
	return !looked_the_same(table, snapshot);
}

/* AFTER triggers stage only when their statement ends, and a cursor's write can outlive its lock.
 */
static bool
has_own_writes(const HcTable *table)
{
	ListCell *cell;

	if (likely(!TransactionIdIsValid(GetTopTransactionIdIfAny())) || HC_FAULT(OWN_WRITES))
		return false;
	if (IsParallelWorker())
		return true; /* only the leader knows */
	foreach(cell, table->members)
		if (hc_stage_has_changes(lfirst_oid(cell)) ||
			CheckRelationOidLockedByMe(lfirst_oid(cell), RowExclusiveLock, true))
			return true;
	return false;
}

/*
 * A primary that runs without the library logs nothing of DDL, so on a standby
 * no tick may keep an older snapshot from filling.  An xid that seems to lie in
 * the future has wrapped around.
 */
static bool
predates_definition(const HcTable *table, Snapshot snapshot)
{
	ListCell *cell;

	foreach(cell, table->definers)
		if (!hc_snapshot_sees(snapshot, lfirst_oid(cell)) &&
			TransactionIdPrecedes(lfirst_oid(cell), ReadNextTransactionId()))
			return true;
	return false;
}

static HcBypass
check_session(Snapshot snapshot)
{
	if (!hc_enabled)
		return HC_BYPASS_DISABLED;
	if (!hc_barrier_admits(snapshot))
		return HC_BYPASS_RECOVERY;
	if (snapshot == NULL)
		return HC_BYPASS_NONE;
	if (IsolationIsSerializable())
		return HC_BYPASS_SERIALIZABLE;
	return snapshot->snapshot_type == SNAPSHOT_MVCC ? HC_BYPASS_NONE : HC_BYPASS_OLD_SNAPSHOT;
}

/* Reads the floor last: whatever ends a bypass raises the floor before it does. */
static HcBypass
check_slot(HcRead *read, Oid relid, uint64 fingerprint)
{
	if (hc_prepared_touches(relid))
		return HC_BYPASS_PREPARED;
	if (read->slot == HC_NO_SLOT || !hc_slot_holds(read->slot, MyDatabaseId, relid))
		return HC_BYPASS_NO_SLOT;
	if (!hc_slot_is_ready(read->slot, fingerprint) || hc_slot_has_flushers(read->slot))
		return HC_BYPASS_FLUSHING;
	read->has_writers = hc_slot_has_writers(read->slot);
	read->floor = hc_store_floor(read->slot);
	return read->floor <= read->horizon ? HC_BYPASS_NONE : HC_BYPASS_OLD_SNAPSHOT;
}

/* Clears the bypass if a reader can; returns true if the gate is worth trying again. */
static bool
try_to_clear(const HcRead *read, Oid relid, uint64 fingerprint)
{
	switch (read->bypass)
	{
		case HC_BYPASS_PREPARED:
			return hc_prepared_settle();
		case HC_BYPASS_FLUSHING:
			if (hc_slot_is_ready(read->slot, fingerprint))
				return false;
			hc_slot_make_ready(read->slot, MyDatabaseId, relid, fingerprint);
			return true;
		case HC_BYPASS_OLD_SNAPSHOT:
			return hc_clock_horizon(read->snapshot) > read->horizon;
		default:
			return false;
	}
}

static int
slot_of(int known, Oid relid)
{
	return likely(known != HC_NO_SLOT && hc_slot_holds(known, MyDatabaseId, relid)) ?
			   known :
			   hc_slot_create(MyDatabaseId, relid);
}

static HcBypass
check_table(HcRead *read)
{
	HcTable *table = read->table;
	bool readable = read->authorized || hc_table_readable(table, GetUserId());
	HcBypass bypass;

	/* An old snapshot can see a deleted row beside the one that we gave the same key since. */
	read->keys_may_repeat =
		!table->scannable || (IsolationUsesXactSnapshot() && has_own_writes(table));
	read->may_scan = readable && table->scannable && (table->logged || !RecoveryInProgress());
	read->slot = table->slot =
		hc_preloaded && table->watch.attempted ? slot_of(table->slot, table->relid) : HC_NO_SLOT;
	if (!readable)
		return HC_BYPASS_PRIVILEGES;
	if (hc_table_obstacle(table) != NULL)
		return HC_BYPASS_TABLE;
	if ((bypass = check_session(read->snapshot)) != HC_BYPASS_NONE)
		return bypass;
	if (has_own_writes(table))
		return HC_BYPASS_OWN_WRITES;
	if (unlikely(read->snapshot->takenDuringRecovery) && predates_definition(table, read->snapshot))
		return HC_BYPASS_OLD_SNAPSHOT;
	return table->valid ? check_slot(read, table->relid, table->fingerprint) : HC_BYPASS_FLUSHING;
}

static void
begin_attempt(HcRead *read)
{
	read->horizon = hc_preloaded ? hc_clock_horizon(read->snapshot) : 0;

	/* Taking a lock that we already hold does not do this. */
	AcceptInvalidationMessages();
}

static void
push_fresh_snapshot(HcRead *read)
{
	PushActiveSnapshot(GetTransactionSnapshot());
	read->pushed_snapshots++;
	read->snapshot = GetActiveSnapshot();
}

static void
pass_gate(HcRead *read, Oid relid, bool authorized)
{
	LockRelationOid(relid, AccessShareLock);
	*read = (HcRead){.snapshot = GetActiveSnapshot(), .authorized = authorized};
	for (int attempt = 1;; attempt++)
	{
		begin_attempt(read);
		read->table = hc_table_get(relid);
		if (unlikely(hc_table_was_rewritten(read->table, read->snapshot)) && attempt < ATTEMPTS)
		{
			push_fresh_snapshot(read);
			continue;
		}
		read->bypass = check_table(read);
		if (likely(read->bypass == HC_BYPASS_NONE) || attempt >= ATTEMPTS ||
			(read->table->valid && !try_to_clear(read, relid, read->table->fingerprint)))
			return;
	}
}

/*
 * Locks the table as SELECT would, for the current user and the active snapshot.
 * It may push a fresh snapshot, which hc_read_close pops.
 */
void
hc_read_open(HcRead *read, Oid relid)
{
	pass_gate(read, relid, false);
}

/* The same for a table of a query whose privileges and policies the executor has checked. */
void
hc_read_open_authorized(HcRead *read, Oid relid)
{
	pass_gate(read, relid, true);
}

void
hc_read_close(HcRead *read)
{
	for (; read->pushed_snapshots > 0; read->pushed_snapshots--)
		PopActiveSnapshot();
}

/*
 * For looking at entries rather than reading through them, whatever this
 * session's settings and writes.  Keys fit the description while the floor stays.
 */
void
hc_read_open_for_inspection(HcRead *read, Oid relid)
{
	LockRelationOid(relid, AccessShareLock);
	*read = (HcRead){.is_inspection = true};
	begin_attempt(read);
	read->table = hc_table_get(relid);
	read->slot = hc_slot_find(MyDatabaseId, relid);
	if (!hc_table_readable(read->table, GetUserId()))
		read->bypass = HC_BYPASS_PRIVILEGES;
	else if (read->table->obstacle != NULL ||
			 CheckRelationOidLockedByMe(relid, ShareRowExclusiveLock, true))
		read->bypass = HC_BYPASS_TABLE;
	else
		read->bypass = check_slot(read, relid, read->table->fingerprint);
}

/* Brings a read up to the active snapshot, which a read opened later may have pushed. */
void
hc_read_catch_up(HcRead *read)
{
	int pushed = read->pushed_snapshots;

	if (likely(read->snapshot == GetActiveSnapshot()))
		return;
	pass_gate(read, read->table->relid, read->authorized);
	read->pushed_snapshots += pushed;
}

/* For a partition that was locked after the read began, and found rewritten. */
void
hc_read_note_late_snapshot(void)
{
	late_snapshots++;
}

/*
 * Repeats a reader of several rows for as long as it changes snapshots midway.
 * That ends, since the partitions that it waited for stay locked.
 */
void
hc_read_under_one_snapshot(void (*reader)(void *arg), void *arg)
{
	uint64 before = late_snapshots;

	reader(arg);
	while (unlikely(late_snapshots != before))
	{
		before = late_snapshots;
		PushActiveSnapshot(GetTransactionSnapshot());
		reader(arg);
		PopActiveSnapshot();
	}
}

/* Hits lock only the partitioned table itself; call this before SQL reads its partitions. */
void
hc_read_lock_partitions(HcRead *read)
{
	bool rewritten = false;
	ListCell *cell;

	for_each_from(cell, read->table->members, 1)
	{
		LockRelationOid(lfirst_oid(cell), AccessShareLock);
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_RELATION)
			rewritten |= hc_table_was_rewritten(hc_table_get(lfirst_oid(cell)), read->snapshot);
	}
	if (!rewritten)
		return;
	hc_read_note_late_snapshot();
	push_fresh_snapshot(read);
	if (read->bypass == HC_BYPASS_NONE)
		read->bypass = HC_BYPASS_OLD_SNAPSHOT;
}

/*
 * The gate for hits alone, with no transaction, lock or snapshot.  The caller
 * knows that its role reads the table in full, as of some hc_catalog_epoch, and
 * must check after this call that the epoch is still the same.
 */
bool
hc_read_open_latest(HcRead *read, HcTable *table)
{
	/* Only other processes may have read the table so far. */
	if (unlikely(table->slot == HC_NO_SLOT ||
				 !hc_slot_holds(table->slot, MyDatabaseId, table->relid)))
		table->slot = hc_slot_find(MyDatabaseId, table->relid);
	*read = (HcRead){.table = table, .slot = table->slot};
	begin_attempt(read);
	if (!table->valid || hc_table_obstacle(table) != NULL)
		read->bypass = HC_BYPASS_TABLE;
	else if ((read->bypass = check_session(NULL)) == HC_BYPASS_NONE)
		read->bypass = check_slot(read, table->relid, table->fingerprint);
	return read->bypass == HC_BYPASS_NONE;
}

/*
 * The gate for what depends on functions, operators and types.  They count as
 * one table with no entries, whose floor rises whenever any of them is changed.
 */
void
hc_read_open_definitions(HcRead *read)
{
	static int slot = HC_NO_SLOT;
	const uint64 fingerprint = 1;

	*read = (HcRead){.snapshot = GetActiveSnapshot()};
	for (int attempt = 1; attempt <= ATTEMPTS; attempt++)
	{
		begin_attempt(read);
		read->slot = slot = slot_of(slot, ProcedureRelationId);
		read->bypass = hc_stage_has_changes(ProcedureRelationId) ?
						   HC_BYPASS_OWN_WRITES :
						   check_slot(read, ProcedureRelationId, fingerprint);
		if (!try_to_clear(read, ProcedureRelationId, fingerprint))
			return;
	}
}

/*
 * For entries that any write to the table may affect, and that are dear to
 * load: waits briefly until no fence matters, and returns whether none does.
 */
bool
hc_read_await_writers(HcRead *read)
{
	for (int tries = 0; read->has_writers && hc_fence_matters_to_table(read->snapshot, read->slot);
		 tries++)
	{
		if (tries < AWAIT_SPINS)
			SPIN_DELAY();
		else if (read->snapshot == NULL || tries >= AWAIT_SPINS + AWAIT_SLEEPS)
			return false;
		else
		{
			pgstat_report_wait_start(hc_wait_event("HotcacheCommit"));
			pg_usleep(AWAIT_SLEEP_US);
			pgstat_report_wait_end();
		}
	}

	/*
	 * With no snapshot, only ticks tell which edits to apply.  One applied
	 * since we took our horizon may belong before others that we would apply.
	 */
	return read->snapshot != NULL || hc_slot_changed(read->slot) <= read->horizon;
}

/* The hit rule, for an entry that was looked up after finding no fence that matters. */
bool
hc_read_may_hit(const HcRead *read, HcEntry *entry)
{
	return entry->tick >= read->floor && (entry->tick <= read->horizon || HC_FAULT(HIT_HORIZON)) &&
		   !hc_entry_has_expired(entry);
}

/* The fill rule; sets the tick for the new entry.  Needs hc_lock. */
bool
hc_read_may_fill(const HcRead *read, uint32 key_hash, HcTick *tick)
{
	*tick = Max(hc_stripe_tick(read->slot, key_hash), hc_store_floor(read->slot));
	return read->bypass == HC_BYPASS_NONE && (*tick <= read->horizon || HC_FAULT(FILL_HORIZON)) &&
		   !hc_fence_matters_to_key(read->snapshot, read->slot, key_hash);
}

/* When an entry made now expires; 0 for never. */
TimestampTz
hc_table_expiry(const HcTable *table)
{
	return table->watch.ttl > 0 ? GetCurrentTimestamp() + table->watch.ttl : 0;
}
