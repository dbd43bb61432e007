/*
 * loader.h
 *		The short-lived workers that reload saved keys, each in one database.
 */
#ifndef HC_WARM_LOADER_H
#define HC_WARM_LOADER_H

#include "postmaster/bgworker.h"

/* How far a reload has come.  It is the loader's while there is one, and else the worker's. */
typedef struct HcReload
{
	off_t position; /* of the next block in the file */
	int64 keys_done;
	int64 loaded;
	bool full; /* the store has no more spare memory */
	bool ended;
} HcReload;

extern HcReload *hc_reload;

extern void hc_loader_request(void);
extern BackgroundWorkerHandle *hc_loader_launch(Oid database);

extern PGDLLEXPORT void hc_loader_main(Datum database);

#endif
