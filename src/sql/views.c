/*
 * views.c
 *		The functions behind the views tables, counters and stats.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xlog.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "commit/prepared.h"
#include "commit/slot.h"
#include "feed/feed.h"
#include "region.h"
#include "settings.h"
#include "sql/views.h"
#include "store/ghost.h"
#include "worker.h"

PG_FUNCTION_INFO_V1(hotcache_tables);
PG_FUNCTION_INFO_V1(hotcache_counters);
PG_FUNCTION_INFO_V1(hotcache_stats);

typedef struct Totals
{
	HcUsage usage;
	HcCounters counters;
} Totals;

const char *const hc_kind_names[HC_NUM_KINDS] = {
	[HC_ROW] = "row",			[HC_JSON] = "json", [HC_ABSENT] = "absent",
	[HC_COMPUTED] = "computed", [HC_LIST] = "list", [HC_QUERY] = "query",
};

static const char *const event_names[HC_NUM_EVENTS][2] = {
	[HC_HIT] = {"hits"},
	[HC_MISS] = {"misses"},
	[HC_INVALIDATED] = {"invalidations"},
	[HC_EVICTED_FOR_ROOM] = {"evictions", "room"},
	[HC_EVICTED_COLD] = {"evictions", "cold"},
	[HC_EVICTED_EXPIRED] = {"evictions", "expired"},
	[HC_EVICTED_ON_REQUEST] = {"evictions", "request"},
};

static const char *const bypass_names[HC_NUM_BYPASSES] = {
	[HC_BYPASS_DISABLED] = "disabled",
	[HC_BYPASS_TABLE] = "table",
	[HC_BYPASS_PRIVILEGES] = "privileges",
	[HC_BYPASS_SERIALIZABLE] = "serializable",
	[HC_BYPASS_OWN_WRITES] = "own_writes",
	[HC_BYPASS_OLD_SNAPSHOT] = "old_snapshot",
	[HC_BYPASS_FLUSHING] = "commit_in_progress",
	[HC_BYPASS_PREPARED] = "prepared_transaction",
	[HC_BYPASS_RECOVERY] = "recovery",
	[HC_BYPASS_NO_SLOT] = "too_many_tables",
	[HC_BYPASS_KEY_TYPE] = "key_type",
	[HC_BYPASS_DEEP_PAGE] = "deep_page",
	[HC_BYPASS_QUERY] = "query",
};

static void
add_slot(Totals *totals, int slot)
{
	HcUsage usage = hc_store_usage(slot);

	totals->usage.entries += usage.entries;
	totals->usage.bytes += usage.bytes;
	hc_counters_add_to(&totals->counters, slot);
}

static Totals
totals_of(Oid relid)
{
	Totals totals = {0};
	int slot = hc_preloaded ? hc_slot_find(MyDatabaseId, relid) : HC_NO_SLOT;

	if (slot != HC_NO_SLOT)
		add_slot(&totals, slot);
	return totals;
}

static Datum
sum_events(const Totals *totals, HcEvent first, HcEvent last)
{
	uint64 sum = 0;

	for (int kind = 0; kind < HC_NUM_KINDS; kind++)
		for (int event = first; event <= last; event++)
			sum += totals->counters.events[kind][event];
	return UInt64GetDatum(sum);
}

static Datum
sum_bypasses(const Totals *totals)
{
	uint64 sum = 0;

	for (int kind = 0; kind < HC_NUM_KINDS; kind++)
		for (int reason = 0; reason < HC_NUM_BYPASSES; reason++)
			sum += totals->counters.bypasses[kind][reason];
	return UInt64GetDatum(sum);
}

/* Why reads of the table are not cached just now; or NULL.  A view must not queue behind DDL. */
const char *
hc_table_bypass_reason(Oid relid)
{
	if (!ConditionalLockRelationOid(relid, AccessShareLock))
		return "another transaction has locked the table against reads";

	char kind = get_rel_relkind(relid);
	const char *reason = kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE ?
							 hc_table_obstacle(hc_table_get(relid)) :
							 "it is not a table";

	UnlockRelationOid(relid, AccessShareLock);
	if (reason != NULL)
		return reason;
	hc_prepared_settle();
	if (hc_prepared_touches(relid))
		return "a prepared transaction has changed the table; commit it or roll it back";
	if (!hc_barrier_admits(GetActiveSnapshot()))
		return "a transaction that was open when the server started or was promoted has not ended; see pg_prepared_xacts";
	if (hc_slot_find(MyDatabaseId, relid) == HC_NO_SLOT &&
		!hc_slot_is_available(MyDatabaseId, relid))
		return "too many tables are cached; increase hotcache.size";
	return NULL;
}

