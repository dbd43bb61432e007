/*
 * sweep.c
 *		Work that grows with the store, cut into pieces so that nobody waits for it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "portability/instr_time.h"
#include "storage/proclist.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "region.h"
#include "store/arena.h"
#include "store/sweep.h"

/* About as long as a process takes to wake up. */
#define HANDOVER_US 50

/* So that a stream of fills cannot keep the worker from its other chores. */
#define MAX_UPKEEP_PIECES 1000

typedef struct Sweep
{
	TimestampTz now;
	int decay;
	int64 evicted;
} Sweep;

typedef struct Copies
{
	HcEntryFilter wanted;
	void *arg;
	List *entries;
} Copies;

static int64 *longest_hold; /* of one piece, in microseconds; under hc_lock */
static instr_time piece_start;

static void
attach(void *memory, bool fresh)
{
	longest_hold = memory;
}

void
hc_sweep_request(void)
{
	hc_region_add(sizeof(int64), attach);
}

int64
hc_sweep_longest_hold(void)
{
	return HC_LOAD(*longest_hold);
}

void
hc_sweep_reset_stats(void)
{
	hc_assert_locked();
	*longest_hold = 0;
}

static void
begin_piece(void)
{
	CHECK_FOR_INTERRUPTS();
	LWLockAcquire(hc_lock, LW_EXCLUSIVE);
	INSTR_TIME_SET_CURRENT(piece_start);
}

/*
 * An LWLock is not handed over: whoever asks first gets it, and that would
 * always be us.  The look at its queue needs no lock, as it is only a hint.
 */
static void
end_piece(bool more)
{
	bool is_wanted = !proclist_is_empty(&hc_lock->waiters);
	instr_time held;

	INSTR_TIME_SET_CURRENT(held);
	INSTR_TIME_SUBTRACT(held, piece_start);
	*longest_hold = Max(*longest_hold, (int64) INSTR_TIME_GET_MICROSEC(held));
	LWLockRelease(hc_lock);
	if (is_wanted && more)
		pg_usleep(HANDOVER_US);
}

/* Frees space ahead of the fills that will need it; returns true if there is more to do. */
bool
hc_sweep_make_room(void)
{
	bool more = true;

	for (int piece = 0; more && piece < MAX_UPKEEP_PIECES; piece++)
	{
		begin_piece();
		more = hc_arena_keep_ready();
		end_piece(more);
	}
	return more;
}

static void
pass_over(HcEntry *entry, void *arg)
{
}

/* Takes the cache misses of the next piece of a scan before the lock is held. */
static void
read_ahead(uint32 cursor)
{
	hc_store_enter();
	hc_store_scan(&cursor, pass_over, NULL);
	hc_store_leave();
}

static void
age_entry(HcEntry *entry, void *arg)
{
	Sweep *sweep = arg;
	TimestampTz expiry = hc_entry_expiry(entry);
	int heat = HC_LOAD(entry->heat) - sweep->decay;
	bool expired = expiry != 0 && expiry <= sweep->now;

	if (expired || heat < 0)
	{
		hc_store_remove(entry, expired ? HC_EVICTED_EXPIRED : HC_EVICTED_COLD);
		sweep->evicted++;
		return;
	}
	if (sweep->decay > 0)
		HC_STORE(entry->heat, heat);
	if (expiry != 0)
		hc_store_note_expiry(expiry);
}

/* Takes "decay" from each entry's heat; evicts, and counts, those below zero or expired. */
int64
hc_sweep_cool(int decay)
{
	Sweep sweep = {.now = GetCurrentTimestamp(), .decay = decay};
	uint32 cursor = 0;

	for (bool more = true; more;)
	{
		read_ahead(cursor);
		begin_piece();
		more = hc_store_scan(&cursor, age_entry, &sweep);
		end_piece(more);
	}
	return sweep.evicted;
}

void
hc_sweep_expired(void)
{
	TimestampTz now = GetCurrentTimestamp();

	LWLockAcquire(hc_lock, LW_EXCLUSIVE);
	bool due = hc_store_take_due_expiry(now);

	LWLockRelease(hc_lock);
	if (due)
		hc_sweep_cool(0);
}

static void
copy_entry(HcEntry *entry, void *arg)
{
	Copies *copies = arg;

	if (copies->wanted(entry, copies->arg))
		copies->entries = lappend(
			copies->entries, memcpy(palloc(hc_entry_size(entry)), entry, hc_entry_size(entry)));
}

/*
 * Shows "visit" a private copy of each entry that is "wanted".  The filter runs
 * in a read section; the visitor may do anything, in a context that is soon reset.
 */
void
hc_sweep_copies(HcEntryFilter wanted, HcEntryVisitor visit, void *arg)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "hotcache sweep", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	uint32 cursor = 0;

	for (bool more = true; more;)
	{
		Copies copies = {wanted, arg, NIL};
		ListCell *cell;

		CHECK_FOR_INTERRUPTS();
		hc_store_enter();
		more = hc_store_scan(&cursor, copy_entry, &copies);
		hc_store_leave();
		foreach(cell, copies.entries)
			visit(lfirst(cell), arg);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}
