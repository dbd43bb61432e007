/*
 * inspect.c
 *		Looking at single entries: the view entries, and verify().
 *
 * Both show only tables that the caller may read in full.  An entry's key is
 * decoded with the table locked, and only if it is as new as the description.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "commit/clock.h"
#include "list/query.h"
#include "settings.h"
#include "sql/call.h"
#include "sql/views.h"
#include "store/sweep.h"
#include "verify.h"

PG_FUNCTION_INFO_V1(hotcache_entries);
PG_FUNCTION_INFO_V1(hotcache_verify);

typedef struct Inspection
{
	ReturnSetInfo *set;
	HcRead **reads; /* by slot; NULL for a table that is left out */
} Inspection;

/* A table that is locked against reads is left out, unless it was asked for by name. */
static void
include_table(Inspection *inspection, Oid relid, bool named)
{
	HcRead *read = palloc(sizeof(HcRead));

	if (!named &&
		(hc_slot_find(MyDatabaseId, relid) == HC_NO_SLOT ||
		 !ConditionalLockRelationOid(relid, AccessShareLock) || get_rel_name(relid) == NULL))
		return;
	hc_read_open_for_inspection(read, relid);
	if (named && read->bypass == HC_BYPASS_PRIVILEGES)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to verify table %s", read->table->name),
				errdetail("Only a role that may read every row and column can."));
	if (read->bypass == HC_BYPASS_NONE)
		inspection->reads[read->slot] = read;
}

static bool
is_included(HcEntry *entry, void *arg)
{
	HcRead *read = ((Inspection *) arg)->reads[entry->owner];

	return read != NULL && hc_store_floor(entry->owner) == read->floor &&
		   !hc_entry_has_expired(entry) &&
		   (hc_entry_kind(entry) != HC_LIST || hc_list_entry_is_current(entry));
}

static void
inspect(FunctionCallInfo fcinfo, Oid only, HcEntryVisitor visit)
{
	InitMaterializedSRF(fcinfo, 0);
	if (!hc_preloaded)
		return;

	Inspection inspection = {(ReturnSetInfo *) fcinfo->resultinfo,
							 palloc0(hc_slot_count() * sizeof(HcRead *))};
	ListCell *cell;

	foreach(cell, OidIsValid(only) ? list_make1_oid(only) : hc_watched_tables())
		include_table(&inspection, lfirst_oid(cell), OidIsValid(only));
	hc_sweep_copies(is_included, visit, &inspection);
}

static char *
key_to_text(HcTable *table, HcEntry *entry)
{
	HcKey key = hc_entry_name(entry).key;
	Datum values[INDEX_MAX_KEYS];

	if (hc_entry_kind(entry) == HC_LIST)
		return hc_list_key_to_text(table, &key);
	if (hc_entry_kind(entry) == HC_QUERY)
		return hc_query_key_to_text(&key);
	hc_unpack(&table->key, key.data, key.len, values, NULL);
	return hc_key_to_text(&table->key, values);
}

/* The columns of verify() are the first few of entries. */
static void
show_entry(HcEntry *entry, void *arg)
{
	Inspection *inspection = arg;
	HcTable *table = inspection->reads[entry->owner]->table;
	char *key = key_to_text(table, entry);

	if (key == NULL)
		return;

	Datum values[] = {
		ObjectIdGetDatum(table->relid),
		CStringGetTextDatum(hc_kind_names[hc_entry_kind(entry)]),
		CStringGetTextDatum(key),
		Int32GetDatum(entry->heat),
		Int32GetDatum((int32) hc_entry_size(entry)),
	};
	bool nulls[lengthof(values)] = {0};

	tuplestore_putvalues(inspection->set->setResult, inspection->set->setDesc, values, nulls);
}

static void
show_if_wrong(HcEntry *entry, void *arg)
{
	if (hc_entry_is_wrong(((Inspection *) arg)->reads[entry->owner], entry))
		show_entry(entry, arg);
}

Datum
hotcache_entries(PG_FUNCTION_ARGS)
{
	inspect(fcinfo, InvalidOid, show_entry);
	return (Datum) 0;
}

Datum
hotcache_verify(PG_FUNCTION_ARGS)
{
	inspect(fcinfo, PG_ARGISNULL(0) ? InvalidOid : PG_GETARG_OID(0), show_if_wrong);
	return (Datum) 0;
}