Datum
hotcache_tables(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, hc_watched_tables())
	{
		Oid relid = lfirst_oid(cell);
		const char *reason = hc_table_bypass_reason(relid);
		HcWatch watch = hc_watch_inspect(relid);
		Totals totals = totals_of(relid);
		Interval ttl = {.time = watch.ttl};
		Datum values[] = {
			ObjectIdGetDatum(relid),
			CStringGetTextDatum(reason ? "bypassed" : "caching"),
			CStringGetTextDatum(reason ? reason : ""),
			UInt64GetDatum(totals.usage.entries),
			UInt64GetDatum(totals.usage.bytes),
			sum_events(&totals, HC_HIT, HC_HIT),
			sum_events(&totals, HC_MISS, HC_MISS),
			sum_bypasses(&totals),
			IntervalPGetDatum(&ttl),
			BoolGetDatum(watch.replicate),
		};
		bool nulls[lengthof(values)] = {[2] = reason == NULL, [8] = watch.ttl == 0};

		tuplestore_putvalues(set->setResult, set->setDesc, values, nulls);
	}
	return (Datum) 0;
}

static void
put_counter(ReturnSetInfo *set, Oid relid, HcKind kind, const char *counter, const char *cause,
			uint64 value)
{
	if (value == 0)
		return;

	Datum values[] = {
		ObjectIdGetDatum(relid),	  CStringGetTextDatum(hc_kind_names[kind]),
		CStringGetTextDatum(counter), CStringGetTextDatum(cause ? cause : ""),
		UInt64GetDatum(value),
	};
	bool nulls[lengthof(values)] = {[3] = cause == NULL};

	tuplestore_putvalues(set->setResult, set->setDesc, values, nulls);
}

static void
put_counters(ReturnSetInfo *set, Oid relid, int slot)
{
	HcCounters counters = {0};

	hc_counters_add_to(&counters, slot);
	for (HcKind kind = 0; kind < HC_NUM_KINDS; kind++)
	{
		HcUsage usage = hc_store_usage_of_kind(slot, kind);

		put_counter(set, relid, kind, "entries", NULL, usage.entries);
		put_counter(set, relid, kind, "bytes", NULL, usage.bytes);
		for (int event = 0; event < HC_NUM_EVENTS; event++)
			put_counter(set, relid, kind, event_names[event][0], event_names[event][1],
						counters.events[kind][event]);
		for (int reason = 0; reason < HC_NUM_BYPASSES; reason++)
			put_counter(set, relid, kind, "bypasses", bypass_names[reason],
						counters.bypasses[kind][reason]);
	}
}

Datum
hotcache_counters(PG_FUNCTION_ARGS)
{
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, hc_preloaded ? hc_watched_tables() : NIL)
	{
		int slot = hc_slot_find(MyDatabaseId, lfirst_oid(cell));

		if (slot != HC_NO_SLOT)
			put_counters((ReturnSetInfo *) fcinfo->resultinfo, lfirst_oid(cell), slot);
	}
	return (Datum) 0;
}

Datum
hotcache_stats(PG_FUNCTION_ARGS)
{
	Totals totals = {0};
	HcWorkerStatus worker = {0};
	HcFeedStatus feed = hc_feed_status();
	Interval feed_lag = {.time = feed.lag};
	uint64 ghost_hits = 0;
	TupleDesc desc;

	if (hc_preloaded)
	{
		for (int slot = 0; slot < hc_slot_count(); slot++)
			add_slot(&totals, slot);
		worker = hc_worker_status();
		ghost_hits = Min(hc_ghost_hits(), DatumGetUInt64(sum_events(&totals, HC_MISS, HC_MISS)));
	}

	Datum values[] = {
		sum_events(&totals, HC_HIT, HC_HIT),
		sum_events(&totals, HC_MISS, HC_MISS),
		sum_bypasses(&totals),
		sum_events(&totals, HC_EVICTED_FOR_ROOM, HC_EVICTED_ON_REQUEST),
		UInt64GetDatum(totals.usage.entries),
		UInt64GetDatum(totals.usage.bytes),
		UInt64GetDatum(hc_preloaded ? hc_region_total() : 0),
		Int32GetDatum(worker.pid),
		TimestampTzGetDatum(worker.last_refresh),
		sum_events(&totals, HC_INVALIDATED, HC_INVALIDATED),
		UInt64GetDatum(DatumGetUInt64(sum_events(&totals, HC_HIT, HC_HIT)) + ghost_hits),
		Int32GetDatum(feed.pid),
		UInt64GetDatum(feed.messages),
		IntervalPGetDatum(&feed_lag),
		UInt64GetDatum(feed.errors),
		CStringGetTextDatum(feed.error),
	};
	bool nulls[lengthof(values)] = {[7] = worker.pid == 0,
									[8] = worker.last_refresh == 0,
									[11] = feed.pid == 0,
									[13] = !feed.on,
									[15] = feed.error[0] == '\0'};

	get_call_result_type(fcinfo, NULL, &desc);
	return HeapTupleGetDatum(heap_form_tuple(desc, values, nulls));
}
