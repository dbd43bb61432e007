/*
 * sender.c
 *		The background worker that sends the change feed.
 *
 * It keeps no backlog.  When it starts, and after any failure, it owes a flush
 * of everything, and that one message stands for all it hears until it is sent.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/spin.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "background.h"
#include "compat.h"
#include "feed/destination.h"
#include "feed/feed.h"
#include "region.h"

#define FIRST_BACKOFF_MS 50
#define MAX_BACKOFF_MS 5000
#define PING_MS 1000

typedef struct Published
{
	slock_t mutex;
	HcFeedStatus status; /* written by the worker alone */
} Published;

static Published *published; /* NULL if the feed is off */

static HcFeedStatus status;
static HcDestination destination;
static const char *url_failure;
static uint64 last_seq;
static bool owes_flush = true;
static int backoff_ms;
static TimestampTz next_attempt; /* of the flush that is owed, or else of a ping */

static void
attach(void *memory, bool fresh)
{
	published = memory;
	if (!fresh)
		return;
	SpinLockInit(&published->mutex);
	published->status = (HcFeedStatus){.on = true, .behind_since = GetCurrentTimestamp()};
}

/* On a standby it starts at promotion. */
void
hc_feed_worker_register(void)
{
	BackgroundWorker worker = hc_background_worker("hotcache feed", "hc_feed_main", 1);

	worker.bgw_start_time = BgWorkerStart_RecoveryFinished;
	hc_queue_want();
	hc_region_add(sizeof(Published), attach);
	RegisterBackgroundWorker(&worker);
}

HcFeedStatus
hc_feed_status(void)
{
	HcFeedStatus copy = {0};

	if (published == NULL || RecoveryInProgress())
		return copy;
	SpinLockAcquire(&published->mutex);
	copy = published->status;
	SpinLockRelease(&published->mutex);
	copy.lag = Max(GetCurrentTimestamp() - copy.behind_since, 0);
	return copy;
}

static void
publish_status(void)
{
	SpinLockAcquire(&published->mutex);
	published->status = status;
	SpinLockRelease(&published->mutex);
}

static void
note_error(const char *error)
{
	status.errors++;
	status.behind_since = Min(status.behind_since, GetCurrentTimestamp());
	strlcpy(status.error, error, sizeof(status.error));
}

static void
go_off_duty(int code, Datum arg)
{
	status.pid = 0;
	note_error("the feed worker has exited; see the server log");
	publish_status();
}

static void
record_failure(const char *failure)
{
	/* A transfer gives up when we are told to exit. */
	CHECK_FOR_INTERRUPTS();
	if (strcmp(failure, status.error) != 0)
		ereport(WARNING, errcode(ERRCODE_CONNECTION_FAILURE),
				errmsg("hotcache could not announce changes: %s", failure),
				errdetail("It will keep trying, and the next message will flush everything."),
				errhint("Check hotcache.feed_url and the server that it names."));
	note_error(failure);
	owes_flush = true;
	backoff_ms = Min(Max(backoff_ms * 2, FIRST_BACKOFF_MS), MAX_BACKOFF_MS);
}

static void
record_success(void)
{
	if (backoff_ms > 0)
		ereport(LOG, errmsg("hotcache is announcing changes again"));
	status.error[0] = '\0';
	status.behind_since = DT_NOEND;
	owes_flush = false;
	backoff_ms = 0;
}

static void
record_attempt(const char *failure)
{
	if (failure != NULL)
		record_failure(failure);
	else
		record_success();
	next_attempt =
		TimestampTzPlusMilliseconds(GetCurrentTimestamp(), owes_flush ? backoff_ms : PING_MS);
	publish_status();
}

/* A batch that cannot be read is logged and left: the next read then gives "everything". */
static HcChanges
read_changes(void)
{
	MemoryContext round = CurrentMemoryContext;
	HcChanges *changes = palloc(sizeof(HcChanges));

	*changes = (HcChanges){.oldest = DT_NOEND};
	StartTransactionCommand();
	MemoryContextSwitchTo(round);
	PG_TRY();
	{
		*changes = hc_changes_read();
		if (owes_flush)
			*changes = (HcChanges){.everything = true, .oldest = changes->oldest};
		CommitTransactionCommand();
	}
	PG_CATCH();
	{
		HOLD_INTERRUPTS();
		EmitErrorReport();
		AbortCurrentTransaction();
		FlushErrorState();
		RESUME_INTERRUPTS();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(round);
	return *changes;
}

static const char *
deliver(const HcChanges *changes, const char *message)
{
	MemoryContext round = CurrentMemoryContext;

	if (url_failure != NULL)
		return url_failure;
	if (!destination.is_redis)
		return hc_http_announce(message);
	if (hc_feed_delete)
	{
		StartTransactionCommand();
		hc_redis_note_tables(changes);
		CommitTransactionCommand();
		MemoryContextSwitchTo(round);
	}
	return hc_redis_announce(&destination, changes, message);
}

static void
announce(bool may_send)
{
	HcChanges changes = read_changes();
	const char *message = may_send ? hc_changes_message(&changes, last_seq + 1, NULL, NULL) : NULL;

	if (message == NULL)
		return;
	status.behind_since = Min(status.behind_since, changes.oldest);
	publish_status();

	/* One that seems to fail may have arrived, so its number is not used again. */
	last_seq++;

	const char *failure = deliver(&changes, message);

	status.messages += failure == NULL;
	record_attempt(failure);
}

/* Returns false if there was nothing to do. */
static bool
work(void)
{
	bool is_due = GetCurrentTimestamp() >= next_attempt;

	if (hc_changes_are_pending() || (owes_flush && is_due))
		announce(!owes_flush || is_due);
	else if (is_due)
		record_attempt(destination.is_redis ? hc_redis_ping() : NULL);
	else
		return false;
	return true;
}

void
hc_feed_main(Datum arg)
{
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();

	status = hc_feed_status();
	before_shmem_exit(go_off_duty, 0);
	BackgroundWorkerInitializeConnection(hc_feed_database, NULL, 0);
	MemoryContextSwitchTo(TopMemoryContext);
	url_failure = hc_destination_parse(hc_feed_url, &destination);
	hc_queue_follow();
	status.pid = MyProcPid;
	publish_status();

	MemoryContext round =
		AllocSetContextCreate(TopMemoryContext, "hotcache feed", ALLOCSET_DEFAULT_SIZES);

	for (;;)
	{
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		MemoryContextSwitchTo(round);
		MemoryContextReset(round);
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
		}
		if (!work())
			WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
					  TimestampDifferenceMilliseconds(GetCurrentTimestamp(), next_attempt),
					  hc_wait_event("HotcacheFeedMain"));
	}
}
