/*
 * epoch.c
 *		Tells when unlinked entries can no longer be in any reader's hands.
 *
 * A reader announces the current epoch on a cache line of its own.  A writer
 * unlinks entries, advances the epoch, and reuses their memory once nobody
 * announces an earlier one.  Neither ever waits for the other.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/proc.h"

#include "base.h"
#include "compat.h"
#include "region.h"
#include "store/epoch.h"

#define NOT_READING 0

typedef union Announcement
{
	uint64 epoch;
	char line[64];
} Announcement;

typedef struct Epochs
{
	Announcement current;						 /* advanced under hc_lock */
	Announcement readers[FLEXIBLE_ARRAY_MEMBER]; /* each written by its process */
} Epochs;

static Epochs *epochs;
static Announcement *mine; /* set while in a section */

static void
attach(void *memory, bool fresh)
{
	epochs = memory;
	if (fresh)
		epochs->current.epoch = 1;
}

void
hc_epoch_request(void)
{
	hc_region_add(offsetof(Epochs, readers) + MaxBackends * sizeof(Announcement), attach);
}

void
hc_store_enter(void)
{
	Assert(mine == NULL && hc_my_proc_number() < MaxBackends);
	mine = &epochs->readers[hc_my_proc_number()];
	HC_STORE(mine->epoch, HC_LOAD(epochs->current.epoch));
	pg_memory_barrier();
}

/* Harmless outside a section, so that error cleanup can call it blindly. */
void
hc_store_leave(void)
{
	if (mine != NULL)
		HC_STORE(mine->epoch, NOT_READING);
	mine = NULL;
}

/* Returns the epoch whose passing frees everything unlinked so far. */
uint64
hc_epoch_advance(void)
{
	uint64 ending = epochs->current.epoch;

	hc_assert_locked();
	HC_STORE(epochs->current.epoch, ending + 1);
	pg_memory_barrier();
	return ending;
}

bool
hc_epoch_has_passed(uint64 epoch)
{
	for (int i = 0; i < MaxBackends; i++)
	{
		uint64 announced = HC_LOAD(epochs->readers[i].epoch);

		if (announced != NOT_READING && announced <= epoch)
			return false;
	}
	return true;
}
