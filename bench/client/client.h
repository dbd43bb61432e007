/*
 * client.h
 *		What the load generator's loop and its two protocols share.
 */
#ifndef CLIENT_H
#define CLIENT_H

#include <stdbool.h>
#include <stddef.h>

typedef struct Request
{
	int statement; /* index into Script.statements */
	int nparams;
	const char **params;
} Request;

typedef struct Script
{
	int nstatements;
	char **statements; /* SQL texts, or names of Redis commands */
	size_t nrequests;
	Request *requests;
} Script;

/*
 * A connection has at most one batch in flight.  Every function exits on an
 * error, the server's included, so a failing request is never timed.
 */
typedef struct Protocol
{
	void *(*open)(const char *address, const Script *script, int *socket_fd);

	/* Sends count requests from first on, wrapping around the script's end. */
	void (*send)(void *connection, size_t first, int count);

	/* Called when the socket is readable; true once the batch is answered. */
	bool (*receive)(void *connection);
} Protocol;

extern const Protocol prepared_protocol;
extern const Protocol unprepared_protocol;
extern const Protocol resp_protocol;

extern void *resize(void *array, size_t count, size_t size);
extern Script read_script(const char *path, int nstatements, char **statements);

#endif /* CLIENT_H */
