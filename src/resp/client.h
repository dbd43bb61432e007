/*
 * client.h
 *		A connection to the Redis port: its state, buffers and socket.
 */
#ifndef HC_RESP_CLIENT_H
#define HC_RESP_CLIENT_H

#include "datatype/timestamp.h"
#include "lib/ilist.h"
#include "lib/stringinfo.h"
#include "libpq/pqcomm.h"

#include "resp/parser.h"
#include "resp/tls.h"

#define HC_MAX_REQUEST_BYTES (16 * 1024 * 1024)
#define HC_MAX_REQUEST_ARGS 100001

/* No further command of a client runs while this much waits to be sent. */
#define HC_OUTPUT_PAUSE_BYTES (256 * 1024)

#define HC_CHANNEL_CHANGES 0x01
#define HC_CHANNEL_INVALIDATE 0x02

typedef struct HcClient
{
	dlist_node node; /* in hc_clients */
	int64 id;
	char *address;
	char *name;			 /* from CLIENT SETNAME, or NULL */
	int protocol;		 /* 2 or 3 */
	struct HcRole *role; /* NULL before login */

	/* Cursors mark what was run or sent.  An empty buffer may have no memory. */
	StringInfoData in;
	StringInfoData out;
	HcParseProgress progress;

	struct HcJob *job;	   /* later commands wait for this */
	int unbatched;		   /* the next GETs go to readers one by one */
	struct HcMulti *multi; /* between MULTI and EXEC */

	bool follows;	 /* it has channels or a tracker */
	int channels;	 /* HC_CHANNEL_ bits */
	uint64 last_seq; /* of the messages on HC_CHANNEL_CHANGES */
	bool owed_flush; /* on that channel */
	struct HcTracker *tracker;

	TimestampTz connected;
	TimestampTz last_active;
	TimestampTz held_until; /* after a failed login; otherwise 0 */
	bool paused;			/* its input holds commands that have not run */
	bool closing;			/* close once the output is sent */
	bool gone;				/* close now */

	pgsocket socket;
	HcTls *tls;
	bool loopback;
	bool transport_known;

	/* These belong to the event loop. */
	int wait_position;
	uint32 wait_events;
	bool woken;
} HcClient;

extern dlist_head hc_clients;

/* When the event loop last woke. */
extern TimestampTz hc_resp_now;

extern HcClient *hc_client_create(int64 id, pgsocket socket, const SockAddr *peer);
extern void hc_client_destroy(HcClient *client);
extern const HcRequestLimits *hc_client_limits(const HcClient *client);
extern StringInfo hc_client_output(HcClient *client);
extern void hc_client_receive(HcClient *client);
extern void hc_client_send(HcClient *client);
extern uint32 hc_client_events(const HcClient *client);
extern void hc_client_fail(HcClient *client, const char *error);
extern void hc_client_wake(HcClient *client);
extern HcClient *hc_client_next_woken(void);

static inline int
hc_unread(const StringInfoData *buffer)
{
	return buffer->len - buffer->cursor;
}

static inline bool
hc_client_output_is_full(const HcClient *client)
{
	return hc_unread(&client->out) >= HC_OUTPUT_PAUSE_BYTES;
}

#endif
