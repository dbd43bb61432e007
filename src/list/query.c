/*
 * query.c
 *		Lists that a user's query defines.
 *
 * The entry belongs to the row table.  Writers never look for it: a reader
 * compares its tick with the last change of each table that the query reads.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "common/hashfn.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/value.h"
#include "parser/parse_oper.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "list/analysis.h"
#include "list/load.h"
#include "list/query.h"
#include "region.h"
#include "settings.h"
#include "variant.h"

#define SMALLEST_HEAD 256

/* The key holds the role and this much of the text, for hotcache.entries, before the arguments. */
#define SHOWN_TEXT 200

typedef struct Request
{
	HcRead *rows;
	HcQuery *query;
	ParamListInfo params;
	HcRead *reads; /* one for each of the query's tables */
	HcName name;
	HcTick changed; /* the last change to any of them */
	HcTick horizon;
} Request;

/* Keeps a head of the result for the cache, and the slice for the caller. */
typedef struct Collector
{
	const HcLayout *item;
	HcListView head;
	HcPage *page;
	int64 seen;
	StringInfoData buffer;
} Collector;

static void
check_result(const HcLayout *result, const HcTable *table)
{
	if (result->count != table->key.count)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("query of a list must return the primary key of table %s", table->name),
				errdetail("The query returns %d columns and the primary key has %d.", result->count,
						  table->key.count));
	for (int i = 0; i < result->count; i++)
		if (result->columns[i].type != table->key.columns[i].type &&
			!OidIsValid(compatible_oper_opid(list_make1(makeString("=")),
											 table->key.columns[i].type, result->columns[i].type,
											 true)))
			ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("query of a list must return the primary key of table %s", table->name),
					errdetail("Column %d of the query has type %s, and that of the key %s.", i + 1,
							  format_type_be(result->columns[i].type),
							  format_type_be(table->key.columns[i].type)));
}

static void
bind_and_name(Request *request, ArrayType *args)
{
	const char *text = request->query->text;
	Oid role = GetUserId();
	StringInfoData key;

	initStringInfo(&key);
	hc_append_value(&key, role);
	appendBinaryStringInfo(&key, text, pg_mbcliplen(text, (int) strlen(text), SHOWN_TEXT));
	appendStringInfoChar(&key, '\0');

	int args_start = key.len;

	request->params = hc_query_bind(request->query, args, &key);
	if (key.len > HC_MAX_KEY_LEN)
	{
		uint64 digest = hc_variant_of(&key);

		key.len = args_start;
		hc_append_value(&key, digest);
	}
	request->name = (HcName){request->rows->slot,
							 {key.data, key.len, hash_bytes((unsigned char *) key.data, key.len)},
							 request->query->variant};
}

/* The start of the query, if the current user may know it. */
char *
hc_query_key_to_text(const HcKey *key)
{
	Oid role;

	memcpy(&role, key->data, sizeof(Oid));
	return has_privs_of_role(GetUserId(), role) ? pstrdup(key->data + sizeof(Oid)) :
												  "<insufficient privilege>";
}

static HcBypass
admit(Request *request, const HcRead *definitions)
{
	int count = list_length(request->query->tables);

	request->reads = palloc(count * sizeof(HcRead));
	for (int i = 0; i < count; i++)
		hc_read_open_authorized(&request->reads[i], list_nth_oid(request->query->tables, i));
	hc_read_catch_up(request->rows);
	if (request->rows->bypass != HC_BYPASS_NONE)
		return request->rows->bypass;

	/* A standby does not hear of changed functions. */
	if (!request->query->immutable || (request->query->calls_user_code && RecoveryInProgress()))
		return HC_BYPASS_QUERY;
	if (definitions->bypass != HC_BYPASS_NONE)
		return definitions->bypass;

	request->horizon = request->rows->horizon;
	request->changed = request->rows->floor;
	for (HcRead *read = request->reads; read < request->reads + count; read++)
	{
		hc_read_catch_up(read);
		if (read->bypass != HC_BYPASS_NONE)
			return read->bypass == HC_BYPASS_TABLE ? HC_BYPASS_QUERY : read->bypass;
		if (!hc_read_await_writers(read))
			return HC_BYPASS_FLUSHING;
		request->horizon = Max(request->horizon, read->horizon);
		request->changed = Max(request->changed, hc_slot_changed(read->slot));
	}
	return HC_BYPASS_NONE;
}

static bool
is_cached(Request *request, int64 max_age, HcPage *page)
{
	bool hit = false;

	hc_store_enter();
	HcEntry *entry = hc_store_find(&request->name, HC_KIND_BIT(HC_QUERY));

	if (entry != NULL && entry->tick >= request->rows->floor && entry->tick <= request->horizon &&
		!hc_entry_has_expired(entry))
	{
		hc_list_value_read(entry, request->rows, &page->slice, &page->view);
		hit = hc_list_view_covers(&page->view, &page->slice) &&
			  (entry->tick >= request->changed ||
			   (max_age > 0 && GetCurrentTimestamp() - page->view.read_at <= max_age));
		hc_entry_touch(entry);
	}
	hc_store_leave();
	return hit;
}

