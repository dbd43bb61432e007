/*
 * start.c
 *		Warm start: when keys are saved, and the course of a reload.
 *
 * This runs in the background worker, between its other chores, so it never
 * waits for a loader.  It keeps at most one going, and ends it as soon as
 * somebody wants its database to themselves.
 */
#include "postgres.h"

#include <limits.h>

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/lock.h"
#include "utils/snapmgr.h"

#include "commit/prepared.h"
#include "settings.h"
#include "warm/file.h"
#include "warm/loader.h"
#include "warm/progress.h"
#include "warm/save.h"
#include "warm/start.h"

/* Well within the five seconds for which DROP DATABASE waits for other sessions. */
#define RELOAD_NAP_MS 100

/* A loader that has loaded nothing for so long is stuck, perhaps in a user's function. */
#define PATIENCE_MS 60000

/* Of the reload under way; 0 if there is none. */
static int64 keys_in_file;
static bool logged_lack_of_workers;

static struct
{
	BackgroundWorkerHandle *handle; /* NULL if none has been launched */
	Oid database;
	off_t launched_at;
	int64 work_seen;
	TimestampTz last_worked;
} loader;

static bool was_standby;
static TimestampTz last_saved;

void
hc_warm_request(void)
{
	hc_progress_request();
	hc_loader_request();
}

/* pg_upgrade starts both clusters, and must leave the old one as it was. */
static bool
is_enabled(void)
{
	return hc_warm_start && !IsBinaryUpgrade;
}

static void
stop_loader(void)
{
	if (loader.handle == NULL)
		return;
	TerminateBackgroundWorker(loader.handle);
	WaitForBackgroundWorkerShutdown(loader.handle);
	pfree(loader.handle);
	loader.handle = NULL;
}

static void
begin_reload(void)
{
	stop_loader();
	*hc_reload = (HcReload){0};
	keys_in_file = is_enabled() ? hc_key_file_check(&hc_reload->position) : 0;
	hc_reload->ended = keys_in_file == 0;
	if (keys_in_file > 0)
		hc_progress_begin(InvalidOid, keys_in_file);
}

static void
end_reload(void)
{
	stop_loader();
	ereport(LOG,
			errmsg("hotcache reloaded %lld rows and lists from %lld saved keys",
				   (long long) hc_reload->loaded, (long long) keys_in_file),
			hc_reload->full ? errdetail("The rest did not fit in hotcache.size.") : 0);
	hc_progress_end();
	hc_reload->ended = true;
	keys_in_file = 0;
}

/* Is it being dropped, renamed, moved or copied?  This is the lock that connecting takes. */
static bool
database_is_wanted(Oid database)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, database, 0);
	return LockAcquire(&tag, RowExclusiveLock, true, true) == LOCKACQUIRE_NOT_AVAIL ||
		   !LockRelease(&tag, RowExclusiveLock, true);
}

/* Passes over the blocks that come next, while they are of this database. */
static void
skip_database(Oid database)
{
	HcKeyBlock block;

	for (off_t next = hc_reload->position;
		 hc_key_file_read(&next, &block) && block.source.database == database;)
	{
		hc_reload->position = next;
		hc_reload->keys_done += block.count;
	}
}

static void
supervise_loader(void)
{
	TimestampTz now = GetCurrentTimestamp();
	int64 work = HC_LOAD(hc_reload->keys_done) + HC_LOAD(hc_reload->loaded);
	pid_t pid;

	if (work != loader.work_seen)
		loader.last_worked = now;
	loader.work_seen = work;

	bool stuck = TimestampDifferenceExceeds(loader.last_worked, now, PATIENCE_MS);
	bool in_the_way = database_is_wanted(loader.database);

	if (!stuck && !in_the_way && GetBackgroundWorkerPid(loader.handle, &pid) != BGWH_STOPPED)
		return;
	stop_loader();

	/* One that did nothing could not connect. */
	if (stuck || (!in_the_way && hc_reload->position == loader.launched_at))
		skip_database(loader.database);
}

/* Until its transactions that were open at start-up have ended, every table is bypassed. */
static bool
caching_has_begun(Oid database)
{
	MemoryContext caller = CurrentMemoryContext;

	StartTransactionCommand();
	bool admitted = hc_barrier_admits_in(database, GetTransactionSnapshot());

	CommitTransactionCommand();
	MemoryContextSwitchTo(caller);
	return admitted;
}

static void
launch_loader(Oid database)
{
	if (!caching_has_begun(database) || database_is_wanted(database))
		return;
	loader.database = database;
	loader.launched_at = hc_reload->position;
	loader.last_worked = GetCurrentTimestamp();
	loader.handle = hc_loader_launch(database);
	if (loader.handle != NULL || logged_lack_of_workers)
		return;
	ereport(LOG, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
			errmsg("hotcache is waiting for a free background worker to reload saved keys"),
			errhint("Increase max_worker_processes."));
	logged_lack_of_workers = true;
}

static void
advance_reload(void)
{
	if (loader.handle != NULL)
		supervise_loader();
	hc_progress_update(HC_LOAD(hc_reload->keys_done), HC_LOAD(hc_reload->loaded));

	/* A loader that a shutdown ended has not finished its work. */
	if (loader.handle != NULL || ShutdownRequestPending)
		return;

	off_t position = hc_reload->position;
	HcKeyBlock block;

	if (!hc_reload->full && hc_key_file_read(&position, &block))
		launch_loader(block.source.database);
	else
		end_reload();
}

/* An unfinished reload keeps its file, unless readers have brought in as many keys themselves. */
static void
save(void)
{
	if (hc_save_keys(keys_in_file) && keys_in_file > 0)
		end_reload();
}

static void
abandon_reload(int code, Datum arg)
{
	if (loader.handle != NULL)
		TerminateBackgroundWorker(loader.handle);
	hc_progress_end();
}

/* A worker that takes over an unfinished reload starts it again; what is cached costs little. */
void
hc_warm_start_begin(void)
{
	before_shmem_exit(abandon_reload, 0);
	was_standby = RecoveryInProgress();
	last_saved = GetCurrentTimestamp();
	if (!hc_reload->ended)
		begin_reload();
}

/* Does what is due, and returns how many milliseconds may pass before the next call. */
long
hc_warm_start_step(void)
{
	/* Promotion empties the cache. */
	if (was_standby && !RecoveryInProgress())
	{
		was_standby = false;
		begin_reload();
	}
	if (keys_in_file > 0 && !is_enabled())
		end_reload();
	if (keys_in_file > 0)
		advance_reload();
	if (is_enabled() && hc_save_interval > 0 &&
		GetCurrentTimestamp() >= last_saved + hc_save_interval * USECS_PER_SEC)
	{
		save();
		last_saved = GetCurrentTimestamp();
	}
	return keys_in_file > 0 ? RELOAD_NAP_MS : LONG_MAX;
}

/* For an orderly exit. */
void
hc_warm_start_end(void)
{
	stop_loader();
	if (is_enabled())
		save();
}
