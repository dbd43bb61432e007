/*
 * gate.h
 *		Decides whether a read may use the cache, and then which entries it may
 *		use and add.
 */
#ifndef HC_GATE_H
#define HC_GATE_H

#include "utils/snapshot.h"
#include "utils/timestamp.h"

#include "store/store.h"
#include "table/table.h"

typedef struct HcRead
{
	HcTable *table;
	Snapshot snapshot; /* NULL for the latest state, outside a transaction */
	HcBypass bypass;
	bool keys_may_repeat; /* SELECT could find several rows for one key */
	bool may_scan;		  /* the key's index may stand in for SQL */
	bool authorized;	  /* privileges are the caller's concern */
	bool is_inspection;	  /* it adds no heat */
	int pushed_snapshots;
	int slot;

	/* The rest is set only if there is no bypass. */
	bool has_writers; /* so a fence might matter */
	HcTick floor;
	HcTick horizon;
} HcRead;

extern void hc_read_open(HcRead *read, Oid relid);
extern void hc_read_open_authorized(HcRead *read, Oid relid);
extern void hc_read_open_for_inspection(HcRead *read, Oid relid);
extern void hc_read_catch_up(HcRead *read);
extern void hc_read_close(HcRead *read);
extern bool hc_read_open_latest(HcRead *read, HcTable *table);
extern void hc_read_open_definitions(HcRead *read);
extern void hc_read_lock_partitions(HcRead *read);
extern void hc_read_note_late_snapshot(void);
extern void hc_read_under_one_snapshot(void (*reader)(void *arg), void *arg);
extern bool hc_read_await_writers(HcRead *read);

extern bool hc_read_may_hit(const HcRead *read, HcEntry *entry);
extern bool hc_read_may_fill(const HcRead *read, uint32 key_hash, HcTick *tick);
extern TimestampTz hc_table_expiry(const HcTable *table);

extern const char *hc_table_obstacle(const HcTable *table);
extern bool hc_table_was_rewritten(const HcTable *table, Snapshot snapshot);

#endif