static void
collect(TupleTableSlot *slot, void *arg)
{
	Collector *collector = arg;
	const HcSlice *slice = &collector->page->slice;

	if (collector->seen < collector->head.wanted)
		hc_list_view_append_slot(&collector->head, collector->item, slot, &collector->buffer);
	if (collector->seen >= slice->offset && collector->seen < slice->offset + slice->limit)
		hc_list_view_append_slot(&collector->page->view, collector->item, slot, &collector->buffer);
	collector->seen++;
}

/* Sets the page, and returns a head of up to "wanted" items. */
static HcListView
run(Request *request, int wanted, HcPage *page)
{
	Collector collector = {&request->query->result, {.wanted = wanted}, page};
	int64 limit = page->slice.with_total ? 0 : Max(wanted, page->slice.offset + page->slice.limit);

	for (int i = 0; i < list_length(request->query->tables); i++)
		hc_read_lock_partitions(&request->reads[i]);
	initStringInfo(&collector.buffer);
	page->view = (HcListView){.first = page->slice.offset};
	hc_query_run(request->query, request->params, limit, collect, &collector);

	page->view.total = collector.head.total =
		limit == 0 || collector.seen < limit ? collector.seen : HC_UNKNOWN_TOTAL;
	collector.head.complete = collector.head.count == collector.head.total;
	return collector.head;
}

/*
 * If a table changed after our snapshot, the entry is born out of date, and
 * serves only max_age.  It is then as old as the snapshot, which may be a
 * cursor's from early in the transaction, or an imported one of any age.
 */
static void
fill(const Request *request, HcListView *head, int64 max_age)
{
	HcTick tick = Min(request->changed, request->horizon);
	bool out_of_date = tick < request->changed;

	if ((out_of_date && (max_age == 0 || IsolationUsesXactSnapshot())) ||
		request->rows->snapshot != GetActiveSnapshot())
		return;
	head->read_at =
		out_of_date ? GetCurrentTransactionStartTimestamp() : GetCurrentStatementStartTimestamp();
	LWLockAcquire(hc_lock, LW_EXCLUSIVE);
	HcEntry *old = hc_store_find(&request->name, HC_KIND_BIT(HC_QUERY));

	if (hc_store_floor(request->rows->slot) == request->rows->floor &&
		(old == NULL || old->tick <= tick))
		hc_list_value_create(&request->name, HC_QUERY, tick, head,
							 hc_table_expiry(request->rows->table));
	LWLockRelease(hc_lock);
}

static void
read_through(Request *request, int64 max_age, HcPage *page)
{
	const HcSlice *slice = &page->slice;

	if (is_cached(request, max_age, page))
	{
		hc_query_authorize(request->query, request->params);
		hc_count(request->rows->slot, HC_QUERY, HC_HIT, 1);
		return;
	}
	hc_count(request->rows->slot, HC_QUERY, HC_MISS, 1);

	/* A total takes the whole result, so keeping more of it is nearly free. */
	HcListView head =
		run(request, hc_list_head_for(slice, slice->with_total ? 4 * SMALLEST_HEAD : SMALLEST_HEAD),
			page);

	fill(request, &head, max_age);
}

void
hc_query_read(HcRead *rows, const char *text, ArrayType *args, int64 max_age, HcPage *page)
{
	HcRead definitions = {0};
	Request request = {rows};

	if (rows->bypass == HC_BYPASS_NONE)
		hc_read_open_definitions(&definitions);
	request.query = hc_query_get(text, definitions.floor);
	check_result(&request.query->result, rows->table);

	HcBypass bypass = admit(&request, &definitions);

	bind_and_name(&request, args);
	if (bypass == HC_BYPASS_NONE)
		read_through(&request, max_age, page);
	else
	{
		hc_count_bypass(rows->slot, HC_QUERY, bypass, 1);
		run(&request, 0, page);
	}
	hc_list_view_cut(&page->view, &page->slice);

	HcLayout *item = palloc(sizeof(HcLayout));
	Size bytes = request.query->result.count * sizeof(HcColumn);

	*item = (HcLayout){request.query->result.count,
					   memcpy(palloc(bytes), request.query->result.columns, bytes)};
	page->item = item;
	page->source = NULL;
	for (int i = 0; i < item->count; i++)
		page->key_positions[i] = i;

	/* The rows must be read under the same snapshot as their keys, so it is theirs to pop. */
	for (int i = 0; i < list_length(request.query->tables); i++)
		rows->pushed_snapshots += request.reads[i].pushed_snapshots;
	hc_read_catch_up(rows);
	hc_query_release(request.query);
}
