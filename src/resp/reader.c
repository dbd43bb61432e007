/*
 * reader.c
 *		The worker that does, for a listener, whatever may have to wait.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "storage/shm_mq.h"
#include "utils/memutils.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "resp/access.h"
#include "resp/answer.h"
#include "resp/job.h"
#include "resp/reply.h"
#include "resp/session.h"
#include "store/counters.h"

static shm_mq_handle *jobs;
static shm_mq_handle *answers;

PGDLLEXPORT void hc_resp_reader_main(Datum segment_handle);

static void
attach_queues(dsm_handle handle)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	dsm_segment *segment = dsm_attach(handle);

	/* The listener has exited already. */
	if (segment == NULL)
		proc_exit(0);

	char *memory = dsm_segment_address(segment);
	shm_mq *job_queue = (shm_mq *) memory;
	shm_mq *answer_queue = (shm_mq *) (memory + HC_JOB_QUEUE_BYTES);

	shm_mq_set_receiver(job_queue, MyProc);
	shm_mq_set_sender(answer_queue, MyProc);
	jobs = shm_mq_attach(job_queue, segment, NULL);
	answers = shm_mq_attach(answer_queue, segment, NULL);
	MemoryContextSwitchTo(caller);
}

static HcArg
receive_job(void)
{
	for (;;)
	{
		Size len;
		void *message;

		ResetLatch(MyLatch);
		(void) hc_session_handle_signals();

		shm_mq_result result = shm_mq_receive(jobs, &len, &message, true);

		if (result == SHM_MQ_SUCCESS)
			return (HcArg){message, len};
		if (result == SHM_MQ_DETACHED)
			proc_exit(0);

		long stats_due = pgstat_report_stat(false);
		int events = WL_LATCH_SET | WL_EXIT_ON_PM_DEATH | (stats_due > 0 ? WL_TIMEOUT : 0);

		if (WaitLatch(MyLatch, events, stats_due, hc_wait_event("HotcacheRespReader")) & WL_TIMEOUT)
			(void) pgstat_report_stat(true);
	}
}

static void
send_answer(const HcOutcome *outcome, const char *replies, Size len)
{
	shm_mq_iovec parts[] = {{(const char *) outcome, sizeof(*outcome)}, {replies, len}};

	/* Whoever has the answer finds it counted. */
	hc_counters_publish();
	if (shm_mq_sendv(answers, parts, lengthof(parts), false, true) != SHM_MQ_SUCCESS)
		proc_exit(0);
}

/* Text that cannot be converted is left for hc_reply_error() to mend. */
static const char *
to_utf8(const char *text)
{
	const char *volatile converted = text;

	PG_TRY();
	{
		converted = pg_server_to_client(text, (int) strlen(text));
	}
	PG_CATCH();
	{
		hc_session_recover();
	}
	PG_END_TRY();
	return converted;
}

/* Recover from the error being handled, and put it in place of the replies. */
static HcJobStatus
report_error(StringInfo out)
{
	bool timed_out = GetCurrentTimestamp() >= get_timeout_finish_time(STATEMENT_TIMEOUT);

	disable_all_timeouts(false);
	QueryCancelPending = false;
	MemoryContextSwitchTo(GetMemoryChunkContext(out->data));

	ErrorData *error = CopyErrorData();
	int code = error->sqlerrcode;

	if (ERRCODE_TO_CATEGORY(code) == ERRCODE_TO_CATEGORY(ERRCODE_INTERNAL_ERROR))
		EmitErrorReport();
	hc_session_recover();
	resetStringInfo(out);

	if (timed_out)
	{
		hc_reply_error(out, HC_TIMEOUT_ERROR);
		return HC_JOB_STOPPED;
	}
	if (code == ERRCODE_LOCK_NOT_AVAILABLE)
		return HC_JOB_LOCKED;

	char *text = psprintf("%s (SQLSTATE %s)%s%s", error->message, unpack_sql_state(code),
						  error->hint != NULL ? ". " : "", error->hint != NULL ? error->hint : "");

	hc_reply_error(out, "%s %s", code == ERRCODE_INSUFFICIENT_PRIVILEGE ? "NOPERM" : "ERR",
				   to_utf8(text));
	return code == ERRCODE_QUERY_CANCELED ? HC_JOB_STOPPED : HC_JOB_FAILED;
}

static Oid
run_job(const HcJobHeader *header, HcArg requests, StringInfo out)
{
	Oid logged_in = InvalidOid;

	enable_timeout_after(STATEMENT_TIMEOUT, header->timeout_ms);
	hc_session_begin(header->role);
	if (OidIsValid(header->role))
	{
		hc_session_set("lock_timeout", psprintf("%d", header->lock_timeout_ms));
		hc_answer(requests, header->protocol, out);
	}
	else
		logged_in = hc_check_login(requests);
	hc_session_end();
	disable_timeout(STATEMENT_TIMEOUT, false);
	return logged_in;
}

/* Only a job can be canceled: the caller holds cancellation off at other times. */
static HcOutcome
try_job(HcArg message, StringInfo out)
{
	const HcJobHeader *header = (const HcJobHeader *) message.data;
	HcArg requests = {(const char *) (header + 1), message.len - sizeof(HcJobHeader)};
	volatile HcOutcome outcome = {HC_JOB_DONE, InvalidOid};

	QueryCancelPending = false;
	RESUME_CANCEL_INTERRUPTS();
	PG_TRY();
	{
		outcome.role = run_job(header, requests, out);
	}
	PG_CATCH();
	{
		outcome.status = report_error(out);
	}
	PG_END_TRY();
	HOLD_CANCEL_INTERRUPTS();
	return outcome;
}

void
hc_resp_reader_main(Datum segment_handle)
{
	HcOutcome outcome = {HC_JOB_DONE, InvalidOid};

	hc_session_start();
	HOLD_CANCEL_INTERRUPTS();
	attach_queues(DatumGetUInt32(segment_handle));
	send_answer(&outcome, "", 0);
	for (;;)
	{
		StringInfo out = makeStringInfo();

		outcome = try_job(receive_job(), out);
		send_answer(&outcome, out->data, out->len);
		hc_session_reset_memory();
	}
}
