/*
 * commit.c
 *		The writer's side of the protocol: stage, fence, apply.
 *
 * PostgreSQL makes a transaction visible before it calls XACT_EVENT_COMMIT, so
 * fences go up at pre-commit, and come down only once the entries are right.
 * They live outside the entries: a commit that still fails only lifts them.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/resowner.h"

#include "commit/clock.h"
#include "commit/commit.h"
#include "commit/ddl.h"
#include "commit/fence.h"
#include "commit/prepared.h"
#include "commit/target.h"
#include "feed/queue.h"
#include "feed/record.h"
#include "list/edit.h"
#include "region.h"
#include "settings.h"
#include "standby.h"
#include "store/store.h"
#include "table/table.h"

typedef enum Phase
{
	RUNNING,
	COMMITTING,
	PREPARING,
	COMMITTED, /* and to be applied once invalidation messages are sent */
} Phase;

static Phase phase = RUNNING;
static List *fenced; /* HcTargets, in TopTransactionContext */
static FullTransactionId fenced_xid;

static void
raise_fences(HcTarget *target)
{
	/* What was prepared for another slot, or for none, is of no use. */
	if (target->slot == HC_NO_SLOT || !hc_slot_holds(target->slot, MyDatabaseId, target->relid))
	{
		target->slot = hc_slot_find(MyDatabaseId, target->relid);
		target->replacements = target->list_edits = NIL;
		target->shapes_version = 0;
	}
	hc_fence_announce(XidFromFullTransactionId(fenced_xid), target->slot);
	if (target->slot == HC_NO_SLOT)
		return;
	hc_slot_count_writer(target->slot, target->whole, 1);
	if (!target->whole)
		hc_target_foreach_row(row, target)
		{
			hc_fence_raise(target->slot, row->key_hash);
		}
}

static void
lift_fences(const HcTarget *target)
{
	if (target->slot == HC_NO_SLOT)
		return;
	if (!target->whole)
		hc_target_foreach_row(row, target)
		{
			hc_fence_lift(target->slot, row->key_hash);
		}
	hc_slot_count_writer(target->slot, target->whole, -1);
}

static void
fence(List *targets)
{
	ListCell *cell;

	foreach(cell, targets)
		hc_target_prepare(lfirst(cell));
	hc_feed_prepare(targets);

	/* From here on nothing fails, so exactly the targets in "fenced" have fences. */
	/* A late write flushes its table, which must come before entries of the same tick are made. */
	fenced = list_concat_copy(targets, fenced);
	fenced_xid = GetTopFullTransactionId();
	LWLockAcquire(hc_lock, LW_EXCLUSIVE);
	foreach(cell, targets)
		raise_fences(lfirst(cell));
	LWLockRelease(hc_lock);
}

static void
mark_prepared(List *targets)
{
	List *relids = NIL;
	ListCell *cell;

	foreach(cell, targets)
		relids = lappend_oid(relids, ((HcTarget *) lfirst(cell))->relid);
	hc_prepared_mark(GetTopFullTransactionId(), MyDatabaseId, relids,
					 hc_feed_names_change(targets));
}

/* Acts on all that is staged so far. */
static void
seal(void)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	if (GetCurrentTransactionNestLevel() == 1)
		hc_ddl_stage();

	List *targets = hc_targets_of(hc_stage_take());

	if (targets != NIL)
	{
		hc_standby_log(targets, phase == PREPARING);
		if (phase == PREPARING)
			mark_prepared(targets);
		else
			fence(targets);
	}
	MemoryContextSwitchTo(caller);
}

/* Another extension's pre-commit callback may write after ours has run. */
void
hc_commit_note_row(TriggerData *trigger)
{
	if (likely(phase == RUNNING))
	{
		hc_stage_row(trigger);
		return;
	}

	HcTable *table = hc_table_get(RelationGetRelid(trigger->tg_relation));

	hc_stage_table(table->relid, table->ancestors, table->watch.replicate);
	seal();
}

/*
 * Two writers of one row can get here in either order, so the new version is
 * kept only if no other was near.  It inherits the heat of the row's entries.
 */
static void
replace_row(const HcTarget *target, const HcReplacement *replacement, HcTick tick)
{
	HcName name = {target->slot, replacement->key};
	int heat = -1;

	if (!hc_fence_is_uncontested(target->slot, name.key.hash) ||
		hc_store_floor(target->slot) > hc_fence_announced_at())
		return;
	hc_store_foreach(entry, target->slot, name.key.hash, HC_ROW_KINDS)
	{
		if (hc_store_is_live(entry) && hc_entry_has_key(entry, &name.key))
			heat = Max(heat, entry->heat);
	}

	HcEntry *heir =
		heat < 0 ? NULL : hc_store_put(&name, HC_ROW, tick, replacement->tuple, target->expiry);

	if (heir != NULL)
	{
		HC_STORE(heir->heat, heat);
		hc_store_inherit_from_row(heir);
	}
}

