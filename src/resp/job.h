/*
 * job.h
 *		What a listener and its readers say to each other.
 *
 * A job is an HcJobHeader and requests as the client sent them.  Its answer is
 * an HcOutcome and the replies, ready to be sent on.
 */
#ifndef HC_RESP_JOB_H
#define HC_RESP_JOB_H

/* A reader's segment holds the queue of jobs and then that of answers. */
#define HC_JOB_QUEUE_BYTES ((Size) 64 * 1024)
#define HC_ANSWER_QUEUE_BYTES ((Size) 256 * 1024)

typedef struct HcJobHeader
{
	Oid role; /* InvalidOid for a login */
	int protocol;
	int timeout_ms;
	int lock_timeout_ms;
} HcJobHeader;

typedef enum HcJobStatus
{
	HC_JOB_DONE,
	HC_JOB_FAILED,	/* one error reply, that a request caused */
	HC_JOB_STOPPED, /* one error reply, that holds for each request */
	HC_JOB_LOCKED	/* no reply: try again */
} HcJobStatus;

typedef struct HcOutcome
{
	HcJobStatus status;
	Oid role; /* of a login that succeeded */
} HcOutcome;

#define HC_TIMEOUT_ERROR "ERR canceling command due to hotcache.resp_read_timeout (SQLSTATE 57014)"

#endif
