/*
 * store.h
 *		A hash table of byte strings in shared memory.  It knows nothing of tables.
 *
 * Entries belong to numbered owners.  Finding needs a read section (epoch.h)
 * or hc_lock; everything else needs hc_lock, and neither allocates nor fails.
 */
#ifndef HC_STORE_H
#define HC_STORE_H

#include "store/counters.h"
#include "store/entry.h"
#include "store/epoch.h"

typedef struct HcIndex
{
	char *base; /* what the links of entries count from */
	uint32 *buckets;
	uint32 bucket_count;
} HcIndex;

typedef struct HcUsage
{
	uint64 entries;
	uint64 bytes;
} HcUsage;

typedef enum HcStanding
{
	HC_ON_PROBATION, /* in the probation ring */
	HC_GUEST,		 /* still on probation, in spare room of the main ring */
	HC_RESIDENT,	 /* past probation, in either ring */
} HcStanding;

#define HC_NUM_STANDINGS (HC_RESIDENT + 1)

typedef void (*HcEntryVisitor)(HcEntry *entry, void *arg);

extern HcIndex hc_index;

static inline uint32 *
hc_store_bucket(uint32 hash)
{
	return &hc_index.buckets[((uint64) hash * hc_index.bucket_count) >> 32];
}

static inline HcEntry *
hc_store_follow(const uint32 *link)
{
	uint32 offset = HC_LOAD(*link);

	return offset == 0 ? NULL : (HcEntry *) (hc_index.base + (Size) offset * 8);
}

/* The first entry from "link" on with this owner and key hash, and one of these kinds. */
static inline HcEntry *
hc_store_match(const uint32 *link, int owner, uint32 key_hash, uint32 kinds)
{
	uint32 hash = hc_store_hash(owner, key_hash);
	HcEntry *entry;

	for (; (entry = hc_store_follow(link)) != NULL; link = &entry->next)
		if (entry->hash == hash && entry->owner == owner &&
			(kinds & HC_KIND_BIT(hc_entry_kind(entry))))
			break;
	return entry;
}

/* The body may remove "entry", but not add any. */
/* NOLINTBEGIN(bugprone-macro-parentheses): it declares "entry" */
#define hc_store_foreach(entry, owner, key_hash, kinds) \
	for (HcEntry *entry = hc_store_match(hc_store_bucket(hc_store_hash(owner, key_hash)), owner, \
										 key_hash, kinds); \
		 entry != NULL; entry = hc_store_match(&(entry)->next, owner, key_hash, kinds))
/* NOLINTEND(bugprone-macro-parentheses) */

/* The result may be flushed or expired: that is for the caller to check. */
static inline HcEntry *
hc_store_find(const HcName *name, uint32 kinds)
{
	hc_store_foreach(entry, name->owner, name->key.hash, kinds)
	{
		if (hc_entry_variant(entry) == name->variant && hc_entry_has_key(entry, &name->key))
			return entry;
	}
	return NULL;
}

extern void hc_store_request(int owners);
extern void hc_store_reset_stats(void);
extern int hc_store_max_value_len(void);

extern HcEntry *hc_store_reserve(const HcName *name, HcKind kind, HcTick tick, int value_len,
								 TimestampTz expiry);
extern void hc_store_publish(HcEntry *entry);
extern HcEntry *hc_store_put(const HcName *name, HcKind kind, HcTick tick, HcBytes value,
							 TimestampTz expiry);
extern void hc_store_inherit_from_row(HcEntry *heir);
extern void hc_store_remove(HcEntry *entry, HcEvent cause);
extern void hc_store_remove_row(int owner, uint32 key_hash, HcTick before, HcEvent cause);
extern void hc_store_flush(int owner, HcTick floor, HcEvent cause);

extern HcTick hc_store_floor(int owner);
extern HcUsage hc_store_usage(int owner);
extern HcUsage hc_store_usage_of_kind(int owner, HcKind kind);
extern bool hc_store_has_spare(Size bytes);
extern bool hc_store_scan(uint32 *cursor, HcEntryVisitor visit, void *arg);
extern bool hc_store_take_due_expiry(TimestampTz now);
extern void hc_store_note_expiry(TimestampTz expiry);

/* For arena.c and policy.c. */
extern bool hc_store_is_live(const HcEntry *entry);
extern void hc_store_move(HcEntry *entry, HcEntry *destination, int credit, bool resident);
extern HcStanding hc_entry_standing(const HcEntry *entry);
extern Size hc_store_bytes_of(HcStanding standing);

#endif
