/*
 * store.c
 *		The index of the store, and the accounts of its owners.
 *
 * Buckets are chains that readers walk with no lock.  So a published entry is
 * never rewritten: a new version takes its place in the chain with one store,
 * and an unlinked entry keeps its own link for whoever still stands on it.
 *
 * A flush only raises the owner's floor.  Entries below it are dead, and leave
 * the index when the arena reaches them.
 */
#include "postgres.h"

#include "region.h"
#include "store/arena.h"
#include "store/policy.h"
#include "store/ghost.h"
#include "store/store.h"
#include "store/sweep.h"

#define BYTES_PER_BUCKET 256
#define BUCKETS_PER_SCAN 256

/* Keys crafted to collide push each other out, and so cannot slow lookups. */
#define MAX_CHAIN 96

typedef struct Owner
{
	HcTick floor;	  /* read with no lock */
	char padding[56]; /* hits must not share a cache line with what fills write */
	uint64 bytes_of[HC_NUM_STANDINGS];
	uint64 bytes[HC_NUM_KINDS];
	uint32 entries[HC_NUM_KINDS];
} pg_attribute_aligned(64) Owner;

typedef struct Store
{
	uint64 bytes_of[HC_NUM_STANDINGS]; /* of live entries */
	TimestampTz first_expiry;		   /* no entry expires earlier; 0 if none does */
	Owner owners[FLEXIBLE_ARRAY_MEMBER];
} Store;

HcIndex hc_index;

static Store *store;

static void
attach_store(void *memory, bool fresh)
{
	store = memory;
}

static void
attach_buckets(void *memory, bool fresh)
{
	/* The arena follows the buckets, so no entry has the offset 0. */
	hc_index.base = memory;
	hc_index.buckets = memory;
}

void
hc_store_request(int owners)
{
	hc_counters_request(owners);
	hc_epoch_request();
	hc_policy_request();
	hc_sweep_request();
	hc_region_add(offsetof(Store, owners) + owners * sizeof(Owner), attach_store);
	hc_index.bucket_count = hc_region_total() / BYTES_PER_BUCKET;
	hc_region_add(hc_index.bucket_count * sizeof(uint32), attach_buckets);
	hc_arena_request();
}

void
hc_store_reset_stats(void)
{
	hc_ghost_reset_hits();
	hc_arena_reset_stats();
	hc_sweep_reset_stats();
}

int
hc_store_max_value_len(void)
{
	return (int) Min(hc_region_total() / 16, HC_MAX_VALUE_LEN);
}

HcTick
hc_store_floor(int owner)
{
	return HC_LOAD(store->owners[owner].floor);
}

bool
hc_store_is_live(const HcEntry *entry)
{
	return entry->tick >= hc_store_floor(entry->owner);
}

HcStanding
hc_entry_standing(const HcEntry *entry)
{
	if (entry->flags & HC_ENTRY_RESIDENT)
		return HC_RESIDENT;
	return hc_arena_in_main(entry) ? HC_GUEST : HC_ON_PROBATION;
}

Size
hc_store_bytes_of(HcStanding standing)
{
	return store->bytes_of[standing];
}

/* Could entries of this many bytes be added with nothing evicted? */
bool
hc_store_has_spare(Size bytes)
{
	return hc_arena_has_spare(bytes);
}

HcUsage
hc_store_usage_of_kind(int owner, HcKind kind)
{
	return (HcUsage){store->owners[owner].entries[kind], store->owners[owner].bytes[kind]};
}

HcUsage
hc_store_usage(int owner)
{
	HcUsage usage = {0};

	for (int kind = 0; kind < HC_NUM_KINDS; kind++)
	{
		usage.entries += store->owners[owner].entries[kind];
		usage.bytes += store->owners[owner].bytes[kind];
	}
	return usage;
}

static void
account(const HcEntry *entry, int sign)
{
	Owner *owner = &store->owners[entry->owner];
	int64 bytes = sign * (int64) hc_entry_size(entry);

	if (!hc_store_is_live(entry))
		return;
	owner->entries[hc_entry_kind(entry)] += sign;
	owner->bytes[hc_entry_kind(entry)] += bytes;
	owner->bytes_of[hc_entry_standing(entry)] += bytes;
	store->bytes_of[hc_entry_standing(entry)] += bytes;
}

