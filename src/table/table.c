/*
 * table.c
 *		This process's cache of table descriptions.
 *
 * A description is never changed or freed by an invalidation, only marked, so
 * callers may keep using one across anything until their transaction ends.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_namespace.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rls.h"
#include "utils/syscache.h"

#include "compat.h"
#include "settings.h"
#include "table/table.h"

typedef struct Described
{
	Oid relid;
	char status;
	HcTable *table;
} Described;

#define SH_PREFIX described
#define SH_ELEMENT_TYPE Described
#define SH_KEY_TYPE Oid
#define SH_KEY relid
#define SH_HASH_KEY(set, key) murmurhash32(key)
#define SH_EQUAL(set, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

uint64 hc_catalog_epoch = 1;

static described_hash *tables;
static bool any_invalid;
static bool any_partitioned;

void
hc_table_invalidate(HcTable *table)
{
	table->valid = false;
	any_invalid = true;
}

/* InvalidOid stands for every table. */
static void
relation_changed(Datum arg, Oid relid)
{
	described_iterator iterator;
	Described *described;

	hc_catalog_epoch++;
	if (OidIsValid(relid) && !any_partitioned)
	{
		if ((described = described_lookup(tables, relid)) != NULL)
			hc_table_invalidate(described->table);
		return;
	}
	described_start_iterate(tables, &iterator);
	while ((described = described_iterate(tables, &iterator)) != NULL)
		if (!OidIsValid(relid) || list_member_oid(described->table->members, relid))
			hc_table_invalidate(described->table);
}

static void
catalog_changed(Datum affects_tables, int cache, uint32 hash)
{
	if (DatumGetBool(affects_tables))
		relation_changed(0, InvalidOid);
	else
		hc_catalog_epoch++;
}

void
hc_table_init(void)
{
	static const int about_tables[] = {AUTHOID, AUTHMEMROLEMEM, CASTSOURCETARGET, DATABASEOID,
									   ENUMOID, NAMESPACEOID,	OPEROID};
	static const int about_queries[] = {COLLOID, PROCOID, TYPEOID};

	tables = described_create(TopMemoryContext, 16, NULL);
	CacheRegisterRelcacheCallback(relation_changed, 0);
	for (int i = 0; i < lengthof(about_tables); i++)
		CacheRegisterSyscacheCallback(about_tables[i], catalog_changed, BoolGetDatum(true));
	for (int i = 0; i < lengthof(about_queries); i++)
		CacheRegisterSyscacheCallback(about_queries[i], catalog_changed, BoolGetDatum(false));
}

static void
retire_invalid(void)
{
	described_iterator iterator;
	Described *described;

	if (!any_invalid)
		return;
	described_start_iterate(tables, &iterator);
	while ((described = described_iterate(tables, &iterator)) != NULL)
		if (!described->table->valid)
		{
			MemoryContextSetParent(described->table->context, TopTransactionContext);
			described_delete_item(tables, described);
		}
	any_invalid = false;
}

/* The valid description, if there is one.  It needs no transaction. */
HcTable *
hc_table_peek(Oid relid)
{
	Described *described = described_lookup(tables, relid);

	return described != NULL && described->table->valid ? described->table : NULL;
}

static HcTable *
describe(Oid relid)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "hotcache table", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	HcTable *table = palloc0(sizeof(HcTable));
	uint64 epoch = hc_catalog_epoch;
	bool found;

	*table = (HcTable){.relid = relid, .valid = true, .context = context};
	hc_table_describe(table);
	MemoryContextSwitchTo(caller);

	retire_invalid();
	described_insert(tables, relid, &found)->table = table;
	MemoryContextSetParent(context, CacheMemoryContext);
	any_partitioned |= table->partitioned;
	if (epoch != hc_catalog_epoch)
		hc_table_invalidate(table);
	return table;
}

/*
 * The result is not valid if a catalog changed while it was being made.  What
 * the caller's lock protects, such as the columns, is right even then.
 */
HcTable *
hc_table_get(Oid relid)
{
	HcTable *table = hc_table_peek(relid);

	return likely(table != NULL) ? table : describe(relid);
}

Oid
hc_table_of_rowtype(Oid type)
{
	static struct
	{
		Oid type;
		Oid relid;
		uint64 epoch;
	} last;

	if (likely(last.type == type && last.epoch == hc_catalog_epoch))
		return last.relid;

	Oid relid = get_typ_typrelid(type);

	if (!OidIsValid(relid))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("type %s is not the row type of a table", format_type_be(type)),
				errhint("Name the table as NULL::my_table."));
	last.type = type;
	last.relid = relid;
	last.epoch = hc_catalog_epoch;
	return relid;
}

void
hc_table_require_key(const HcTable *table)
{
	if (unlikely(table->key.count == 0))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table %s has no primary key", table->name),
				errhint("Add one with ALTER TABLE ... ADD PRIMARY KEY."));
}

/* May the role read every column of every row?  This needs no lock. */
bool
hc_relation_readable(Oid relid, Oid schema, Oid role)
{
	return pg_class_aclcheck(relid, role, ACL_SELECT) == ACLCHECK_OK &&
		   hc_schema_aclcheck(schema, role, ACL_USAGE) == ACLCHECK_OK &&
		   check_enable_rls(relid, role, true) != RLS_ENABLED;
}

/* The same, remembered. */
bool
hc_table_readable(HcTable *table, Oid role)
{
	if (likely(table->readable_by == role) || HC_FAULT(PRIVILEGES))
		return true;
	if (!hc_relation_readable(table->relid, table->schema, role))
		return false;

	/* A foreign key's own queries are let past FORCE ROW LEVEL SECURITY; later ones are not. */
	if (!InNoForceRLSOperation())
		table->readable_by = role;
	return true;
}
