/*
 * save.c
 *		Choosing the keys that are worth saving, and their order.
 *
 * One pass over the store finds the heat down to which keys fit in
 * maintenance_work_mem, and a second copies them.  Neither takes a lock.
 *
 * The order is by powers of two of heat, and within one by table, so that a
 * reload works in batches and changes database seldom.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "commit/slot.h"
#include "list/list.h"
#include "region.h"
#include "warm/file.h"
#include "warm/save.h"

#define HEAT_LEVELS (PG_UINT16_MAX + 1)

/* A slot as it was when the save began.  It has had the same table while its floor stays. */
typedef struct Table
{
	HcKeySource source;
	HcTick floor;
} Table;

typedef struct Choice
{
	Oid index;	/* invalid for a row */
	uint32 key; /* offset in Selection.memory */
	uint16 slot;
	uint16 heat;
} Choice;

typedef struct Selection
{
	Table *tables; /* by slot */
	uint64 *cost_by_heat;
	int coldest;	   /* the least heat that is chosen */
	Size coldest_room; /* what is left for keys of just that heat */

	/* Choices grow from the start of the memory, and their keys from its end. */
	char *memory;
	int count;
	Size keys_start;
} Selection;

static Table *
copy_slots(void)
{
	Table *tables = palloc0(hc_slot_count() * sizeof(Table));

	LWLockAcquire(hc_lock, LW_SHARED);
	for (int slot = 1; slot < hc_slot_count(); slot++)
	{
		HcKeySource *source = &tables[slot].source;

		source->relid = hc_slot_relid(slot, &source->database);
		source->fingerprint = hc_slot_fingerprint(slot);
		tables[slot].floor = hc_store_floor(slot);
	}
	LWLockRelease(hc_lock);
	return tables;
}

/* A query list is left out: only its own caller could run it again. */
static bool
is_candidate(const Selection *selection, HcEntry *entry)
{
	return hc_entry_kind(entry) != HC_QUERY && !hc_entry_has_expired(entry) &&
		   hc_store_floor(entry->owner) == selection->tables[entry->owner].floor;
}

static Size
cost_of(const HcEntry *entry)
{
	return sizeof(Choice) + hc_saved_key_size(entry->key_len);
}

static void
measure(HcEntry *entry, void *arg)
{
	Selection *selection = arg;

	if (is_candidate(selection, entry))
		selection->cost_by_heat[HC_LOAD(entry->heat)] += cost_of(entry);
}

/* Heat may have changed since it was measured, so the memory can run out early. */
static bool
take_room(Selection *selection, uint16 heat, Size cost)
{
	if (heat < selection->coldest ||
		selection->count * sizeof(Choice) + cost > selection->keys_start)
		return false;
	if (heat > selection->coldest)
		return true;
	if (cost > selection->coldest_room)
		return false;
	selection->coldest_room -= cost;
	return true;
}

static void
choose(HcEntry *entry, void *arg)
{
	Selection *selection = arg;
	uint16 heat = HC_LOAD(entry->heat);

	if (!is_candidate(selection, entry) || !take_room(selection, heat, cost_of(entry)))
		return;

	HcKey key = hc_entry_name(entry).key;
	HcListShape shape = {InvalidOid};
	HcSlice extent = {0};

	if (hc_entry_kind(entry) == HC_LIST)
	{
		memcpy(&shape, key.data, sizeof(shape));
		extent = hc_list_value_extent(entry);
	}
	selection->keys_start -= hc_saved_key_size(key.len);

	HcSavedKey *saved = (HcSavedKey *) (selection->memory + selection->keys_start);

	*saved = (HcSavedKey){heat, key.len, extent.limit, extent.with_total};
	memcpy(saved->data, key.data, key.len);
	((Choice *) selection->memory)[selection->count++] =
		(Choice){shape.index, selection->keys_start, entry->owner, heat};
}

static void
visit_entries(HcEntryVisitor visit, Selection *selection)
{
	uint32 cursor = 0;

	for (bool more = true; more;)
	{
		hc_store_enter();
		more = hc_store_scan(&cursor, visit, selection);
		hc_store_leave();
	}
}

/* Finds how cold a key may be, and allocates no more than the keys need. */
static void
plan(Selection *selection)
{
	Size budget = Min((Size) maintenance_work_mem * 1024, MaxAllocSize - MAXIMUM_ALIGNOF);
	Size hotter = 0;
	int heat = HEAT_LEVELS - 1;

	for (; heat > 0 && hotter + selection->cost_by_heat[heat] < budget; heat--)
		hotter += selection->cost_by_heat[heat];
	selection->coldest = heat;
	selection->coldest_room = Min(selection->cost_by_heat[heat], budget - hotter);
	selection->keys_start = MAXALIGN(hotter + selection->coldest_room);
	selection->memory = palloc0(selection->keys_start);
}

static int
band_of(uint16 heat)
{
	return heat == 0 ? -1 : pg_leftmost_one_pos32(heat);
}

static int
compare_choices(const void *left, const void *right, void *arg)
{
	const Choice *a = left;
	const Choice *b = right;
	const Table *tables = arg;

	if (band_of(a->heat) != band_of(b->heat))
		return b->heat - a->heat;
	if (tables[a->slot].source.database != tables[b->slot].source.database)
		return tables[a->slot].source.database < tables[b->slot].source.database ? -1 : 1;
	if (a->slot != b->slot)
		return a->slot - b->slot;
	if (a->index != b->index)
		return a->index > b->index ? -1 : 1; /* lists first, as the dearer to miss */
	return b->heat - a->heat;
}

static bool
write_choices(const Selection *selection)
{
	Choice *choices = (Choice *) selection->memory;
	HcKeyWriter writer;

	qsort_arg(choices, selection->count, sizeof(Choice), compare_choices, selection->tables);
	hc_key_file_create(&writer, selection->count);
	for (int i = 0; i < selection->count; i++)
		hc_key_file_add(&writer, &selection->tables[choices[i].slot].source, choices[i].index,
						(HcSavedKey *) (selection->memory + choices[i].key));
	return hc_key_file_finish(&writer);
}

/*
 * Replaces the file, unless there are fewer keys to save than "fewest"; returns
 * whether it did.  What it allocates is left to the caller's memory context.
 */
bool
hc_save_keys(int64 fewest)
{
	Selection selection = {.tables = copy_slots(),
						   .cost_by_heat = palloc0(HEAT_LEVELS * sizeof(uint64))};

	visit_entries(measure, &selection);
	plan(&selection);
	visit_entries(choose, &selection);
	return selection.count >= fewest && write_choices(&selection);
}
