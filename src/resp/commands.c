/*
 * commands.c
 *		The table of commands, and those that only describe the server.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "resp/commands.h"
#include "resp/follow.h"
#include "resp/reads.h"
#include "resp/reply.h"
#include "resp/resp.h"

#define NO_LIMIT HC_MAX_REQUEST_ARGS

/* When a command may run, beyond on a plain connection that has logged in. */
#define BEFORE_LOGIN 0x01
#define IN_MULTI 0x02
#define QUEUED_IN_MULTI 0x04
#define SUBSCRIBED 0x08

typedef struct Command
{
	const char *name;
	void (*run)(const HcCall *call);
	int min_args; /* counting the name */
	int max_args;
	int flags;
	int last_key; /* as COMMAND gives it; the first is always 1 */
} Command;

static void command_command(const HcCall *call);
static void command_config(const HcCall *call);
static void command_echo(const HcCall *call);
static void command_info(const HcCall *call);
static void command_ping(const HcCall *call);
static void command_select(const HcCall *call);

static const Command commands[] = {
	{"mget", hc_command_mget, 2, NO_LIMIT, QUEUED_IN_MULTI, -1},
	{"hc.page", hc_command_list, 5, 5 + INDEX_MAX_KEYS, QUEUED_IN_MULTI},
	{"hc.total", hc_command_list, 2, 2 + INDEX_MAX_KEYS, QUEUED_IN_MULTI},
	{"exists", hc_command_exists, 2, NO_LIMIT, QUEUED_IN_MULTI, -1},
	{"get", NULL, 2, 2, QUEUED_IN_MULTI, 1}, /* run by dispatch.c */
	{"ping", command_ping, 1, 2, SUBSCRIBED},
	{"multi", hc_command_multi, 1, 1},
	{"exec", hc_command_exec, 1, 1, IN_MULTI},
	{"discard", hc_command_discard, 1, 1, IN_MULTI},
	{"auth", hc_command_auth, 2, 3, BEFORE_LOGIN},
	{"hello", hc_command_hello, 1, 7, BEFORE_LOGIN},
	{"quit", hc_command_quit, 1, NO_LIMIT, BEFORE_LOGIN | IN_MULTI | SUBSCRIBED},
	{"reset", hc_command_reset, 1, 1, BEFORE_LOGIN | IN_MULTI | SUBSCRIBED},
	{"subscribe", hc_command_subscribe, 2, NO_LIMIT, SUBSCRIBED},
	{"unsubscribe", hc_command_unsubscribe, 1, NO_LIMIT, SUBSCRIBED},
	{"client", hc_command_client, 2, NO_LIMIT},
	{"command", command_command, 1, NO_LIMIT},
	{"config", command_config, 3, NO_LIMIT},
	{"echo", command_echo, 2, 2},
	{"info", command_info, 1, NO_LIMIT},
	{"select", command_select, 2, 2},
};

/* Redis's commands that write, which get a more helpful error than "unknown". */
static const char *const writes[] = {
	"append",		"copy",	   "decr",	  "decrby",	  "del",	 "expire",	  "expireat",
	"flushall",		"flushdb", "getdel",  "getex",	  "getset",	 "hdel",	  "hincrby",
	"hincrbyfloat", "hmset",   "hset",	  "hsetnx",	  "incr",	 "incrby",	  "incrbyfloat",
	"linsert",		"lmove",   "lpop",	  "lpush",	  "lrem",	 "lset",	  "ltrim",
	"move",			"mset",	   "msetnx",  "persist",  "pexpire", "pexpireat", "pfadd",
	"psetex",		"publish", "rename",  "renamenx", "restore", "rpop",	  "rpush",
	"sadd",			"set",	   "setbit",  "setex",	  "setnx",	 "setrange",  "smove",
	"spop",			"srem",	   "swapdb",  "unlink",	  "xadd",	 "xdel",	  "xtrim",
	"zadd",			"zincrby", "zpopmax", "zpopmin",  "zrem",
};

static const Command *
find_command(HcArg name)
{
	for (int i = 0; i < lengthof(commands); i++)
		if (hc_arg_is(name, commands[i].name))
			return &commands[i];
	return NULL;
}

static bool
is_write(HcArg name)
{
	for (int i = 0; i < lengthof(writes); i++)
		if (hc_arg_is(name, writes[i]))
			return true;
	return false;
}

/* In RESP2 a client could not tell most replies from messages. */
static bool
only_listens(const HcClient *client)
{
	return client->channels != 0 && client->protocol == 2;
}

/* Would a GET run now, as opposed to being refused or queued? */
bool
hc_client_may_read(const HcClient *client)
{
	return client->role != NULL && client->multi == NULL && !only_listens(client);
}

/* The error for a command that may not run, or NULL. */
static const char *
objection(const HcCall *call, const Command *command)
{
	const HcClient *client = call->client;
	int flags = command != NULL ? command->flags : 0;

	if (client->role == NULL && !(flags & BEFORE_LOGIN))
		return "NOAUTH Authentication required.";
	if (command == NULL && is_write(call->argv[0]))
		return "READONLY this port only reads; change the table with SQL, and the cache follows";
	if (command == NULL)
		return psprintf("ERR unknown command '%.*s'", HC_QUOTE(call->argv[0]));
	if (call->argc < command->min_args || call->argc > command->max_args)
		return psprintf("ERR wrong number of arguments for '%s' command", command->name);
	if (only_listens(client) && !(flags & SUBSCRIBED))
		return psprintf("ERR '%s' is not allowed while subscribed, unless in RESP3", command->name);
	if (client->multi != NULL && !(flags & (IN_MULTI | QUEUED_IN_MULTI)))
		return psprintf("ERR '%s' is not allowed inside MULTI, which takes only reads",
						command->name);
	return NULL;
}

