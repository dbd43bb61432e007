/*
 * arena.c
 *		The memory of entries, and the choice of which to evict.
 *
 * Entries lie end to end in two rings, which are the two queues of S3-FIFO.
 * New ones start in the small probation ring, and move to the main ring if
 * they were read there.  The oldest entry of the main ring is copied to its
 * front if it has credit, and evicted if not.  So no memory is lost to size
 * classes or fragments, whatever the mix of sizes.
 *
 * Updates leave holes.  Most fall in the probation ring, where the new versions
 * of hot rows go; while the main ring has many, it compacts and evicts nothing.
 */
#include "postgres.h"

#include "storage/s_lock.h"

#include "region.h"
#include "store/arena.h"
#include "store/ghost.h"
#include "store/store.h"

/* The most entries that one hold of the lock copies for a second chance. */
#define MOVES_PER_HOLD 1024

/* How often to look again at readers who hold memory that we need now. */
#define READER_SPINS 64

/* Positions count bytes since start-up: reusable <= retiring <= tail <= head. */
typedef struct Ring
{
	Size offset; /* in Arena.memory */
	Size size;
	uint64 head;	 /* where the next entry goes */
	uint64 tail;	 /* the oldest entry */
	uint64 retiring; /* reusable up to here once retiring_epoch passes */
	uint64 retiring_epoch;
	uint64 reusable; /* no reader is left before this */
	Size largest[2]; /* entry of this lap, and of the last */
} Ring;

typedef struct Arena
{
	Ring probation;
	Ring main;
	Latch *keeper; /* of the process that keeps space ready */
	bool keeper_woken;
	char memory[FLEXIBLE_ARRAY_MEMBER] pg_attribute_aligned(64);
} Arena;

static Arena *arena;
static Size arena_size;
static const char *main_start;

static bool make_room(Ring *ring, Size size, int *moves);

static void
attach(void *memory, bool fresh)
{
	Size usable = arena_size - offsetof(Arena, memory);
	Size probation = TYPEALIGN_DOWN(8, usable / 10);

	arena = memory;
	main_start = arena->memory + probation;
	if (!fresh)
		return;
	arena->probation.size = probation;
	arena->main.offset = probation;
	arena->main.size = usable - probation;
}

/* Takes all the memory that is left, so it must come last. */
void
hc_arena_request(void)
{
	arena_size = hc_region_remaining();
	hc_region_add(arena_size, attach);
}

bool
hc_arena_in_main(const HcEntry *entry)
{
	return (const char *) entry >= main_start;
}

static HcEntry *
entry_at(const Ring *ring, uint64 position)
{
	return (HcEntry *) (arena->memory + ring->offset + position % ring->size);
}

static Size
left_in_lap(const Ring *ring, uint64 position)
{
	return ring->size - position % ring->size;
}

/* Would the ring hold "size" more bytes, and "spare", if all before "start" were free? */
static bool
has_room(const Ring *ring, uint64 start, Size size, Size spare)
{
	Size left = left_in_lap(ring, ring->head);

	return ring->head - start + (size > left ? left : 0) + size + spare <= ring->size;
}

/* Kept free: for readers to leave retired entries in time, and to copy the oldest forward. */
static Size
slack(const Ring *ring)
{
	Size largest = Max(ring->largest[0], ring->largest[1]);

	return Min(Max(arena_size / 2048, 2 * largest), ring->size / 16) + 4096;
}

/* What the keeper frees beyond the slack. */
static Size
cushion(void)
{
	return arena_size / 1024;
}

static void
reclaim(Ring *ring)
{
	if (ring->retiring > ring->reusable && !hc_epoch_has_passed(ring->retiring_epoch))
		return;
	ring->reusable = ring->retiring;
	if (ring->tail > ring->retiring)
	{
		ring->retiring = ring->tail;
		ring->retiring_epoch = hc_epoch_advance();
	}
}

/* Takes bytes that has_room() found after the tail; NULL if a reader still holds them. */
static HcEntry *
take(Ring *ring, Size size)
{
	Size left = left_in_lap(ring, ring->head);

	if (!has_room(ring, ring->reusable, size, slack(ring) / 2))
		reclaim(ring);
	for (int spins = 0; !has_room(ring, ring->reusable, size, 0); spins++)
	{
		if (spins == READER_SPINS)
			return NULL;
		SPIN_DELAY();
		reclaim(ring);
	}

	if (size >= left)
	{
		ring->largest[1] = ring->largest[0];
		ring->largest[0] = 0;
	}
	if (size > left)
	{
		if (left >= sizeof(HcEntry))
			entry_at(ring, ring->head)->flags = HC_ENTRY_PADDING;
		ring->head += left;
	}
	ring->largest[0] = Max(ring->largest[0], size);
	ring->head += size;
	return entry_at(ring, ring->head - size);
}

