/*
 * pubsub.c
 *		SUBSCRIBE and UNSUBSCRIBE: the change feed, as a channel.
 *
 * Each subscriber gets messages of its own, which leave out what its role may
 * not read and are numbered from 1.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "resp/follow.h"
#include "resp/reply.h"

/* In the order of the HC_CHANNEL_ bits. */
static const char *const channels[] = {HC_FEED_CHANNEL, HC_INVALIDATE_CHANNEL};

static HcArg
channel_name(int number)
{
	return (HcArg){channels[number], strlen(channels[number])};
}

/* Zero for a channel that does not exist. */
static int
channel_bit(HcArg name)
{
	for (int i = 0; i < lengthof(channels); i++)
		if (hc_args_equal(name, channel_name(i)))
			return 1 << i;
	return 0;
}

static void
confirm(const HcCall *call, const char *action, const HcArg *channel)
{
	HcClient *client = call->client;

	hc_reply_push(call->out, client->protocol, 3);
	hc_reply_string(call->out, action);
	if (channel != NULL)
		hc_reply_bytes(call->out, channel->data, channel->len);
	else
		hc_reply_null(call->out, client->protocol);
	hc_reply_integer(call->out, pg_popcount32(client->channels));
}

void
hc_command_subscribe(const HcCall *call)
{
	HcClient *client = call->client;

	for (int i = 1; i < call->argc; i++)
		if (channel_bit(call->argv[i]) == 0)
		{
			hc_reply_error(call->out, "ERR no such channel; changes are on " HC_FEED_CHANNEL);
			return;
		}
	if (!hc_follow_start(call))
		return;
	for (int i = 1; i < call->argc; i++)
	{
		int bit = channel_bit(call->argv[i]);

		/* It may have missed anything before now. */
		client->owed_flush |= bit == HC_CHANNEL_CHANGES && !(client->channels & bit);
		client->channels |= bit;
		confirm(call, "subscribe", &call->argv[i]);
	}
}

static void
unsubscribe(const HcCall *call, HcArg channel)
{
	call->client->channels &= ~channel_bit(channel);
	confirm(call, "unsubscribe", &channel);
}

void
hc_command_unsubscribe(const HcCall *call)
{
	if (call->argc == 1 && call->client->channels == 0)
		confirm(call, "unsubscribe", NULL);
	for (int i = 1; i < call->argc; i++)
		unsubscribe(call, call->argv[i]);
	for (int i = 0; call->argc == 1 && i < lengthof(channels); i++)
		if (call->client->channels & (1 << i))
			unsubscribe(call, channel_name(i));
	hc_follow_stop_if_done(call->client);
}

/* The caller appends the message's content. */
StringInfo
hc_pubsub_begin_message(HcClient *client, const char *channel)
{
	StringInfo out = hc_client_output(client);

	hc_reply_push(out, client->protocol, 3);
	hc_reply_string(out, "message");
	hc_reply_string(out, channel);
	return out;
}

/* Returns whether there was anything to say. */
static bool
send_changes(HcClient *client, const HcChanges *changes)
{
	char *message =
		hc_changes_message(changes, client->last_seq + 1, hc_role_may_hear, client->role);

	if (message == NULL)
		return false;
	hc_reply_string(hc_pubsub_begin_message(client, HC_FEED_CHANNEL), message);
	client->last_seq++;
	pfree(message);
	return true;
}

void
hc_pubsub_announce(HcClient *client, const HcChanges *changes)
{
	if (!(client->channels & HC_CHANNEL_CHANGES))
		return;
	client->owed_flush |= hc_follower_is_behind(client);
	if (!client->owed_flush && send_changes(client, changes))
		hc_client_wake(client);
}

void
hc_pubsub_deliver(HcClient *client)
{
	if (client->owed_flush && (client->channels & HC_CHANNEL_CHANGES) &&
		!hc_follower_is_behind(client))
		client->owed_flush = !send_changes(client, &(HcChanges){.everything = true});
}
