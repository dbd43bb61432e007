/*
 * slot.h
 *		The shared state of each table that somebody has read.
 */
#ifndef HC_SLOT_H
#define HC_SLOT_H

#include "store/counters.h"

/* A slot's number is also its owner number in the store. */
#define HC_NO_SLOT 0

#define HC_MAX_LIST_SHAPES 16

/* All the lists of one index that have the same number of filter values. */
typedef struct HcListShape
{
	Oid index;
	Oid link; /* foreign key whose columns the items carry too, if any */
	int32 filter_count;
} HcListShape;

/* The shapes that writers must keep up to date. */
typedef struct HcListShapes
{
	uint64 version;
	int count;
	HcListShape shapes[HC_MAX_LIST_SHAPES];
} HcListShapes;

extern int hc_slot_request(void);
extern int hc_slot_count(void);

/* These take no lock, or take it themselves. */
extern int hc_slot_find(Oid database, Oid relid);
extern int hc_slot_create(Oid database, Oid relid);
extern bool hc_slot_is_available(Oid database, Oid relid);
extern bool hc_slot_holds(int slot, Oid database, Oid relid);
extern Oid hc_slot_relid(int slot, Oid *database);
extern uint64 hc_slot_fingerprint(int slot);
extern bool hc_slot_is_ready(int slot, uint64 fingerprint);
extern void hc_slot_make_ready(int slot, Oid database, Oid relid, uint64 fingerprint);
extern bool hc_slot_has_writers(int slot);
extern bool hc_slot_has_flushers(int slot);
extern HcTick hc_slot_changed(int slot);
extern void hc_slots_flush(Oid database, Oid relid, HcEvent cause);

extern void hc_slot_get_shapes(int slot, HcListShapes *shapes);
extern bool hc_slot_find_shape(int slot, const HcListShape *shape, HcTick *floor);
extern void hc_slot_add_shape(int slot, const HcListShape *shape);

/* These need hc_lock. */
extern void hc_slot_count_writer(int slot, bool flushes, int change);
extern void hc_slot_make_unready(int slot);
extern void hc_slot_set_changed(int slot, HcTick tick);
extern void hc_slots_flush_at(Oid database, Oid relid, HcTick tick, HcEvent cause);
extern void hc_slot_drop_lists(int slot, HcTick tick, uint64 known_version, uint32 positions);

#endif
