/*
 * arena.h
 *		The memory of entries, and the choice of which to evict.
 */
#ifndef HC_ARENA_H
#define HC_ARENA_H

#include "storage/latch.h"

#include "store/entry.h"

extern void hc_arena_request(void);
extern bool hc_arena_in_main(const HcEntry *entry);

/* These need hc_lock. */
extern HcEntry *hc_arena_allocate(Size size, bool proven);
extern bool hc_arena_keep_ready(void);
extern void hc_arena_set_keeper(Latch *latch);

#endif
