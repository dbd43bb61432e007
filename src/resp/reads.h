/*
 * reads.h
 *		The commands that read, as the listener runs them.
 */
#ifndef HC_RESP_READS_H
#define HC_RESP_READS_H

#include "resp/commands.h"

#define HC_GETS_AT_ONCE 256

/* Consecutive GETs at the cursor of a client's input. */
typedef struct HcGets
{
	int count;
	HcArg keys[HC_GETS_AT_ONCE];
	int starts[HC_GETS_AT_ONCE + 1]; /* offsets in the input, and the end */
} HcGets;

extern void hc_run_gets(HcClient *client, const HcGets *gets);
extern void hc_command_mget(const HcCall *call);
extern void hc_command_exists(const HcCall *call);
extern void hc_command_list(const HcCall *call);

extern void hc_command_multi(const HcCall *call);
extern void hc_command_exec(const HcCall *call);
extern void hc_command_discard(const HcCall *call);
extern void hc_multi_queue(const HcCall *call);
extern void hc_multi_spoil(HcClient *client);
extern void hc_multi_discard(HcClient *client);

#endif