static void
apply(const HcTarget *target, HcTick tick)
{
	ListCell *cell;

	if (target->slot == HC_NO_SLOT)
		return;
	if (target->whole)
	{
		hc_slots_flush_at(MyDatabaseId, target->relid, tick, HC_INVALIDATED);
		return;
	}
	foreach(cell, target->replacements)
		replace_row(target, lfirst(cell), tick);
	hc_target_foreach_row(row, target)
	{
		hc_store_remove_row(target->slot, row->key_hash, tick, HC_INVALIDATED);
		hc_stripe_set_tick(target->slot, row->key_hash, tick);
	}
	hc_list_apply_edits(target->slot, target->list_edits, tick,
						XidFromFullTransactionId(fenced_xid));
	hc_slot_drop_lists(target->slot, tick, target->shapes_version, target->dropped_shapes);
	hc_slot_set_changed(target->slot, tick);
}

/* Cannot fail: no memory is allocated, and no catalog or type function is used. */
static void
finish(bool committed)
{
	ListCell *cell;

	phase = RUNNING;
	if (fenced == NIL)
	{
		hc_feed_forget();
		return;
	}
	if (committed)
		HC_APPLY_DELAY();

	LWLockAcquire(hc_lock, LW_EXCLUSIVE);
	if (committed)
	{
		foreach(cell, fenced)
			apply(lfirst(cell), hc_clock_next());
		hc_clock_publish_commit(fenced_xid, hc_fence_announced_at());
	}
	foreach(cell, fenced)
		lift_fences(lfirst(cell));
	hc_fence_withdraw();
	if (committed)
		hc_feed_commit();
	LWLockRelease(hc_lock);
	hc_queue_wake();
	hc_feed_forget();
	fenced = NIL;
}

static bool
flushes_any_table(void)
{
	ListCell *cell;

	foreach(cell, fenced)
		if (((HcTarget *) lfirst(cell))->whole)
			return true;
	return false;
}

static void
end_transaction(bool committed)
{
	hc_store_leave();
	hc_stage_forget();
	hc_clock_forget_snapshots();
	hc_ddl_end_transaction(committed);

	/* A flush may be for DDL, whose tick must follow its invalidation messages: see gate.c. */
	if (committed && flushes_any_table())
		phase = COMMITTED;
	else
		finish(committed);
	hc_counters_publish_if_due(GetCurrentTransactionStartTimestamp());
}

static void
transaction_event(XactEvent event, void *arg)
{
	switch (event)
	{
		case XACT_EVENT_PRE_COMMIT:
		case XACT_EVENT_PRE_PREPARE:
			hc_barrier_raise();
			if (!TransactionIdIsValid(GetTopTransactionIdIfAny()))
			{
				hc_prepared_rouse_followers();
				break;
			}
			phase = event == XACT_EVENT_PRE_COMMIT ? COMMITTING : PREPARING;
			seal();
			break;
		case XACT_EVENT_COMMIT:
			end_transaction(true);
			break;
		case XACT_EVENT_ABORT:
		case XACT_EVENT_PREPARE:
		case XACT_EVENT_PARALLEL_COMMIT:
		case XACT_EVENT_PARALLEL_ABORT:
			end_transaction(false);
			break;
		case XACT_EVENT_PARALLEL_PRE_COMMIT:
			break;
	}
}

static void
subtransaction_event(SubXactEvent event, SubTransactionId subtransaction, SubTransactionId parent,
					 void *arg)
{
	if (event != SUBXACT_EVENT_ABORT_SUB)
		return;
	hc_store_leave();
	hc_stage_roll_back(subtransaction);
}

/* The first callback that a commit makes after sending its invalidation messages. */
static void
resources_released(ResourceReleasePhase release, bool committed, bool top_level, void *arg)
{
	if (unlikely(phase == COMMITTED) && release == RESOURCE_RELEASE_LOCKS)
	{
		finish(true);
		hc_counters_publish();
	}
}

void
hc_commit_init(void)
{
	RegisterXactCallback(transaction_event, NULL);
	RegisterSubXactCallback(subtransaction_event, NULL);
	RegisterResourceReleaseCallback(resources_released, NULL);
	hc_ddl_init();
}
