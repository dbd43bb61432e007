/*
 * follow.c
 *		Telling clients of committed changes: what SUBSCRIBE and CLIENT TRACKING share.
 *
 * A listener follows the feed's queue only while some client of its wants to
 * hear, so that commits otherwise pay nothing.  Whatever cannot be told in
 * detail, for an error or because a client is slow, is told as a flush.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "resp/access.h"
#include "resp/follow.h"
#include "resp/reply.h"
#include "resp/session.h"
#include "table/table.h"

#define BATCHES_AT_ONCE 16
#define MAX_BACKLOG_BYTES (1024 * 1024)

static List *followers = NIL;

/* Have the caller's client hear of every later commit, or reply with an error. */
bool
hc_follow_start(const HcCall *call)
{
	if (RecoveryInProgress())
	{
		hc_reply_error(call->out, "ERR a standby does not announce changes; ask the primary");
		return false;
	}

	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	hc_queue_follow();
	if (!call->client->follows)
		followers = lappend(followers, call->client);
	call->client->follows = true;
	MemoryContextSwitchTo(caller);
	return true;
}

void
hc_follow_stop_if_done(HcClient *client)
{
	if (!client->follows || client->channels != 0 || client->tracker != NULL)
		return;
	client->follows = false;
	followers = list_delete_ptr(followers, client);
	if (followers == NIL)
		hc_queue_unfollow();
}

HcClient *
hc_follower_by_id(int64 id)
{
	ListCell *cell;

	foreach(cell, followers)
		if (((HcClient *) lfirst(cell))->id == id)
			return lfirst(cell);
	return NULL;
}

/* Nothing is added to the output of such a client. */
bool
hc_follower_is_behind(const HcClient *client)
{
	return client->closing || hc_unread(&client->out) > MAX_BACKLOG_BYTES;
}

/* An HcTableFilter for an HcRole.  It takes no lock. */
bool
hc_role_may_hear(Oid relid, void *role)
{
	hc_session_ensure();
	return hc_relation_readable(relid, get_rel_namespace(relid), ((HcRole *) role)->oid);
}

/* Apply changes of the catalog, which need not wait for a client's next command. */
static void
recheck_followers(void)
{
	ListCell *cell;

	foreach(cell, followers)
	{
		HcClient *client = lfirst(cell);

		if (client->closing)
			continue;
		if (hc_role_is_admitted(client->role))
			hc_tracking_recheck(client);
		else
		{
			hc_client_fail(client, HC_ROLE_REFUSED_ERROR);
			hc_client_wake(client);
		}
	}
}

static void
announce(const HcChanges *changes)
{
	ListCell *cell;

	foreach(cell, followers)
	{
		hc_pubsub_announce(lfirst(cell), changes);
		hc_tracking_announce(lfirst(cell), changes);
	}
	hc_tracking_invalidate(changes);
}

static void
announce_batch(void)
{
	MemoryContext outside = CurrentMemoryContext;

	hc_session_begin(InvalidOid);
	MemoryContextSwitchTo(outside);

	HcChanges changes = hc_changes_read();

	hc_session_end();
	recheck_followers();
	announce(&changes);
	hc_session_end();
}

static void
run_or_flush(void (*step)(void))
{
	PG_TRY();
	{
		step();
	}
	PG_CATCH();
	{
		EmitErrorReport();
		hc_session_recover();
		announce(&(HcChanges){.everything = true});
	}
	PG_END_TRY();
}

/* Pass on the commits that are in the queue. */
void
hc_follow_poll(void)
{
	for (int i = 0; i < BATCHES_AT_ONCE && hc_changes_are_pending(); i++)
		run_or_flush(announce_batch);
	if (hc_changes_are_pending())
		SetLatch(MyLatch);
}

/* A client that was behind may since have caught up, and be owed a flush. */
void
hc_follow_sweep(void)
{
	ListCell *cell;

	run_or_flush(recheck_followers);
	foreach(cell, followers)
		hc_client_wake(lfirst(cell));
}

/* Call when the settings, and so perhaps the text of values, have changed. */
void
hc_follow_flush_trackers(void)
{
	ListCell *cell;

	foreach(cell, followers)
		hc_tracking_flush(lfirst(cell));
}

/* Call in a follower's turn, between replies. */
void
hc_follow_deliver(HcClient *client)
{
	hc_pubsub_deliver(client);
	hc_tracking_deliver(client);
}
