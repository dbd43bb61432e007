/*
 * target.c
 *		Works out, before a commit, what it will do to each table's entries.
 *
 * Everything that needs memory, the catalogs or a type's functions is done
 * here, because the apply step cannot fail.  All of it is optional: what is not
 * replaced is removed, and lists that are not edited are dropped.  So where a
 * step could block or fail the user's write, it is left out.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/tupconvert.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "commit/target.h"
#include "gate.h"
#include "list/edit.h"
#include "table/partition.h"
#include "table/tuple.h"

#define MAX_REPLACED_BYTES (4 * 1024 * 1024)

/* More would overflow the lists' logs. */
#define MAX_EDITED_ROWS 4096

/* Fetches row versions of one written table, as rows of the target. */
typedef struct Source
{
	Relation relation;
	TupleTableSlot *slot;
	AttrMap *to_target;
	TupleTableSlot *target_slot;
} Source;

typedef struct Preparation
{
	HcTarget *target;
	HcTable *table;
	HcListEditor *editor; /* NULL if there are no lists to edit */
	int64 replaced_bytes;
} Preparation;

typedef struct Pairing
{
	Oid target;
	HcStagedTable *source;
} Pairing;

static int
compare_pairings(const ListCell *a, const ListCell *b)
{
	Oid left = ((Pairing *) lfirst(a))->target;
	Oid right = ((Pairing *) lfirst(b))->target;

	return (left > right) - (left < right);
}

static List *
pair_with_targets(List *staged_tables)
{
	List *pairings = NIL;
	ListCell *cell;

	foreach(cell, staged_tables)
	{
		HcStagedTable *source = lfirst(cell);

		for (int i = -1; i < list_length(source->ancestors); i++)
		{
			Pairing *pairing = palloc(sizeof(Pairing));

			*pairing =
				(Pairing){i < 0 ? source->relid : list_nth_oid(source->ancestors, i), source};
			pairings = lappend(pairings, pairing);
		}
	}
	list_sort(pairings, compare_pairings);
	return pairings;
}

/* One HcTarget for each staged table, and for each table that one is a partition of. */
List *
hc_targets_of(List *staged_tables)
{
	List *targets = NIL;
	HcTarget *target = NULL;
	ListCell *cell;

	foreach(cell, pair_with_targets(staged_tables))
	{
		Pairing *pairing = lfirst(cell);

		if (target == NULL || target->relid != pairing->target)
		{
			target = palloc0(sizeof(HcTarget));
			target->relid = pairing->target;
			targets = lappend(targets, target);
		}
		target->sources = lappend(target->sources, pairing->source);
		target->whole |= pairing->source->whole_since != InvalidSubTransactionId;
		target->replicate |= pairing->source->replicate;
	}
	return targets;
}

static bool
is_cached(int slot, uint32 key_hash)
{
	bool cached = false;

	hc_store_enter();
	hc_store_foreach(entry, slot, key_hash, HC_ROW_KINDS)
	{
		cached |= hc_store_is_live(entry);
	}
	hc_store_leave();
	return cached;
}

static TupleTableSlot *
fetch_version(Source *source, const ItemPointerData *tid, Snapshot snapshot)
{
	if (!ItemPointerIsValid(tid) ||
		!table_tuple_fetch_row_version(source->relation, unconstify(ItemPointerData *, tid),
									   snapshot, source->slot))
		return NULL;
	return source->to_target ?
			   execute_attr_map_slot(source->to_target, source->slot, source->target_slot) :
			   source->slot;
}

static int64
out_of_line_bytes(TupleTableSlot *slot)
{
	int64 bytes = 0;

	slot_getallattrs(slot);
	for (int i = 0; i < slot->tts_nvalid; i++)
		if (!slot->tts_isnull[i] && TupleDescAttr(slot->tts_tupleDescriptor, i)->attlen == -1 &&
			VARATT_IS_EXTERNAL(DatumGetPointer(slot->tts_values[i])))
			bytes += (int64) toast_datum_size(slot->tts_values[i]);
	return bytes;
}

