/*
 * control.c
 *		The SQL functions that change what is cached.
 *
 * Without preloading there is nothing to drop, and those that drop do nothing.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "utils/rel.h"

#include "commit/commit.h"
#include "commit/slot.h"
#include "region.h"
#include "settings.h"
#include "sql/call.h"
#include "standby.h"
#include "store/store.h"
#include "worker.h"

PG_FUNCTION_INFO_V1(hotcache_sync);
PG_FUNCTION_INFO_V1(hotcache_watch);
PG_FUNCTION_INFO_V1(hotcache_unwatch);
PG_FUNCTION_INFO_V1(hotcache_evict);
PG_FUNCTION_INFO_V1(hotcache_flush);
PG_FUNCTION_INFO_V1(hotcache_refresh);
PG_FUNCTION_INFO_V1(hotcache_reset_stats);

/* However it was attached, it lets the write go ahead unchanged. */
Datum
hotcache_sync(PG_FUNCTION_ARGS)
{
	TriggerData *trigger = (TriggerData *) fcinfo->context;

	if (!CALLED_AS_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("hotcache.sync() can be called only as a trigger"));
	if (!TRIGGER_FIRED_FOR_ROW(trigger->tg_event))
		return PointerGetDatum(NULL);
	if (!TRIGGER_FIRED_AFTER(trigger->tg_event))
		return PointerGetDatum(TRIGGER_FIRED_BY_UPDATE(trigger->tg_event) ? trigger->tg_newtuple :
																			trigger->tg_trigtuple);
	if (trigger->tg_relation->rd_rel->relkind != RELKIND_RELATION)
		return PointerGetDatum(NULL);
	if (hc_preloaded)
		hc_commit_note_row(trigger);
	else
		hc_standby_log_without_preload(RelationGetRelid(trigger->tg_relation));
	return PointerGetDatum(NULL);
}

Datum
hotcache_watch(PG_FUNCTION_ARGS)
{
	HcTable *table = hc_owned_table_arg(fcinfo);
	int64 ttl = hc_duration_arg(fcinfo, 1, "ttl");

	if (ttl == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("ttl must be more than zero"),
				errhint("Leave it out for entries that do not expire."));
	hc_table_require_key(table);
	hc_watch_attach(table->relid, Max(ttl, 0),
					DatumGetBool(hc_required_arg(fcinfo, 2, "replicate")));
	PG_RETURN_VOID();
}

Datum
hotcache_unwatch(PG_FUNCTION_ARGS)
{
	hc_watch_detach(hc_owned_table_arg(fcinfo)->relid);
	PG_RETURN_VOID();
}

Datum
hotcache_evict(PG_FUNCTION_ARGS)
{
	HcTable *table = hc_owned_table_arg(fcinfo);
	HcKeys key;

	hc_key_arg(fcinfo, 1, table, &key);
	hc_require_own_key_type(&key);
	if (!hc_preloaded || key.count == 0)
		PG_RETURN_VOID();

	LWLockAcquire(hc_lock, LW_EXCLUSIVE);
	hc_store_remove_row(hc_slot_find(MyDatabaseId, table->relid), key.keys[0].hash, PG_UINT64_MAX,
						HC_EVICTED_ON_REQUEST);
	LWLockRelease(hc_lock);
	PG_RETURN_VOID();
}

Datum
hotcache_flush(PG_FUNCTION_ARGS)
{
	Oid relid = PG_ARGISNULL(0) ? InvalidOid : hc_owned_table_arg(fcinfo)->relid;

	if (!OidIsValid(relid))
		hc_require_superuser("flush the whole cache");
	if (hc_preloaded)
		hc_slots_flush(OidIsValid(relid) ? MyDatabaseId : InvalidOid, relid, HC_EVICTED_ON_REQUEST);
	PG_RETURN_VOID();
}

Datum
hotcache_refresh(PG_FUNCTION_ARGS)
{
	hc_require_superuser("refresh the cache");
	PG_RETURN_INT64(hc_preloaded ? hc_refresh() : 0);
}

Datum
hotcache_reset_stats(PG_FUNCTION_ARGS)
{
	hc_require_superuser("reset the cache's counters");
	if (hc_preloaded)
	{
		hc_counters_reset();
		LWLockAcquire(hc_lock, LW_EXCLUSIVE);
		hc_store_reset_stats();
		LWLockRelease(hc_lock);
	}
	PG_RETURN_VOID();
}
