/*
 * resp.c
 *		Plays requests in the Redis protocol on a raw socket.  Commands are
 *		encoded once and replies only skipped, since a client library would be
 *		slower than the servers that are being compared.
 *
 * The address is a port on loopback.  The login comes from RESP_USER and
 * RESP_PASSWORD in the environment.
 */
#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client.h"

typedef struct RespConnection
{
	int fd;
	long values_due;	  /* replies and array elements not yet begun */
	size_t bytes_to_skip; /* what is left of a string */
	size_t buffered;	  /* an unfinished header line */
	char input[256 * 1024];
} RespConnection;

/* The script on the wire, twice over so that a batch can wrap around. */
static char *wire;
static size_t *wire_offsets;
static size_t wire_requests;

static void
encode_command(FILE *out, const char *name, const Request *request)
{
	fprintf(out, "*%d\r\n$%zu\r\n%s\r\n", request->nparams + 1, strlen(name), name);
	for (int i = 0; i < request->nparams; i++)
		fprintf(out, "$%zu\r\n%s\r\n", strlen(request->params[i]), request->params[i]);
}

static FILE *
open_buffer(char **buffer, size_t *size)
{
	FILE *out = open_memstream(buffer, size);

	if (out == NULL)
		err(1, "could not allocate memory");
	return out;
}

static void
encode_script(const Script *script)
{
	size_t size;
	FILE *out = open_buffer(&wire, &size);

	wire_requests = script->nrequests;
	wire_offsets = resize(NULL, 2 * wire_requests, sizeof(size_t));
	for (size_t i = 0; i < 2 * wire_requests; i++)
	{
		const Request *request = &script->requests[i % wire_requests];

		wire_offsets[i] = ftell(out);
		encode_command(out, script->statements[request->statement], request);
	}
	fclose(out);
}

static void
send_commands(RespConnection *resp, const char *bytes, size_t size, int count)
{
	if (write(resp->fd, bytes, size) != (ssize_t) size)
		err(1, "could not send");
	resp->values_due = count;
}

static void
send_resp(void *connection, size_t first, int count)
{
	const size_t *offsets = &wire_offsets[first % wire_requests];

	if ((size_t) count > wire_requests)
		errx(1, "the script is shorter than one batch");
	send_commands(connection, wire + offsets[0], offsets[count] - offsets[0], count);
}

/* Every key that a script reads exists, so a null reply is an error too. */
static void
take_header(RespConnection *resp, const char *line, const char *newline)
{
	long length = strtol(line + 1, NULL, 10);

	if (line[0] == '-' || length < 0)
		errx(1, "the server answered %.*s", (int) (newline - line), line);
	resp->values_due--;
	if (line[0] == '*')
		resp->values_due += length;
	else if (line[0] == '$')
		resp->bytes_to_skip = length + 2;
}

/* Returns the start of what has to wait for more input. */
static const char *
skip_replies(RespConnection *resp, const char *next, const char *end)
{
	for (;;)
	{
		size_t skipped = end - next;
		const char *newline;

		if (skipped > resp->bytes_to_skip)
			skipped = resp->bytes_to_skip;
		next += skipped;
		resp->bytes_to_skip -= skipped;
		newline = memchr(next, '\n', end - next);
		if (newline == NULL)
			return next;
		take_header(resp, next, newline);
		next = newline + 1;
	}
}

static bool
receive_resp(void *connection)
{
	RespConnection *resp = connection;
	char *end = resp->input + resp->buffered;
	ssize_t received = read(resp->fd, end, sizeof(resp->input) - resp->buffered);
	const char *rest;

	if (received <= 0)
		errx(1, "the connection was lost");
	end += received;
	rest = skip_replies(resp, resp->input, end);
	resp->buffered = end - rest;
	memmove(resp->input, rest, resp->buffered);
	return resp->values_due == 0 && resp->bytes_to_skip == 0;
}

static void
log_in(RespConnection *resp)
{
	const char *login[] = {getenv("RESP_USER"), getenv("RESP_PASSWORD")};
	Request request = {.nparams = 2, .params = login};
	char *command;
	size_t size;
	FILE *out = open_buffer(&command, &size);

	if (login[0] == NULL || login[1] == NULL)
		errx(1, "RESP_USER and RESP_PASSWORD must be set");
	encode_command(out, "AUTH", &request);
	fclose(out);
	send_commands(resp, command, size, 1);
	free(command);
	while (!receive_resp(resp))
		continue;
}

static void *
open_resp(const char *port, const Script *script, int *socket_fd)
{
	RespConnection *resp = resize(NULL, 1, sizeof(RespConnection));
	struct sockaddr_in address = {.sin_family = AF_INET};
	int on = 1;

	address.sin_port = htons(strtol(port, NULL, 10));
	address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	memset(resp, 0, sizeof(RespConnection));
	resp->fd = *socket_fd = socket(AF_INET, SOCK_STREAM, 0);
	if (resp->fd < 0 || setsockopt(resp->fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) < 0 ||
		connect(resp->fd, (struct sockaddr *) &address, sizeof(address)) < 0)
		err(1, "could not connect to port %s", port);
	if (wire == NULL)
		encode_script(script);
	log_in(resp);
	return resp;
}

const Protocol resp_protocol = {open_resp, send_resp, receive_resp};
