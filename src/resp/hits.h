/*
 * hits.h
 *		Answers from the cache alone, in the event loop.
 */
#ifndef HC_RESP_HITS_H
#define HC_RESP_HITS_H

#include "resp/client.h"

/* Replies to the GETs before the first miss, or until the output is full; returns how many. */
extern int hc_serve_gets(HcClient *client, const HcArg *keys, int count);

/* These either reply and return true, or leave the output as it was. */
extern bool hc_serve_mget(HcClient *client, const HcArg *keys, int count);
extern bool hc_serve_exists(HcClient *client, const HcArg *keys, int count);
extern bool hc_serve_list(HcClient *client, const HcArg *argv, int argc);

#endif
