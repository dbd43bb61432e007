/*
 * load.c
 *		Loading rows and lists that nobody has asked for yet.
 *
 * These are the steps of a miss, with three differences.  Nothing is counted,
 * since the hit ratio should describe the application.  Only spare memory is
 * used.  And each batch takes a snapshot of its own: under the statement's, the
 * fill rule would soon refuse every key of a table that is being written.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/wait_event.h"

#include "compat.h"
#include "list/list.h"
#include "region.h"
#include "warm/load.h"

/* A commit that is under way gets a second to finish. */
#define GATE_ATTEMPTS 100
#define GATE_NAP_MS 10

/* For keys that a commit reached between our snapshot and our fill. */
#define FILL_ATTEMPTS 4

/* A generous guess, since the size of a list is not known before it is loaded. */
#define LIST_ITEM_BYTES 128

static void
close_read(HcRead *read)
{
	hc_read_close(read);
	PopActiveSnapshot();
}

/* Passes the gate under the latest snapshot; if that fails, there is nothing to close. */
static bool
open_read(HcWarming *warming, HcRead *read)
{
	for (int attempt = 1;; attempt++)
	{
		CHECK_FOR_INTERRUPTS();
		PushActiveSnapshot(GetLatestSnapshot());
		hc_read_open(read, warming->relid);
		read->is_inspection = true;
		if ((warming->bypass = read->bypass) == HC_BYPASS_NONE)
			return true;
		close_read(read);
		if (attempt == GATE_ATTEMPTS ||
			(read->bypass != HC_BYPASS_FLUSHING && read->bypass != HC_BYPASS_OLD_SNAPSHOT))
			return false;
		WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, GATE_NAP_MS,
				  hc_wait_event("HotcacheCommit"));
		ResetLatch(MyLatch);
	}
}

/* An entry that had been read before it was saved is not to be evicted as one that never was. */
static void
restore_heat(HcEntry *entry, uint16 heat)
{
	if (heat <= HC_LOAD(entry->heat))
		return;
	hc_entry_touch(entry);
	HC_STORE(entry->heat, heat);
}

/* Returns false if the row is worth another attempt.  Needs hc_lock. */
static bool
admit_row(HcWarming *warming, const HcRead *read, const HcKey *key, const HcRow *row, uint16 heat)
{
	HcName name = {read->slot, *key};
	HcKind kind = row->state == HC_ROW_NONE ? HC_ABSENT : HC_ROW;
	HcEntry *entry = hc_store_find(&name, HC_KIND_BIT(kind));
	HcTick tick;

	if (row->value.len > hc_store_max_value_len() || key->len > HC_MAX_KEY_LEN ||
		(entry != NULL && hc_read_may_hit(read, entry)))
		return true;
	if (!hc_store_has_spare(row->value.len + key->len))
		return warming->full = true;
	if (!hc_read_may_fill(read, key->hash, &tick) ||
		(entry = hc_store_put(&name, kind, tick, row->value, hc_table_expiry(read->table))) == NULL)
		return false;
	restore_heat(entry, heat);
	warming->loaded += kind == HC_ROW;
	return true;
}

/* Returns false if some row is worth another attempt. */
static bool
load_rows(HcWarming *warming, HcRead *read, const HcKeys *keys, const uint16 *heats)
{
	HcForm form = hc_form_of_tuples(read->table);
	HcRow rows[HC_WARM_BATCH];
	bool missing[HC_WARM_BATCH];
	bool settled = true;

	hc_store_enter();
	hc_rows_probe(read, &form, keys->keys, keys->count, rows);
	hc_store_leave();
	for (int i = 0; i < keys->count; i++)
		missing[i] = rows[i].state == HC_ROW_UNKNOWN;

	hc_rows_fetch(read, form.projection, keys, rows);
	for (int i = 0; i < keys->count && !warming->full; i++)
		if (missing[i])
		{
			LWLockAcquire(hc_lock, LW_EXCLUSIVE);
			settled &= admit_row(warming, read, &keys->keys[i], &rows[i], heats ? heats[i] : 1);
			LWLockRelease(hc_lock);
		}
	return settled;
}

/* Takes up to HC_WARM_BATCH keys.  "heats" may be NULL for that of a new entry. */
void
hc_warm_rows(HcWarming *warming, const HcKey *keys, const uint16 *heats, int count)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "hotcache warm", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	HcKeys batch = {.count = count, .keys = unconstify(HcKey *, keys)};
	bool settled = false;
	HcRead read;

	Assert(count <= HC_WARM_BATCH);
	for (int attempt = 1; !settled && attempt <= FILL_ATTEMPTS && open_read(warming, &read);
		 attempt++)
	{
		settled = load_rows(warming, &read, &batch, heats) || warming->full;
		close_read(&read);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

/* "key" is that of the list's entry, less its hash.  A list whose index is gone is passed over. */
void
hc_warm_list(HcWarming *warming, const HcKey *key, const HcSlice *extent, uint16 heat)
{
	HcArgument filter;
	HcName name;
	HcRead read;

	LWLockAcquire(hc_lock, LW_EXCLUSIVE);
	warming->full =
		!hc_store_has_spare(Min((extent->limit + 8) * LIST_ITEM_BYTES, hc_store_max_value_len()));
	LWLockRelease(hc_lock);
	if (warming->full || !open_read(warming, &read))
		return;

	HcList *list = hc_list_of_key(read.table, key, &filter);

	if (list != NULL && hc_list_preload(&read, list, &filter, extent, &name))
	{
		hc_store_enter();
		HcEntry *entry = hc_store_find(&name, HC_KIND_BIT(HC_LIST));

		if (entry != NULL)
			restore_heat(entry, heat);
		hc_store_leave();
		warming->loaded += entry != NULL;
	}
	close_read(&read);
}
