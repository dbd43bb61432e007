/*
 * pool.h
 *		A listener's readers, and the jobs that wait for them.
 */
#ifndef HC_RESP_POOL_H
#define HC_RESP_POOL_H

#include "resp/client.h"
#include "resp/job.h"

/* Gets the outcome of a job, in its client's turn. */
typedef void (*HcJobCallback)(HcClient *client, const HcOutcome *outcome, HcArg replies,
							  void *context);

extern void hc_pool_start(void);
extern void *hc_pool_submit(HcClient *client, Oid role, HcArg requests, HcJobCallback callback,
							Size context_size);
extern void hc_pool_finish(HcClient *client);
extern void hc_pool_abandon(HcClient *client);
extern void hc_pool_collect(void);
extern void hc_pool_sweep(void);

#endif
