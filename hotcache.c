/*
 * hotcache.c
 *		Start-up: settings, shared memory and hooks.  src/README.md is the map.
 *
 * Loaded without shared_preload_libraries, the library has no cache: reads go
 * to the table and the trigger does nothing.
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/guc.h"

#include "commit/clock.h"
#include "commit/commit.h"
#include "commit/fence.h"
#include "commit/prepared.h"
#include "commit/slot.h"
#include "feed/feed.h"
#include "feed/queue.h"
#include "list/list.h"
#include "region.h"
#include "resp/resp.h"
#include "settings.h"
#include "sql/dependency.h"
#include "sql/parameters.h"
#include "standby.h"
#include "variant.h"
#include "warm/start.h"
#include "worker.h"

PG_MODULE_MAGIC;

extern PGDLLEXPORT void _PG_init(void); /* NOLINT: the server chose the name */

static shmem_request_hook_type next_request_hook;
static shmem_startup_hook_type next_startup_hook;

static void
request_shared_memory(void)
{
	if (next_request_hook != NULL)
		next_request_hook();
	hc_clock_request();
	hc_fence_request();
	hc_prepared_request();
	hc_list_request();
	hc_variant_request();
	hc_warm_request();
	hc_queue_request();

	/* The store takes all that is left. */
	hc_store_request(hc_slot_request());
	hc_region_request();
}

static void
attach_shared_memory(void)
{
	if (next_startup_hook != NULL)
		next_startup_hook();
	hc_region_attach();
}

void
_PG_init(void)
{
	hc_preloaded = process_shared_preload_libraries_in_progress;
	hc_settings_define();
	hc_table_init();
	hc_dependency_init();
	hc_parameters_init();
	if (!hc_preloaded)
		return;

	hc_commit_init();
	hc_standby_init();
	hc_worker_register();
	hc_resp_init();
	hc_feed_init();
	MarkGUCPrefixReserved("hotcache");

	next_request_hook = shmem_request_hook;
	shmem_request_hook = request_shared_memory;
	next_startup_hook = shmem_startup_hook;
	shmem_startup_hook = attach_shared_memory;
}
