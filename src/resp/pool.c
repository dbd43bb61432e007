/*
 * pool.c
 *		A listener's readers, and the jobs that wait for them.
 *
 * A reader does one job at a time, and a client has one at a time, which keeps
 * its replies in order.  Readers are few, so none waits long for a lock: the
 * job comes back and queues again.  Such jobs share one reader among them all,
 * and so do logins, which are slow on purpose.  Neither a locked table nor a
 * flood of passwords can then keep other misses waiting.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "storage/shm_mq.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "background.h"
#include "resp/pool.h"
#include "resp/resp.h"

#define FIRST_LOCK_TIMEOUT_MS 1
#define LATER_LOCK_TIMEOUT_MS 10
#define LOGIN_TIMEOUT_MS 30000
#define RETIRE_AFTER_MS 60000
#define LAUNCH_RETRY_MS 1000

typedef enum Lane
{
	LANE_READ,
	LANE_LOCKED,
	LANE_LOGIN,
	LANE_COUNT
} Lane;

typedef struct HcJob
{
	dlist_node node; /* in its lane, while JOB_QUEUED */
	enum
	{
		JOB_QUEUED,
		JOB_RUNNING,
		JOB_ANSWERED
	} state;
	Lane lane;
	uint64 ticket; /* order of queueing */
	TimestampTz deadline;
	HcClient *client; /* NULL once it has gone */
	HcJobHeader header;
	HcArg requests;
	HcOutcome outcome;
	HcArg replies;
	HcJobCallback callback;
	char context[FLEXIBLE_ARRAY_MEMBER] pg_attribute_aligned(MAXIMUM_ALIGNOF);
} HcJob;

typedef struct Reader
{
	enum
	{
		READER_ABSENT,
		READER_STARTING,
		READER_IDLE,
		READER_RECEIVING,
		READER_WORKING
	} state;
	BackgroundWorkerHandle *worker;
	dsm_segment *segment;
	shm_mq_handle *jobs;
	shm_mq_handle *answers;
	HcJob *job;
	TimestampTz idle_since;
} Reader;

static Reader readers[HC_RESP_MAX_READERS];
static dlist_head lanes[LANE_COUNT];
static int running[LANE_COUNT];
static uint64 next_ticket;
static TimestampTz next_launch;

static HcArg
copy_bytes(HcArg bytes)
{
	return (HcArg){memcpy(MemoryContextAlloc(TopMemoryContext, bytes.len), bytes.data, bytes.len),
				   bytes.len};
}

static void
free_job(HcJob *job)
{
	if (job->replies.data != NULL)
		pfree(unconstify(char *, job->replies.data));
	pfree(unconstify(char *, job->requests.data));
	pfree(job);
}

static void
queue_job(HcJob *job, Lane lane)
{
	job->state = JOB_QUEUED;
	job->lane = lane;
	job->ticket = next_ticket++;
	dlist_push_tail(&lanes[lane], &job->node);
}

/* Settle a job that is in no lane and with no reader. */
static void
answer_job(HcJob *job, HcOutcome outcome, HcArg replies)
{
	if (job->client == NULL)
		free_job(job);
	else if (outcome.status == HC_JOB_LOCKED)
		queue_job(job, LANE_LOCKED);
	else
	{
		job->state = JOB_ANSWERED;
		job->outcome = outcome;
		job->replies = copy_bytes(replies);
		hc_client_wake(job->client);
	}
}

static void
stop_job(HcJob *job, const char *error)
{
	char *reply = psprintf("-%s\r\n", error);

	answer_job(job, (HcOutcome){HC_JOB_STOPPED}, (HcArg){reply, strlen(reply)});
}

static void
postpone_launch(void)
{
	next_launch = TimestampTzPlusMilliseconds(hc_resp_now, LAUNCH_RETRY_MS);
}

static void
attach_queues(Reader *reader, shm_mq *jobs, shm_mq *answers)
{
	shm_mq_set_sender(jobs, MyProc);
	shm_mq_set_receiver(answers, MyProc);
	reader->jobs = shm_mq_attach(jobs, reader->segment, reader->worker);
	reader->answers = shm_mq_attach(answers, reader->segment, reader->worker);
	reader->state = READER_STARTING;
}

