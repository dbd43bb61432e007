/*
 * progress.h
 *		What each process that is warming the cache has done so far.
 */
#ifndef HC_WARM_PROGRESS_H
#define HC_WARM_PROGRESS_H

#include "datatype/timestamp.h"

#define HC_UNKNOWN_KEYS (-1)

typedef struct HcProgress
{
	int pid;
	Oid role; /* this and the next two are invalid for a warm start */
	Oid database;
	Oid relid;
	TimestampTz started;
	int64 keys_total;
	int64 keys_done;
	int64 loaded;
} HcProgress;

extern void hc_progress_request(void);
extern void hc_progress_begin(Oid relid, int64 keys_total);
extern void hc_progress_update(int64 keys_done, int64 loaded);
extern void hc_progress_end(void);
extern bool hc_progress_of(int proc_number, HcProgress *progress);

#endif
