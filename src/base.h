/*
 * base.h
 *		The vocabulary that every layer shares.
 */
#ifndef HC_BASE_H
#define HC_BASE_H

/* A reading of the shared clock, which advances at each commit and flush. */
typedef uint64 HcTick;

typedef struct HcBytes
{
	const char *data;
	int len;
} HcBytes;

static inline bool
hc_bytes_equal(HcBytes a, HcBytes b)
{
	return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}

/* Equal keys have equal hashes, but may be spelled with different bytes. */
typedef struct HcKey
{
	const char *data;
	int len;
	uint32 hash;
} HcKey;

typedef enum HcKind
{
	HC_ROW,
	HC_JSON,
	HC_ABSENT,
	HC_COMPUTED,
	HC_LIST,
	HC_QUERY,
} HcKind;

#define HC_NUM_KINDS (HC_QUERY + 1)
#define HC_KIND_BIT(kind) (1U << (kind))

/* The kinds that are found by a row's key, and end when the row changes. */
#define HC_ROW_KINDS \
	(HC_KIND_BIT(HC_ROW) | HC_KIND_BIT(HC_JSON) | HC_KIND_BIT(HC_ABSENT) | HC_KIND_BIT(HC_COMPUTED))

/* Why a read went to the table without asking the cache. */
typedef enum HcBypass
{
	HC_BYPASS_NONE,
	HC_BYPASS_DISABLED,
	HC_BYPASS_TABLE,
	HC_BYPASS_PRIVILEGES,
	HC_BYPASS_SERIALIZABLE,
	HC_BYPASS_OWN_WRITES,
	HC_BYPASS_OLD_SNAPSHOT,
	HC_BYPASS_FLUSHING,
	HC_BYPASS_PREPARED,
	HC_BYPASS_RECOVERY,
	HC_BYPASS_NO_SLOT,
	HC_BYPASS_KEY_TYPE,
	HC_BYPASS_DEEP_PAGE,
	HC_BYPASS_QUERY,
} HcBypass;

#define HC_NUM_BYPASSES (HC_BYPASS_QUERY + 1)

/* The most keys in a batch, and rows in a page. */
#define HC_MAX_BATCH 1000000

/* One load or store of a shared field that others change without our lock. */
#define HC_LOAD(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)
#define HC_STORE(field, value) __atomic_store_n(&(field), (value), __ATOMIC_RELEASE)

#endif
