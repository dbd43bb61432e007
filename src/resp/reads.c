/*
 * reads.c
 *		The commands that read, as the listener runs them.
 *
 * Each is answered from the cache if that can be done at once, and otherwise
 * handed whole to a reader.  Errors, too, are left for a reader to word.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "resp/access.h"
#include "resp/follow.h"
#include "resp/hits.h"
#include "resp/pool.h"
#include "resp/reads.h"
#include "resp/reply.h"
#include "resp/session.h"

/* The reads between MULTI and EXEC, which share a snapshot. */
typedef struct HcMulti
{
	StringInfoData requests;
	int count;
	bool spoiled;
} HcMulti;

/* GETs that a reader has.  They stay in the input until they are answered. */
typedef struct PendingGets
{
	int count;
	int bytes;
} PendingGets;

static void
append_replies(HcClient *client, HcArg replies)
{
	appendBinaryStringInfoNT(hc_client_output(client), replies.data, (int) replies.len);
}

static inline void
track(HcClient *client, const HcArg *keys, int count)
{
	if (unlikely(client->tracker != NULL))
		hc_track_keys(client, keys, count);
}

static void
finish_gets(HcClient *client, const HcOutcome *outcome, HcArg replies, void *context)
{
	const PendingGets *gets = context;

	/* Find out which of them fails. */
	if (outcome->status == HC_JOB_FAILED && gets->count > 1)
	{
		client->unbatched = gets->count;
		return;
	}
	for (int i = outcome->status == HC_JOB_DONE ? 1 : gets->count; i > 0; i--)
		append_replies(client, replies);
	client->in.cursor += gets->bytes;
}

/*
 * Answer GETs up to the first miss, and hand over the rest.  Were later hits
 * answered now, they could be older than the miss before them.
 */
void
hc_run_gets(HcClient *client, const HcGets *gets)
{
	track(client, gets->keys, gets->count);

	int served = hc_serve_gets(client, gets->keys, gets->count);

	client->in.cursor = gets->starts[served];
	if (client->unbatched > 0)
		client->unbatched--;
	if (served == gets->count || hc_client_output_is_full(client))
		return;

	HcArg rest = {client->in.data + client->in.cursor,
				  gets->starts[gets->count] - client->in.cursor};
	PendingGets *pending =
		hc_pool_submit(client, client->role->oid, rest, finish_gets, sizeof(PendingGets));

	*pending = (PendingGets){gets->count - served, (int) rest.len};
}

static void
finish_command(HcClient *client, const HcOutcome *outcome, HcArg replies, void *context)
{
	append_replies(client, replies);
}

static void
hand_over(const HcCall *call)
{
	(void) hc_pool_submit(call->client, call->client->role->oid, call->source, finish_command, 0);
}

void
hc_command_mget(const HcCall *call)
{
	track(call->client, call->argv + 1, call->argc - 1);
	if (!hc_serve_mget(call->client, call->argv + 1, call->argc - 1))
		hand_over(call);
}

void
hc_command_exists(const HcCall *call)
{
	track(call->client, call->argv + 1, call->argc - 1);
	if (!hc_serve_exists(call->client, call->argv + 1, call->argc - 1))
		hand_over(call);
}

/* HC.PAGE and HC.TOTAL */
void
hc_command_list(const HcCall *call)
{
	if (!hc_serve_list(call->client, call->argv, call->argc))
		hand_over(call);
}

void
hc_command_multi(const HcCall *call)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	HcMulti *multi = palloc0(sizeof(HcMulti));

	initStringInfo(&multi->requests);
	MemoryContextSwitchTo(caller);
	call->client->multi = multi;
	hc_reply_status(call->out, "OK");
}

void
hc_multi_queue(const HcCall *call)
{
	HcMulti *multi = call->client->multi;

	if (multi->requests.len + call->source.len > HC_MAX_REQUEST_BYTES)
	{
		hc_reply_error(call->out, "ERR transaction is too long");
		multi->spoiled = true;
		return;
	}
	appendBinaryStringInfo(&multi->requests, call->source.data, (int) call->source.len);
	multi->count++;
	hc_reply_status(call->out, "QUEUED");
}

/* A command was refused, so EXEC must be. */
void
hc_multi_spoil(HcClient *client)
{
	if (client->multi != NULL)
		client->multi->spoiled = true;
}

void
hc_multi_discard(HcClient *client)
{
	if (client->multi == NULL)
		return;
	pfree(client->multi->requests.data);
	pfree(client->multi);
	client->multi = NULL;
}

/* Track the keys of a transaction, and answer it if it has the reply of one MGET. */
static bool
serve_multi(HcClient *client, HcArg requests)
{
	HcRequest request = hc_room_for_args(requests);
	HcArg *keys = request.argv;
	bool only_gets = true;

	/* The keys gather at the start of the room, and each request is parsed after them. */
	while (hc_next_request(&requests, &request))
	{
		only_gets &= hc_arg_is(request.argv[0], "get");
		if (hc_arg_is(request.argv[0], "hc.page") || hc_arg_is(request.argv[0], "hc.total"))
			continue;
		memmove(request.argv, request.argv + 1, (request.argc - 1) * sizeof(HcArg));
		request.argv += request.argc - 1;
	}
	track(client, keys, (int) (request.argv - keys));
	return only_gets && hc_serve_mget(client, keys, client->multi->count);
}

static void
finish_exec(HcClient *client, const HcOutcome *outcome, HcArg replies, void *context)
{
	if (outcome->status == HC_JOB_DONE)
		hc_reply_array(hc_client_output(client), client->multi->count);
	append_replies(client, replies);
	hc_multi_discard(client);
}

void
hc_command_exec(const HcCall *call)
{
	HcClient *client = call->client;
	HcMulti *multi = client->multi;

	if (multi == NULL)
	{
		hc_reply_error(call->out, "ERR EXEC without MULTI");
		return;
	}

	HcArg requests = {multi->requests.data, multi->requests.len};

	if (multi->spoiled)
		hc_reply_error(call->out, "EXECABORT Transaction discarded because of previous errors.");
	else if (!serve_multi(client, requests))
		(void) hc_pool_submit(client, client->role->oid, requests, finish_exec, 0);
	if (client->job == NULL)
		hc_multi_discard(client);
}

void
hc_command_discard(const HcCall *call)
{
	if (call->client->multi == NULL)
		hc_reply_error(call->out, "ERR DISCARD without MULTI");
	else
		hc_reply_status(call->out, "OK");
	hc_multi_discard(call->client);
}
