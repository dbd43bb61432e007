/*
 * redis_link.h
 *		The feed worker's connection to Redis.
 *
 * The first failure closes the link.  Commands then do nothing and give NULL,
 * until hc_link_take_failure has been called.
 */
#ifndef HC_FEED_REDIS_LINK_H
#define HC_FEED_REDIS_LINK_H

#include <hiredis/hiredis.h>

#include "feed/destination.h"

extern void hc_link_open(const HcDestination *destination);
extern bool hc_link_is_open(void);
extern const redisReply *hc_link_run(const List *words);
extern void hc_link_ping(void);
extern void hc_link_fail(const char *reason);
extern const char *hc_link_take_failure(void);

#endif
