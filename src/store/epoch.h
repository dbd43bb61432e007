/*
 * epoch.h
 *		Lock-free reading of the store.
 */
#ifndef HC_EPOCH_H
#define HC_EPOCH_H

extern void hc_epoch_request(void);

/*
 * Entries found between these two calls stay readable until the second.  Do
 * nothing in between but copy: while one process lingers, memory is not
 * reused, and others soon fail to add entries.  Sections do not nest, and an
 * error ends one.
 */
extern void hc_store_enter(void);
extern void hc_store_leave(void);

extern uint64 hc_epoch_advance(void);
extern bool hc_epoch_has_passed(uint64 epoch);

#endif
