/*
 * commands.h
 *		The commands of the Redis port.
 */
#ifndef HC_RESP_COMMANDS_H
#define HC_RESP_COMMANDS_H

#include "resp/client.h"

/* Clients choose what to send by the version of Redis that they are told. */
#define HC_REDIS_VERSION "7.4.0"

/* For "%.*s" in an error that quotes an argument. */
#define HC_QUOTE(arg) (int) Min((arg).len, 128), (arg).data

typedef struct HcCall
{
	HcClient *client;
	int argc;
	const HcArg *argv;
	HcArg source; /* the request as it was sent */
	StringInfo out;
} HcCall;

/* commands.c */
extern void hc_run_command(const HcCall *call);
extern bool hc_client_may_read(const HcClient *client);
extern void hc_reply_syntax_error(const HcCall *call);
extern void hc_reply_unknown_subcommand(const HcCall *call);

/* connection.c */
extern void hc_command_auth(const HcCall *call);
extern void hc_command_client(const HcCall *call);
extern void hc_command_hello(const HcCall *call);
extern void hc_command_quit(const HcCall *call);
extern void hc_command_reset(const HcCall *call);
extern void hc_reset_client(HcClient *client);

#endif
