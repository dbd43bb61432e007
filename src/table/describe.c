/*
 * describe.c
 *		Reads from the catalogs what a table is like, and whether it can be cached.
 *
 * Writers need this too, so it locks nothing but catalogs and runs no user code.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/xlog.h"
#include "catalog/partition.h"
#include "catalog/pg_am.h"
#include "catalog/pg_index.h"
#include "catalog/pg_inherits.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "compat.h"
#include "table/table.h"

/* The first obstacle is the one that is reported. */
static void
obstruct(HcTable *table, const char *obstacle)
{
	if (table->obstacle == NULL)
		table->obstacle = obstacle;
}

static void
obstruct_scans(HcTable *table, const char *obstacle)
{
	table->scannable = false;
	obstruct(table, obstacle);
}

static void
add_to_fingerprint(HcTable *table, uint32 value)
{
	table->fingerprint =
		hash_combine64(table->fingerprint, hash_bytes_uint32_extended(value, 0)) | 1;
}

static TransactionId
row_xmin(int cache, Oid oid, bool even_if_frozen)
{
	HeapTuple row = SearchSysCache1(cache, ObjectIdGetDatum(oid));

	if (row == NULL)
		elog(ERROR, "cache lookup failed for object %u", oid);

	TransactionId xmin = even_if_frozen ? HeapTupleHeaderGetRawXmin(row->t_data) :
										  HeapTupleHeaderGetXmin(row->t_data);

	ReleaseSysCache(row);
	return xmin;
}

/* No snapshot of this process can be older than TransactionXmin. */
static void
note_definer(HcTable *table, TransactionId xid)
{
	if (RecoveryInProgress() && TransactionIdFollowsOrEquals(xid, TransactionXmin))
		table->definers = list_append_unique_oid(table->definers, xid);
}

/* A trigger that was off for a while has a new xmin. */
static void
note_watch(HcTable *table, const HcWatch *watch)
{
	add_to_fingerprint(table, watch->xmin);
	note_definer(table, watch->xmin);
}

static void
take_key(HcTable *table, HeapTuple index_row)
{
	Form_pg_index index = (Form_pg_index) GETSTRUCT(index_row);
	Oid types[INDEX_MAX_KEYS];

	for (int i = 0; i < index->indnkeyatts; i++)
		types[i] = TupleDescAttr(table->desc, index->indkey.values[i] - 1)->atttypid;
	hc_layout_of_index(&table->key, index_row, types);
	table->key_index = index->indexrelid;
	table->key_equality = palloc(table->key.count * sizeof(FmgrInfo));
	for (int i = 0; i < table->key.count; i++)
	{
		fmgr_info(get_opcode(table->key.columns[i].equality), &table->key_equality[i]);
		add_to_fingerprint(table, table->key.columns[i].attno);
	}

	if (!index->indimmediate)
		obstruct_scans(table, "the primary key is deferrable; make it NOT DEFERRABLE");
	else if (!index->indisvalid)
		obstruct_scans(table,
					   "the primary key's index is not valid; attach an index of each partition");
	else if (!hc_layout_is_hashable(&table->key))
		obstruct(table, "a type in the primary key has no hash operator class; create one");
	else
		table->key_is_sound = true;
}

static void
describe_key(HcTable *table, Relation relation)
{
	ListCell *cell;

	foreach(cell, RelationGetIndexList(relation))
	{
		HeapTuple row = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(lfirst_oid(cell)));

		if (row == NULL)
			continue;

		Form_pg_index index = (Form_pg_index) GETSTRUCT(row);

		if (index->indisprimary && !index->indisexclusion)
			take_key(table, row);
		ReleaseSysCache(row);
	}
	if (table->key.count == 0)
		obstruct_scans(table, "the table has no primary key; add one");
}

