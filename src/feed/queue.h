/*
 * queue.h
 *		A bounded queue that commits append to and any number of processes follow.
 */
#ifndef HC_FEED_QUEUE_H
#define HC_FEED_QUEUE_H

#include "datatype/timestamp.h"
#include "lib/stringinfo.h"

#include "base.h"

/* Call from _PG_init.  If nothing does, there is no queue and commits pay nothing for it. */
extern void hc_queue_want(void);
extern void hc_queue_request(void);

/* For writers.  Only appending needs hc_lock. */
extern bool hc_queue_is_followed(Oid database);
extern int hc_queue_max_item(void);
extern void hc_queue_append(Oid database, HcBytes item);
extern void hc_queue_wake(void);

/*
 * For followers.  A process has one cursor, and hears of its own database.  It
 * hears of every commit that becomes visible after hc_queue_follow returns, and
 * its latch is set for each.  Following is an error on a standby.
 */
extern void hc_queue_follow(void);
extern void hc_queue_unfollow(void);
extern bool hc_queue_is_pending(void);
extern bool hc_queue_take(StringInfo items, TimestampTz *oldest);

#endif
