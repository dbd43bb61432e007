/*
 * list.c
 *		Reading pages and totals of lists, through the cache.
 *
 * A load first makes sure that the list has an entry, if only an empty one, to
 * collect edits.  So a count that takes a second still fills the cache while
 * commits keep coming.  The entry names its loader, for whom others wait.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "storage/condition_variable.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "utils/wait_event.h"

#include "commit/stage.h"
#include "compat.h"
#include "list/edit.h"
#include "list/list.h"
#include "list/load.h"
#include "region.h"
#include "variant.h"

#define SMALLEST_HEAD 64

/* Bounded, because the deadlock detector cannot see this wait. */
#define LOADER_WAIT_MS 3000
#define LOADER_POLL_MS 50

typedef struct Request
{
	HcRead *read;
	HcList *list;
	const HcArgument *filter;
	HcName name;
} Request;

typedef enum Claim
{
	CLAIMED,
	BUSY, /* somebody else is loading */
	REFUSED,
} Claim;

static ConditionVariable *load_ended;

static void
attach(void *memory, bool fresh)
{
	load_ended = memory;
	if (fresh)
		ConditionVariableInit(load_ended);
}

void
hc_list_request(void)
{
	hc_region_add(sizeof(ConditionVariable), attach);
}

/* The entry if it is right for the latest state, whatever our snapshot. */
static HcEntry *
find_current(const Request *request, HcTick *floor)
{
	if (!hc_slot_find_shape(request->read->slot, &request->list->shape, floor))
		return NULL;

	HcEntry *entry = hc_store_find(&request->name, HC_KIND_BIT(HC_LIST));

	return entry != NULL && entry->tick >= *floor && hc_store_is_live(entry) &&
				   !hc_entry_has_expired(entry) ?
			   entry :
			   NULL;
}

static HcEntry *
find_usable(const Request *request)
{
	HcTick floor;
	HcEntry *entry = find_current(request, &floor);

	return entry != NULL && hc_read_may_hit(request->read, entry) ? entry : NULL;
}

static void
write_back(const Request *request, const HcListView *view, bool only_folds)
{
	LWLockAcquire(hc_lock, LW_EXCLUSIVE);
	HcEntry *entry = find_usable(request);

	/* A fold must not undo what somebody has loaded meanwhile. */
	if (entry != NULL && (!only_folds || hc_list_value_generation(entry) == view->generation))
		hc_list_value_rewrite(&request->name, request->read, view);
	LWLockRelease(hc_lock);
}

static void
discard(const Request *request)
{
	LWLockAcquire(hc_lock, LW_EXCLUSIVE);
	HcEntry *entry = find_usable(request);

	if (entry != NULL)
		hc_store_remove(entry, HC_INVALIDATED);
	LWLockRelease(hc_lock);
}

/* Gets the cached list as our snapshot sees it: what the slice needs, or all if it is NULL. */
static bool
look_up(const Request *request, const HcSlice *slice, HcListView *view)
{
	hc_store_enter();
	HcEntry *entry = find_usable(request);

	if (entry != NULL)
	{
		hc_list_value_read(entry, request->read, slice, view);
		if (slice != NULL)
			hc_entry_touch(entry);
	}
	hc_store_leave();
	if (entry == NULL)
		return false;
	if (view->corrections == NIL)
		return true;

	/* Unless somebody with a snapshot folds the log, it fills up and the list is lost. */
	if (view->should_fold && request->read->snapshot == NULL)
		return false;

	/* Comparing items needs a transaction; without one, only the total can be corrected. */
	if (!IsTransactionState())
	{
		view->count = 0;
		view->complete = false;
	}
	if (!hc_list_correct(request->list, view))
	{
		discard(request);
		return false;
	}
	if (view->should_fold)
		write_back(request, view, true);
	return true;
}

static bool
is_cached(const Request *request, const HcSlice *slice, HcListView *view)
{
	if (!request->filter->matches_nothing)
		return look_up(request, slice, view) && hc_list_view_covers(view, slice);
	*view = (HcListView){.complete = true};
	return true;
}

/* The fill rule, for a list.  A writer's fence is on the table, and we have waited for those. */
static HcEntry *
create_empty(const Request *request)
{
	HcListView empty = {.total = HC_UNKNOWN_TOTAL};
	HcTick floor;
	HcTick tick;

	if (find_current(request, &floor) != NULL ||
		!hc_slot_find_shape(request->read->slot, &request->list->shape, &floor) ||
		floor > request->read->horizon ||
		!hc_read_may_fill(request->read, request->name.key.hash, &tick))
		return NULL;
	return hc_list_value_create(&request->name, HC_LIST, Max(tick, floor), &empty,
								hc_table_expiry(request->read->table));
}