static void
describe_columns(HcTable *table, Relation relation)
{
	table->desc = CreateTupleDescCopyConstr(RelationGetDescr(relation));
	for (int i = 0; i < table->desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(table->desc, i);

		add_to_fingerprint(table, column->atttypid);
		add_to_fingerprint(table, string_hash(NameStr(column->attname), NAMEDATALEN));
		if (column->attisdropped)
			continue;
		table->all_columns.columns = bms_add_member(table->all_columns.columns, column->attnum);
		if (hc_is_virtual_column(column))
			obstruct_scans(table, "the table has a virtual generated column; make it STORED");
	}
}

static void
describe_partition_watch(HcTable *table, Oid partition)
{
	HcWatch watch = hc_watch_inspect(partition);

	if (!OidIsValid(watch.trigger))
		obstruct(table,
				 psprintf("in partition \"%s\", %s", get_rel_name(partition), watch.problem));
	table->watch.replicate &= watch.replicate;
	note_watch(table, &watch);
}

/* Returns the member's own partitions. */
static List *
describe_member(HcTable *table, Oid relid)
{
	HeapTuple row = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	bool detaching = false;

	if (row == NULL)
		return NIL;

	FormData_pg_class class;

	memcpy(&class, GETSTRUCT(row), CLASS_TUPLE_SIZE);
	note_definer(table, HeapTupleHeaderGetXmin(row->t_data));
	ReleaseSysCache(row);

	List *children = find_inheritance_children_extended(relid, false, NoLock, &detaching, NULL);

	add_to_fingerprint(table, relid);
	add_to_fingerprint(table, class.relfilenode);
	if (class.relkind == RELKIND_PARTITIONED_TABLE)
	{
		if (detaching)
			obstruct_scans(
				table,
				"a partition is being detached; if that was interrupted, run DETACH PARTITION ... FINALIZE");
		return children;
	}

	table->logged &= class.relpersistence == RELPERSISTENCE_PERMANENT;
	if (children != NIL)
		obstruct_scans(table, "other tables inherit from it; watch those, or use partitioning");
	if (class.relpersistence == RELPERSISTENCE_TEMP)
		obstruct_scans(table, "temporary tables are not cached");
	if (class.relam != HEAP_TABLE_AM_OID)
	{
		obstruct(table, "the table's access method is not heap");
		table->key_is_sound = false;
	}
	if (relid != table->relid && OidIsValid(table->watch.trigger))
		describe_partition_watch(table, relid);
	return NIL;
}

/* Fills in all but the first fields, allocating in the current context. */
void
hc_table_describe(HcTable *table)
{
	Relation relation = try_relation_open(table->relid, NoLock);

	if (relation == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", table->relid));
	table->partitioned = relation->rd_rel->relkind == RELKIND_PARTITIONED_TABLE;
	if (relation->rd_rel->relkind != RELKIND_RELATION && !table->partitioned)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a table", RelationGetRelationName(relation)));

	table->schema = RelationGetNamespace(relation);
	table->name = hc_quoted_table_name(table->relid);
	table->filenode = relation->rd_rel->relfilenode;
	table->class_xmin = row_xmin(RELOID, table->relid, false);
	table->scannable = table->logged = true;
	table->watch = hc_watch_inspect(table->relid);
	table->obstacle = table->watch.problem;
	note_watch(table, &table->watch);
	describe_columns(table, relation);
	describe_key(table, relation);
	if (relation->rd_rel->relispartition)
		table->ancestors = get_partition_ancestors(table->relid);

	/* A standby is not told when a database is dropped and its OID used again. */
	add_to_fingerprint(table, row_xmin(DATABASEOID, MyDatabaseId, true));

	/* Saved keys outlive the flushes that DDL causes, and must not be taken for another table's. */
	add_to_fingerprint(table, table->watch.trigger);
	add_to_fingerprint(table, hc_layout_signature(&table->key));
	table->members = list_make1_oid(table->relid);
	for (int i = 0; i < list_length(table->members); i++)
		table->members =
			list_concat(table->members, describe_member(table, list_nth_oid(table->members, i)));
	relation_close(relation, NoLock);
}
