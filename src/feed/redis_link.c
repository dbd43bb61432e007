/*
 * redis_link.c
 *		The feed worker's connection to Redis.
 *
 * hiredis speaks the protocol, and libcurl carries the bytes.  Debian's hiredis
 * has no TLS, and its own sockets would block where no latch can wake us.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "compat.h"
#include "feed/feed.h"
#include "feed/redis_link.h"

#define DEFAULT_PORT "6379"

static CURL *handle; /* NULL while closed */
static redisReader *reader;
static redisReply *last_reply;
static const char *failure;

void
hc_link_fail(const char *reason)
{
	if (failure == NULL)
		failure = reason;
	if (handle == NULL)
		return;
	curl_easy_cleanup(handle);
	redisReaderFree(reader);
	handle = NULL;
}

bool
hc_link_is_open(void)
{
	return handle != NULL;
}

const char *
hc_link_take_failure(void)
{
	const char *reason = failure;

	failure = NULL;
	return reason;
}

/* Takes the result of a transfer, and waits if that was "not yet". */
static void
check_transfer(CURLcode result, int event, TimestampTz deadline)
{
	long left = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline);
	curl_socket_t socket;

	if (result != CURLE_OK && result != CURLE_AGAIN)
		hc_link_fail(curl_easy_strerror(result));
	else if (left == 0)
		hc_link_fail(curl_easy_strerror(CURLE_OPERATION_TIMEDOUT));
	else if (result == CURLE_AGAIN)
	{
		curl_easy_getinfo(handle, CURLINFO_ACTIVESOCKET, &socket);
		WaitLatchOrSocket(MyLatch, event | WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, socket,
						  left, hc_wait_event("HotcacheFeedRedis"));
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
}

static void
send_command(const List *words, TimestampTz deadline)
{
	const char **argv = palloc(list_length(words) * sizeof(char *));
	char *command;

	for (int i = 0; i < list_length(words); i++)
		argv[i] = list_nth(words, i);

	long long len = redisFormatCommandArgv(&command, list_length(words), argv, NULL);

	if (len < 0)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
	for (size_t done = 0, sent = 0; done < len && handle != NULL; done += sent)
		check_transfer(curl_easy_send(handle, command + done, len - done, &sent),
					   WL_SOCKET_WRITEABLE, deadline);
	redisFreeCommand(command);
	pfree((void *) argv);
}

static void
receive_reply(TimestampTz deadline)
{
	char buffer[16384];
	size_t received;

	freeReplyObject(last_reply);
	last_reply = NULL;
	for (CURLcode result = CURLE_AGAIN; handle != NULL && last_reply == NULL;)
	{
		check_transfer(result, WL_SOCKET_READABLE, deadline);
		if (handle == NULL ||
			(result = curl_easy_recv(handle, buffer, sizeof(buffer), &received)) != CURLE_OK)
			continue;
		if (received == 0)
			hc_link_fail("Redis closed the connection");
		else if (redisReaderFeed(reader, buffer, received) != REDIS_OK ||
				 redisReaderGetReply(reader, (void **) &last_reply) != REDIS_OK)
			hc_link_fail("the answer is not in the Redis protocol");
	}
}

static void
exchange(const List *words)
{
	TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), hc_feed_timeout);

	send_command(words, deadline);
	receive_reply(deadline);
}

/* The reply lasts until the next command.  An error reply is a failure. */
const redisReply *
hc_link_run(const List *words)
{
	exchange(words);

	/* Only the error's code is kept: its text may repeat the arguments, such as a password. */
	if (last_reply != NULL && last_reply->type == REDIS_REPLY_ERROR)
		hc_link_fail(psprintf("Redis answered %s with %.*s", (char *) linitial(words),
							  (int) Min(strspn(last_reply->str, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"), 20),
							  last_reply->str));
	return handle != NULL ? last_reply : NULL;
}

/* A user who may not PING gets an error, which shows as well that the link is up. */
void
hc_link_ping(void)
{
	exchange(list_make1("PING"));
}

static void
log_in(const HcDestination *destination)
{
	bool has_user = destination->user != NULL && destination->user[0] != '\0';

	/* redis://secret@host is a common spelling of redis://:secret@host. */
	if (has_user && destination->password != NULL)
		hc_link_run(list_make3("AUTH", destination->user, destination->password));
	else if (has_user || destination->password != NULL)
		hc_link_run(list_make2("AUTH", has_user ? destination->user : destination->password));
	if (destination->path[1] != '\0')
		hc_link_run(list_make2("SELECT", destination->path + 1));
}

/* Does nothing if the link is open. */
void
hc_link_open(const HcDestination *destination)
{
	if (handle != NULL)
		return;

	/* The scheme only tells libcurl whether to shake hands: it sends no request. */
	handle = hc_destination_handle(psprintf("%s://%s:%s", destination->uses_tls ? "https" : "http",
											destination->host,
											destination->port ? destination->port : DEFAULT_PORT));
	if ((reader = redisReaderCreate()) == NULL)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
	curl_easy_setopt(handle, CURLOPT_CONNECT_ONLY, 1L);
	curl_easy_setopt(handle, CURLOPT_SSL_ENABLE_ALPN, 0L);

	CURLcode result = curl_easy_perform(handle);

	if (result != CURLE_OK)
		hc_link_fail(curl_easy_strerror(result));
	log_in(destination);
}
