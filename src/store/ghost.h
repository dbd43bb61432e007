/*
 * ghost.h
 *		Memory of entries that were evicted for room.
 */
#ifndef HC_GHOST_H
#define HC_GHOST_H

extern void hc_ghost_request(void);
extern uint64 hc_ghost_hits(void);

/* These need hc_lock. */
extern void hc_ghost_remember(uint32 hash, Size size, bool from_probation);
extern bool hc_ghost_recall(uint32 hash);
extern void hc_ghost_reset_hits(void);

#endif
