/*
 * warm.c
 *		warm(), and the view of its progress.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"

#include "settings.h"
#include "sql/call.h"
#include "sql/views.h"
#include "warm/progress.h"
#include "warm/table.h"

PG_FUNCTION_INFO_V1(hotcache_warm);
PG_FUNCTION_INFO_V1(hotcache_warming);

static const char *
explain_bypass(Oid relid, HcBypass bypass)
{
	const char *reason = hc_table_bypass_reason(relid);

	if (reason != NULL)
		return reason;
	switch (bypass)
	{
		case HC_BYPASS_DISABLED:
			return "hotcache.enabled is off in this session";
		case HC_BYPASS_PRIVILEGES:
			return "privileges or row security keep this role from reading the whole table";
		case HC_BYPASS_SERIALIZABLE:
			return "SERIALIZABLE transactions do not use the cache; use READ COMMITTED";
		case HC_BYPASS_OWN_WRITES:
			return "this transaction has changed or locked the table; commit it first";
		default:
			return "another transaction was committing a change to the whole table; try again";
	}
}

/* A cache is optional, so a script that warms it goes on even where there is none. */
Datum
hotcache_warm(PG_FUNCTION_ARGS)
{
	HcTable *table = hc_owned_table_arg(fcinfo);
	bool has_keys = PG_NARGS() > 1;
	HcKeys keys;

	hc_table_require_key(table);
	if (has_keys)
	{
		hc_keys_arg(fcinfo, 1, table, &keys);
		hc_require_own_key_type(&keys);
	}

	HcWarming warming = hc_warm_table(table, has_keys ? &keys : NULL);

	if (warming.bypass != HC_BYPASS_NONE)
		ereport(WARNING, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot warm table %s: %s", table->name,
					   explain_bypass(table->relid, warming.bypass)));
	else if (warming.full)
		ereport(NOTICE, errmsg("stopped warming table %s because the cache is full", table->name),
				errhint("Name the keys that matter most, or increase hotcache.size."));
	PG_RETURN_INT64(warming.loaded);
}

/* As in pg_stat_activity.  Another database's table has no name here. */
static bool
is_visible(const HcProgress *progress)
{
	if (OidIsValid(progress->relid) && progress->database != MyDatabaseId)
		return false;
	return has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS) ||
		   (OidIsValid(progress->role) && has_privs_of_role(GetUserId(), progress->role));
}

Datum
hotcache_warming(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	HcProgress progress;

	InitMaterializedSRF(fcinfo, 0);
	for (int process = 0; hc_preloaded && process < MaxBackends; process++)
	{
		if (!hc_progress_of(process, &progress) || !is_visible(&progress))
			continue;

		Datum values[] = {
			Int32GetDatum(progress.pid),		   ObjectIdGetDatum(progress.relid),
			TimestampTzGetDatum(progress.started), Int64GetDatum(progress.keys_total),
			Int64GetDatum(progress.keys_done),	   Int64GetDatum(progress.loaded),
		};
		bool nulls[lengthof(values)] = {
			[1] = !OidIsValid(progress.relid), [3] = progress.keys_total == HC_UNKNOWN_KEYS};

		tuplestore_putvalues(set->setResult, set->setDesc, values, nulls);
	}
	return (Datum) 0;
}