static uint32 *
link_to(const HcEntry *entry)
{
	uint32 *link = hc_store_bucket(entry->hash);

	while (hc_store_follow(link) != entry)
		link = &hc_store_follow(link)->next;
	return link;
}

static void
link_in(uint32 *link, HcEntry *entry, uint32 next)
{
	entry->next = next;
	entry->flags |= HC_ENTRY_LINKED;
	HC_STORE(*link, ((char *) entry - hc_index.base) / 8);
	account(entry, 1);
}

static void
mark_unlinked(HcEntry *entry)
{
	entry->flags &= ~HC_ENTRY_LINKED;
	account(entry, -1);
}

static void
replace(HcEntry *old, HcEntry *entry)
{
	link_in(link_to(old), entry, old->next);
	mark_unlinked(old);
}

void
hc_store_remove(HcEntry *entry, HcEvent cause)
{
	hc_assert_locked();
	if (hc_store_is_live(entry))
		hc_count(entry->owner, hc_entry_kind(entry), cause, 1);
	HC_STORE(*link_to(entry), entry->next);
	mark_unlinked(entry);
}

/* Removes the entries of HC_ROW_KINDS with this key hash whose tick is before the given one. */
void
hc_store_remove_row(int owner, uint32 key_hash, HcTick before, HcEvent cause)
{
	hc_store_foreach(entry, owner, key_hash, HC_ROW_KINDS)
	{
		if (entry->tick < before)
			hc_store_remove(entry, cause);
	}
}

void
hc_store_move(HcEntry *entry, HcEntry *destination, int credit, bool resident)
{
	memcpy(destination, entry, hc_entry_size(entry));
	destination->credit = credit;
	destination->flags |= resident ? HC_ENTRY_RESIDENT : 0;
	replace(entry, destination);
}

void
hc_store_note_expiry(TimestampTz expiry)
{
	hc_assert_locked();
	if (store->first_expiry == 0 || expiry < store->first_expiry)
		store->first_expiry = expiry;
}

/* True if some entry may have expired; the caller must then note the expiry of each survivor. */
bool
hc_store_take_due_expiry(TimestampTz now)
{
	hc_assert_locked();
	if (store->first_expiry == 0 || store->first_expiry > now)
		return false;
	store->first_expiry = 0;
	return true;
}

/* A row and "no such row" are two values of one name. */
static uint32
rival_kinds(HcKind kind)
{
	return kind == HC_ROW || kind == HC_ABSENT ? HC_KIND_BIT(HC_ROW) | HC_KIND_BIT(HC_ABSENT) :
												 HC_KIND_BIT(kind);
}

/*
 * Returns an entry for the caller to write the value into and then publish or
 * abandon, or NULL if it is too large or there is no room just now.  Making
 * room moves and evicts entries, so any found earlier must be found again.
 */
HcEntry *
hc_store_reserve(const HcName *name, HcKind kind, HcTick tick, int value_len, TimestampTz expiry)
{
	hc_assert_locked();
	if (name->key.len > HC_MAX_KEY_LEN || value_len > hc_store_max_value_len())
		return NULL;

	HcEntry header = {
		.hash = hc_store_hash(name->owner, name->key.hash),
		.tick = tick,
		.owner = name->owner,
		.value_len = value_len,
		.key_len = name->key.len,
		.heat = 1,
		.flags =
			kind | (name->variant ? HC_ENTRY_HAS_VARIANT : 0) | (expiry ? HC_ENTRY_EXPIRES : 0),
	};
	int credit = hc_policy_admit(&header);
	HcEntry *entry = hc_arena_allocate(hc_entry_size(&header), credit != HC_NO_CREDIT);

	if (entry == NULL)
		return NULL;
	*entry = header;
	if (credit != HC_NO_CREDIT)
	{
		entry->credit = credit;
		entry->flags |= HC_ENTRY_RESIDENT;
	}
	if (name->variant)
		*(uint64 *) (entry + 1) = name->variant;
	if (expiry)
	{
		((TimestampTz *) hc_entry_value(entry))[-1] = expiry;
		hc_store_note_expiry(expiry);
	}
	memcpy(hc_entry_value(entry) + value_len, name->key.data, name->key.len);
	return entry;
}

