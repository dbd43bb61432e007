/*
 * progress.c
 *		What each process that is warming the cache has done so far.
 *
 * The server's own progress reporting knows only a fixed set of commands.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/proc.h"
#include "storage/spin.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "region.h"
#include "warm/progress.h"

/* Not under hc_lock, which a process may still hold when it cleans up after an error. */
typedef struct Report
{
	slock_t mutex;
	HcProgress progress; /* its pid is 0 while the process warms nothing */
} Report;

static Report *reports; /* by process number */
static HcProgress mine;

static void
attach(void *memory, bool fresh)
{
	reports = memory;
	for (int i = 0; fresh && i < MaxBackends; i++)
		SpinLockInit(&reports[i].mutex);
}

void
hc_progress_request(void)
{
	hc_region_add(MaxBackends * sizeof(Report), attach);
}

static void
publish(void)
{
	Report *report = &reports[hc_my_proc_number()];

	SpinLockAcquire(&report->mutex);
	report->progress = mine;
	SpinLockRelease(&report->mutex);
}

/* The caller must see to it that hc_progress_end follows, even after an error. */
void
hc_progress_begin(Oid relid, int64 keys_total)
{
	mine = (HcProgress){.pid = MyProcPid,
						.role = OidIsValid(relid) ? GetUserId() : InvalidOid,
						.database = MyDatabaseId,
						.relid = relid,
						.started = GetCurrentTimestamp(),
						.keys_total = keys_total};
	publish();
}

void
hc_progress_update(int64 keys_done, int64 loaded)
{
	mine.keys_done = keys_done;
	mine.loaded = loaded;
	publish();
}

void
hc_progress_end(void)
{
	mine.pid = 0;
	publish();
}

/* False if that process is warming nothing. */
bool
hc_progress_of(int proc_number, HcProgress *progress)
{
	Report *report = &reports[proc_number];

	SpinLockAcquire(&report->mutex);
	*progress = report->progress;
	SpinLockRelease(&report->mutex);
	return progress->pid != 0;
}
