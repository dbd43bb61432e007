/*
 * ghost.h
 *		Memory of entries that were evicted for room.
 */
#ifndef HC_GHOST_H
#define HC_GHOST_H

#include "store/entry.h"

typedef struct HcGhost
{
	int origin; /* 0 to 3, as it was given */
	double age; /* the bytes evicted since, as a share of the store: below 1 */
} HcGhost;

extern void hc_ghost_request(void);
extern uint64 hc_ghost_hits(void);

/* These need hc_lock. */
extern void hc_ghost_remember(const HcEntry *entry, int origin);
extern bool hc_ghost_recall(const HcEntry *entry, HcGhost *ghost);
extern void hc_ghost_reset_hits(void);

#endif
