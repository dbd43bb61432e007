/*
 * ghost.c
 *		Memory of entries that were evicted for room.
 *
 * A ghost is a few bits of an entry's hash, and lasts until another store's
 * worth of bytes has been evicted.  An entry that returns in that time would
 * have been a hit in twice the memory, and has shown that it needs no probation.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "base.h"
#include "region.h"
#include "store/ghost.h"

#define BYTES_PER_GHOST 512
#define GENERATIONS 16

typedef struct Ghost
{
	uint16 tag; /* 0 for none */
	uint16 generation : 15;
	uint16 from_probation : 1;
} Ghost;

typedef struct Ghosts
{
	uint64 evicted_bytes;
	uint64 hits;
	Ghost cells[FLEXIBLE_ARRAY_MEMBER];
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
	hc_region_add(offsetof(Ghosts, cells) + cell_count * sizeof(Ghost), attach);
}

static Ghost *
cell_of(uint32 hash)
{
	return &ghosts->cells[((uint64) hash * cell_count) >> 32];
}

static uint16
tag_of(uint32 hash)
{
	return murmurhash32(hash) | 1;
}

static uint16
current_generation(void)
{
	return ghosts->evicted_bytes / (hc_region_total() / GENERATIONS) & PG_INT16_MAX;
}

void
hc_ghost_remember(uint32 hash, Size size, bool from_probation)
{
	hc_assert_locked();
	ghosts->evicted_bytes += size;
	*cell_of(hash) = (Ghost){tag_of(hash), current_generation(), from_probation};
}

/* Forgets the hash; returns whether its entry should skip probation. */
bool
hc_ghost_recall(uint32 hash)
{
	Ghost *ghost = cell_of(hash);

	hc_assert_locked();
	if (ghosts->evicted_bytes == 0 || ghost->tag != tag_of(hash))
		return false;
	ghost->tag = 0;
	if (((current_generation() - ghost->generation) & PG_INT16_MAX) >= GENERATIONS)
		return false;
	ghosts->hits++;
	return ghost->from_probation;
}

uint64
hc_ghost_hits(void)
{
	return HC_LOAD(ghosts->hits);
}

void
hc_ghost_reset_hits(void)
{
	hc_assert_locked();
	ghosts->hits = 0;
}