static Claim
claim(const Request *request)
{
	Claim result = REFUSED;

	hc_slot_add_shape(request->read->slot, &request->list->shape);
	LWLockAcquire(hc_lock, LW_EXCLUSIVE);
	HcEntry *entry = find_usable(request);

	if (entry != NULL || (entry = create_empty(request)) != NULL)
	{
		int *loader = hc_list_value_loader(entry);

		if (*loader == HC_NO_LOADER)
		{
			HC_STORE(*loader, hc_my_proc_number());
			result = CLAIMED;
		}
		else if (*loader != hc_my_proc_number())
			result = BUSY;
	}
	LWLockRelease(hc_lock);
	return result;
}

static void
release_claim(int code, Datum arg)
{
	const Request *request = (const Request *) DatumGetPointer(arg);

	/* After an error we may still hold the lock, or be in a read section. */
	hc_store_leave();
	if (!LWLockHeldByMe(hc_lock))
		LWLockAcquire(hc_lock, LW_EXCLUSIVE);
	else
		HOLD_INTERRUPTS();

	HcEntry *entry = hc_store_find(&request->name, HC_KIND_BIT(HC_LIST));

	if (entry != NULL && *hc_list_value_loader(entry) == hc_my_proc_number())
		HC_STORE(*hc_list_value_loader(entry), HC_NO_LOADER);
	LWLockRelease(hc_lock);
	ConditionVariableBroadcast(load_ended);
}

/* Reads from the table whatever the view lacks for the slice; "head" is 0 to read just the slice.
 */
static void
load_missing(const Request *request, const HcSlice *slice, int head, HcListView *view)
{
	HcSlice items = {slice->offset, slice->limit, false};

	if (!hc_list_view_covers(view, &items))
	{
		hc_list_load_items(request->list, request->filter, head > 0 ? 0 : slice->offset,
						   head > 0 ? head : slice->limit, view);
		view->wanted = head;
	}
	if (!hc_list_view_covers(view, slice))
		hc_list_load_total(request->list, request->filter, view);
}

static void
load_uncached(const Request *request, const HcSlice *slice, HcListView *view)
{
	*view = (HcListView){.total = HC_UNKNOWN_TOTAL};
	hc_read_lock_partitions(request->read);
	load_missing(request, slice, 0, view);
}

/* Returns whether the table had to be read after all. */
static bool
load_claimed(const Request *request, const HcSlice *slice, HcListView *view)
{
	hc_read_lock_partitions(request->read);
	if (request->read->bypass != HC_BYPASS_NONE || !look_up(request, NULL, view))
		load_uncached(request, slice, view);
	else if (hc_list_view_covers(view, slice))
		return false;
	else
	{
		load_missing(request, slice, hc_list_head_for(slice, SMALLEST_HEAD), view);

		/* A changed role may have brought a policy into the query. */
		if (request->read->table->valid)
			write_back(request, view, false);
	}
	return true;
}

static HcEvent
load_and_release(const Request *request, const HcSlice *slice, HcListView *view)
{
	volatile bool loaded;

	PG_ENSURE_ERROR_CLEANUP(release_claim, PointerGetDatum(request));
	{
		loaded = load_claimed(request, slice, view);
	}
	PG_END_ENSURE_ERROR_CLEANUP(release_claim, PointerGetDatum(request));
	release_claim(0, PointerGetDatum(request));
	return loaded ? HC_MISS : HC_HIT;
}

/* For a slice within HC_MAX_HEAD. */
static HcEvent
read_through(const Request *request, const HcSlice *slice, HcListView *view)
{
	TimestampTz deadline = 0;
	Claim claimed = BUSY;
	bool hit;

	while (!(hit = is_cached(request, slice, view)) && (claimed = claim(request)) == BUSY)
	{
		if (deadline == 0)
			deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), LOADER_WAIT_MS);
		else if (GetCurrentTimestamp() > deadline)
			break;
		ConditionVariableTimedSleep(load_ended, LOADER_POLL_MS, hc_wait_event("HotcacheListLoad"));
	}
	if (deadline != 0)
		ConditionVariableCancelSleep();
	if (hit)
		return HC_HIT;
	if (claimed == CLAIMED)
		return load_and_release(request, slice, view);
	load_uncached(request, slice, view);
	return HC_MISS;
}

/* For a slice that reaches past HC_MAX_HEAD.  The list may not, and its total is worth caching
 * anyway. */
