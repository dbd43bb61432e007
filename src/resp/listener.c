/*
 * listener.c
 *		The event loop of the Redis port.
 *
 * Nothing here may wait, except for events: every client would wait with it.
 * A turn of one client is one read, the commands that arrived, and one write.
 */
#include "postgres.h"

#include <unistd.h>

#include "miscadmin.h"
#include "pgstat.h"
#include "storage/latch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "resp/access.h"
#include "resp/dispatch.h"
#include "resp/follow.h"
#include "resp/pool.h"
#include "resp/resp.h"
#include "resp/session.h"
#include "resp/sockets.h"
#include "store/counters.h"

#define EVENTS_AT_ONCE 256
#define ACCEPTS_AT_ONCE 64
#define SWEEP_INTERVAL_MS 500
#define LOGIN_TIMEOUT_MS 10000
#define SEND_TIMEOUT_MS 60000

static int listener_number;
static List *listening;
static bool accepting = true;
static int client_count;
static int client_capacity;
static int64 connections_accepted;
static TimestampTz next_sweep;

/*
 * A WaitEventSet cannot drop a socket, but epoll and kqueue forget one that is
 * closed.  So slots are left dead, and the set is rebuilt when it is full.
 */
static WaitEventSet *wait_set;
static int free_slots;
static uint32 idle_event;

PGDLLEXPORT void hc_resp_listener_main(Datum number);

static void
watch_client(HcClient *client)
{
	client->wait_events = hc_client_events(client);
	client->wait_position =
		AddWaitEventToSet(wait_set, client->wait_events, client->socket, NULL, client);
	free_slots--;
}

static void
rebuild_wait_set(void)
{
	ListCell *cell;
	dlist_iter iter;

	if (wait_set != NULL)
		FreeWaitEventSet(wait_set);
	free_slots = 2 * client_count + EVENTS_AT_ONCE;
	wait_set = hc_create_wait_set(free_slots + list_length(listening) + 2);

	AddWaitEventToSet(wait_set, WL_LATCH_SET, PGINVALID_SOCKET, MyLatch, NULL);
	AddWaitEventToSet(wait_set, WL_EXIT_ON_PM_DEATH, PGINVALID_SOCKET, NULL, NULL);
	foreach(cell, accepting ? listening : NIL)
		AddWaitEventToSet(wait_set, WL_SOCKET_READABLE, lfirst_int(cell), NULL, NULL);
	dlist_foreach(iter, &hc_clients)
		watch_client(dlist_container(HcClient, node, iter.cur));
}

static void
add_client(pgsocket socket, const SockAddr *peer)
{
	static const char refusal[] = "-ERR max number of clients reached\r\n";

	if (client_count >= client_capacity || hc_resp_count_clients() >= hc_resp_max_clients)
	{
		(void) send(socket, refusal, sizeof(refusal) - 1, 0);
		close(socket);
		return;
	}

	int64 id = connections_accepted++ * hc_resp_workers + listener_number + 1;
	HcClient *client = hc_client_create(id, socket, peer);

	hc_resp_report_clients(listener_number, ++client_count);
	if (free_slots > 0)
		watch_client(client);
	else
		rebuild_wait_set();
}

static void
accept_clients(pgsocket port)
{
	for (int i = 0; i < ACCEPTS_AT_ONCE; i++)
	{
		SockAddr peer;
		pgsocket socket = hc_socket_accept(port, &peer);

		if (socket != PGINVALID_SOCKET)
			add_client(socket, &peer);
		else if (errno == EAGAIN)
			return;
		else if (errno != ECONNABORTED && errno != EINTR)
		{
			/* The port would stay ready, so leave it until the next sweep. */
			ereport(LOG, (errcode_for_socket_access(),
						  errmsg("hotcache could not accept a connection: %m")));
			accepting = false;
			rebuild_wait_set();
			return;
		}
	}
}

static void
drop_client(HcClient *client)
{
	hc_dispatch_forget(client);
	hc_client_destroy(client);
	hc_resp_report_clients(listener_number, --client_count);
}

