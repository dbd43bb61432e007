/*
 * arena.c
 *		The memory of entries.
 *
 * Entries lie end to end in two rings.  New ones start in the small probation
 * ring.  Room is made at a ring's tail, where the oldest entry is either evicted
 * or copied to the head of the main ring, as policy.c decides.  So no memory is
 * lost to size classes or fragments, whatever the mix of sizes.
 *
 * Nothing is judged while the main ring has room to spare: its residents are
 * copied as they are, and entries that failed probation stay on as guests.  So
 * the holes that updates leave cost copying, but no entry its place.
 */
#include "postgres.h"

#include "storage/s_lock.h"

#include "region.h"
#include "store/arena.h"
#include "store/policy.h"
#include "store/store.h"

/* Work under the lock is measured in steps: one for an entry, and more for a long copy. */
#define BYTES_PER_STEP 2048
#define STEPS_PER_UPKEEP 128
#define STEPS_PER_FILL 2048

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
	uint64 evicting_fills;
	char memory[FLEXIBLE_ARRAY_MEMBER] pg_attribute_aligned(64);
} Arena;

/* With no steps left, urgent work evicts what it would have kept, and other work stops. */
typedef struct Work
{
	int steps;
	bool is_urgent;
} Work;

static Arena *arena;
static Size arena_size;
static const char *main_start;

static bool make_room(Ring *ring, Size size, Work *work);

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

