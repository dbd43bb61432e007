/*
 * stage.c
 *		What the current transaction has changed, in its own memory.
 *
 * A row costs 20 bytes.  Past a cap only "the whole table" is noted, which
 * bounds both this memory and the time for which a commit holds the lock.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "commit/fence.h"
#include "commit/slot.h"
#include "commit/stage.h"
#include "settings.h"
#include "store/arena.h"
#include "store/store.h"
#include "table/table.h"

#define MAX_ROWS_PER_TABLE 50000
#define MAX_ROWS 200000

#define SH_PREFIX staged
#define SH_ELEMENT_TYPE HcStagedTable
#define SH_KEY_TYPE Oid
#define SH_KEY relid
#define SH_HASH_KEY(set, key) murmurhash32(key)
#define SH_EQUAL(set, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

static staged_hash *tables; /* in TopTransactionContext; NULL if none */
static int row_count;

static HcStagedTable *
staged_table(Oid relid, List *ancestors, bool replicate)
{
	bool found;

	if (tables == NULL)
		tables = staged_create(TopTransactionContext, 2, NULL);

	HcStagedTable *staged = staged_insert(tables, relid, &found);

	if (!found)
		*staged = (HcStagedTable){.relid = relid, .status = staged->status};
	staged->ancestors = ancestors;
	staged->replicate |= replicate;
	return staged;
}

static void
stage_whole(HcStagedTable *staged)
{
	if (staged->whole_since == InvalidSubTransactionId)
		staged->whole_since = GetCurrentSubTransactionId();
}

/* "ancestors" must last as long as the transaction. */
void
hc_stage_table(Oid relid, List *ancestors, bool replicate)
{
	stage_whole(staged_table(relid, ancestors, replicate));
}

static void
add_row(HcStagedTable *staged, uint32 key_hash, const TupleTableSlot *old,
		const TupleTableSlot *new)
{
	HcStagedRow row = {key_hash, GetCurrentSubTransactionId()};

	if (staged->count == staged->capacity)
	{
		int capacity = Max(staged->capacity * 2, 2);

		staged->rows = staged->rows ? repalloc(staged->rows, capacity * sizeof(HcStagedRow)) :
									  MemoryContextAlloc(TopTransactionContext,
														 capacity * sizeof(HcStagedRow));
		staged->capacity = capacity;
	}
	if (old != NULL)
		row.old_tid = old->tts_tid;
	if (new != NULL)
		row.new_tid = new->tts_tid;
	staged->rows[staged->count++] = row;
	row_count++;
}

static uint32
key_hash_of(const HcTable *table, TupleTableSlot *slot)
{
	Datum values[INDEX_MAX_KEYS];

	hc_key_of_slot(&table->key, slot, values);
	return hc_key_hash(&table->key, values);
}

/* Most transactions change one row and commit at once, and would wait for each of these. */
static void
prefetch_for_commit(Oid relid, uint32 key_hash)
{
	int slot = hc_slot_find(MyDatabaseId, relid);

	if (slot == HC_NO_SLOT)
		return;
	hc_stripe_prefetch(slot, key_hash);
	hc_arena_prefetch();
	__builtin_prefetch(hc_store_follow(hc_store_bucket(hc_store_hash(slot, key_hash))), 1);
}

/* For each firing of a trigger that calls hotcache.sync(). */
void
hc_stage_row(TriggerData *trigger)
{
	HcTable *table = hc_table_get(RelationGetRelid(trigger->tg_relation));

	/* A second trigger would have lists edited twice; without one that counts, nothing is cached.
	 */
	if (trigger->tg_trigger->tgoid != table->watch.trigger ||
		RelationUsesLocalBuffers(trigger->tg_relation))
		return;

	HcStagedTable *staged = staged_table(table->relid, table->ancestors, table->watch.replicate);

	if (!table->key_is_sound || staged->count >= MAX_ROWS_PER_TABLE || row_count >= MAX_ROWS)
		stage_whole(staged);
	if (staged->whole_since != InvalidSubTransactionId)
		return;

	TupleTableSlot *slot = trigger->tg_trigslot;
	uint32 hash = key_hash_of(table, slot);

	if (row_count == 0)
		prefetch_for_commit(table->relid, hash);
	if (TRIGGER_FIRED_BY_INSERT(trigger->tg_event))
		add_row(staged, hash, NULL, slot);
	else if (TRIGGER_FIRED_BY_DELETE(trigger->tg_event))
		add_row(staged, hash, slot, NULL);
	else
	{
		uint32 new_hash = key_hash_of(table, trigger->tg_newslot);

		if (new_hash != hash)
			add_row(staged, hash, slot, NULL);
		add_row(staged, new_hash, new_hash == hash ? slot : NULL, trigger->tg_newslot);
	}
}

static bool
has_changes(const HcStagedTable *staged)
{
	return staged != NULL && (staged->count > 0 || staged->whole_since != InvalidSubTransactionId);
}

bool
hc_stage_has_changes(Oid relid)
{
	return tables != NULL && has_changes(staged_lookup(tables, relid));
}

/* Subtransactions are numbered as they start, so its own changes and its children's are the last.
 */
void
hc_stage_roll_back(SubTransactionId subtransaction)
{
	staged_iterator iterator;
	HcStagedTable *staged;

	if (tables == NULL || HC_FAULT(SAVEPOINT))
		return;
	staged_start_iterate(tables, &iterator);
	while ((staged = staged_iterate(tables, &iterator)) != NULL)
	{
		if (staged->whole_since >= subtransaction)
			staged->whole_since = InvalidSubTransactionId;
		for (;
			 staged->count > 0 && staged->rows[staged->count - 1].subtransaction >= subtransaction;
			 row_count--)
			staged->count--;
	}
}

/* Returns the HcStagedTables, which last as long as the transaction, and starts afresh. */
List *
hc_stage_take(void)
{
	staged_iterator iterator;
	HcStagedTable *staged;
	List *changed = NIL;

	if (tables == NULL)
		return NIL;
	staged_start_iterate(tables, &iterator);
	while ((staged = staged_iterate(tables, &iterator)) != NULL)
		if (has_changes(staged))
			changed = lappend(changed, staged);
	hc_stage_forget();
	return changed;
}

void
hc_stage_forget(void)
{
	tables = NULL;
	row_count = 0;
}
