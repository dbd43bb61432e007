/*
 * tracking.c
 *		CLIENT TRACKING: invalidation messages that keep a client's own cache right.
 *
 * A key is tracked before it is read, so no change can fall in between.  A
 * change may then be told before the reply that it makes stale; so what is told
 * while a reader has the client's job is told again after the reply.  A key whose
 * changes the client cannot hear of is invalidated right after each read.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "resp/follow.h"
#include "resp/keys.h"
#include "resp/names.h"
#include "resp/reply.h"
#include "resp/session.h"
#include "resp/tracked.h"

#define MAX_TRACKED_BYTES ((Size) 64 * 1024 * 1024)
#define MAX_PENDING_BYTES (1024 * 1024)
#define MAX_TABLE_NAMES 1000
#define MAX_PREFIXES 100

typedef struct TableName
{
	HcArg name;
	Oid relid;
} TableName;

/* Invalidations that are yet to be sent for the last time. */
typedef struct Pending
{
	bool flush;
	bool flush_sent;
	StringInfoData keys; /* bulk strings; those before the cursor have been sent once */
	int count;
	int sent_count;
} Pending;

typedef struct HcTracker
{
	MemoryContext context;
	int64 redirect; /* the id of the client to tell instead, or 0 */
	bool broadcast;
	List *prefixes; /* of HcArg */

	HcTrackedKeys tracked;
	List *tables; /* TableNames in the tracked keys; right for "role" as of "epoch" */
	HcRole *role;
	uint64 epoch;
	Pending pending;
} HcTracker;

static void
clear_keys(Pending *pending)
{
	resetStringInfo(&pending->keys);
	pending->count = pending->sent_count = 0;
}

static void
owe_flush(Pending *pending)
{
	pending->flush = true;
	pending->flush_sent = false;
	clear_keys(pending);
}

static void
invalidate(HcClient *client, HcArg key)
{
	Pending *pending = &client->tracker->pending;

	if (pending->keys.len + key.len > MAX_PENDING_BYTES)
		owe_flush(pending);
	else
	{
		hc_reply_bytes(&pending->keys, key.data, key.len);
		pending->count++;
	}
	hc_client_wake(client);
}

/* Have a client drop all that it has cached. */
void
hc_tracking_flush(HcClient *client)
{
	HcTracker *tracker = client->tracker;

	if (tracker == NULL)
		return;
	hc_tracked_trim(&tracker->tracked, 0, NULL);
	list_free_deep(tracker->tables);
	tracker->tables = NIL;
	owe_flush(&tracker->pending);
	hc_client_wake(client);
}

/* False if there is no room. */
static bool
note_table(HcTracker *tracker, HcArg name, Oid relid)
{
	ListCell *cell;

	foreach(cell, tracker->tables)
		if (hc_args_equal(((TableName *) lfirst(cell))->name, name))
			return ((TableName *) lfirst(cell))->relid == relid;
	if (list_length(tracker->tables) == MAX_TABLE_NAMES)
		return false;

	MemoryContext caller = MemoryContextSwitchTo(tracker->context);
	TableName *table = palloc(sizeof(TableName) + name.len);

	*table = (TableName){{memcpy(table + 1, name.data, name.len), name.len}, relid};
	tracker->tables = lappend(tracker->tables, table);
	MemoryContextSwitchTo(caller);
	return true;
}

static bool
track_key(HcClient *client, HcArg name)
{
	HcArgument argument;
	HcNamed named;
	HcArg table;
	HcArg key;

	if (!hc_split_key(name, &table, &key) || !hc_names_find_table(client->role, table, &named))
		return false;
	if (named.input == HC_INPUT_CATALOG)
		hc_session_ensure();
	if (!hc_read_key(&named.rows->key, key, &argument) ||
		!note_table(client->tracker, table, named.rows->relid))
		return false;
	return hc_tracked_add(
		&client->tracker->tracked,
		(HcRowId){named.rows->relid, hc_key_hash(&named.rows->key, argument.values)}, name);
}

/* Call before reading the keys for a client that has a tracker. */
void
hc_track_keys(HcClient *client, const HcArg *keys, int count)
{
	volatile int done = 0;

	hc_tracking_recheck(client);
	PG_TRY();
	{
		for (; done < count; done++)
			if (!track_key(client, keys[done]))
				invalidate(client, keys[done]);
		hc_session_end();
	}
	PG_CATCH();
	{
		hc_session_recover();
	}
	PG_END_TRY();
	for (; done < count; done++)
		invalidate(client, keys[done]);
	hc_tracked_trim(&client->tracker->tracked, MAX_TRACKED_BYTES, invalidate);
}

