/*
 * counters.h
 *		Statistics for each owner of entries.
 */
#ifndef HC_COUNTERS_H
#define HC_COUNTERS_H

#include "datatype/timestamp.h"

#include "base.h"

typedef enum HcEvent
{
	HC_HIT,
	HC_MISS,
	HC_INVALIDATED,
	HC_EVICTED_FOR_ROOM,
	HC_EVICTED_COLD,
	HC_EVICTED_EXPIRED,
	HC_EVICTED_ON_REQUEST,
} HcEvent;

#define HC_NUM_EVENTS (HC_EVICTED_ON_REQUEST + 1)

typedef struct HcCounters
{
	uint64 events[HC_NUM_KINDS][HC_NUM_EVENTS];
	uint64 bypasses[HC_NUM_KINDS][HC_NUM_BYPASSES];
} HcCounters;

extern void hc_counters_request(int owners);

extern void hc_count(int owner, HcKind kind, HcEvent event, uint64 times);
extern void hc_count_bypass(int owner, HcKind kind, HcBypass reason, uint64 times);
extern void hc_counters_publish(void);
extern void hc_counters_publish_if_due(TimestampTz now);

extern void hc_counters_add_to(HcCounters *sum, int owner);
extern void hc_counters_disown(int owner);
extern void hc_counters_reset(void);

#endif
