/*
 * fetch.c
 *		Reading rows by primary key from the table itself.
 *
 * Where a scan of the key's index is known to give what SELECT would, it is
 * used, at a fraction of the cost.  Everything else runs the SELECT.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/tupconvert.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "rows.h"
#include "table/partition.h"
#include "table/select.h"
#include "table/tuple.h"

typedef struct Fetch
{
	HcRead *read;
	HcProjection *projection;
	const HcKeys *keys;
	HcRow *rows;
	int position; /* of the key that a single-key query is for */
} Fetch;

/* An index scan of one leaf table, which stays open while keys lead to that leaf. */
typedef struct LeafScan
{
	HcTable *leaf;
	Relation heap;
	Relation index;
	Snapshot fresh_snapshot;
	IndexScanDesc scan; /* NULL if this transaction may not use the index */
	TupleTableSlot *slot;
	AttrMap *to_root;
	TupleTableSlot *root_slot;
} LeafScan;

static void
add_tuple(HcRow *row, HcBytes tuple)
{
	HcRow *earlier =
		row->state == HC_ROW_TUPLE ? memcpy(palloc(sizeof(HcRow)), row, sizeof(HcRow)) : NULL;

	*row = (HcRow){tuple, HC_ROW_TUPLE, earlier};
}

/* As in the planner: an index built over broken HOT chains is of no use to older snapshots. */
static bool
index_is_usable(Relation index)
{
	return !index->rd_index->indcheckxmin ||
		   TransactionIdPrecedes(HeapTupleHeaderGetXmin(index->rd_indextuple->t_data),
								 TransactionXmin);
}

static void
begin_scan(LeafScan *scan, const HcRead *read, HcTable *leaf)
{
	*scan = (LeafScan){.leaf = leaf};
	scan->heap = table_open(leaf->relid, NoLock);
	scan->index = index_open(leaf->key_index, AccessShareLock);
	scan->slot = table_slot_create(scan->heap, NULL);
	if (leaf != read->table)
	{
		/* No fill can follow: the rewrite flushed the table beyond our horizon. */
		if (hc_table_was_rewritten(leaf, read->snapshot))
		{
			hc_read_note_late_snapshot();
			scan->fresh_snapshot = RegisterSnapshot(GetTransactionSnapshot());
		}
		if ((scan->to_root = hc_partition_map(leaf, read->table)) != NULL)
			scan->root_slot = MakeSingleTupleTableSlot(read->table->desc, &TTSOpsVirtual);
	}
	if (index_is_usable(scan->index))
		scan->scan = hc_index_beginscan(
			scan->heap, scan->index, scan->fresh_snapshot ? scan->fresh_snapshot : read->snapshot,
			leaf->key.count);
}

static void
end_scan(LeafScan *scan)
{
	if (scan->leaf == NULL)
		return;
	if (scan->scan != NULL)
		index_endscan(scan->scan);
	if (scan->root_slot != NULL)
		ExecDropSingleTupleTableSlot(scan->root_slot);
	UnregisterSnapshot(scan->fresh_snapshot);
	ExecDropSingleTupleTableSlot(scan->slot);
	index_close(scan->index, NoLock);
	table_close(scan->heap, NoLock);
}

static void
scan_for(LeafScan *scan, const Datum *values)
{
	HcTable *leaf = scan->leaf;
	ScanKeyData keys[INDEX_MAX_KEYS];

	for (int i = 0; i < leaf->key.count; i++)
		ScanKeyEntryInitializeWithInfo(&keys[i], 0, (AttrNumber) (i + 1), BTEqualStrategyNumber,
									   InvalidOid, leaf->key.columns[i].collation,
									   &leaf->key_equality[i], values[i]);
	index_rescan(scan->scan, keys, leaf->key.count, NULL, 0);
}

static TupleTableSlot *
next_row(LeafScan *scan)
{
	if (!index_getnext_slot(scan->scan, ForwardScanDirection, scan->slot))
		return NULL;
	return scan->to_root ? execute_attr_map_slot(scan->to_root, scan->slot, scan->root_slot) :
						   scan->slot;
}

