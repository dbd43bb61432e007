/*
 * standby.c
 *		Telling standbys, through WAL, what a transaction changed.
 *
 * Replay fires no trigger, and calls nothing after a commit record.  So our
 * record goes before it, and its redo removes the entries and ticks at once,
 * under the writer's xid.  No horizon passes that tick until the commit has been
 * replayed, and until then the fill rule keeps the old rows from coming back.
 *
 * Only a server with this library can replay such a record, which is why it is
 * written only for tables that are watched with replicate => true.
 *
 * A primary that did not preload the library is not such a server itself, yet
 * its standbys go on caching.  There the trigger puts the same contents in a
 * NOOP record, which any server can replay, and a standby looks into those.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "access/xloginsert.h"
#include "access/xlogutils.h"
#include "catalog/pg_control.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "commit/clock.h"
#include "commit/fence.h"
#include "commit/prepared.h"
#include "commit/target.h"
#include "region.h"
#include "standby.h"
#include "store/store.h"
#include "table/table.h"
#include "variant.h"

/*
 * The record's info bits are its format's version.  A new layout, or a new way
 * to hash keys, takes a new version, and the old ones must still be replayed.
 */
#define CHANGES_V1 0x10

/* Begins a NOOP record of ours, and is its version.  Its length keeps what follows aligned. */
static const char noop_v1[8] = {'h', 'o', 't', 'c', 'a', 'c', 'h', '1'};

#define WHOLE_TABLE PG_UINT32_MAX

/* Followed by a TableChanges for each table. */
typedef struct Changes
{
	FullTransactionId xid;
	Oid database;
	uint32 prepared;
} Changes;

/* Followed by the hashes of the keys. */
typedef struct TableChanges
{
	Oid relid;
	uint32 key_count; /* or WHOLE_TABLE */
} TableChanges;

typedef struct Replayed
{
	FullTransactionId xid;
	HcTick tick;
} Replayed;

static int resource_id = 199;
static void (*next_xlog_redo)(XLogReaderState *record);

/* In the startup process: the records whose transactions may still be open, oldest first. */
static List *open_records;

static void
append_target(StringInfo record, const HcTarget *target)
{
	TableChanges table = {target->relid, target->whole ? WHOLE_TABLE : 0};
	int start = record->len;

	hc_append_value(record, table);
	if (target->whole)
		return;
	hc_target_foreach_row(row, target)
	{
		hc_append_value(record, row->key_hash);
		((TableChanges *) (record->data + start))->key_count++;
	}
}

static void
insert_record(RmgrId manager, uint8 info, const StringInfoData *record)
{
	XLogBeginInsert();
	XLogRegisterData(record->data, record->len);
	XLogInsert(manager, info);
}

/* Before commit or prepare, whose record then flushes this one. */
void
hc_standby_log(List *targets, bool prepared)
{
	StringInfoData record = {0};
	ListCell *cell;

	foreach(cell, targets)
	{
		if (!((HcTarget *) lfirst(cell))->replicate || !XLogStandbyInfoActive())
			continue;
		if (record.data == NULL)
		{
			Changes changes = {GetTopFullTransactionId(), MyDatabaseId, prepared};

			initStringInfo(&record);
			hc_append_value(&record, changes);
		}
		append_target(&record, lfirst(cell));
	}
	if (record.data != NULL)
		insert_record(resource_id, CHANGES_V1, &record);
}

/* False if this transaction has logged the table already. */
static bool
is_first_write(Oid relid)
{
	static FullTransactionId xid;
	static List *relids; /* in that transaction's TopTransactionContext */

	if (!FullTransactionIdEquals(xid, GetTopFullTransactionId()))
		relids = NIL;
	xid = GetTopFullTransactionId();
	if (list_member_oid(relids, relid))
		return false;

	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	relids = lappend_oid(relids, relid);
	MemoryContextSwitchTo(caller);
	return true;
}

/* For each firing of the trigger.  It logs at once, since no commit callback is registered. */
void
hc_standby_log_without_preload(Oid relid)
{
	const HcTable *table = hc_table_get(relid);

	if (!table->watch.replicate || !XLogStandbyInfoActive() || !is_first_write(relid))
		return;

	Changes changes = {GetTopFullTransactionId(), MyDatabaseId, false};
	StringInfoData record;
	ListCell *cell;

	initStringInfo(&record);
	hc_append_value(&record, noop_v1);
	hc_append_value(&record, changes);
	foreach(cell, lappend_oid(list_copy(table->ancestors), relid))
		append_target(&record, &(HcTarget){.relid = lfirst_oid(cell), .whole = true});
	insert_record(RM_XLOG_ID, XLOG_NOOP, &record);
}

static const TableChanges *
next_table(const TableChanges *table)
{
	return (const TableChanges *) ((const uint32 *) (table + 1) +
								   (table->key_count == WHOLE_TABLE ? 0 : table->key_count));
}