static bool
main_has_holes(void)
{
	return hc_store_main_bytes() < arena->main.size / 8 * 7;
}

static bool
deserves_main(const HcEntry *entry, Size size, int moves)
{
	if (hc_arena_in_main(entry))
		return moves > 0 && (entry->credit > 0 || main_has_holes()) &&
			   has_room(&arena->main, arena->main.tail, size, 0);

	/* Memory that nobody else wants is better spent on an unproven entry than left empty. */
	return entry->credit > 0 || main_has_holes() ||
		   has_room(&arena->main, arena->main.tail, size, slack(&arena->main) + cushion());
}

/* Copies the entry to the front of the main ring; false if readers hold that memory. */
static bool
move_to_main(HcEntry *entry, Size size, int *moves)
{
	bool promoted = !hc_arena_in_main(entry);

	if (promoted && !make_room(&arena->main, size, moves))
		return false;

	HcEntry *copy = take(&arena->main, size);

	if (copy == NULL)
		return false;
	hc_store_move(entry, copy);
	if (promoted)
		HC_STORE(copy->credit, 0);
	else if (copy->credit > 0 && !main_has_holes())
		HC_STORE(copy->credit, copy->credit - 1);
	*moves -= 1 + (int) (size / 1024);
	return true;
}

/* Moves the tail past the oldest entry; false if that cannot be done just now. */
static bool
retire_oldest(Ring *ring, int *moves)
{
	HcEntry *entry = entry_at(ring, ring->tail);
	Size left = left_in_lap(ring, ring->tail);

	if (left < sizeof(HcEntry) || (entry->flags & HC_ENTRY_PADDING))
	{
		ring->tail += left;
		return true;
	}

	Size size = hc_entry_size(entry);

	if (entry->flags & HC_ENTRY_LINKED)
	{
		if (!hc_store_is_live(entry))
			hc_store_remove(entry, HC_INVALIDATED);
		else if (!deserves_main(entry, size, *moves))
		{
			hc_ghost_remember(entry->hash, size, ring == &arena->probation);
			hc_store_remove(entry, HC_EVICTED_FOR_ROOM);
		}
		else if (!move_to_main(entry, size, moves))
			return false;
	}
	ring->tail += size;
	return true;
}

static bool
make_room(Ring *ring, Size size, int *moves)
{
	while (!has_room(ring, ring->tail, size, slack(ring)))
		if (ring->tail == ring->head || !retire_oldest(ring, moves))
			return false;
	return true;
}

static bool
needs_keeper(const Ring *ring, Size wanted)
{
	return ring->tail < ring->head && !has_room(ring, ring->tail, 0, slack(ring) + wanted);
}

/* "proven" skips probation.  The caller must write a header before it allocates again. */
HcEntry *
hc_arena_allocate(Size size, bool proven)
{
	Ring *ring = proven || size > arena->probation.size / 8 ? &arena->main : &arena->probation;
	int moves = MOVES_PER_HOLD;

	hc_assert_locked();
	if (arena->keeper != NULL && !arena->keeper_woken && needs_keeper(ring, cushion() / 4))
	{
		arena->keeper_woken = true;
		SetLatch(arena->keeper);
	}
	return make_room(ring, size, &moves) ? take(ring, size) : NULL;
}

/* Does a little towards a full cushion in both rings; returns true to be called again. */
bool
hc_arena_keep_ready(void)
{
	int moves = MOVES_PER_HOLD;

	hc_assert_locked();
	for (int steps = 0; steps < MOVES_PER_HOLD / 8 && moves > MOVES_PER_HOLD / 2; steps++)
	{
		Ring *ring = needs_keeper(&arena->main, cushion()) ? &arena->main : &arena->probation;

		if (!needs_keeper(ring, cushion()) || !retire_oldest(ring, &moves))
		{
			arena->keeper_woken = false;
			return false;
		}
	}
	return true;
}

void
hc_arena_set_keeper(Latch *latch)
{
	hc_assert_locked();
	arena->keeper = latch;
	arena->keeper_woken = false;
}
