/*
 * table.c
 *		Warming one table on request: the given keys, or all in physical order.
 *
 * The scan supplies only keys.  Their rows are read again, from buffers that it
 * has just touched, under a snapshot that is new enough to fill the cache.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "storage/ipc.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "warm/progress.h"
#include "warm/table.h"

typedef struct Job
{
	HcWarming warming;
	HcTable *table;
	int64 keys_done;
} Job;

static void
load_batch(Job *job, const HcKey *keys, int count)
{
	hc_warm_rows(&job->warming, keys, NULL, count);
	job->keys_done += count;
	hc_progress_update(job->keys_done, job->warming.loaded);
}

static void
load_keys(Job *job, const HcKeys *keys)
{
	for (int start = 0; start < keys->count && hc_warming_goes_on(&job->warming);
		 start += HC_WARM_BATCH)
		load_batch(job, keys->keys + start, Min(keys->count - start, HC_WARM_BATCH));
}

/* A copy, since the scan moves on.  A partition may number its columns differently. */
static HcKey
key_of_row(const HcTable *table, const HcTable *leaf, TupleTableSlot *slot)
{
	Datum values[INDEX_MAX_KEYS];
	uint64 word;

	hc_key_of_slot(&leaf->key, slot, values);

	HcKey key = hc_key_make(&table->key, values, &word);

	key.data = memcpy(palloc(key.len), key.data, key.len);
	return key;
}

static void
load_leaf(Job *job, Oid relid, MemoryContext scratch)
{
	Relation heap = table_open(relid, NoLock);
	HcTable *leaf = hc_table_get(relid);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	TupleTableSlot *slot = table_slot_create(heap, NULL);
	TableScanDesc scan = table_beginscan(heap, snapshot, 0, NULL);
	HcKey keys[HC_WARM_BATCH];

	for (int count = HC_WARM_BATCH; count == HC_WARM_BATCH && hc_warming_goes_on(&job->warming);)
	{
		for (count = 0;
			 count < HC_WARM_BATCH && table_scan_getnextslot(scan, ForwardScanDirection, slot);
			 count++)
		{
			MemoryContext caller = MemoryContextSwitchTo(scratch);

			keys[count] = key_of_row(job->table, leaf, slot);
			MemoryContextSwitchTo(caller);
		}
		load_batch(job, keys, count);
		MemoryContextReset(scratch);
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	UnregisterSnapshot(snapshot);
	table_close(heap, NoLock);
}

static void
load_all(Job *job)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "hotcache keys", ALLOCSET_DEFAULT_SIZES);
	ListCell *cell;

	foreach(cell, job->table->members)
	{
		if (!hc_warming_goes_on(&job->warming))
			break;
		LockRelationOid(lfirst_oid(cell), AccessShareLock);
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_RELATION &&
			hc_table_get(lfirst_oid(cell))->key.count == job->table->key.count)
			load_leaf(job, lfirst_oid(cell), scratch);
	}
	MemoryContextDelete(scratch);
}

/* As of the last VACUUM or ANALYZE. */
static int64
estimate_rows(Oid relid)
{
	HeapTuple row = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
	float4 rows = ((Form_pg_class) GETSTRUCT(row))->reltuples;

	return rows < 0 ? HC_UNKNOWN_KEYS : (int64) rows;
}

static void
end_progress(int code, Datum arg)
{
	hc_progress_end();
}

/* The caller has locked the table.  "keys" is NULL for all, and has no foreign ones. */
HcWarming
hc_warm_table(HcTable *table, const HcKeys *keys)
{
	Job job = {.warming.relid = table->relid, .table = table};

	/* Asks the gate, before a scan shows us rows that the caller may not read. */
	hc_warm_rows(&job.warming, NULL, NULL, 0);
	if (!hc_warming_goes_on(&job.warming))
		return job.warming;

	PG_ENSURE_ERROR_CLEANUP(end_progress, 0);
	{
		hc_progress_begin(table->relid, keys ? keys->count : estimate_rows(table->relid));
		if (keys != NULL)
			load_keys(&job, keys);
		else
			load_all(&job);
	}
	PG_END_ENSURE_ERROR_CLEANUP(end_progress, 0);
	hc_progress_end();
	return job.warming;
}
