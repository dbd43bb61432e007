/*
 * variant.c
 *		Short names for everything that a derived value depends on.
 *
 * A variant is 64 bits of a SHA-256 with a secret salt, so that no user can
 * search for settings whose values would be served to somebody else.
 */
#include "postgres.h"

#include "access/gin.h"
#include "catalog/namespace.h"
#include "common/cryptohash.h"
#include "common/sha2.h"
#include "miscadmin.h"
#include "utils/bytea.h"
#include "utils/float.h"

#include "region.h"
#include "settings.h"
#include "variant.h"

#define SALT_LEN 16

static uint8 *salt;

static void
attach(void *memory, bool fresh)
{
	salt = memory;
	if (fresh && !pg_strong_random(salt, SALT_LEN))
		ereport(FATAL, errcode(ERRCODE_INTERNAL_ERROR), errmsg("could not generate a random salt"));
}

void
hc_variant_request(void)
{
	hc_region_add(SALT_LEN, attach);
}

/* Never 0. */
uint64
hc_variant_of(const StringInfoData *description)
{
	uint64 digest[PG_SHA256_DIGEST_LENGTH / sizeof(uint64)];

	if (!hc_preloaded)
		return 1;

	pg_cryptohash_ctx *hash = pg_cryptohash_create(PG_SHA256);

	if (pg_cryptohash_init(hash) < 0 || pg_cryptohash_update(hash, salt, SALT_LEN) < 0 ||
		pg_cryptohash_update(hash, (uint8 *) description->data, description->len) < 0 ||
		pg_cryptohash_final(hash, (uint8 *) digest, sizeof(digest)) < 0)
		elog(ERROR, "could not compute a digest: %s", pg_cryptohash_error(hash));
	pg_cryptohash_free(hash);
	return Max(digest[0], 1);
}

/*
 * Appends what a user's IMMUTABLE code may still depend on: the role, the resolved
 * search path, the settings of output functions that are marked IMMUTABLE, and
 * the one that lets an index scan drop rows.
 */
void
hc_describe_caller(StringInfo description)
{
	Oid role = GetUserId();
	List *path = fetch_search_path(true);
	int length = list_length(path);
	ListCell *cell;

	hc_append_value(description, role);
	hc_append_value(description, extra_float_digits);
	hc_append_value(description, bytea_output);
	hc_append_value(description, GinFuzzySearchLimit);
	hc_append_value(description, length);
	foreach(cell, path)
		hc_append_value(description, lfirst_oid(cell));
	list_free(path);
}