void
hc_run_command(const HcCall *call)
{
	const Command *command = find_command(call->argv[0]);
	const char *error = objection(call, command);

	if (error != NULL)
	{
		hc_reply_error(call->out, "%s", error);
		hc_multi_spoil(call->client);
	}
	else if (call->client->multi != NULL && (command->flags & QUEUED_IN_MULTI))
		hc_multi_queue(call);
	else
		command->run(call);
}

void
hc_reply_syntax_error(const HcCall *call)
{
	hc_reply_error(call->out, "ERR syntax error");
}

void
hc_reply_unknown_subcommand(const HcCall *call)
{
	hc_reply_error(call->out, "ERR unknown subcommand or wrong number of arguments for '%.*s'",
				   HC_QUOTE(call->argv[1]));
}

static void
command_echo(const HcCall *call)
{
	hc_reply_bytes(call->out, call->argv[1].data, call->argv[1].len);
}

static void
command_ping(const HcCall *call)
{
	if (only_listens(call->client))
	{
		hc_reply_array(call->out, 2);
		hc_reply_string(call->out, "pong");
		hc_reply_bytes(call->out, call->argv[call->argc - 1].data,
					   call->argc == 2 ? call->argv[1].len : 0);
	}
	else if (call->argc == 2)
		command_echo(call);
	else
		hc_reply_status(call->out, "PONG");
}

static void
command_select(const HcCall *call)
{
	if (hc_arg_is(call->argv[1], "0"))
		hc_reply_status(call->out, "OK");
	else
		hc_reply_error(call->out, "ERR DB index is out of range");
}

static void
describe_command(const HcCall *call, const Command *command)
{
	StringInfo out = call->out;

	if (command == NULL)
	{
		hc_reply_null(out, call->client->protocol);
		return;
	}

	hc_reply_array(out, 10);
	hc_reply_string(out, command->name);
	hc_reply_integer(out, command->min_args == command->max_args ? command->min_args :
																   -command->min_args);
	hc_reply_array(out, 1);
	hc_reply_status(out, command->flags & QUEUED_IN_MULTI ? "readonly" : "fast");
	hc_reply_integer(out, command->last_key != 0);
	hc_reply_integer(out, command->last_key);
	hc_reply_integer(out, command->last_key != 0);

	/* Access categories, tips, key specifications and subcommands. */
	for (int i = 0; i < 4; i++)
		hc_reply_array(out, 0);
}

static void
command_command(const HcCall *call)
{
	if (call->argc == 1 || (call->argc == 2 && hc_arg_is(call->argv[1], "info")))
	{
		hc_reply_array(call->out, lengthof(commands));
		for (int i = 0; i < lengthof(commands); i++)
			describe_command(call, &commands[i]);
	}
	else if (hc_arg_is(call->argv[1], "info"))
	{
		hc_reply_array(call->out, call->argc - 2);
		for (int i = 2; i < call->argc; i++)
			describe_command(call, find_command(call->argv[i]));
	}
	else if (hc_arg_is(call->argv[1], "count"))
		hc_reply_integer(call->out, lengthof(commands));
	else if (hc_arg_is(call->argv[1], "docs"))
		hc_reply_map(call->out, call->client->protocol, 0);
	else
		hc_reply_unknown_subcommand(call);
}

/* Only the settings that Redis's own tools ask for. */
static void
command_config(const HcCall *call)
{
	static const char *const settings[][2] = {
		{"save", ""}, {"appendonly", "no"}, {"databases", "1"}};

	if (call->argc != 3 || !hc_arg_is(call->argv[1], "get"))
	{
		hc_reply_unknown_subcommand(call);
		return;
	}
	for (int i = 0; i < lengthof(settings); i++)
	{
		if (!hc_arg_is(call->argv[2], settings[i][0]))
			continue;
		hc_reply_map(call->out, call->client->protocol, 1);
		hc_reply_string(call->out, settings[i][0]);
		hc_reply_string(call->out, settings[i][1]);
		return;
	}
	hc_reply_map(call->out, call->client->protocol, 0);
}

/* Every section, whichever was asked for. */
static void
command_info(const HcCall *call)
{
	hc_reply_string(call->out,
					psprintf("# Server\r\n"
							 "redis_version:" HC_REDIS_VERSION "\r\n"
							 "redis_mode:standalone\r\n"
							 "server_name:hotcache\r\n"
							 "process_id:%d\r\n"
							 "tcp_port:%d\r\n"
							 "uptime_in_seconds:%lld\r\n"
							 "\r\n# Clients\r\n"
							 "connected_clients:%d\r\n"
							 "maxclients:%d\r\n"
							 "\r\n# Persistence\r\n"
							 "loading:0\r\n"
							 "\r\n# Replication\r\n"
							 "role:master\r\n"
							 "in_recovery:%d\r\n",
							 MyProcPid, hc_resp_port,
							 (long long) ((hc_resp_now - MyStartTimestamp) / USECS_PER_SEC),
							 hc_resp_count_clients(), hc_resp_max_clients, RecoveryInProgress()));
}
