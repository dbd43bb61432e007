/*
 * ghost.c
 *		Memory of entries that were evicted for room.
 *
 * A ghost is a few bits of an entry's hash, and lasts until another store's
 * worth of bytes has been evicted.  An entry that returns in that time would
 * have been a hit in twice the memory.
 *
 * The table is too small for the ghosts of small entries, and a new ghost simply
 * overwrites its cell.  The survivors are a random sample of a known size, so
 * each stands for those that were lost.
 */
#include "postgres.h"

#include <math.h>

#include "common/hashfn.h"

#include "region.h"
#include "store/ghost.h"
#include "store/store.h"

#define BYTES_PER_GHOST 512
#define GENERATIONS 32 /* to a store's worth of bytes */
#define GENERATION_MASK ((1 << 12) - 1)

/* Limits the error that one chance match of tags can cause. */
#define MAX_WEIGHT 256.0

typedef struct Cell
{
	uint32 tag : 18; /* 0 for none */
	uint32 origin : 2;
	uint32 generation : 12;
} Cell;

/* Under hc_lock. */
typedef struct Ghosts
{
	uint64 evicted_bytes;
	uint64 count;				  /* of ghosts ever made */
	uint64 count_at[GENERATIONS]; /* when each of the latest generations ended */
	double hits;
	Cell cells[FLEXIBLE_ARRAY_MEMBER];
} Ghosts;

static Ghosts *ghosts;
static uint32 cell_count;

static void
attach(void *memory, bool fresh)
{
	ghosts = memory;
}

void
hc_ghost_request(void)
{
	cell_count = hc_region_total() / BYTES_PER_GHOST;
	hc_region_add(offsetof(Ghosts, cells) + cell_count * sizeof(Cell), attach);
}

static Cell *
cell_of(const HcEntry *entry)
{
	return &ghosts->cells[((uint64) entry->hash * cell_count) >> 32];
}

/* The floor is in the tag, because a flush would have ended the entry in any size of store. */
static uint32
tag_of(const HcEntry *entry)
{
	return Max(murmurhash32(entry->hash + (uint32) hc_store_floor(entry->owner)) >> 14, 1);
}

static uint32
current_generation(void)
{
	return ghosts->evicted_bytes / (hc_region_total() / GENERATIONS) & GENERATION_MASK;
}

void
hc_ghost_remember(const HcEntry *entry, int origin)
{
	hc_assert_locked();
	ghosts->evicted_bytes += hc_entry_size(entry);

	uint32 generation = current_generation();

	ghosts->count_at[generation % GENERATIONS] = ++ghosts->count;
	*cell_of(entry) = (Cell){tag_of(entry), origin, generation};
}

/* One over the chance that a ghost of this generation has not been overwritten. */
static double
weight_of(uint32 generation)
{
	uint64 later = ghosts->count - ghosts->count_at[generation % GENERATIONS];

	return Min(exp((double) later / cell_count), MAX_WEIGHT);
}

/* If an entry that is about to be added has a ghost, describes that and forgets it. */
bool
hc_ghost_recall(const HcEntry *entry, HcGhost *ghost)
{
	Cell *cell = cell_of(entry);

	hc_assert_locked();
	if (ghosts->count == 0 || cell->tag != tag_of(entry))
		return false;

	uint32 age = (current_generation() - cell->generation) & GENERATION_MASK;

	cell->tag = 0;
	if (age >= GENERATIONS)
		return false;
	ghosts->hits += weight_of(cell->generation);
	*ghost = (HcGhost){cell->origin, (double) age / GENERATIONS};
	return true;
}

/* An estimate of the misses that twice the memory would have made hits. */
uint64
hc_ghost_hits(void)
{
	return (uint64) * (volatile double *) &ghosts->hits;
}

void
hc_ghost_reset_hits(void)
{
	hc_assert_locked();
	ghosts->hits = 0;
}
