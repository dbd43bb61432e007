/*
 * worker.h
 *		The background worker that looks after the store.
 */
#ifndef HC_WORKER_H
#define HC_WORKER_H

#include "datatype/timestamp.h"

typedef struct HcWorkerStatus
{
	int pid;				  /* 0 while it is down */
	TimestampTz last_refresh; /* 0 before the first */
} HcWorkerStatus;

extern void hc_worker_register(void);
extern HcWorkerStatus hc_worker_status(void);
extern int64 hc_refresh(void);

extern PGDLLEXPORT void hc_worker_main(Datum arg);

#endif
