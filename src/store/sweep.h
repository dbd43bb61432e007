/*
 * sweep.h
 *		Work that grows with the store.
 */
#ifndef HC_SWEEP_H
#define HC_SWEEP_H

#include "nodes/pg_list.h"

#include "store/store.h"

typedef bool (*HcEntryFilter)(HcEntry *entry, void *arg);

extern void hc_sweep_request(void);
extern int64 hc_sweep_longest_hold(void);
extern void hc_sweep_reset_stats(void);

extern bool hc_sweep_make_room(void);
extern int64 hc_sweep_cool(int decay);
extern void hc_sweep_expired(void);
extern void hc_sweep_copies(HcEntryFilter wanted, HcEntryVisitor visit, void *arg);

#endif
