/*
 * record.c
 *		The writer's side of the change feed.
 *
 * The item is made at pre-commit and queued in the apply step, so a change is
 * heard of only once it can be read.  Where listing keys would be dear, or could
 * fail the write, the item names the whole table instead.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "commit/target.h"
#include "compat.h"
#include "feed/item.h"
#include "feed/queue.h"
#include "feed/record.h"
#include "table/table.h"
#include "variant.h"

/* Of one table in one transaction. */
#define MAX_ROWS 1000

static StringInfoData item; /* in TopTransactionContext, once begun */
static bool unprepared;		/* changes are missing from the item */
static bool renaming;

/* For DDL that changes how the keys or rows of tables are spelled without touching the tables. */
void
hc_feed_note_renaming(void)
{
	renaming = true;
}

/* Has this transaction dropped the table, renamed it or moved it to another schema? */
static bool
has_lost_name(Oid relid)
{
	const char *name = get_rel_name(relid);
	bool lost = name == NULL;
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	ScanKeyData key;
	HeapTuple row;

	ScanKeyInit(&key, Anum_pg_class_oid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));

	SysScanDesc scan = systable_beginscan(catalog, ClassOidIndexId, true, SnapshotAny, 1, &key);

	while (!lost && (row = systable_getnext(scan)) != NULL)
	{
		Form_pg_class old = (Form_pg_class) GETSTRUCT(row);
		bool ours = (row->t_data->t_infomask & HEAP_XMAX_IS_MULTI) ||
					TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetRawXmax(row->t_data));

		lost = ours && (strcmp(NameStr(old->relname), name) != 0 ||
						old->relnamespace != get_rel_namespace(relid));
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return lost;
}

/* Followers look names up when they read, and could not tell clients a name that is gone. */
bool
hc_feed_names_change(List *targets)
{
	ListCell *cell;

	foreach(cell, targets)
	{
		const HcTarget *target = lfirst(cell);

		if (target->whole && hc_watch_ever_attempted(target->relid) && has_lost_name(target->relid))
			return true;
	}
	return renaming;
}

static bool
append_key(const HcLayout *layout, TupleTableSlot *slot, uint32 hash)
{
	Datum values[INDEX_MAX_KEYS];
	HcSectionKey key = {hash};
	int start = item.len;

	hc_key_of_slot(layout, slot, values);
	for (int i = 0; i < layout->count; i++)
		if (layout->columns[i].typlen == -1 && VARATT_IS_EXTERNAL(DatumGetPointer(values[i])))
			return false;
	hc_append_value(&item, key);
	hc_pack(layout, values, NULL, &item);
	key.len = item.len - start - (int) sizeof(key);
	memcpy(item.data + start, &key, sizeof(key));

	/* The other half is kept for the names of whole tables. */
	return item.len <= hc_queue_max_item() / 2;
}

/* Returns how many keys, or -1 if it gave up.  An update's keys can differ yet share a hash. */
static int
append_keys(const HcStagedTable *staged, const HcLayout *layout)
{
	Relation relation = table_open(staged->relid, NoLock);
	TupleTableSlot *slot = table_slot_create(relation, NULL);
	int count = 0;

	for (int i = 0; i < staged->count * 2 && count >= 0; i++)
	{
		HcStagedRow *row = &staged->rows[i / 2];
		ItemPointer tid = i % 2 == 0 ? &row->old_tid : &row->new_tid;

		if (!ItemPointerIsValid(tid))
			continue;
		if (table_tuple_fetch_row_version(relation, tid, SnapshotAny, slot) &&
			append_key(layout, slot, row->key_hash))
			count++;
		else
			count = -1;
	}
	ExecDropSingleTupleTableSlot(slot);
	table_close(relation, NoLock);
	return count;
}

/*
 * Could the key hold a value of a composite type?  That may have other fields
 * by the time a follower prints it, which would then misread the bytes.
 */
static bool
may_hold_rows(const HcLayout *layout)
{
	for (int i = 0; i < layout->count; i++)
	{
		Oid type = layout->columns[i].type;

		if (type >= FirstNormalObjectId && (type = getBaseType(type)) >= FirstNormalObjectId &&
			!type_is_enum(type) && (get_typtype(type) != TYPTYPE_BASE || type_is_array(type)))
			return true;
	}
	return false;
}

/* A partition's key has its ancestors' columns in their order, so it serves for them too. */
static bool
append_rows(Oid relid, const HcStagedTable *staged)
{
	const HcLayout *layout = &hc_table_get(staged->relid)->key;
	HcSection section = {relid, layout->count};
	int start = item.len;

	if (staged->count > MAX_ROWS || layout->count == 0 || may_hold_rows(layout))
		return false;
	hc_append_value(&item, section);
	for (int i = 0; i < layout->count; i++)
		hc_append_value(&item, layout->columns[i].type);
	section.key_count = append_keys(staged, layout);
	memcpy(item.data + start, &section, sizeof(section));
	return section.key_count >= 0;
}

static void
append_target(const HcTarget *target)
{
	HcSection whole = {target->relid};
	int start = item.len;
	bool listed = !target->whole;

	/* DDL makes a target of any table. */
	if (target->whole && !hc_watch_ever_attempted(target->relid))
		return;
	for (int i = 0; listed && i < list_length(target->sources); i++)
		listed = append_rows(target->relid, list_nth(target->sources, i));
	if (listed)
		return;
	item.len = start;
	hc_append_value(&item, whole);
}

/* At pre-commit, in TopTransactionContext, for HcTargets. */
void
hc_feed_prepare(List *targets)
{
	ListCell *cell;

	if (!hc_queue_is_followed(MyDatabaseId) || hc_feed_names_change(targets))
	{
		unprepared = true;
		return;
	}
	if (item.data == NULL)
		initStringInfo(&item);
	foreach(cell, targets)
		append_target(lfirst(cell));
}

/* InvalidOid stands for every table of the database. */
void
hc_feed_flush(Oid database, Oid relid)
{
	HcSection whole = {relid};

	hc_queue_append(database, (HcBytes){(char *) &whole, sizeof(whole)});
}

/* A follower that arrived since pre-commit finds us unprepared, and is told to flush. */
void
hc_feed_commit(void)
{
	if (unprepared || item.len > hc_queue_max_item())
		hc_feed_flush(MyDatabaseId, InvalidOid);
	else if (item.len > 0)
		hc_queue_append(MyDatabaseId, (HcBytes){item.data, item.len});
}

/* At the end of each transaction. */
void
hc_feed_forget(void)
{
	item = (StringInfoData){0};
	unprepared = renaming = false;
}
