/*
 * resp.c
 *		The Redis-protocol port: its settings, and what its workers share.
 *
 * Each listener runs an event loop, in which it answers hits.  Whatever may
 * wait goes to readers that the listener starts.  README.md has the map.
 */
#include "postgres.h"

#include <limits.h>

#include "port/atomics.h"
#include "utils/guc.h"
#include "utils/varlena.h"

#include "background.h"
#include "feed/queue.h"
#include "region.h"
#include "resp/resp.h"
#include "resp/tls.h"

#define MAX_LISTENERS 64

typedef struct RespShared
{
	pg_atomic_uint32 port_is_claimed;
	pg_atomic_uint32 clients[MAX_LISTENERS]; /* each written by its listener */
} RespShared;

int hc_resp_port = 0;
char *hc_resp_listen_addresses;
char *hc_resp_database;
char *hc_resp_roles;
int hc_resp_workers = 1;
int hc_resp_readers = 3;
int hc_resp_max_clients = 10000;
int hc_resp_max_reply = 64 * 1024;
int hc_resp_idle_timeout = 3600;
int hc_resp_read_timeout = 30000;
bool hc_resp_require_tls = false;

static RespShared *shared;

static bool
check_list(char **value, void **extra, GucSource source)
{
	char *copy = pstrdup(*value);
	List *items;
	bool valid = SplitGUCList(copy, ',', &items);

	if (!valid)
		GUC_check_errdetail("List syntax is invalid.");
	list_free(items);
	pfree(copy);
	return valid;
}

static void
define_startup_settings(void)
{
	DefineCustomIntVariable("hotcache.resp_port", "TCP port that serves the Redis protocol.",
							"Zero turns it off.", &hc_resp_port, hc_resp_port, 0, 65535,
							PGC_POSTMASTER, 0, NULL, NULL, NULL);
	DefineCustomStringVariable("hotcache.resp_listen_addresses",
							   "Host names or addresses on which the Redis port listens.", NULL,
							   &hc_resp_listen_addresses, "localhost", PGC_POSTMASTER,
							   GUC_LIST_INPUT, check_list, NULL, NULL);
	DefineCustomStringVariable("hotcache.resp_database", "Database that the Redis port reads.",
							   NULL, &hc_resp_database, "postgres", PGC_POSTMASTER, 0, NULL, NULL,
							   NULL);
	DefineCustomIntVariable(
		"hotcache.resp_workers", "Number of processes that listen on the Redis port.", NULL,
		&hc_resp_workers, hc_resp_workers, 1, MAX_LISTENERS, PGC_POSTMASTER, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("hotcache.resp_readers",
							"Most processes that read tables for each listener of the Redis port.",
							NULL, &hc_resp_readers, hc_resp_readers, 1, HC_RESP_MAX_READERS,
							PGC_POSTMASTER, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("hotcache.resp_max_clients", "Most connections to the Redis port.",
							NULL, &hc_resp_max_clients, hc_resp_max_clients, 1, 1000000,
							PGC_POSTMASTER, 0, NULL, NULL, NULL);
}

static void
define_reloadable_settings(void)
{
	DefineCustomStringVariable("hotcache.resp_roles", "Roles that may log in to the Redis port.",
							   NULL, &hc_resp_roles, "", PGC_SIGHUP, GUC_LIST_INPUT, check_list,
							   NULL, NULL);
	DefineCustomBoolVariable(
		"hotcache.resp_require_tls", "Requires TLS of loopback clients of the Redis port too.",
		NULL, &hc_resp_require_tls, hc_resp_require_tls, PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("hotcache.resp_max_reply", "Largest reply of the Redis port.", NULL,
							&hc_resp_max_reply, hc_resp_max_reply, 64, 512 * 1024, PGC_SIGHUP,
							GUC_UNIT_KB, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"hotcache.resp_idle_timeout", "Time after which the Redis port closes an idle connection.",
		"Zero turns the limit off.", &hc_resp_idle_timeout, hc_resp_idle_timeout, 0, INT_MAX / 1000,
		PGC_SIGHUP, GUC_UNIT_S, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"hotcache.resp_read_timeout",
		"Longest time that a command of the Redis port may take to read tables.", NULL,
		&hc_resp_read_timeout, hc_resp_read_timeout, 1, INT_MAX, PGC_SIGHUP, GUC_UNIT_MS, NULL,
		NULL, NULL);
}

static void
attach_shared(void *memory, bool fresh)
{
	shared = memory;
	if (!fresh)
		return;
	pg_atomic_init_u32(&shared->port_is_claimed, false);
	for (int i = 0; i < MAX_LISTENERS; i++)
		pg_atomic_init_u32(&shared->clients[i], 0);
}

/* Call while preloading. */
void
hc_resp_init(void)
{
	define_startup_settings();
	define_reloadable_settings();
	if (hc_resp_port == 0)
		return;

	hc_region_add(sizeof(RespShared), attach_shared);
	hc_queue_want();
	hc_tls_init();
	for (int i = 0; i < hc_resp_workers; i++)
	{
		BackgroundWorker worker =
			hc_background_worker("hotcache resp listener", "hc_resp_listener_main", 1);

		worker.bgw_main_arg = Int32GetDatum(i);
		RegisterBackgroundWorker(&worker);
	}
}

/* Has a listener of this server found the port free? */
bool
hc_resp_port_is_claimed(void)
{
	return pg_atomic_read_u32(&shared->port_is_claimed);
}

void
hc_resp_claim_port(void)
{
	pg_atomic_write_u32(&shared->port_is_claimed, true);
}

void
hc_resp_report_clients(int listener, int count)
{
	pg_atomic_write_u32(&shared->clients[listener], count);
}

int
hc_resp_count_clients(void)
{
	int count = 0;

	for (int i = 0; i < hc_resp_workers; i++)
		count += (int) pg_atomic_read_u32(&shared->clients[i]);
	return count;
}