static void
redo_table(Oid database, const TableChanges *table, HcTick tick)
{
	int slot = hc_slot_find(database, table->relid);
	const uint32 *hashes = (const uint32 *) (table + 1);

	if (slot == HC_NO_SLOT)
		return;
	if (table->key_count == WHOLE_TABLE)
	{
		hc_slots_flush_at(database, table->relid, tick, HC_INVALIDATED);

		/* This may be DDL, and here its tick comes before its invalidation messages. */
		hc_slot_make_unready(slot);
		return;
	}
	for (uint32 i = 0; i < table->key_count; i++)
	{
		hc_store_remove_row(slot, hashes[i], tick, HC_INVALIDATED);
		hc_stripe_set_tick(slot, hashes[i], tick);
	}
	hc_slot_drop_lists(slot, tick, 0, 0);
	hc_slot_set_changed(slot, tick);
}

/* The tick up to which every record's transaction has ended. */
static HcTick
ended_up_to(void)
{
	int ended = 0;

	while (ended < list_length(open_records) &&
		   hc_xid_has_been_replayed(((Replayed *) list_nth(open_records, ended))->xid))
		pfree(list_nth(open_records, ended++));
	open_records = list_delete_first_n(open_records, ended);
	return open_records == NIL ? hc_clock_now() : ((Replayed *) linitial(open_records))->tick - 1;
}

static void
redo_commit(const Changes *changes, const char *end)
{
	HcTick implied = ended_up_to();
	Replayed *replayed = palloc(sizeof(Replayed));

	LWLockAcquire(hc_lock, LW_EXCLUSIVE);
	*replayed = (Replayed){changes->xid, hc_clock_next()};
	for (const TableChanges *table = (const TableChanges *) (changes + 1);
		 (const char *) table < end; table = next_table(table))
		redo_table(changes->database, table, replayed->tick);
	hc_clock_publish_commit(changes->xid, implied);
	LWLockRelease(hc_lock);
	open_records = lappend(open_records, replayed);
}

/* A tick for a transaction that may stay open for days would hold every horizon back. */
static void
redo_prepare(const Changes *changes, const char *end)
{
	List *relids = NIL;

	for (const TableChanges *table = (const TableChanges *) (changes + 1);
		 (const char *) table < end; table = next_table(table))
		relids = lappend_oid(relids, table->relid);
	hc_prepared_mark(changes->xid, changes->database, relids, true);
	list_free(relids);
}

static void
redo_changes(XLogReaderState *record, Size offset)
{
	const Changes *changes = (const Changes *) (XLogRecGetData(record) + offset);
	const char *end = XLogRecGetData(record) + XLogRecGetDataLen(record);

	/* Before this nobody can read, and the barrier covers the transactions that are open. */
	if (standbyState != STANDBY_SNAPSHOT_READY)
		return;

	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	if (changes->prepared)
		redo_prepare(changes, end);
	else
		redo_commit(changes, end);
	MemoryContextSwitchTo(caller);
	hc_counters_publish();
}

static void
redo(XLogReaderState *record)
{
	if ((XLogRecGetInfo(record) & ~XLR_INFO_MASK) == CHANGES_V1)
		redo_changes(record, 0);
	else if (standbyState == STANDBY_SNAPSHOT_READY)
		ereport(FATAL, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("WAL was written by a later version of hotcache"),
				errhint("Upgrade hotcache on standbys before the primary."));
}

static void
xlog_redo_with_noops(XLogReaderState *record)
{
	if ((XLogRecGetInfo(record) & ~XLR_INFO_MASK) == XLOG_NOOP &&
		XLogRecGetDataLen(record) > sizeof(noop_v1) + sizeof(Changes) &&
		memcmp(XLogRecGetData(record), noop_v1, sizeof(noop_v1)) == 0)
		redo_changes(record, sizeof(noop_v1));
	next_xlog_redo(record);
}

static void
describe(StringInfo out, XLogReaderState *record)
{
	const Changes *changes = (const Changes *) XLogRecGetData(record);

	appendStringInfo(out, "database %u%s", changes->database,
					 changes->prepared ? ", prepared" : "");
}

static const char *
identify(uint8 info)
{
	return (info & ~XLR_INFO_MASK) == CHANGES_V1 ? "CHANGES_V1" : NULL;
}

void
hc_standby_init(void)
{
	static RmgrData manager = {
		.rm_name = "hotcache", .rm_redo = redo, .rm_desc = describe, .rm_identify = identify};

	DefineCustomIntVariable(
		"hotcache.wal_resource_id", "Sets the resource manager ID of hotcache's WAL records.",
		"It must be the same on every server that replays them.", &resource_id, resource_id,
		RM_MIN_CUSTOM_ID, RM_MAX_CUSTOM_ID, PGC_POSTMASTER, 0, NULL, NULL, NULL);
	RegisterCustomRmgr(resource_id, &manager);

	/* Replay has no hook, so we chain ourselves into the table that it calls through. */
	next_xlog_redo = RmgrTable[RM_XLOG_ID].rm_redo;
	RmgrTable[RM_XLOG_ID].rm_redo = xlog_redo_with_noops;
}
