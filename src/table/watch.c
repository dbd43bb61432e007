/*
 * watch.c
 *		The trigger that registers a table, and its options.
 *
 * hotcache has no catalog: the trigger is the registration and its arguments
 * are the options, so dumps, renames and drops need no help.  pg_trigger is read
 * directly, which takes no lock on the table.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_trigger.h"
#include "commands/defrem.h"
#include "commands/trigger.h"
#include "executor/spi.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "compat.h"
#include "table/watch.h"

#define EVERY_WRITE (TRIGGER_TYPE_INSERT | TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE)
#define REMEDY "; call hotcache.watch() to replace it"

typedef struct SyncTrigger
{
	HeapTuple row;
	Form_pg_trigger form;
	HcWatch watch; /* as if it were enabled ALWAYS */
} SyncTrigger;

/*
 * The C symbol of one of the extension's SQL functions, or NULL for any other
 * function.  Anybody could imitate a name; only a superuser can choose a symbol.
 */
char *
hc_function_symbol(Oid function)
{
	HeapTuple row = function >= FirstNormalObjectId ?
						SearchSysCache1(PROCOID, ObjectIdGetDatum(function)) :
						NULL;
	char *symbol = NULL;
	bool isnull;

	if (row == NULL)
		return NULL;
	if (((Form_pg_proc) GETSTRUCT(row))->prolang == ClanguageId)
		symbol = TextDatumGetCString(SysCacheGetAttr(PROCOID, row, Anum_pg_proc_prosrc, &isnull));
	ReleaseSysCache(row);
	return symbol != NULL && strncmp(symbol, "hotcache_", strlen("hotcache_")) == 0 ? symbol : NULL;
}

/* Must not throw: writers read the options too. */
static bool
parse_option(HcWatch *watch, const char *option)
{
	char name[16];
	int value_start = 0;
	double milliseconds;

	if (sscanf(option, " %15[a-zA-Z] = %n", name, &value_start) != 1 || value_start == 0)
		return false;
	if (pg_strcasecmp(name, "replicate") == 0)
		return parse_bool(option + value_start, &watch->replicate);
	if (pg_strcasecmp(name, "ttl") != 0 ||
		!parse_real(option + value_start, &milliseconds, GUC_UNIT_MS, NULL) || milliseconds <= 0 ||
		milliseconds > HC_MAX_TTL / 1000.0)
		return false;
	watch->ttl = Max((int64) (milliseconds * 1000), 1);
	return true;
}

static const char *
read_trigger(SyncTrigger *trigger, TupleDesc desc)
{
	Form_pg_trigger form = trigger->form;
	bool isnull;
	const char *option = VARDATA_ANY(
		DatumGetByteaPP(heap_getattr(trigger->row, Anum_pg_trigger_tgargs, desc, &isnull)));

	for (int i = 0; i < form->tgnargs; i++, option += strlen(option) + 1)
		if (!parse_option(&trigger->watch, option))
			return "has an argument that is not like 'ttl=5min' or 'replicate=true'" REMEDY;
	if (!TRIGGER_FOR_AFTER(form->tgtype))
		return "fires BEFORE the change, not AFTER it" REMEDY;
	if (!TRIGGER_FOR_ROW(form->tgtype))
		return "fires for each statement, not FOR EACH ROW" REMEDY;
	if ((form->tgtype & EVERY_WRITE) != EVERY_WRITE)
		return "leaves out one of INSERT, UPDATE and DELETE" REMEDY;
	if (form->tgattr.dim1 > 0)
		return "fires only on UPDATE OF some columns" REMEDY;
	if (!heap_attisnull(trigger->row, Anum_pg_trigger_tgqual, desc))
		return "has a WHEN condition" REMEDY;
	if (form->tgdeferrable)
		return "can be deferred" REMEDY;
	return NULL;
}

/* Of one table, or of all with InvalidOid; a NULL snapshot gives the current ones. */
static List *
sync_triggers(Oid relid, Snapshot snapshot)
{
	Relation catalog = table_open(TriggerRelationId, AccessShareLock);
	List *triggers = NIL;
	ScanKeyData key;
	HeapTuple row;

	ScanKeyInit(&key, Anum_pg_trigger_tgrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relid));

	SysScanDesc scan = systable_beginscan(catalog, TriggerRelidNameIndexId, true, snapshot,
										  OidIsValid(relid) ? 1 : 0, &key);

	while ((row = systable_getnext(scan)) != NULL)
	{
		if (hc_function_symbol(((Form_pg_trigger) GETSTRUCT(row))->tgfoid) == NULL)
			continue;

		SyncTrigger *trigger = palloc0(sizeof(SyncTrigger));

		trigger->row = heap_copytuple(row);
		trigger->form = (Form_pg_trigger) GETSTRUCT(trigger->row);
		trigger->watch.problem = read_trigger(trigger, RelationGetDescr(catalog));
		triggers = lappend(triggers, trigger);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return triggers;
}