static bool
is_wanted(const Fetch *fetch, int position)
{
	return fetch->rows[position].state == HC_ROW_UNKNOWN &&
		   fetch->keys->keys[position].data != NULL;
}

static void
unpack_key(const Fetch *fetch, int position, Datum *values)
{
	const HcKey *key = &fetch->keys->keys[position];

	hc_unpack(&fetch->read->table->key, key->data, key->len, values, NULL);
}

static void
fetch_by_index(Fetch *fetch)
{
	HcTable *table = fetch->read->table;
	LeafScan scan = {0};

	for (int i = 0; i < fetch->keys->count; i++)
	{
		Datum values[INDEX_MAX_KEYS];
		TupleTableSlot *slot;

		if (!is_wanted(fetch, i))
			continue;
		unpack_key(fetch, i, values);

		HcTable *leaf = table->partitioned ? hc_partition_of_key(table, values) : table;

		if (leaf != NULL && leaf != scan.leaf)
		{
			end_scan(&scan);
			begin_scan(&scan, fetch->read, leaf);
		}
		if (leaf != NULL && scan.scan == NULL)
			continue;
		fetch->rows[i].state = HC_ROW_NONE;
		if (leaf == NULL)
			continue;
		scan_for(&scan, values);
		while ((slot = next_row(&scan)) != NULL)
		{
			add_tuple(&fetch->rows[i],
					  hc_tuple_from_slot(table->desc, slot, fetch->projection->columns));
			if (!fetch->read->keys_may_repeat)
				break;
		}
	}
	end_scan(&scan);
}

/* The first column is the key's position in a batch, from 1; or 0 if there is one key. */
static HcSelect *
begin_select(const Fetch *fetch, const char *position)
{
	HcSelect *select = hc_select_new(fetch->read->table);

	hc_select_text(select, "SELECT ");
	hc_select_text(select, position);
	hc_select_columns(select, fetch->read->table, fetch->projection->columns);
	hc_select_from(select);
	return select;
}

/* "types" may be NULL for those of the key's own columns. */
static HcSelect *
select_by_key(const Fetch *fetch, const Oid *types)
{
	HcTable *table = fetch->read->table;
	HcSelect *select = begin_select(fetch, "0::pg_catalog.int8");

	hc_select_text(select, " WHERE true");
	for (int i = 0; i < table->key.count; i++)
	{
		HcColumn *column = &table->key.columns[i];

		hc_select_equal(select, column, hc_column_var(table, column->attno),
						hc_select_param(select, types ? types[i] : column->type));
	}
	return select;
}

static HcSelect *
select_by_keys(const Fetch *fetch)
{
	HcTable *table = fetch->read->table;
	HcSelect *select = begin_select(fetch, "k.ordinality");

	for (int i = 0; i < table->key.count; i++)
	{
		hc_select_text(select,
					   i == 0 ? ", ROWS FROM (pg_catalog.unnest(" : "), pg_catalog.unnest(");
		hc_select_expr(select, hc_select_param(select, get_array_type(table->key.columns[i].type)));
	}
	hc_select_text(select, ")) WITH ORDINALITY k WHERE true");
	for (int i = 0; i < table->key.count; i++)
	{
		HcColumn *column = &table->key.columns[i];

		hc_select_equal(select, column, hc_column_var(table, column->attno),
						(Node *) makeVar(2, (AttrNumber) (i + 1), column->type, -1,
										 get_typcollation(column->type), 0));
	}
	return select;
}

static void
receive_tuple(TupleTableSlot *slot, void *arg)
{
	Fetch *fetch = arg;
	HcBytes tuple =
		hc_tuple_from_result(fetch->read->table->desc, slot, 1, fetch->projection->columns);
	int64 ordinal = DatumGetInt64(slot->tts_values[0]);

	add_tuple(&fetch->rows[ordinal > 0 ? ordinal - 1 : fetch->position], tuple);
}

