/*
 * background.h
 *		What all of hotcache's background workers have in common.
 */
#ifndef HC_BACKGROUND_H
#define HC_BACKGROUND_H

#include "postmaster/bgworker.h"

/* One that also runs on a standby.  "restart" is in seconds, or BGW_NEVER_RESTART. */
static inline BackgroundWorker
hc_background_worker(const char *type, const char *function, int restart)
{
	BackgroundWorker worker = {
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_ConsistentState,
		.bgw_restart_time = restart,
		.bgw_library_name = "hotcache",
	};

	strlcpy(worker.bgw_name, type, BGW_MAXLEN);
	strlcpy(worker.bgw_type, type, BGW_MAXLEN);
	strlcpy(worker.bgw_function_name, function, BGW_MAXLEN);
	return worker;
}

#endif