/* The place where a typical row is likely to go next. */
void
hc_arena_prefetch(void)
{
	const char *head = (char *) entry_at(&arena->probation, HC_LOAD(arena->probation.head));

	for (int offset = 0; offset < 512; offset += 64)
		__builtin_prefetch(head + offset, 1);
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

static Size
largest(const Ring *ring)
{
	return Max(ring->largest[0], ring->largest[1]);
}

static Size
max_slack(const Ring *ring)
{
	return ring->size / 16 + 4096;
}

/* Kept free: for readers to leave retired entries in time, and to copy the oldest forward. */
static Size
slack(const Ring *ring)
{
	return Min(Max(arena_size / 2048, 2 * largest(ring)) + 4096, max_slack(ring));
}

/* What the keeper frees beyond the slack. */
static Size
cushion(void)
{
	return Max(arena_size / 1024, 16384);
}

static Size
reserve(const Ring *ring)
{
	return slack(ring) + cushion();
}

/* Is there room for "size" bytes that the keeper would not want back? */
static bool
is_ready(const Ring *ring, Size size)
{
	return has_room(ring, ring->tail, size, reserve(ring));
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

/*
 * Would the residents and "size" more bytes leave a sixteenth of the main ring
 * over?  With less, going round it would copy too much for what it frees.
 */
static bool
main_has_spare(Size size)
{
	const Ring *ring = &arena->main;
	Size padding = largest(ring); /* at most, at the end of a lap */

	return hc_store_bytes_of(HC_RESIDENT) + size + padding + reserve(ring) <= ring->size / 16 * 15;
}

/* Would it still, with its guests? */
static bool
main_has_holes(Size size)
{
	return main_has_spare(hc_store_bytes_of(HC_GUEST) + size);
}

/* If the oldest thing in the ring is no live entry, moves the tail past it. */
static bool
retire_garbage(Ring *ring)
{
	HcEntry *entry = entry_at(ring, ring->tail);
	Size left = left_in_lap(ring, ring->tail);

	if (ring->tail == ring->head)
		return false;
	if (left < sizeof(HcEntry) || (entry->flags & HC_ENTRY_PADDING))
	{
		ring->tail += left;
		return true;
	}
	if (entry->flags & HC_ENTRY_LINKED)
	{
		if (hc_store_is_live(entry) && !hc_entry_has_expired(entry))
			return false;
		hc_store_remove(entry, HC_EVICTED_EXPIRED); /* a flushed one is not counted again */
	}
	ring->tail += hc_entry_size(entry);
	return true;
}

static void
evict_oldest(Ring *ring)
{
	HcEntry *entry = entry_at(ring, ring->tail);

	hc_policy_note_eviction(entry);
	hc_store_remove(entry, HC_EVICTED_FOR_ROOM);
	ring->tail += hc_entry_size(entry);
}

/* Copies the ring's oldest entry to the head of the main ring; false if readers hold that. */
static bool
move_oldest(Ring *ring, int credit, bool resident, Work *work)
{
	HcEntry *entry = entry_at(ring, ring->tail);
	Size size = hc_entry_size(entry);
	HcEntry *copy = take(&arena->main, size);

	if (copy == NULL)
		return false;
	if (hc_entry_standing(entry) == HC_ON_PROBATION ||
		(hc_entry_standing(entry) == HC_GUEST && resident))
		hc_policy_note_judgment(entry);
	hc_store_move(entry, copy, credit, resident);
	ring->tail += size;
	work->steps -= (int) (size / BYTES_PER_STEP);
	return true;
}

static bool
retire_from_main(Size wanted, Work *work)
{
	Ring *ring = &arena->main;
	HcEntry *entry = entry_at(ring, ring->tail);
	bool is_guest = hc_entry_standing(entry) == HC_GUEST;
	bool is_judged = is_guest ? !main_has_holes(wanted) : !main_has_spare(wanted);
	int credit = !is_judged ? entry->credit :
				 is_guest	? hc_policy_promote(entry) :
							  hc_policy_renew(entry);

	if (credit != HC_NO_CREDIT && work->steps > 0 &&
		has_room(ring, ring->tail, hc_entry_size(entry), 0))
		return move_oldest(ring, credit, is_judged, work);
	evict_oldest(ring);
	return true;
}

/* Looks for room in the main ring that costs no resident its place. */
static bool
make_room_for_guest(Size size, Work *work)
{
	Work patient = {work->steps};
	bool found = main_has_spare(size) ? make_room(&arena->main, size, &patient) :
										is_ready(&arena->main, size);

	work->steps = patient.steps;
	return found;
}

static bool
retire_from_probation(Work *work)
{
	Ring *ring = &arena->probation;
	HcEntry *entry = entry_at(ring, ring->tail);
	Size size = hc_entry_size(entry);
	int credit = hc_entry_standing(entry) == HC_RESIDENT ? entry->credit : hc_policy_promote(entry);

	if (credit != HC_NO_CREDIT)
		return make_room(&arena->main, size, work) && move_oldest(ring, credit, true, work);
	if (make_room_for_guest(size, work))
		return move_oldest(ring, entry->credit, false, work);
	if (work->steps <= 0 && !work->is_urgent)
		return false;
	evict_oldest(ring);
	return true;
}

/* Moves the tail on, to free "wanted" bytes in the end; false if it cannot just now. */
static bool
retire_oldest(Ring *ring, Size wanted, Work *work)
{
	if (--work->steps <= 0 && !work->is_urgent)
		return false;
	if (retire_garbage(ring))
		return true;
	return ring == &arena->main ? retire_from_main(wanted, work) : retire_from_probation(work);
}

static bool
make_room(Ring *ring, Size size, Work *work)
{
	while (!has_room(ring, ring->tail, size, slack(ring)))
	{
		/* An entry that takes most of the ring fits only at its start. */
		if (ring->tail == ring->head)
			ring->tail = ring->head += left_in_lap(ring, ring->head);
		else if (!retire_oldest(ring, size, work))
			return false;
	}
	return true;
}

static bool
can_hold(const Ring *ring, Size size)
{
	return size + max_slack(ring) <= ring->size;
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
	Ring *ring = proven || !can_hold(&arena->probation, size) ? &arena->main : &arena->probation;
	Work work = {STEPS_PER_FILL, .is_urgent = true};

	hc_assert_locked();
	if (!can_hold(ring, size))
		return NULL;
	if (arena->keeper != NULL && !arena->keeper_woken && needs_keeper(ring, cushion() / 2))
	{
		arena->keeper_woken = true;
		SetLatch(arena->keeper);
	}
	if (!has_room(ring, ring->tail, size, slack(ring)))
		arena->evicting_fills++;

	HcEntry *entry = make_room(ring, size, &work) ? take(ring, size) : NULL;

	/* A reader that lost the CPU holds up the small ring long before it does the main one. */
	return entry == NULL && is_ready(&arena->main, size) ? take(&arena->main, size) : entry;
}

/* Could entries of this many bytes be added with nothing evicted, now or by the keeper? */
bool
hc_arena_has_spare(Size size)
{
	hc_assert_locked();
	return is_ready(&arena->probation, size) || main_has_holes(size + reserve(&arena->probation)) ||
		   is_ready(&arena->main, size + reserve(&arena->probation));
}

/* Does a little towards a full cushion in both rings; returns true to be called again. */
bool
hc_arena_keep_ready(void)
{
	Work work = {STEPS_PER_UPKEEP};
	Ring *ring;

	hc_assert_locked();
	do
		ring = needs_keeper(&arena->main, cushion()) ? &arena->main : &arena->probation;
	while (needs_keeper(ring, cushion()) && retire_oldest(ring, 0, &work));

	arena->keeper_woken = work.steps <= 0;
	return arena->keeper_woken;
}

void
hc_arena_set_keeper(Latch *latch)
{
	hc_assert_locked();
	arena->keeper = latch;
	arena->keeper_woken = false;
}

/* How many new entries found no room ready, and had to make it. */
uint64
hc_arena_evicting_fills(void)
{
	return HC_LOAD(arena->evicting_fills);
}

void
hc_arena_reset_stats(void)
{
	hc_assert_locked();
	arena->evicting_fills = 0;
}
