/*
 * slot.c
 *		The shared state of each table that somebody has read.
 *
 * Readers create slots; a table without one has no entries, so its writers
 * have little to do.  A slot is reused, never freed: once it has no entries and
 * no writers, another table may take it, with a flush that puts everything of
 * the new table beyond the horizon of whoever still reads for the old.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "port/atomics.h"

#include "commit/clock.h"
#include "commit/fence.h"
#include "commit/slot.h"
#include "region.h"
#include "settings.h"
#include "store/store.h"

#define BYTES_PER_SLOT (256 * 1024)
#define MIN_SLOTS 64

/* How far from its home a table's slot may lie. */
#define PROBES 48

typedef struct Shape
{
	HcListShape shape;
	uint64 version; /* of the slot's shapes when this one was added */
	HcTick floor;	/* lists with an earlier tick are dead */
} Shape;

/* Written under hc_lock, read without. */
typedef struct Slot
{
	uint64 table;		/* database and relation; 0 if never used */
	uint64 fingerprint; /* of the table that the entries came from; 0 until ready */
	HcTick created;
	HcTick changed;		   /* the last commit or flush */
	uint32 writers;		   /* transactions between fence and apply */
	uint32 flushers;	   /* those of them that will flush the table */
	uint64 shapes_version; /* odd while the shapes are changing */
	uint32 shape_count;
	Shape shapes[HC_MAX_LIST_SHAPES];
} Slot;

static Slot *slots;
static int slot_count;

static void
attach(void *memory, bool fresh)
{
	slots = memory;
}

/* Returns the number of slots, counting HC_NO_SLOT. */
int
hc_slot_request(void)
{
	slot_count = (int) Min(Max(hc_region_total() / BYTES_PER_SLOT, MIN_SLOTS) + 1, HC_MAX_OWNERS);
	hc_region_add(slot_count * sizeof(Slot), attach);
	return slot_count;
}

int
hc_slot_count(void)
{
	return slot_count;
}

static uint64
table_id(Oid database, Oid relid)
{
	return (uint64) database << 32 | relid;
}

static int
probe(Oid database, Oid relid, int attempt)
{
	return 1 +
		   (int) ((murmurhash32(relid ^ murmurhash32(database)) / 2 + attempt) % (slot_count - 1));
}

bool
hc_slot_holds(int slot, Oid database, Oid relid)
{
	return HC_LOAD(slots[slot].table) == table_id(database, relid);
}

Oid
hc_slot_relid(int slot, Oid *database)
{
	uint64 table = HC_LOAD(slots[slot].table);

	*database = (Oid) (table >> 32);
	return (Oid) table;
}

/* The answer lasts only while hc_lock is held. */
int
hc_slot_find(Oid database, Oid relid)
{
	for (int attempt = 0; attempt < PROBES; attempt++)
	{
		int slot = probe(database, relid, attempt);

		if (hc_slot_holds(slot, database, relid))
			return slot;
		if (HC_LOAD(slots[slot].table) == 0)
			break;
	}
	return HC_NO_SLOT;
}

static void
change_shapes(Slot *slot, uint32 position, const Shape *shape, uint32 count)
{
	HC_STORE(slot->shapes_version, slot->shapes_version + 1);
	pg_write_barrier();
	if (shape != NULL)
		slot->shapes[position] = *shape;
	slot->shape_count = count;
	HC_STORE(slot->shapes_version, slot->shapes_version + 1);
}

static void
flush_at(int slot, HcTick tick, HcEvent cause)
{
	hc_store_flush(slot, tick, cause);
	hc_slot_set_changed(slot, tick);
	change_shapes(&slots[slot], 0, NULL, 0);
}

/* Prefers a slot that was never used, then the idle one that has been quiet longest. */
static int
choose_victim(Oid database, Oid relid)
{
	int victim = HC_NO_SLOT;

	for (int attempt = 0; attempt < PROBES; attempt++)
	{
		int slot = probe(database, relid, attempt);

		if (slots[slot].table == 0)
			return slot;
		if (slots[slot].writers == 0 && hc_store_usage(slot).entries == 0 &&
			(victim == HC_NO_SLOT || slots[slot].changed < slots[victim].changed))
			victim = slot;
	}
	return victim;
}

bool
hc_slot_is_available(Oid database, Oid relid)
{
	return choose_victim(database, relid) != HC_NO_SLOT;
}

/* Finds the table's slot or makes one, which is not yet ready; HC_NO_SLOT if all are busy. */
int
hc_slot_create(Oid database, Oid relid)
{
	int slot = hc_slot_find(database, relid);

	if (slot != HC_NO_SLOT || !hc_slot_is_available(database, relid))
		return slot;

	LWLockAcquire(hc_lock, LW_EXCLUSIVE);
	slot = hc_slot_find(database, relid);
	if (slot == HC_NO_SLOT && (slot = choose_victim(database, relid)) != HC_NO_SLOT)
	{
		slots[slot].created = hc_clock_next();
		HC_STORE(slots[slot].fingerprint, 0);
		flush_at(slot, hc_clock_next(), HC_INVALIDATED);
		hc_counters_disown(slot);
		HC_STORE(slots[slot].table, table_id(database, relid));
		hc_clock_publish();
	}
	LWLockRelease(hc_lock);
	return slot;
}

/* Of the table that the entries above the floor came from. */
uint64
hc_slot_fingerprint(int slot)
{
	return HC_LOAD(slots[slot].fingerprint);
}

