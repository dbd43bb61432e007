/*
 * main.c
 *		The load generator.
 *
 *		client prepared|unprepared|resp ADDRESS CONNECTIONS RATE SCRIPT STATEMENT...
 *
 * Each connection sends DEPTH requests, waits for their answers and repeats, at
 * up to RATE batches a second in all (0 for no limit).  The connections outlive
 * a run, so that a run times neither logins nor cold backends.  The client
 * prints "ready", then obeys lines on its standard input:
 *
 *		run SECONDS DEPTH	carry on through the script, around and around
 *		pass SECONDS DEPTH	play the script once from its start, time permitting
 *
 * and answers each with: requests, seconds, and the median and 99th percentile
 * of a batch's round trip in seconds.
 */
#include <err.h>
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

#include "client.h"

#define MAX_EVENTS 64

typedef struct Connection
{
	void *state;
	double sent_at;
} Connection;

typedef struct Client
{
	const Protocol *protocol;
	Script script;
	int rate;
	int epoll_fd;
	int nconnections;
	Connection *connections;
	size_t next_request;
} Client;

typedef struct Run
{
	size_t depth;
	double start;
	double deadline;
	size_t requests_left;
	size_t requests_sent;
	size_t batches_sent;
	size_t batches_done;
	size_t capacity;
	double *round_trips; /* one for each batch done */
} Run;

static double
now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double) time.tv_sec + (double) time.tv_nsec / 1e9;
}

static void
keep_to_rate(const Client *client, const Run *run)
{
	double early = run->start + (double) run->batches_sent / client->rate - now();

	if (early > 0)
		usleep((useconds_t) (early * 1e6));
}

static void
send_batch(Client *client, Run *run, Connection *connection)
{
	size_t count = run->depth;

	if (count > run->requests_left)
		count = run->requests_left;
	if (client->rate > 0)
		keep_to_rate(client, run);
	connection->sent_at = now();
	if (count == 0 || connection->sent_at > run->deadline)
		return;
	client->protocol->send(connection->state, client->next_request, (int) count);
	client->next_request += count;
	run->requests_left -= count;
	run->requests_sent += count;
	run->batches_sent++;
}

static void
finish_batch(Run *run, const Connection *connection)
{
	if (run->batches_done == run->capacity)
	{
		run->capacity = run->capacity * 2 + 4096;
		run->round_trips = resize(run->round_trips, run->capacity, sizeof(double));
	}
	run->round_trips[run->batches_done++] = now() - connection->sent_at;
}

/*
 * A server that wakes a sleeping client is charged for that, heavily so in a
 * virtual machine.  A client that pipelines stands for a busy one and polls;
 * one that sends single requests sleeps, as an application would.
 */
static void
play(Client *client, Run *run)
{
	int timeout = run->depth > 1 ? 0 : -1;

	for (int i = 0; i < client->nconnections; i++)
		send_batch(client, run, &client->connections[i]);
	while (run->batches_done < run->batches_sent)
	{
		struct epoll_event events[MAX_EVENTS];
		int nevents = epoll_wait(client->epoll_fd, events, MAX_EVENTS, timeout);

		if (nevents < 0 && errno != EINTR)
			err(1, "could not wait for replies");
		for (int i = 0; i < nevents; i++)
		{
			Connection *connection = events[i].data.ptr;

			if (!client->protocol->receive(connection->state))
				continue;
			finish_batch(run, connection);
			send_batch(client, run, connection);
		}
	}
}

static int
compare_doubles(const void *left, const void *right)
{
	double a = *(const double *) left;
	double b = *(const double *) right;

	return (a > b) - (a < b);
}

static void
report(Run *run)
{
	double elapsed = now() - run->start;

	if (run->round_trips == NULL)
		errx(1, "the run was too short for one request");
	qsort(run->round_trips, run->batches_done, sizeof(double), compare_doubles);
	printf("%zu %.9f %.9f %.9f\n", run->requests_sent, elapsed,
		   run->round_trips[run->batches_done / 2], run->round_trips[run->batches_done * 99 / 100]);
}

static void
obey(Client *client, const char *command)
{
	Run run = {.start = now(), .requests_left = SIZE_MAX};
	char *rest;

	run.deadline = run.start + strtod(command + strcspn(command, " "), &rest);
	run.depth = strtoul(rest, NULL, 10);
	if (strncmp(command, "pass", strlen("pass")) == 0)
	{
		client->next_request = 0;
		run.requests_left = client->script.nrequests;
	}
	play(client, &run);
	report(&run);
	free(run.round_trips);
}

static void
open_connections(Client *client, const char *address)
{
	client->epoll_fd = epoll_create1(0);
	client->connections = resize(NULL, client->nconnections, sizeof(Connection));
	for (int i = 0; i < client->nconnections; i++)
	{
		struct epoll_event event = {.events = EPOLLIN, .data.ptr = &client->connections[i]};
		int fd;

		client->connections[i].state = client->protocol->open(address, &client->script, &fd);
		if (epoll_ctl(client->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0)
			err(1, "could not watch a connection");
	}
}

static const Protocol *
find_protocol(const char *name)
{
	if (strcmp(name, "prepared") == 0)
		return &prepared_protocol;
	if (strcmp(name, "unprepared") == 0)
		return &unprepared_protocol;
	if (strcmp(name, "resp") == 0)
		return &resp_protocol;
	errx(2, "unknown protocol \"%s\"", name);
}

int
main(int argc, char **argv)
{
	static Client client;
	char command[64];

	if (argc < 7)
		errx(2, "usage: client PROTOCOL ADDRESS CONNECTIONS RATE SCRIPT STATEMENT...");
	client.protocol = find_protocol(argv[1]);
	client.nconnections = (int) strtol(argv[3], NULL, 10);
	client.rate = (int) strtol(argv[4], NULL, 10);
	client.script = read_script(argv[5], argc - 6, argv + 6);
	open_connections(&client, argv[2]);

	setlinebuf(stdout);
	puts("ready");
	while (fgets(command, sizeof(command), stdin) != NULL)
		obey(&client, command);
	return 0;
}
