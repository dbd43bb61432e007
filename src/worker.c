/*
 * worker.c
 *		The background worker that looks after the store.
 *
 * It refreshes heat, removes what has expired, keeps free space ready, and sees
 * to the warm start.  Nothing depends on it for a right answer.  It connects to
 * no database, and so blocks no DROP DATABASE.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "background.h"
#include "commit/prepared.h"
#include "compat.h"
#include "region.h"
#include "settings.h"
#include "store/arena.h"
#include "store/sweep.h"
#include "warm/start.h"
#include "worker.h"

#define NAP_MS 1000

/* Expiry sweeps take at most one part in this many of the worker's time. */
#define SWEEP_DUTY 50

static HcWorkerStatus *status; /* under hc_lock */

static void
attach(void *memory, bool fresh)
{
	status = memory;
}

void
hc_worker_register(void)
{
	BackgroundWorker worker = hc_background_worker("hotcache worker", "hc_worker_main", 1);

	hc_region_add(sizeof(HcWorkerStatus), attach);
	RegisterBackgroundWorker(&worker);
}

HcWorkerStatus
hc_worker_status(void)
{
	LWLockAcquire(hc_lock, LW_SHARED);
	HcWorkerStatus copy = *status;

	LWLockRelease(hc_lock);
	return copy;
}

/* One heat refresh; returns how many entries it evicted. */
int64
hc_refresh(void)
{
	int64 evicted = hc_sweep_cool(hc_heat_decay);
	TimestampTz now = GetCurrentTimestamp();

	LWLockAcquire(hc_lock, LW_EXCLUSIVE);
	status->last_refresh = now;
	LWLockRelease(hc_lock);
	return evicted;
}

static void
set_on_duty(int code, Datum on_duty)
{
	LWLockReleaseAll();
	LWLockAcquire(hc_lock, LW_EXCLUSIVE);
	status->pid = DatumGetBool(on_duty) ? MyProcPid : 0;
	hc_arena_set_keeper(DatumGetBool(on_duty) ? MyLatch : NULL);
	LWLockRelease(hc_lock);
}

static void
sweep_expired_if_due(TimestampTz now)
{
	static TimestampTz not_before = 0;

	if (now < not_before)
		return;
	hc_sweep_expired();
	not_before = now + Max(SWEEP_DUTY * (GetCurrentTimestamp() - now), NAP_MS * INT64CONST(500));
}

/* Also takes in new settings.  Returns the time from which the schedule now counts. */
static TimestampTz
refresh_if_due(TimestampTz now, TimestampTz refreshed)
{
	if (ConfigReloadPending)
	{
		bool was_due = now >= hc_next_refresh_after(refreshed);

		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);

		/* A time of day that is already past when it is set is for tomorrow. */
		if (!was_due && now >= hc_next_refresh_after(refreshed))
			return now;
	}
	if (now < hc_next_refresh_after(refreshed))
		return refreshed;
	hc_refresh();
	return now;
}

/* A wait among the chores may have used up the latch that a signal set. */
static void
nap_until(TimestampTz end)
{
	if (ShutdownRequestPending || ConfigReloadPending)
		return;
	WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
			  TimestampDifferenceMilliseconds(GetCurrentTimestamp(), end),
			  hc_wait_event("HotcacheWorkerMain"));
	ResetLatch(MyLatch);
}

void
hc_worker_main(Datum arg)
{
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
	BackgroundWorkerUnblockSignals();

	/* No database, but a row in pg_stat_activity, so that pg_terminate_backend knows us. */
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	before_shmem_exit(set_on_duty, BoolGetDatum(false));
	hc_region_map();
	set_on_duty(0, BoolGetDatum(true));
	MemoryContextSwitchTo(
		AllocSetContextCreate(TopMemoryContext, "hotcache worker", ALLOCSET_DEFAULT_SIZES));

	hc_warm_start_begin();
	for (TimestampTz refreshed = GetCurrentTimestamp(); !ShutdownRequestPending;)
	{
		TimestampTz now = GetCurrentTimestamp();

		CHECK_FOR_INTERRUPTS();
		refreshed = refresh_if_due(now, refreshed);

		long longest_nap = hc_warm_start_step();

		if (hc_sweep_make_room())
			SetLatch(MyLatch);
		sweep_expired_if_due(now);
		hc_prepared_settle();
		hc_counters_publish();
		MemoryContextReset(CurrentMemoryContext);
		nap_until(Min(hc_next_refresh_after(refreshed),
					  TimestampTzPlusMilliseconds(now, Min(longest_nap, NAP_MS))));
	}
	hc_warm_start_end();

	/* Not 0, so that we are started again if only this process was told to stop. */
	proc_exit(1);
}