static bool
names_still_hold(const HcTracker *tracker)
{
	volatile int held = 0;

	PG_TRY();
	{
		for (; held < list_length(tracker->tables); held++)
		{
			const TableName *table = list_nth(tracker->tables, held);
			HcNamed named;

			if (!hc_names_find_table(tracker->role, table->name, &named) ||
				named.rows->relid != table->relid)
				break;
		}
	}
	PG_CATCH();
	{
		hc_session_recover();
	}
	PG_END_TRY();
	return held == list_length(tracker->tables);
}

/* Flush if a name now means another table, or one that the role may not read.  Call after
 * hc_role_is_admitted(). */
void
hc_tracking_recheck(HcClient *client)
{
	HcTracker *tracker = client->tracker;

	if (tracker == NULL || (tracker->role == client->role && tracker->epoch == client->role->epoch))
		return;
	if (tracker->role != client->role || !names_still_hold(tracker))
		hc_tracking_flush(client);
	tracker->role = client->role;
	tracker->epoch = client->role->epoch;
}

static bool
has_read_table(const HcTracker *tracker, Oid relid)
{
	ListCell *cell;

	foreach(cell, tracker->tables)
		if (((TableName *) lfirst(cell))->relid == relid)
			return true;
	return false;
}

static void
broadcast(HcClient *client, const char *text)
{
	HcArg key = {text, strlen(text)};
	bool wanted = client->tracker->prefixes == NIL;
	ListCell *cell;

	foreach(cell, client->tracker->prefixes)
		wanted |= hc_arg_starts_with(key, *(HcArg *) lfirst(cell));
	if (wanted)
		invalidate(client, key);
}

/* Tell one client of whole tables, and of the keys that it wants whether it read them or not. */
void
hc_tracking_announce(HcClient *client, const HcChanges *changes)
{
	ListCell *cell;
	ListCell *key;

	if (changes->everything)
		hc_tracking_flush(client);
	foreach(cell, client->tracker != NULL ? changes->tables : NIL)
	{
		const HcChangedTable *table = lfirst(cell);
		bool hears_all = client->tracker->broadcast && hc_role_may_hear(table->relid, client->role);

		if (table->whole && (hears_all || has_read_table(client->tracker, table->relid)))
			hc_tracking_flush(client);
		foreach(key, hears_all ? table->keys : NIL)
			broadcast(client, ((HcChangedKey *) lfirst(key))->text);
	}
}

/* Tell every client of the keys that it has read. */
void
hc_tracking_invalidate(const HcChanges *changes)
{
	ListCell *cell;
	ListCell *key;

	foreach(cell, changes->tables)
	{
		const HcChangedTable *table = lfirst(cell);

		foreach(key, table->keys)
			hc_tracked_remove_row((HcRowId){table->relid, ((HcChangedKey *) lfirst(key))->hash},
								  invalidate);
	}
}

/* The client that invalidations go to; NULL if it has gone, or cannot take them. */
static HcClient *
recipient_of(HcClient *client, int64 redirect)
{
	HcClient *recipient = redirect != 0 ? hc_follower_by_id(redirect) : client;

	if (recipient == NULL || recipient->role != client->role)
		return NULL;
	return (redirect != 0 ? recipient->channels & HC_CHANNEL_INVALIDATE :
							recipient->protocol == 3) ?
			   recipient :
			   NULL;
}

static void
send_pending(Pending *pending, HcClient *recipient)
{
	StringInfo out = hc_client_output(recipient);

	if (recipient->protocol == 2)
		hc_pubsub_begin_message(recipient, HC_INVALIDATE_CHANNEL);
	else
	{
		hc_reply_push(out, 3, 2);
		hc_reply_string(out, "invalidate");
	}
	if (pending->flush && !pending->flush_sent)
		hc_reply_null(out, recipient->protocol);
	else
	{
		hc_reply_array(out, pending->count - pending->sent_count);
		appendBinaryStringInfoNT(out, pending->keys.data + pending->keys.cursor,
								 hc_unread(&pending->keys));
	}
	pending->flush_sent = pending->flush;
	pending->sent_count = pending->count;
	pending->keys.cursor = pending->keys.len;
	hc_client_wake(recipient);
}