bool
hc_slot_is_ready(int slot, uint64 fingerprint)
{
	return HC_LOAD(slots[slot].fingerprint) == fingerprint;
}

/*
 * Flushes the slot for a reader with this fingerprint, unless a writer is still
 * committing that looked for the slot before it existed, and so raised no fence.
 */
void
hc_slot_make_ready(int slot, Oid database, Oid relid, uint64 fingerprint)
{
	LWLockAcquire(hc_lock, LW_EXCLUSIVE);
	if (hc_slot_holds(slot, database, relid) && !hc_slot_is_ready(slot, fingerprint) &&
		!hc_fence_unslotted_before(slots[slot].created))
	{
		flush_at(slot, hc_clock_next(), HC_INVALIDATED);
		HC_STORE(slots[slot].fingerprint, fingerprint);
		hc_clock_publish();
	}
	LWLockRelease(hc_lock);
}

/* Keeps out readers that take no lock, until one that does has flushed the slot again. */
void
hc_slot_make_unready(int slot)
{
	hc_assert_locked();
	HC_STORE(slots[slot].fingerprint, 0);
}

bool
hc_slot_has_writers(int slot)
{
	return HC_LOAD(slots[slot].writers) > 0;
}

bool
hc_slot_has_flushers(int slot)
{
	return HC_LOAD(slots[slot].flushers) > 0;
}

void
hc_slot_count_writer(int slot, bool flushes, int change)
{
	hc_assert_locked();
	HC_STORE(slots[slot].writers, slots[slot].writers + change);
	if (flushes)
		HC_STORE(slots[slot].flushers, slots[slot].flushers + change);
}

HcTick
hc_slot_changed(int slot)
{
	return HC_LOAD(slots[slot].changed);
}

void
hc_slot_set_changed(int slot, HcTick tick)
{
	hc_assert_locked();
	HC_STORE(slots[slot].changed, tick);
}

/* InvalidOid stands for every relation, or every database. */
void
hc_slots_flush_at(Oid database, Oid relid, HcTick tick, HcEvent cause)
{
	if (OidIsValid(relid))
	{
		int slot = hc_slot_find(database, relid);

		if (slot != HC_NO_SLOT)
			flush_at(slot, tick, cause);
		return;
	}
	for (int slot = 1; slot < slot_count; slot++)
		if (slots[slot].table != 0 &&
			(!OidIsValid(database) || slots[slot].table >> 32 == database))
			flush_at(slot, tick, cause);
}

/* A flush that belongs to no transaction. */
void
hc_slots_flush(Oid database, Oid relid, HcEvent cause)
{
	LWLockAcquire(hc_lock, LW_EXCLUSIVE);
	hc_slots_flush_at(database, relid, hc_clock_next(), cause);
	hc_clock_publish();
	LWLockRelease(hc_lock);
}

static bool
shapes_unchanged(const Slot *slot, uint64 version)
{
	pg_read_barrier();
	return version % 2 == 0 && HC_LOAD(slot->shapes_version) == version;
}

/* If they are changing just now the result is empty, and its version makes a commit drop them all.
 */
void
hc_slot_get_shapes(int slot, HcListShapes *shapes)
{
	shapes->version = HC_LOAD(slots[slot].shapes_version);
	shapes->count = (int) HC_LOAD(slots[slot].shape_count);
	for (int i = 0; i < shapes->count; i++)
		shapes->shapes[i] = slots[slot].shapes[i].shape;
	if (!shapes_unchanged(&slots[slot], shapes->version))
		shapes->version = shapes->count = 0;
}

bool
hc_slot_find_shape(int slot, const HcListShape *shape, HcTick *floor)
{
	uint64 version = HC_LOAD(slots[slot].shapes_version);

	for (uint32 i = 0; i < HC_LOAD(slots[slot].shape_count); i++)
		if (memcmp(&slots[slot].shapes[i].shape, shape, sizeof(HcListShape)) == 0)
		{
			*floor = HC_LOAD(slots[slot].shapes[i].floor);
			return shapes_unchanged(&slots[slot], version);
		}
	return false;
}

/* If the table has too many shapes, the oldest makes way. */
void
hc_slot_add_shape(int slot, const HcListShape *shape)
{
	Slot *table = &slots[slot];
	HcTick floor;

	LWLockAcquire(hc_lock, LW_EXCLUSIVE);
	if (!hc_slot_find_shape(slot, shape, &floor))
	{
		Shape added = {*shape, table->shapes_version + 2, table->changed};
		uint32 position = table->shape_count;

		if (position == HC_MAX_LIST_SHAPES)
			for (uint32 i = position = 0; i < HC_MAX_LIST_SHAPES; i++)
				if (table->shapes[i].version < table->shapes[position].version)
					position = i;
		change_shapes(table, position, &added, Max(table->shape_count, position + 1));
	}
	LWLockRelease(hc_lock);
}

/* Ends the lists of the shapes added after "known_version", and of those at the given bit
 * positions. */
void
hc_slot_drop_lists(int slot, HcTick tick, uint64 known_version, uint32 positions)
{
	hc_assert_locked();
	for (uint32 i = 0; i < slots[slot].shape_count; i++)
	{
		Shape *shape = &slots[slot].shapes[i];

		if ((positions & (1U << i)) || (shape->version > known_version && !HC_FAULT(NEW_LIST)))
			HC_STORE(shape->floor, tick);
	}
}
