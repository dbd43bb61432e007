/*
 * delivery.c
 *		Sends a long result to the client in one piece.
 *
 * The server writes to its socket 8 kB at a time, and for a long cached value
 * those writes are most of the cost.  It enlarges its buffer, for good, when a
 * message is queued without blocking.  So one long row is queued that way.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "libpq/libpq.h"
#include "tcop/tcopprot.h"

#include "sql/delivery.h"

#define INITIAL_BUFFER 8192

/* What a session's buffer may grow to, about. */
#define LONGEST_MESSAGE ((Size) 1024 * 1024)

static Size longest_queued = INITIAL_BUFFER;
static const PQcommMethods *server_methods;
static PQcommMethods our_methods;

/* Stands in for the server's method for one message, whatever that turns out to be. */
static int
put_next_message(char type, const char *data, size_t len)
{
	PqCommMethods = server_methods;
	if (len <= longest_queued || len > LONGEST_MESSAGE)
		return pq_putmessage(type, data, len);
	longest_queued = len;
	pq_putmessage_noblock(type, data, len);
	return 0;
}

/* Call with the size of a value that is about to be returned. */
void
hc_delivery_expect(Size result_bytes)
{
	if (likely(result_bytes <= longest_queued) || result_bytes > LONGEST_MESSAGE ||
		whereToSendOutput != DestRemote || IsParallelWorker() || PqCommMethods == &our_methods)
		return;
	server_methods = PqCommMethods;
	our_methods = *server_methods;
	our_methods.putmessage = put_next_message;
	PqCommMethods = &our_methods;
}