/* Nested triggers report out of order, so the final version is the one that is still alive. */
static void
prepare_replacement(Preparation *work, Source *source, const HcStagedRow *row)
{
	TupleTableSlot *slot = fetch_version(source, &row->new_tid, SnapshotSelf);
	Datum values[INDEX_MAX_KEYS];
	uint64 word;

	if (slot == NULL || out_of_line_bytes(slot) > hc_store_max_value_len())
		return;
	hc_key_of_slot(&work->table->key, slot, values);

	HcReplacement *replacement = palloc(sizeof(HcReplacement));
	HcKey key = hc_key_make(&work->table->key, values, &word);

	replacement->key = (HcKey){memcpy(palloc(key.len), key.data, key.len), key.len, key.hash};
	replacement->tuple =
		hc_tuple_from_slot(work->table->desc, slot, work->table->all_columns.columns);
	work->replaced_bytes += replacement->tuple.len;
	work->target->replacements = lappend(work->target->replacements, replacement);
}

static Source
open_source(const Preparation *work, Relation relation)
{
	Source source = {relation, table_slot_create(relation, NULL)};

	if (RelationGetRelid(relation) != work->table->relid)
		source.to_target = hc_partition_map(hc_table_get(RelationGetRelid(relation)), work->table);
	if (source.to_target != NULL)
		source.target_slot = MakeSingleTupleTableSlot(work->table->desc, &TTSOpsVirtual);
	return source;
}

static void
close_source(Source *source)
{
	if (source->target_slot != NULL)
		ExecDropSingleTupleTableSlot(source->target_slot);
	if (source->slot != NULL)
		ExecDropSingleTupleTableSlot(source->slot);
}

static void
prepare_source(Preparation *work, const HcStagedTable *staged)
{
	Relation relation = table_open(staged->relid, NoLock);
	Source old = work->editor != NULL ? open_source(work, relation) : (Source){0};
	Source new = open_source(work, relation);

	for (const HcStagedRow *row = staged->rows; row < staged->rows + staged->count; row++)
	{
		CHECK_FOR_INTERRUPTS();
		if (work->editor != NULL)
			hc_list_editor_note(work->editor, fetch_version(&old, &row->old_tid, SnapshotAny),
								fetch_version(&new, &row->new_tid, SnapshotAny));
		if (work->replaced_bytes < MAX_REPLACED_BYTES &&
			is_cached(work->target->slot, row->key_hash))
			prepare_replacement(work, &new, row);
	}
	close_source(&old);
	close_source(&new);
	table_close(relation, NoLock);
}

/* A partition's writer has no lock on the parent, and must not risk a deadlock for one. */
static bool
try_to_lock(Oid relid)
{
	return CheckRelationOidLockedByMe(relid, RowExclusiveLock, false) ||
		   ConditionalLockRelationOid(relid, AccessShareLock);
}

static bool
try_to_lock_all(const HcTarget *target)
{
	ListCell *cell;

	foreach(cell, target->sources)
		if (((HcStagedTable *) lfirst(cell))->relid != target->relid &&
			!try_to_lock(((HcStagedTable *) lfirst(cell))->relid))
			return false;
	return try_to_lock(target->relid);
}

/* Allocates in the current context, which must last until the apply step. */
void
hc_target_prepare(HcTarget *target)
{
	Preparation work = {target};
	HcListShapes shapes;
	int rows = 0;
	bool any_cached = false;
	ListCell *cell;

	target->slot = hc_slot_find(MyDatabaseId, target->relid);
	if (target->slot == HC_NO_SLOT || target->whole)
		return;
	hc_target_foreach_row(row, target)
	{
		any_cached = any_cached ||
					 (ItemPointerIsValid(&row->new_tid) && is_cached(target->slot, row->key_hash));
		rows++;
	}
	hc_slot_get_shapes(target->slot, &shapes);

	bool edits_lists = shapes.count > 0 && rows <= MAX_EDITED_ROWS;

	if ((!any_cached && !edits_lists) || !try_to_lock_all(target))
		return;
	work.table = hc_table_get(target->relid);
	if (!work.table->key_is_sound)
		return;

	/* For TOAST, and for functions in index expressions. */
	PushActiveSnapshot(GetTransactionSnapshot());
	if (edits_lists)
		work.editor = hc_list_editor_begin(work.table, &shapes);
	foreach(cell, target->sources)
		prepare_source(&work, lfirst(cell));
	if (edits_lists)
	{
		target->list_edits = hc_list_editor_end(work.editor, &target->dropped_shapes);
		target->shapes_version = shapes.version;
	}
	target->expiry = hc_table_expiry(work.table);
	PopActiveSnapshot();
}
