/*
 * entry.h
 *		The layout of an entry, in a header so that a hit makes no calls.
 *
 * The 24 bytes of HcEntry are followed by the variant and the expiry time, if
 * the entry has them, then by the value, which is thus aligned, and the key.
 */
#ifndef HC_ENTRY_H
#define HC_ENTRY_H

#include "utils/timestamp.h"

#include "base.h"

#define HC_MAX_OWNERS (1 << 14)
#define HC_MAX_KEY_LEN ((1 << 11) - 1)
#define HC_MAX_VALUE_LEN ((1 << 21) - 1)
#define HC_MAX_READS 3 /* also their mask in "credit" */

#define HC_ENTRY_KIND_MASK 0x07
#define HC_ENTRY_HAS_VARIANT 0x08
#define HC_ENTRY_EXPIRES 0x10
#define HC_ENTRY_LINKED 0x20   /* meaningful only under hc_lock */
#define HC_ENTRY_PADDING 0x40  /* no entry: the rest of the ring is unused */
#define HC_ENTRY_RESIDENT 0x80 /* it, or a version before it, has passed probation */

/* Only "next", "flags", "heat" and "credit" change after an entry is published. */
typedef struct HcEntry
{
	uint32 next; /* in its bucket, in 8-byte units; 0 for none */
	uint32 hash;
	uint64 tick : 50; /* right for snapshots whose horizon reaches this */
	uint64 owner : 14;
	uint32 value_len : 21;
	uint32 key_len : 11;
	uint16 heat;  /* readers add to it with no lock */
	uint8 credit; /* likewise; recent reads, and above them what policy.c notes */
	uint8 flags;
} HcEntry;

/* What an entry is found by, apart from its kind. */
typedef struct HcName
{
	int owner;
	HcKey key;
	uint64 variant; /* tells apart values of one key; 0 for none */
} HcName;

static inline uint32
hc_store_hash(int owner, uint32 key_hash)
{
	return key_hash + (uint32) owner * 0x9E3779B9U;
}

static inline HcKind
hc_entry_kind(const HcEntry *entry)
{
	return (HcKind) (entry->flags & HC_ENTRY_KIND_MASK);
}

static inline Size
hc_entry_header_size(uint8 flags)
{
	return sizeof(HcEntry) + (flags & HC_ENTRY_HAS_VARIANT ? sizeof(uint64) : 0) +
		   (flags & HC_ENTRY_EXPIRES ? sizeof(TimestampTz) : 0);
}

static inline uint64
hc_entry_variant(const HcEntry *entry)
{
	return entry->flags & HC_ENTRY_HAS_VARIANT ? *(const uint64 *) (entry + 1) : 0;
}

static inline char *
hc_entry_value(HcEntry *entry)
{
	return (char *) entry + hc_entry_header_size(entry->flags);
}

/* Zero if the entry does not expire. */
static inline TimestampTz
hc_entry_expiry(HcEntry *entry)
{
	return entry->flags & HC_ENTRY_EXPIRES ? ((TimestampTz *) hc_entry_value(entry))[-1] : 0;
}

static inline bool
hc_entry_has_expired(HcEntry *entry)
{
	return unlikely(entry->flags & HC_ENTRY_EXPIRES) &&
		   hc_entry_expiry(entry) <= GetCurrentTimestamp();
}

static inline HcName
hc_entry_name(HcEntry *entry)
{
	HcKey key = {hc_entry_value(entry) + entry->value_len, entry->key_len,
				 entry->hash - hc_store_hash(entry->owner, 0)};

	return (HcName){entry->owner, key, hc_entry_variant(entry)};
}

static inline bool
hc_entry_has_key(HcEntry *entry, const HcKey *key)
{
	const char *stored = hc_entry_value(entry) + entry->value_len;

	if (entry->key_len != key->len)
		return false;
	/* A constant length lets the compiler compare the commonest keys in place. */
	return key->len == 8 ? memcmp(stored, key->data, 8) == 0 :
						   memcmp(stored, key->data, key->len) == 0;
}

static inline Size
hc_entry_size(const HcEntry *entry)
{
	return TYPEALIGN(8, hc_entry_header_size(entry->flags) + entry->value_len + entry->key_len);
}

/* Counts one read.  A saturated entry is not written at all. */
static inline void
hc_entry_touch(HcEntry *entry)
{
	uint16 heat = HC_LOAD(entry->heat);
	uint8 credit = HC_LOAD(entry->credit);

	if (heat < PG_UINT16_MAX)
		HC_STORE(entry->heat, heat + 1);
	if ((credit & HC_MAX_READS) < HC_MAX_READS)
		HC_STORE(entry->credit, credit + 1);
}

#endif