/* An error in a turn, such as a lack of memory, costs only that client its connection. */
static void
take_turn(HcClient *client, uint32 events)
{
	PG_TRY();
	{
		if (events & WL_SOCKET_CLOSED)
			client->gone = true;
		else if (events != 0)
			hc_client_receive(client);
		hc_dispatch(client);
		hc_client_send(client);
	}
	PG_CATCH();
	{
		EmitErrorReport();
		hc_session_recover();
		client->gone = true;
	}
	PG_END_TRY();
	hc_session_reset_memory();

	if (client->gone)
	{
		if (!client->woken)
			drop_client(client);
	}
	else if (hc_client_events(client) != client->wait_events)
	{
		client->wait_events = hc_client_events(client);
		ModifyWaitEvent(wait_set, client->wait_position, client->wait_events, NULL);
	}
}

static void
take_woken_turns(void)
{
	HcClient *client;

	while ((client = hc_client_next_woken()) != NULL)
		take_turn(client, 0);
}

static bool
has_passed(TimestampTz since, int64 milliseconds)
{
	return hc_resp_now >= TimestampTzPlusMilliseconds(since, milliseconds);
}

static bool
has_timed_out(const HcClient *client)
{
	if (client->job != NULL)
		return false;
	if (client->role == NULL)
		return has_passed(client->connected, LOGIN_TIMEOUT_MS);
	if (hc_unread(&client->out) > 0)
		return has_passed(client->last_active, SEND_TIMEOUT_MS);
	return hc_resp_idle_timeout > 0 && !client->follows &&
		   has_passed(client->last_active, (int64) hc_resp_idle_timeout * 1000);
}

/* Do all that depends on the time. */
static void
sweep(void)
{
	dlist_iter iter;

	dlist_foreach(iter, &hc_clients)
	{
		HcClient *client = dlist_container(HcClient, node, iter.cur);

		if (client->held_until > hc_resp_now)
			continue;
		if (client->held_until != 0)
		{
			/* With more logins in its input, this is the only moment when it has no job. */
			client->closing |= has_timed_out(client);
			client->held_until = 0;
			hc_client_wake(client);
		}
		else if (has_timed_out(client))
		{
			client->gone = true;
			hc_client_wake(client);
		}
	}
	if (!accepting)
	{
		accepting = true;
		rebuild_wait_set();
	}
	hc_pool_sweep();
	hc_follow_sweep();
	take_woken_turns();
	(void) pgstat_report_stat(false);
	next_sweep = TimestampTzPlusMilliseconds(hc_resp_now, SWEEP_INTERVAL_MS);
}

static void
handle_latch(void)
{
	if (hc_session_handle_signals())
	{
		hc_tls_reload();
		hc_roles_distrust();
		hc_follow_flush_trackers();
	}
	hc_pool_collect();
	hc_follow_poll();
}

static void
run_once(void)
{
	WaitEvent events[EVENTS_AT_ONCE];
	bool latched = MyLatch->is_set;

	/* While the latch is set, a wait reports no sockets; and busy writers keep it set. */
	if (latched)
		ResetLatch(MyLatch);

	int count = WaitEventSetWait(wait_set, latched ? 0 : SWEEP_INTERVAL_MS, events,
								 lengthof(events), idle_event);

	hc_resp_now = GetCurrentTimestamp();
	for (int i = 0; i < count; i++)
	{
		if (events[i].user_data != NULL)
			take_turn(events[i].user_data, events[i].events);
		else if (events[i].events & WL_LATCH_SET)
		{
			ResetLatch(MyLatch);
			latched = true;
		}
		else
			accept_clients(events[i].fd);
	}
	if (latched)
		handle_latch();
	take_woken_turns();
	if (hc_resp_now >= next_sweep)
		sweep();
	hc_counters_publish();
	hc_session_reset_memory();
}

void
hc_resp_listener_main(Datum number)
{
	/* There is no statement to cancel. */
	pqsignal(SIGINT, SIG_IGN);
	hc_session_start();

	MemoryContext scratch = MemoryContextSwitchTo(TopMemoryContext);

	listener_number = DatumGetInt32(number);
	hc_resp_report_clients(listener_number, 0);
	client_capacity = hc_sockets_reserve(hc_resp_max_clients);
	listening = hc_sockets_listen(listener_number);
	MemoryContextSwitchTo(scratch);

	hc_resp_now = GetCurrentTimestamp();
	idle_event = hc_wait_event("HotcacheRespListener");
	hc_pool_start();
	rebuild_wait_set();
	ereport(LOG, (errmsg("hotcache is serving the Redis protocol on port %d", hc_resp_port)));
	for (;;)
		run_once();
}