static void
read_deep_page(const Request *request, const HcSlice *slice, HcListView *view)
{
	HcSlice cached = {slice->offset, (int) Max(HC_MAX_HEAD - slice->offset, 0), slice->with_total};
	HcEvent event = HC_HIT;

	*view = (HcListView){.total = HC_UNKNOWN_TOTAL};
	if (cached.limit > 0 || cached.with_total)
		event = read_through(request, &cached, view);
	if (hc_list_view_covers(view, slice))
	{
		hc_count(request->read->slot, HC_LIST, event, 1);
		return;
	}
	hc_count_bypass(request->read->slot, HC_LIST, HC_BYPASS_DEEP_PAGE, 1);
	hc_read_lock_partitions(request->read);
	load_missing(request, slice, 0, view);
}

static void
begin_request(Request *request, HcRead *read, Oid index, const HcLink *link,
			  const HcArgument *filter, HcPage *page)
{
	*request = (Request){read, hc_list_get(read->table, index, filter->count, link), filter};
	page->item = &request->list->item;
	page->source = NULL;
	for (int i = 0; link != NULL && i < link->count; i++)
		page->key_positions[i] = hc_list_position_of(request->list, link->columns[i]);
}

/* So that no reader can choose what a function in the index gives to others. */
static uint64
variant_of(const HcList *list)
{
	StringInfoData caller;

	if (likely(!list->per_caller))
		return 0;
	initStringInfo(&caller);
	hc_describe_caller(&caller);
	return hc_variant_of(&caller);
}

/* Names the list's entry if it can have one. */
static HcBypass
admit(Request *request)
{
	if (request->read->bypass != HC_BYPASS_NONE)
		return request->read->bypass;
	if (request->filter->foreign || !hc_layout_is_hashable(&request->list->filter))
		return HC_BYPASS_KEY_TYPE;
	if (request->list->per_caller && request->read->snapshot == NULL)
		return HC_BYPASS_PRIVILEGES; /* the caller is not the current user */
	if (request->list->per_caller && hc_stage_has_changes(ProcedureRelationId))
		return HC_BYPASS_OWN_WRITES;
	if (!hc_read_await_writers(request->read))
		return HC_BYPASS_FLUSHING;
	if (!request->filter->matches_nothing)
		request->name =
			(HcName){request->read->slot, hc_list_key(request->list, request->filter->values),
					 variant_of(request->list)};
	return HC_BYPASS_NONE;
}

/* The caller sets page->slice; this sets the rest. */
void
hc_list_read(HcRead *read, Oid index, const HcLink *link, const HcArgument *filter, HcPage *page)
{
	Request request;

	begin_request(&request, read, index, link, filter, page);

	HcBypass bypass = admit(&request);

	if (bypass != HC_BYPASS_NONE)
	{
		hc_count_bypass(read->slot, HC_LIST, bypass, 1);
		load_uncached(&request, &page->slice, &page->view);
		if (read->keys_may_repeat && link != NULL && link->row_table == read->table->relid)
		{
			page->source = request.list;
			page->filter = memcpy(palloc(sizeof(HcArgument)), filter, sizeof(HcArgument));
		}
	}
	else if (page->slice.offset + page->slice.limit > HC_MAX_HEAD)
		read_deep_page(&request, &page->slice, &page->view);
	else
		hc_count(read->slot, HC_LIST, read_through(&request, &page->slice, &page->view), 1);
	hc_list_view_cut(&page->view, &page->slice);
}

/*
 * The same from the cache alone, and counting nothing; false if that cannot be
 * done.  It needs no transaction if this process has read such a list before.
 */
bool
hc_list_probe(HcRead *read, Oid index, const HcLink *link, const HcArgument *filter, HcPage *page)
{
	Request request;

	begin_request(&request, read, index, link, filter, page);
	if (admit(&request) != HC_BYPASS_NONE || !is_cached(&request, &page->slice, &page->view))
		return false;
	hc_list_view_cut(&page->view, &page->slice);
	return true;
}

/* Caches the slice, counting nothing; returns true, and the entry's name, if it read the table. */
bool
hc_list_preload(HcRead *read, HcList *list, const HcArgument *filter, const HcSlice *slice,
				HcName *name)
{
	Request request = {read, list, filter};
	HcListView view;

	if (admit(&request) != HC_BYPASS_NONE)
		return false;
	*name = request.name;
	return read_through(&request, slice, &view) == HC_MISS;
}

/* All that is cached of a list, as the read sees it. */
bool
hc_list_peek(HcRead *read, HcList *list, const HcArgument *filter, HcListView *view)
{
	Request request = {read, list, filter};

	return admit(&request) == HC_BYPASS_NONE && look_up(&request, NULL, view);
}

/* False for the entry of a list that was dropped along with all of its shape. */
bool
hc_list_entry_is_current(HcEntry *entry)
{
	HcListShape shape;
	HcTick floor;

	memcpy(&shape, hc_entry_name(entry).key.data, sizeof(shape));
	return hc_slot_find_shape(entry->owner, &shape, &floor) && entry->tick >= floor;
}