static void
trim_chain(uint32 *link)
{
	HcEntry *entry;

	for (int length = 1; (entry = hc_store_follow(link)) != NULL; length++, link = &entry->next)
		if (length > MAX_CHAIN)
			hc_store_remove(entry, HC_EVICTED_FOR_ROOM);
}

/* Gives a published entry the standing of one that it succeeds. */
static void
inherit(HcEntry *heir, const HcEntry *entry)
{
	HC_STORE(heir->credit, Max(heir->credit, entry->credit));
	account(heir, -1);
	heir->flags |= entry->flags & HC_ENTRY_RESIDENT;
	account(heir, 1);
}

/* Gives a row's new version the best standing of the other entries of its key. */
void
hc_store_inherit_from_row(HcEntry *heir)
{
	HcName name = hc_entry_name(heir);

	hc_assert_locked();
	hc_store_foreach(entry, name.owner, name.key.hash, HC_ROW_KINDS)
	{
		if (entry != heir && hc_store_is_live(entry) && hc_entry_has_key(entry, &name.key))
			inherit(heir, entry);
	}
}

/* An entry that takes the place of one with the same name inherits from it. */
void
hc_store_publish(HcEntry *entry)
{
	HcName name = hc_entry_name(entry);
	HcEntry *old = hc_store_find(&name, rival_kinds(hc_entry_kind(entry)));
	uint32 *bucket = hc_store_bucket(entry->hash);

	hc_assert_locked();
	if (old == NULL)
	{
		link_in(bucket, entry, *bucket);
		trim_chain(bucket);
		return;
	}
	replace(old, entry);
	if (hc_store_is_live(old))
	{
		HC_STORE(entry->heat, old->heat);
		inherit(entry, old);
	}
}

HcEntry *
hc_store_put(const HcName *name, HcKind kind, HcTick tick, HcBytes value, TimestampTz expiry)
{
	HcEntry *entry = hc_store_reserve(name, kind, tick, value.len, expiry);

	if (entry == NULL)
		return NULL;
	if (value.len > 0)
		memcpy(hc_entry_value(entry), value.data, value.len);
	hc_store_publish(entry);
	return entry;
}

/* Ends every entry of the owner, in constant time.  The floor must be above all their ticks. */
void
hc_store_flush(int owner, HcTick floor, HcEvent cause)
{
	Owner *flushed = &store->owners[owner];

	hc_assert_locked();
	for (int kind = 0; kind < HC_NUM_KINDS; kind++)
	{
		hc_count(owner, kind, cause, flushed->entries[kind]);
		flushed->entries[kind] = 0;
		flushed->bytes[kind] = 0;
	}
	for (int standing = 0; standing < HC_NUM_STANDINGS; standing++)
	{
		store->bytes_of[standing] -= flushed->bytes_of[standing];
		flushed->bytes_of[standing] = 0;
	}
	HC_STORE(flushed->floor, floor);
}

/*
 * Visits the live entries of a few buckets from *cursor, which starts at 0;
 * returns false after the last.  Under hc_lock, the visitor may remove its entry.
 */
bool
hc_store_scan(uint32 *cursor, HcEntryVisitor visit, void *arg)
{
	uint32 end = Min(*cursor + BUCKETS_PER_SCAN, hc_index.bucket_count);

	for (uint32 i = *cursor; i < end; i++)
		__builtin_prefetch(hc_store_follow(&hc_index.buckets[i]));
	for (; *cursor < end; (*cursor)++)
		for (HcEntry *entry = hc_store_follow(&hc_index.buckets[*cursor]); entry;
			 entry = hc_store_follow(&entry->next))
			if (hc_store_is_live(entry))
				visit(entry, arg);
	return end < hc_index.bucket_count;
}
