/*
 * client.c
 *		A connection to the Redis port: its state, buffers and socket.
 *
 * A client holds a buffer only while there is something in it.  Most turns end
 * with both empty, so all clients pass through the same two, which stay in the
 * processor's cache, and an idle client costs next to nothing.
 */
#include "postgres.h"

#include <unistd.h>

#include "storage/latch.h"
#include "utils/memutils.h"

#include "resp/client.h"
#include "resp/reply.h"
#include "resp/resp.h"
#include "resp/sockets.h"

/* At least a TLS record: see hc_tls_read(). */
#define READ_BYTES (16 * 1024)
#define MAX_SPARE_BYTES (4 * HC_OUTPUT_PAUSE_BYTES)

dlist_head hc_clients = DLIST_STATIC_INIT(hc_clients);
TimestampTz hc_resp_now;

static const HcRequestLimits stranger_limits = {.bytes = 4096, .args = 10};
static const HcRequestLimits member_limits = {HC_MAX_REQUEST_BYTES, HC_MAX_REQUEST_ARGS};

static StringInfoData spare_in;
static StringInfoData spare_out;
static List *woken = NIL;

static void
borrow_buffer(StringInfo buffer, StringInfo spare)
{
	if (buffer->data != NULL)
		return;
	if (spare->data == NULL)
		*spare =
			(StringInfoData){.data = MemoryContextAlloc(TopMemoryContext, 1024), .maxlen = 1024};
	*buffer = *spare;
	spare->data = NULL;
}

static void
return_buffer(StringInfo buffer, StringInfo spare)
{
	if (buffer->data == NULL)
		return;
	if (spare->data == NULL && buffer->maxlen <= MAX_SPARE_BYTES)
		*spare = (StringInfoData){.data = buffer->data, .maxlen = buffer->maxlen};
	else
		pfree(buffer->data);
	*buffer = (StringInfoData){0};
}

/* Drop what has been consumed, once that pays for moving the rest. */
static void
tidy_buffer(StringInfo buffer, StringInfo spare)
{
	int unread = hc_unread(buffer);

	if (unread == 0)
		return_buffer(buffer, spare);
	else if (buffer->cursor >= unread)
	{
		memcpy(buffer->data, buffer->data + buffer->cursor, unread);
		buffer->len = unread;
		buffer->cursor = 0;
	}
}

HcClient *
hc_client_create(int64 id, pgsocket socket, const SockAddr *peer)
{
	const struct sockaddr *address = (const struct sockaddr *) &peer->addr;
	HcClient *client = MemoryContextAlloc(TopMemoryContext, sizeof(HcClient));

	*client = (HcClient){
		.id = id,
		.address = MemoryContextStrdup(TopMemoryContext, hc_address_text(address, peer->salen)),
		.protocol = 2,
		.connected = hc_resp_now,
		.last_active = hc_resp_now,
		.socket = socket,
		.loopback = hc_address_is_loopback(address),
	};
	dlist_push_tail(&hc_clients, &client->node);
	return client;
}

void
hc_client_destroy(HcClient *client)
{
	Assert(!client->woken);
	if (client->tls != NULL)
		hc_tls_close(client->tls);
	close(client->socket);
	return_buffer(&client->in, &spare_in);
	return_buffer(&client->out, &spare_out);
	dlist_delete(&client->node);
	if (client->name != NULL)
		pfree(client->name);
	pfree(client->address);
	pfree(client);
}

const HcRequestLimits *
hc_client_limits(const HcClient *client)
{
	return client->role != NULL ? &member_limits : &stranger_limits;
}

/* The buffer to append replies to, until the next hc_client_send(). */
StringInfo
hc_client_output(HcClient *client)
{
	borrow_buffer(&client->out, &spare_out);
	return &client->out;
}

/* Send a last error, and close. */
void
hc_client_fail(HcClient *client, const char *error)
{
	hc_reply_error(hc_client_output(client), "%s", error);
	client->closing = true;
}

/* Note the result of recv() or send(); true if any bytes moved. */
static bool
note_transfer(HcClient *client, ssize_t bytes)
{
	if (bytes > 0)
		client->last_active = hc_resp_now;
	else if (bytes == 0 || (errno != EAGAIN && errno != EINTR))
		client->gone = true;
	return bytes > 0;
}

/* One port takes both TLS and plain connections: the first byte tells which. */
static void
choose_transport(HcClient *client)
{
	char first;

	if (!note_transfer(client, recv(client->socket, &first, 1, MSG_PEEK)))
		return;

	client->transport_known = true;
	if (first == HC_TLS_HANDSHAKE)
	{
		client->tls = hc_tls_available() ? hc_tls_open(client->socket) : NULL;
		client->gone = client->tls == NULL;
	}
	else if (!client->loopback || hc_resp_require_tls)
		hc_client_fail(client, "DENIED this connection must use TLS");
}

static bool
wants_input(const HcClient *client)
{
	return !client->closing && hc_unread(&client->in) < hc_client_limits(client)->bytes;
}

/* Read once from a socket that had an event. */
void
hc_client_receive(HcClient *client)
{
	StringInfo in = &client->in;

	if (unlikely(!client->transport_known))
	{
		choose_transport(client);
		if (!client->transport_known || client->gone)
			return;
	}
	else if (!wants_input(client))
		return;

	borrow_buffer(in, &spare_in);
	enlargeStringInfo(in, READ_BYTES);

	ssize_t bytes = client->tls != NULL ? hc_tls_read(client->tls, in->data + in->len, READ_BYTES) :
										  recv(client->socket, in->data + in->len, READ_BYTES, 0);

	if (note_transfer(client, bytes))
		in->len += (int) bytes;
}

/* End a client's turn: send as much as the socket takes, and give up empty buffers. */
void
hc_client_send(HcClient *client)
{
	StringInfo out = &client->out;

	while (hc_unread(out) > 0 && !client->gone && client->held_until == 0)
	{
		ssize_t bytes = client->tls != NULL ?
							hc_tls_write(client->tls, out->data + out->cursor, hc_unread(out)) :
							send(client->socket, out->data + out->cursor, hc_unread(out), 0);

		if (!note_transfer(client, bytes))
			break;
		out->cursor += (int) bytes;
	}
	tidy_buffer(&client->in, &spare_in);
	tidy_buffer(out, &spare_out);
	if (client->closing && hc_unread(out) == 0)
		client->gone = true;
}

/* The socket events that should give the client its next turn. */
uint32
hc_client_events(const HcClient *client)
{
	uint32 events = wants_input(client) ? WL_SOCKET_READABLE : 0;

	if (client->held_until == 0 && (hc_unread(&client->out) > 0 || client->paused ||
									(client->tls != NULL && hc_tls_wants_write(client->tls))))
		events |= WL_SOCKET_WRITEABLE;
	return events != 0 ? events : WL_SOCKET_CLOSED;
}

/* Give a client a turn before the event loop next sleeps. */
void
hc_client_wake(HcClient *client)
{
	if (client->woken)
		return;

	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	woken = lappend(woken, client);
	client->woken = true;
	MemoryContextSwitchTo(caller);
}

HcClient *
hc_client_next_woken(void)
{
	if (woken == NIL)
		return NULL;

	HcClient *client = llast(woken);

	woken = list_delete_last(woken);
	client->woken = false;
	return client;
}
