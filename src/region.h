/*
 * region.h
 *		Division of hotcache.size among the modules, and the lock they share.
 */
#ifndef HC_REGION_H
#define HC_REGION_H

#include "storage/lwlock.h"

/* Held to change anything shared, unless a field says otherwise.  Hits never take it. */
extern LWLock *hc_lock;

#define hc_assert_locked() Assert(LWLockHeldByMeInMode(hc_lock, LW_EXCLUSIVE))

/* Fresh memory is zeroed. */
typedef void (*HcRegionAttach)(void *memory, bool fresh);

extern void hc_region_add(Size size, HcRegionAttach attach);
extern Size hc_region_remaining(void);
extern Size hc_region_total(void);
extern void hc_region_request(void);
extern void hc_region_attach(void);
extern void hc_region_map(void);

#endif