/* Closing is the one signal that every client takes as the end of its cache. */
void
hc_tracking_deliver(HcClient *client)
{
	Pending *pending = client->tracker != NULL ? &client->tracker->pending : NULL;

	if (pending == NULL || (!pending->flush && pending->count == 0))
		return;

	HcClient *recipient = recipient_of(client, client->tracker->redirect);

	client->gone |= recipient == NULL;
	if (recipient == NULL || hc_follower_is_behind(recipient))
		return;
	if (client->job == NULL)
	{
		pending->flush_sent = false;
		pending->sent_count = pending->keys.cursor = 0;
	}
	if (pending->flush != pending->flush_sent || pending->count > pending->sent_count)
		send_pending(pending, recipient);
	if (client->job == NULL)
	{
		pending->flush = pending->flush_sent = false;
		clear_keys(pending);
	}
}

void
hc_tracking_stop(HcClient *client)
{
	if (client->tracker == NULL)
		return;
	hc_tracked_trim(&client->tracker->tracked, 0, NULL);
	MemoryContextDelete(client->tracker->context);
	client->tracker = NULL;
	hc_follow_stop_if_done(client);
}

/* OPTIN, OPTOUT and NOLOOP only spare a client messages, and are ignored. */
static bool
read_options(const HcCall *call, HcTracker *options)
{
	for (int i = 3; i < call->argc; i++)
	{
		HcArg option = call->argv[i];
		bool has_value = i + 1 < call->argc;
		long long id;

		if (hc_arg_is(option, "bcast"))
			options->broadcast = true;
		else if (hc_arg_is(option, "prefix") && has_value &&
				 list_length(options->prefixes) < MAX_PREFIXES)
			options->prefixes = lappend(options->prefixes, unconstify(HcArg *, &call->argv[++i]));
		else if (hc_arg_is(option, "redirect") && has_value && hc_arg_to_long(call->argv[++i], &id))
			options->redirect = id;
		else if (!hc_arg_is(option, "optin") && !hc_arg_is(option, "optout") &&
				 !hc_arg_is(option, "noloop"))
			return false;
	}
	return options->broadcast || options->prefixes == NIL;
}

/* A client that turns tracking on again keeps its keys. */
static void
start_tracking(HcClient *client, const HcTracker *options)
{
	HcTracker *tracker = client->tracker;
	MemoryContext context =
		tracker != NULL ?
			tracker->context :
			AllocSetContextCreate(TopMemoryContext, "hotcache resp tracker", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	ListCell *cell;

	if (tracker == NULL)
	{
		tracker = palloc(sizeof(HcTracker));
		*tracker = (HcTracker){.context = context, .tracked.client = client, .role = client->role};
		dlist_init(&tracker->tracked.keys);
		initStringInfo(&tracker->pending.keys);
		client->tracker = tracker;
	}
	tracker->redirect = options->redirect;
	tracker->broadcast = options->broadcast;
	list_free_deep(tracker->prefixes);
	tracker->prefixes = NIL;
	foreach(cell, options->prefixes)
	{
		const HcArg *given = lfirst(cell);
		HcArg *prefix = palloc(sizeof(HcArg) + given->len);

		*prefix = (HcArg){memcpy(prefix + 1, given->data, given->len), given->len};
		tracker->prefixes = lappend(tracker->prefixes, prefix);
	}
	MemoryContextSwitchTo(caller);
}

/* CLIENT TRACKING, with at least one argument. */
void
hc_command_tracking(const HcCall *call)
{
	HcTracker options = {0};

	if (hc_arg_is(call->argv[2], "off"))
	{
		hc_tracking_stop(call->client);
		hc_reply_status(call->out, "OK");
	}
	else if (!hc_arg_is(call->argv[2], "on") || !read_options(call, &options))
		hc_reply_syntax_error(call);
	else if (recipient_of(call->client, options.redirect) == NULL)
		hc_reply_error(call->out,
					   "ERR tracking needs HELLO 3, or a REDIRECT to a connection of the same role "
					   "and listener that has subscribed to " HC_INVALIDATE_CHANNEL);
	else if (hc_follow_start(call))
	{
		start_tracking(call->client, &options);
		hc_reply_status(call->out, "OK");
	}
}