static void
fetch_one_by_sql(Fetch *fetch, const Datum *values, const bool *nulls)
{
	if (fetch->projection->by_key == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(fetch->read->table->context);

		fetch->projection->by_key = select_by_key(fetch, NULL);
		MemoryContextSwitchTo(caller);
	}
	hc_select_run(fetch->projection->by_key, values, nulls, receive_tuple, fetch);
}

/* Arrays have no arrays, and unnest would take a composite value apart. */
static bool
can_unnest(const HcLayout *key)
{
	for (int i = 0; i < key->count; i++)
		if (!OidIsValid(get_array_type(key->columns[i].type)) ||
			type_is_rowtype(key->columns[i].type))
			return false;
	return true;
}

/* Keys that are not wanted go as NULLs, which keeps the positions. */
static void
fetch_all_by_sql(Fetch *fetch)
{
	const HcLayout *key = &fetch->read->table->key;
	ArrayBuildState *builders[INDEX_MAX_KEYS] = {0};
	Datum values[INDEX_MAX_KEYS] = {0};

	if (fetch->projection->by_keys == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(fetch->read->table->context);

		fetch->projection->by_keys = select_by_keys(fetch);
		MemoryContextSwitchTo(caller);
	}
	for (int i = 0; i < fetch->keys->count; i++)
	{
		if (is_wanted(fetch, i))
			unpack_key(fetch, i, values);
		for (int c = 0; c < key->count; c++)
			builders[c] = accumArrayResult(builders[c], values[c], !is_wanted(fetch, i),
										   key->columns[c].type, CurrentMemoryContext);
	}
	for (int c = 0; c < key->count; c++)
		values[c] = makeArrayResult(builders[c], CurrentMemoryContext);
	hc_select_run(fetch->projection->by_keys, values, NULL, receive_tuple, fetch);
}

static void
fetch_by_sql(Fetch *fetch)
{
	const HcKeys *keys = fetch->keys;
	Datum values[INDEX_MAX_KEYS] = {0};
	bool all_at_once = keys->count > 1 && can_unnest(&fetch->read->table->key);

	hc_read_lock_partitions(fetch->read);
	if (all_at_once)
		fetch_all_by_sql(fetch);
	for (fetch->position = 0; fetch->position < keys->count; fetch->position++)
	{
		HcArgument *foreign = keys->foreign ? keys->foreign[fetch->position] : NULL;

		if (foreign != NULL)
			hc_select_run(select_by_key(fetch, foreign->types), foreign->values, NULL,
						  receive_tuple, fetch);
		else if (!all_at_once && is_wanted(fetch, fetch->position))
		{
			unpack_key(fetch, fetch->position, values);
			fetch_one_by_sql(fetch, values, NULL);
		}
		if (fetch->rows[fetch->position].state == HC_ROW_UNKNOWN)
			fetch->rows[fetch->position].state = HC_ROW_NONE;
	}

	/* SELECT checks privileges even when it has nothing to look for. */
	if (keys->count == 0)
	{
		bool nulls[INDEX_MAX_KEYS];

		memset(nulls, true, sizeof(nulls));
		fetch_one_by_sql(fetch, values, nulls);
	}
}

/* Turns each UNKNOWN row into a TUPLE, with NULL outside the projection, or into NONE. */
void
hc_rows_fetch(HcRead *read, HcProjection *projection, const HcKeys *keys, HcRow *rows)
{
	Fetch fetch = {read, projection, keys, rows};
	bool unfinished = keys->count == 0 && !read->may_scan;

	for (int i = 0; keys->tuples != NULL && i < keys->count; i++)
		add_tuple(&rows[i], keys->tuples[i]);
	if (read->may_scan)
		fetch_by_index(&fetch);
	for (int i = 0; i < keys->count; i++)
		unfinished |= rows[i].state == HC_ROW_UNKNOWN;
	if (unfinished)
		fetch_by_sql(&fetch);
}