static void
launch_reader(Reader *reader)
{
	BackgroundWorker worker =
		hc_background_worker("hotcache resp reader", "hc_resp_reader_main", BGW_NEVER_RESTART);
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	reader->segment = dsm_create(HC_JOB_QUEUE_BYTES + HC_ANSWER_QUEUE_BYTES, 0);

	char *memory = dsm_segment_address(reader->segment);
	shm_mq *jobs = shm_mq_create(memory, HC_JOB_QUEUE_BYTES);
	shm_mq *answers = shm_mq_create(memory + HC_JOB_QUEUE_BYTES, HC_ANSWER_QUEUE_BYTES);

	worker.bgw_main_arg = UInt32GetDatum(dsm_segment_handle(reader->segment));
	worker.bgw_notify_pid = MyProcPid;
	if (RegisterDynamicBackgroundWorker(&worker, &reader->worker))
		attach_queues(reader, jobs, answers);
	else
	{
		ereport(LOG, (errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
					  errmsg("hotcache could not start a reader for the Redis port"),
					  errhint("Increase \"max_worker_processes\".")));
		dsm_detach(reader->segment);
		postpone_launch();
	}
	MemoryContextSwitchTo(caller);
}

/* Start one more reader, if there is room and none is on its way. */
static void
grow_pool(void)
{
	Reader *vacant = NULL;

	for (int i = hc_resp_readers - 1; i >= 0; i--)
	{
		if (readers[i].state == READER_STARTING)
			return;
		if (readers[i].state == READER_ABSENT)
			vacant = &readers[i];
	}
	if (vacant != NULL && hc_resp_now >= next_launch)
		launch_reader(vacant);
}

static HcJob *
take_job_from(Reader *reader)
{
	HcJob *job = reader->job;

	if (job != NULL)
		running[job->lane]--;
	reader->job = NULL;
	reader->state = READER_IDLE;
	reader->idle_since = hc_resp_now;
	return job;
}

/* A reader that is still alive exits when it finds its queues detached. */
static void
remove_reader(Reader *reader)
{
	if (reader->state == READER_STARTING)
		postpone_launch();

	HcJob *job = take_job_from(reader);

	if (job != NULL)
		stop_job(job, "TRYAGAIN the process that ran this command has exited");
	shm_mq_detach(reader->jobs);
	shm_mq_detach(reader->answers);
	dsm_detach(reader->segment);
	pfree(reader->worker);
	reader->state = READER_ABSENT;
}

/* Send as much of a reader's job as its queue takes. */
static shm_mq_result
send_job(Reader *reader)
{
	HcJob *job = reader->job;
	shm_mq_iovec parts[] = {{(const char *) &job->header, sizeof(job->header)},
							{job->requests.data, job->requests.len}};
	shm_mq_result result = shm_mq_sendv(reader->jobs, parts, lengthof(parts), true, true);

	reader->state = result == SHM_MQ_SUCCESS ? READER_WORKING : READER_RECEIVING;
	return result;
}

/* A reader's first message answers no job, and says that it is ready. */
static shm_mq_result
receive_answer(Reader *reader)
{
	Size len;
	void *message;
	shm_mq_result result = shm_mq_receive(reader->answers, &len, &message, true);
	HcJob *job = result == SHM_MQ_SUCCESS ? take_job_from(reader) : NULL;

	if (job != NULL)
	{
		HcOutcome *outcome = message;

		answer_job(job, *outcome, (HcArg){(const char *) (outcome + 1), len - sizeof(HcOutcome)});
	}
	return result;
}

static HcJob *
next_job(void)
{
	HcJob *oldest = NULL;

	for (Lane lane = 0; lane < LANE_COUNT; lane++)
	{
		if (dlist_is_empty(&lanes[lane]) || (lane != LANE_READ && running[lane] > 0))
			continue;

		HcJob *job = dlist_head_element(HcJob, node, &lanes[lane]);

		if (oldest == NULL || job->ticket < oldest->ticket)
			oldest = job;
	}
	return oldest;
}

