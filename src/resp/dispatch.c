/*
 * dispatch.c
 *		Running the commands that a client has sent, in order.
 *
 * Consecutive GETs are gathered and looked up together, so that their waits
 * for memory overlap.
 */
#include "postgres.h"

#include "resp/access.h"
#include "resp/commands.h"
#include "resp/dispatch.h"
#include "resp/follow.h"
#include "resp/pool.h"
#include "resp/reads.h"
#include "resp/reply.h"

static HcArg args[HC_MAX_REQUEST_ARGS];

static inline HcParseResult
parse_at(HcClient *client, int offset, HcParseProgress *progress, HcRequest *request)
{
	return hc_parse_request(client->in.data + offset, client->in.len - offset,
							hc_client_limits(client), progress, request);
}

static inline bool
is_get(const HcRequest *request)
{
	const HcArg *name = &request->argv[0];

	return request->argc == 2 && name->len == 3 &&
		   (memcmp(name->data, "GET", 3) == 0 || hc_arg_is(*name, "get"));
}

/* Run the GET that was just parsed, and those that follow it. */
static void
run_gets(HcClient *client, HcRequest *request)
{
	HcGets gets;
	HcParseProgress progress = {0};
	int offset = client->in.cursor;

	gets.count = 0;
	do
	{
		gets.starts[gets.count] = offset;
		gets.keys[gets.count++] = request->argv[1];
		offset += (int) request->len;
	} while (gets.count < HC_GETS_AT_ONCE && client->unbatched == 0 &&
			 parse_at(client, offset, &progress, request) == HC_PARSE_DONE && is_get(request));
	gets.starts[gets.count] = offset;
	hc_run_gets(client, &gets);
}

static void
run_next(HcClient *client, HcRequest *request)
{
	if (is_get(request) && hc_client_may_read(client))
		run_gets(client, request);
	else
	{
		HcArg source = {client->in.data + client->in.cursor, request->len};

		client->in.cursor += (int) request->len;
		if (request->argc > 0)
			hc_run_command(
				&(HcCall){client, request->argc, request->argv, source, hc_client_output(client)});
	}
}

static bool
may_run(const HcClient *client)
{
	return hc_unread(&client->in) > 0 && client->job == NULL && client->held_until == 0 &&
		   !client->closing && !client->gone;
}

static void
run_commands(HcClient *client)
{
	HcRequest request = {.argv = args};

	while (may_run(client))
	{
		if (hc_client_output_is_full(client))
		{
			client->paused = true;
			return;
		}

		HcParseResult result = parse_at(client, client->in.cursor, &client->progress, &request);

		if (result == HC_PARSE_INCOMPLETE)
			return;
		if (result == HC_PARSE_INVALID)
			hc_client_fail(client, psprintf("ERR Protocol error: %s", request.error));
		else if (client->role != NULL && !hc_role_is_admitted(client->role))
			hc_client_fail(client, HC_ROLE_REFUSED_ERROR);
		else
			run_next(client, &request);
	}
}

/* Run a client's commands until they end, one has to wait, or enough output has gathered. */
void
hc_dispatch(HcClient *client)
{
	client->paused = false;
	if (client->job != NULL)
		hc_pool_finish(client);

	/* A command is answered only after news of the commits that came before it. */
	if (client->follows && may_run(client))
	{
		hc_follow_poll();
		hc_follow_deliver(client);
	}
	run_commands(client);
	if (client->follows)
		hc_follow_deliver(client);
}

/* Release what commands have left with a client that is going. */
void
hc_dispatch_forget(HcClient *client)
{
	if (client->job != NULL)
		hc_pool_abandon(client);
	hc_reset_client(client);
}
