/*
 * connection.c
 *		The commands that change or describe a connection: AUTH, HELLO, CLIENT, RESET and QUIT.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "resp/access.h"
#include "resp/commands.h"
#include "resp/follow.h"
#include "resp/pool.h"
#include "resp/reads.h"
#include "resp/reply.h"

#define FAILED_LOGIN_DELAY_MS 1000
#define MAX_NAME_BYTES 255

/* What a HELLO asks for, to take effect once its login has succeeded. */
typedef struct Greeting
{
	int protocol; /* 0 for AUTH */
	bool sets_name;
	char name[MAX_NAME_BYTES + 1];
} Greeting;

static void
set_name(HcClient *client, const char *name)
{
	if (client->name != NULL)
		pfree(client->name);
	client->name = NULL;
	if (name[0] != '\0')
		client->name = MemoryContextStrdup(TopMemoryContext, name);
}

/* Copy a client's name to a buffer of MAX_NAME_BYTES + 1, or reply with an error. */
static bool
read_name(const HcCall *call, HcArg name, char *buffer)
{
	bool valid = name.len <= MAX_NAME_BYTES;

	for (size_t i = 0; valid && i < name.len; i++)
		valid = name.data[i] >= '!' && name.data[i] <= '~';
	if (valid)
		snprintf(buffer, MAX_NAME_BYTES + 1, "%.*s", (int) name.len, name.data);
	else
		hc_reply_error(call->out,
					   "ERR a client name is at most %d ASCII characters, with no spaces",
					   MAX_NAME_BYTES);
	return valid;
}

static void
greet(HcClient *client, const Greeting *greeting)
{
	static const char *const facts[] = {"server", "redis",		"version", HC_REDIS_VERSION,
										"mode",	  "standalone", "role",	   "master"};
	StringInfo out = hc_client_output(client);

	client->protocol = greeting->protocol;
	if (greeting->sets_name)
		set_name(client, greeting->name);

	hc_reply_map(out, client->protocol, lengthof(facts) / 2 + 3);
	for (int i = 0; i < lengthof(facts); i++)
		hc_reply_string(out, facts[i]);
	hc_reply_string(out, "proto");
	hc_reply_integer(out, client->protocol);
	hc_reply_string(out, "id");
	hc_reply_integer(out, client->id);
	hc_reply_string(out, "modules");
	hc_reply_array(out, 0);
}

static void
finish_login(HcClient *client, const HcOutcome *outcome, HcArg error, void *context)
{
	const Greeting *greeting = context;
	StringInfo out = hc_client_output(client);

	if (outcome->status == HC_JOB_STOPPED)
		appendBinaryStringInfo(out, error.data, (int) error.len);
	else if (!OidIsValid(outcome->role))
	{
		hc_reply_error(out, "WRONGPASS invalid username-password pair or user is disabled.");
		client->held_until = TimestampTzPlusMilliseconds(hc_resp_now, FAILED_LOGIN_DELAY_MS);
	}
	else
	{
		client->role = hc_role_get(outcome->role);
		if (greeting->protocol != 0)
			greet(client, greeting);
		else
			hc_reply_status(out, "OK");
	}
}

static Greeting *
start_login(HcClient *client, HcArg role, HcArg password)
{
	return hc_pool_submit(client, InvalidOid, hc_login_request(role, password, client->address),
						  finish_login, sizeof(Greeting));
}

void
hc_command_auth(const HcCall *call)
{
	HcArg role = call->argc == 3 ? call->argv[1] : (HcArg){"default", strlen("default")};

	(void) start_login(call->client, role, call->argv[call->argc - 1]);
}

/* Read the options of HELLO, or reply with an error. */
static bool
read_greeting(const HcCall *call, Greeting *greeting, const HcArg **login)
{
	const HcArg *argv = call->argv;

	for (int i = 2; i < call->argc; i++)
	{
		if (hc_arg_is(argv[i], "auth") && i + 2 < call->argc)
		{
			*login = &argv[i + 1];
			i += 2;
		}
		else if (hc_arg_is(argv[i], "setname") && i + 1 < call->argc)
		{
			greeting->sets_name = true;
			if (!read_name(call, argv[++i], greeting->name))
				return false;
		}
		else
		{
			hc_reply_syntax_error(call);
			return false;
		}
	}
	return true;
}

void
hc_command_hello(const HcCall *call)
{
	long long protocol = call->client->protocol;

	if (call->argc > 1 &&
		(!hc_arg_to_long(call->argv[1], &protocol) || protocol < 2 || protocol > 3))
	{
		hc_reply_error(call->out, "NOPROTO unsupported protocol version");
		return;
	}

	Greeting greeting = {.protocol = (int) protocol};
	const HcArg *login = NULL;

	if (!read_greeting(call, &greeting, &login))
		return;
	if (login != NULL)
		*start_login(call->client, login[0], login[1]) = greeting;
	else if (call->client->role != NULL)
		greet(call->client, &greeting);
	else
		hc_reply_error(call->out,
					   "NOAUTH log in first, or use HELLO <version> AUTH <role> <password>");
}

static void
describe_client(const HcClient *client, StringInfo out)
{
	hc_reply_string(out, psprintf("id=%lld addr=%s name=%s age=%lld db=0 resp=%d tls=%d\n",
								  (long long) client->id, client->address,
								  client->name != NULL ? client->name : "",
								  (long long) ((hc_resp_now - client->connected) / USECS_PER_SEC),
								  client->protocol, client->tls != NULL));
}

static bool
is_subcommand(const HcCall *call, const char *name, int argc)
{
	return call->argc == argc && hc_arg_is(call->argv[1], name);
}

void
hc_command_client(const HcCall *call)
{
	HcClient *client = call->client;
	char name[MAX_NAME_BYTES + 1];

	if (is_subcommand(call, "id", 2))
		hc_reply_integer(call->out, client->id);
	else if (is_subcommand(call, "info", 2))
		describe_client(client, call->out);
	else if (is_subcommand(call, "getname", 2) && client->name != NULL)
		hc_reply_string(call->out, client->name);
	else if (is_subcommand(call, "getname", 2))
		hc_reply_null(call->out, client->protocol);
	else if (is_subcommand(call, "setname", 3))
	{
		if (!read_name(call, call->argv[2], name))
			return;
		set_name(client, name);
		hc_reply_status(call->out, "OK");
	}
	else if (call->argc > 2 && hc_arg_is(call->argv[1], "tracking"))
		hc_command_tracking(call);
	else if (is_subcommand(call, "setinfo", 4) || is_subcommand(call, "caching", 3) ||
			 is_subcommand(call, "no-evict", 3))
		hc_reply_status(call->out, "OK");
	else
		hc_reply_unknown_subcommand(call);
}

/* Make a connection as it was when new. */
void
hc_reset_client(HcClient *client)
{
	hc_multi_discard(client);
	hc_tracking_stop(client);
	client->channels = 0;
	hc_follow_stop_if_done(client);
	set_name(client, "");
	client->role = NULL;
	client->protocol = 2;
	client->connected = hc_resp_now;
}

void
hc_command_reset(const HcCall *call)
{
	/* Starting the clock again must not give a stranger more time. */
	if (call->client->role != NULL)
		hc_reset_client(call->client);
	hc_reply_status(call->out, "RESET");
}

void
hc_command_quit(const HcCall *call)
{
	hc_reply_status(call->out, "OK");
	call->client->closing = true;
}