static void
assign_jobs(void)
{
	HcJob *job = next_job();

	for (Reader *reader = readers; reader < readers + hc_resp_readers && job != NULL; reader++)
	{
		if (reader->state != READER_IDLE)
			continue;

		dlist_delete(&job->node);
		job->state = JOB_RUNNING;
		job->header.timeout_ms =
			(int) Max(TimestampDifferenceMilliseconds(hc_resp_now, job->deadline), 1);
		job->header.lock_timeout_ms =
			job->lane == LANE_READ ? FIRST_LOCK_TIMEOUT_MS : LATER_LOCK_TIMEOUT_MS;
		running[job->lane]++;
		reader->job = job;
		if (send_job(reader) == SHM_MQ_DETACHED)
			remove_reader(reader);
		job = next_job();
	}
	if (job != NULL)
		grow_pool();
}

static void
terminate_readers(int code, Datum unused)
{
	for (int i = 0; i < hc_resp_readers; i++)
		if (readers[i].state != READER_ABSENT)
			TerminateBackgroundWorker(readers[i].worker);
}

void
hc_pool_start(void)
{
	for (Lane lane = 0; lane < LANE_COUNT; lane++)
		dlist_init(&lanes[lane]);
	before_shmem_exit(terminate_readers, 0);
	grow_pool();
}

/*
 * Have a reader run requests as a role, or check a login if there is no role.
 * Returns zeroed memory for the caller to fill, which the callback gets.
 */
void *
hc_pool_submit(HcClient *client, Oid role, HcArg requests, HcJobCallback callback,
			   Size context_size)
{
	HcJob *job = MemoryContextAllocZero(TopMemoryContext, offsetof(HcJob, context) + context_size);

	Assert(client->job == NULL);
	job->client = client;
	job->header = (HcJobHeader){.role = role, .protocol = client->protocol};
	job->requests = copy_bytes(requests);
	job->callback = callback;
	job->deadline = TimestampTzPlusMilliseconds(
		hc_resp_now, OidIsValid(role) ? hc_resp_read_timeout : LOGIN_TIMEOUT_MS);
	client->job = job;
	queue_job(job, OidIsValid(role) ? LANE_READ : LANE_LOGIN);
	assign_jobs();
	return job->context;
}

/* Run the callback of a client's job, if it has been answered. */
void
hc_pool_finish(HcClient *client)
{
	HcJob *job = client->job;

	if (job->state != JOB_ANSWERED)
		return;
	job->callback(client, &job->outcome, job->replies, job->context);
	hc_pool_abandon(client);
}

/* Part a client from its job.  One that is running is left to end. */
void
hc_pool_abandon(HcClient *client)
{
	HcJob *job = client->job;

	client->job = NULL;
	job->client = NULL;
	if (job->state == JOB_QUEUED)
		dlist_delete(&job->node);
	if (job->state != JOB_RUNNING)
		free_job(job);
}

/* Call when the latch was set: readers may have answered, started or exited. */
void
hc_pool_collect(void)
{
	for (Reader *reader = readers; reader < readers + hc_resp_readers; reader++)
	{
		if (reader->state == READER_ABSENT)
			continue;
		if ((reader->state == READER_RECEIVING ? send_job(reader) : receive_answer(reader)) ==
			SHM_MQ_DETACHED)
			remove_reader(reader);
	}
	assign_jobs();
}

/* Fail the jobs that have queued for too long, and retire idle readers but the first. */
void
hc_pool_sweep(void)
{
	dlist_mutable_iter iter;

	for (Lane lane = 0; lane < LANE_COUNT; lane++)
	{
		dlist_foreach_modify(iter, &lanes[lane])
		{
			HcJob *job = dlist_container(HcJob, node, iter.cur);

			if (job->deadline > hc_resp_now)
				continue;
			dlist_delete(&job->node);
			stop_job(job, HC_TIMEOUT_ERROR);
		}
	}
	for (Reader *reader = readers + 1; reader < readers + hc_resp_readers; reader++)
		if (reader->state == READER_IDLE &&
			TimestampDifferenceExceeds(reader->idle_since, hc_resp_now, RETIRE_AFTER_MS))
			remove_reader(reader);
	assign_jobs();
}
