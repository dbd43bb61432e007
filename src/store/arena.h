/*
 * arena.h
 *		The memory of entries.
 */
#ifndef HC_ARENA_H
#define HC_ARENA_H

#include "storage/latch.h"

#include "store/entry.h"

extern void hc_arena_request(void);
extern bool hc_arena_in_main(const HcEntry *entry);
extern void hc_arena_prefetch(void);
extern uint64 hc_arena_evicting_fills(void);

/* These need hc_lock. */
extern HcEntry *hc_arena_allocate(Size size, bool proven);
extern bool hc_arena_has_spare(Size size);
extern bool hc_arena_keep_ready(void);
extern void hc_arena_set_keeper(Latch *latch);
extern void hc_arena_reset_stats(void);

#endif
