/*
 * sweep.c
 *		Passes over every entry, a few buckets at a time so that nobody waits.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "region.h"
#include "store/sweep.h"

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
		CHECK_FOR_INTERRUPTS();
		LWLockAcquire(hc_lock, LW_EXCLUSIVE);
		more = hc_store_scan(&cursor, age_entry, &sweep);
		LWLockRelease(hc_lock);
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