HcWatch
hc_watch_inspect(Oid relid)
{
	HcWatch watch = {.problem = "the table is not watched; call hotcache.watch()"};
	ListCell *cell;

	foreach(cell, sync_triggers(relid, NULL))
	{
		SyncTrigger *trigger = lfirst(cell);
		const char *problem = trigger->watch.problem;

		if (problem == NULL && trigger->form->tgenabled != TRIGGER_FIRES_ALWAYS)
			problem = trigger->form->tgenabled == TRIGGER_DISABLED ?
						  "is disabled; enable it with ALTER TABLE" :
						  "is not ENABLE ALWAYS" REMEDY;
		if (problem == NULL && !OidIsValid(watch.trigger))
		{
			watch = trigger->watch;
			watch.trigger = trigger->form->oid;
			watch.xmin = HeapTupleHeaderGetRawXmin(trigger->row->t_data);
		}
		else if (problem == NULL)
			watch.replicate |= trigger->watch.replicate;
		else if (!OidIsValid(watch.trigger))
			watch.problem = psprintf("trigger \"%s\" %s", NameStr(trigger->form->tgname), problem);
		watch.attempted = true;
	}
	return watch;
}

/* Every table of this database on which some trigger calls hotcache.sync(). */
List *
hc_watched_tables(void)
{
	List *relids = NIL;
	ListCell *cell;

	foreach(cell, sync_triggers(InvalidOid, NULL))
	{
		Oid relid = ((SyncTrigger *) lfirst(cell))->form->tgrelid;

		if (relids == NIL || llast_oid(relids) != relid)
			relids = lappend_oid(relids, relid);
	}
	return relids;
}

/* True if the table has our trigger, or had when this transaction began; sometimes also if not. */
bool
hc_watch_ever_attempted(Oid relid)
{
	return sync_triggers(relid, SnapshotAny) != NIL;
}

/* True if the table is replicated, or was when this transaction began; sometimes also if not. */
bool
hc_watch_ever_replicated(Oid relid)
{
	ListCell *cell;

	foreach(cell, sync_triggers(relid, SnapshotAny))
		if (((SyncTrigger *) lfirst(cell))->watch.replicate)
			return true;
	return false;
}

/*
 * Turns ENABLE into ENABLE ALWAYS, so that the replica role cannot write unseen.
 * The caller holds ShareRowExclusiveLock on the table.
 */
void
hc_watch_promote(Oid relid)
{
	ListCell *cell;

	foreach(cell, sync_triggers(relid, NULL))
	{
		SyncTrigger *trigger = lfirst(cell);

		if (trigger->watch.problem != NULL || trigger->form->tgenabled != TRIGGER_FIRES_ON_ORIGIN)
			continue;

		Relation catalog = table_open(TriggerRelationId, RowExclusiveLock);

		trigger->form->tgenabled = TRIGGER_FIRES_ALWAYS;
		PushActiveSnapshot(GetTransactionSnapshot());
		CatalogTupleUpdate(catalog, &trigger->row->t_self, trigger->row);
		PopActiveSnapshot();
		table_close(catalog, RowExclusiveLock);
		CacheInvalidateRelcacheByRelid(relid);
		CommandCounterIncrement();
	}
}

static void
run_ddl(const char *sql)
{
	SPI_connect();
	if (SPI_execute(sql, false, 0) != SPI_OK_UTILITY)
		elog(ERROR, "could not run: %s", sql);
	SPI_finish();
}

char *
hc_quoted_table_name(Oid relid)
{
	return quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)),
									  get_rel_name(relid));
}

static void
drop_trigger(Form_pg_trigger trigger)
{
	run_ddl(psprintf("DROP TRIGGER %s ON %s", quote_identifier(NameStr(trigger->tgname)),
					 hc_quoted_table_name(trigger->tgrelid)));
}

/* Changes nothing, and so keeps the entries, if the table is already watched like this. */
void
hc_watch_attach(Oid relid, int64 ttl, bool replicate)
{
	HcWatch current = hc_watch_inspect(relid);
	const char *name = NULL;
	ListCell *cell;

	if (OidIsValid(current.trigger) && current.ttl == ttl && current.replicate == replicate &&
		get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE)
		return;

	LockRelationOid(relid, ShareRowExclusiveLock);
	foreach(cell, sync_triggers(relid, NULL))
	{
		Form_pg_trigger trigger = ((SyncTrigger *) lfirst(cell))->form;

		if (OidIsValid(trigger->tgparentid))
			continue;
		if (name == NULL && !OidIsValid(trigger->tgconstraint) && TRIGGER_FOR_ROW(trigger->tgtype))
			name = NameStr(trigger->tgname);
		else
			drop_trigger(trigger);
	}

	/* Named after the table, so that a watched table can become a partition of another. */
	name = quote_identifier(name ? name : makeObjectName("hotcache", get_rel_name(relid), NULL));
	run_ddl(psprintf("CREATE OR REPLACE TRIGGER %s AFTER INSERT OR UPDATE OR DELETE ON %s "
					 "FOR EACH ROW EXECUTE FUNCTION hotcache.sync(%s%s%s)",
					 name, hc_quoted_table_name(relid),
					 ttl > 0 ? psprintf("'ttl=%.15gms'", (double) ttl / 1000) : "",
					 ttl > 0 && replicate ? ", " : "", replicate ? "'replicate=true'" : ""));
	run_ddl(psprintf("ALTER TABLE %s ENABLE ALWAYS TRIGGER %s", hc_quoted_table_name(relid), name));
}

void
hc_watch_detach(Oid relid)
{
	ListCell *cell;

	foreach(cell, sync_triggers(relid, NULL))
		drop_trigger(((SyncTrigger *) lfirst(cell))->form);
}
