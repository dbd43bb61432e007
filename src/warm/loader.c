/*
 * loader.c
 *		The short-lived workers that reload saved keys, each in one database.
 *
 * A loader takes blocks from the file until one belongs to another database.
 * Loading may run a user's code, such as an index's expression, so it is done
 * the way autovacuum does: as the table's owner, and security-restricted.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "storage/lmgr.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "background.h"
#include "region.h"
#include "warm/file.h"
#include "warm/loader.h"

/* These override the database's own settings, which its owner may have chosen. */
static const char *const settings[][2] = {
	{"search_path", "pg_catalog, pg_temp"},	  {"default_transaction_isolation", "read committed"},
	{"default_transaction_read_only", "on"},  {"lock_timeout", "1s"},
	{"max_parallel_workers_per_gather", "0"}, {"hotcache.enabled", "on"},
};

HcReload *hc_reload;

/* The tables and indexes whose keys raised an error, and are passed over from then on. */
static List *failed;

static void
attach(void *memory, bool fresh)
{
	hc_reload = memory;
}

void
hc_loader_request(void)
{
	hc_region_add(sizeof(HcReload), attach);
}

/* NULL if the server has no room for another worker.  The handle is in TopMemoryContext. */
BackgroundWorkerHandle *
hc_loader_launch(Oid database)
{
	BackgroundWorker worker =
		hc_background_worker("hotcache loader", "hc_loader_main", BGW_NEVER_RESTART);
	BackgroundWorkerHandle *handle = NULL;
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	worker.bgw_main_arg = ObjectIdGetDatum(database);
	worker.bgw_notify_pid = MyProcPid;
	RegisterDynamicBackgroundWorker(&worker, &handle);
	MemoryContextSwitchTo(caller);
	return handle;
}

/* Locks the table and returns its owner; InvalidOid if the OID is no longer a table's. */
static Oid
lock_table(Oid relid)
{
	LockRelationOid(relid, AccessShareLock);

	HeapTuple row = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
	Form_pg_class class = row ? (Form_pg_class) GETSTRUCT(row) : NULL;

	return class != NULL && (class->relkind == RELKIND_RELATION ||
							 class->relkind == RELKIND_PARTITIONED_TABLE) ?
			   class->relowner :
			   InvalidOid;
}

/* Hashes are made anew: that of a collation, say, may have changed with the system's libraries. */
static HcKey
row_key(const HcTable *table, const HcSavedKey *saved)
{
	Datum values[INDEX_MAX_KEYS];

	hc_unpack(&table->key, saved->data, saved->len, values, NULL);
	return (HcKey){saved->data, saved->len, hc_key_hash(&table->key, values)};
}

static void
publish(HcWarming *warming)
{
	HC_STORE(hc_reload->loaded, hc_reload->loaded + warming->loaded);
	HC_STORE(hc_reload->full, warming->full);
	warming->loaded = 0;
}

static void
load_rows(HcWarming *warming, const HcTable *table, const HcKeyBlock *block)
{
	HcKey keys[HC_WARM_BATCH];
	uint16 heats[HC_WARM_BATCH];
	const char *next = block->keys;

	for (uint32 i = 0; i < block->count; i++)
	{
		const HcSavedKey *saved = (const HcSavedKey *) next;

		next += hc_saved_key_size(saved->len);
		heats[i] = saved->heat;
		keys[i] = row_key(table, saved);
	}
	hc_warm_rows(warming, keys, heats, (int) block->count);
	publish(warming);
}

/* A list may take long to count, so each is published as a sign of life. */
static void
load_lists(HcWarming *warming, const HcKeyBlock *block)
{
	const char *next = block->keys;

	for (uint32 i = 0; i < block->count && hc_warming_goes_on(warming); i++)
	{
		const HcSavedKey *saved = (const HcSavedKey *) next;

		next += hc_saved_key_size(saved->len);
		hc_warm_list(warming, &(HcKey){saved->data, saved->len},
					 &(HcSlice){0, saved->head, saved->with_total}, saved->heat);
		publish(warming);
	}
}

/* An error restores the user and the settings by aborting the transaction. */
static void
load_as(Oid owner, const HcKeyBlock *block)
{
	HcWarming warming = {.relid = block->source.relid};
	Oid user;
	int security;

	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(owner, security | SECURITY_RESTRICTED_OPERATION);

	int nest_level = NewGUCNestLevel();
	HcTable *table = hc_table_get(warming.relid);
	bool same = table->fingerprint == block->source.fingerprint;

	if (same && OidIsValid(block->index))
		load_lists(&warming, block);
	else if (same)
		load_rows(&warming, table, block);
	AtEOXact_GUC(false, nest_level);
	SetUserIdAndSecContext(user, security);
}

static void
load_in_transaction(const HcKeyBlock *block)
{
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();

	Oid owner = lock_table(block->source.relid);

	PushActiveSnapshot(GetTransactionSnapshot());
	if (OidIsValid(owner))
		load_as(owner, block);
	PopActiveSnapshot();
	CommitTransactionCommand();
}

static void
describe_block(void *block)
{
	errcontext("reloading the saved keys of the table with OID %u",
			   ((HcKeyBlock *) block)->source.relid);
}

static void
load_block(HcKeyBlock *block)
{
	Oid relation = OidIsValid(block->index) ? block->index : block->source.relid;

	if (list_member_oid(failed, relation))
		return;
	PG_TRY();
	{
		ErrorContextCallback context = {error_context_stack, describe_block, block};

		error_context_stack = &context;
		load_in_transaction(block);
		error_context_stack = context.previous;
	}
	PG_CATCH();
	{
		HOLD_INTERRUPTS();
		EmitErrorReport();
		AbortOutOfAnyTransaction();
		MemoryContextSwitchTo(TopMemoryContext);
		FlushErrorState();
		RESUME_INTERRUPTS();
		failed = lappend_oid(failed, relation);
	}
	PG_END_TRY();
}

void
hc_loader_main(Datum database)
{
	off_t next = hc_reload->position;
	HcKeyBlock block;

	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnectionByOid(DatumGetObjectId(database), InvalidOid, 0);
	for (int i = 0; i < lengthof(settings); i++)
		SetConfigOption(settings[i][0], settings[i][1], PGC_SUSET, PGC_S_OVERRIDE);
	pgstat_report_activity(STATE_RUNNING, "reloading saved keys");

	while (!hc_reload->full && hc_key_file_read(&next, &block) &&
		   block.source.database == MyDatabaseId)
	{
		CHECK_FOR_INTERRUPTS();

		/* First, so that a block that gets us killed is not tried again. */
		HC_STORE(hc_reload->position, next);
		HC_STORE(hc_reload->keys_done, hc_reload->keys_done + block.count);
		load_block(&block);
	}
	proc_exit(0);
}
