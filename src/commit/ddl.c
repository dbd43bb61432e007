/*
 * ddl.c
 *		Schema changes, as writes.
 *
 * No command is recognised by name.  Whatever can change what a table holds,
 * or let writes past its trigger, both invalidates its relcache entry and locks
 * writers out; a transaction that did both has changed the whole table.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/objectaccess.h"
#include "catalog/partition.h"
#include "catalog/pg_cast.h"
#include "catalog/pg_class.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_database.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_ts_config.h"
#include "catalog/pg_ts_config_map.h"
#include "catalog/pg_ts_dict.h"
#include "catalog/pg_type.h"
#include "storage/lmgr.h"
#include "storage/sinval.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "commit/ddl.h"
#include "commit/slot.h"
#include "commit/stage.h"
#include "feed/record.h"
#include "settings.h"
#include "table/watch.h"

static object_access_hook_type next_object_access_hook;
static Oid dropped_database;

/* DETACH CONCURRENTLY changes what the parent holds under a lock that lets writers in. */
static bool
is_losing_partition(Oid relid)
{
	bool detaching = false;

	if (!CheckRelationOidLockedByMe(relid, ShareUpdateExclusiveLock, true))
		return false;
	CommandCounterIncrement();
	find_inheritance_children_extended(relid, false, NoLock, &detaching, NULL);
	return detaching;
}

static void
stage_table(Oid relid)
{
	if (!HC_FAULT(DDL_FLUSH))
		hc_stage_table(relid, get_rel_relispartition(relid) ? get_partition_ancestors(relid) : NIL,
					   hc_watch_ever_replicated(relid));
}

/* REINDEX is how a changed function reaches an index, and it takes only ShareLock on the table. */
static void
stage_if_recomputed(Oid index)
{
	Relation relation = index_open(index, NoLock);

	if (relation->rd_createSubid == InvalidSubTransactionId &&
		(!heap_attisnull(relation->rd_indextuple, Anum_pg_index_indexprs, NULL) ||
		 !heap_attisnull(relation->rd_indextuple, Anum_pg_index_indpred, NULL)))
		stage_table(relation->rd_index->indrelid);
	index_close(relation, NoLock);
}

static void
stage_if_altered(Oid relid)
{
	bool locked = CheckRelationOidLockedByMe(relid, ShareRowExclusiveLock, true);
	char kind = get_rel_relkind(relid);

	if (locked && kind == RELKIND_INDEX)
		stage_if_recomputed(relid);
	if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE && kind != '\0')
		return;
	if (!locked && !(kind == RELKIND_PARTITIONED_TABLE && is_losing_partition(relid)))
		return;

	/* The last command's catalog changes are not visible yet. */
	CommandCounterIncrement();
	if (locked)
		hc_watch_promote(relid);
	stage_table(relid);
}

/* Before commit or prepare, in TopTransactionContext. */
void
hc_ddl_stage(void)
{
	SharedInvalidationMessage *messages;
	bool init_file;
	int count = xactGetCommittedInvalidationMessages(&messages, &init_file);
	List *relids = NIL;
	ListCell *cell;

	for (int i = 0; i < count; i++)
		if (messages[i].id == SHAREDINVALRELCACHE_ID && messages[i].rc.relId >= FirstNormalObjectId)
			relids = lappend_oid(relids, messages[i].rc.relId);
	list_sort(relids, list_oid_cmp);
	list_deduplicate_oid(relids);
	foreach(cell, relids)
		stage_if_altered(lfirst_oid(cell));
}

/* It and its array type are altered whenever the table is renamed, moved or given away. */
static bool
is_row_type_of_table(Oid type)
{
	Oid element = get_element_type(type);
	Oid relid = get_typ_typrelid(OidIsValid(element) ? element : type);

	return OidIsValid(relid) && get_rel_relkind(relid) != RELKIND_COMPOSITE_TYPE;
}

/* Could this change what some IMMUTABLE expression gives? */
static bool
changes_definition(ObjectAccessType access, Oid catalog, Oid object)
{
	switch (catalog)
	{
		case ProcedureRelationId:
			/* CREATE OR REPLACE reports a creation, while the old row is still visible. */
			if (access == OAT_POST_CREATE)
				return SearchSysCacheExists1(PROCOID, ObjectIdGetDatum(object));
			return access == OAT_POST_ALTER || access == OAT_DROP;
		case CastRelationId:
		case CollationRelationId:
		case OperatorRelationId:
		case TSConfigMapRelationId:
		case TSConfigRelationId:
		case TSDictionaryRelationId:
			return access == OAT_POST_ALTER || access == OAT_DROP;
		case NamespaceRelationId:
			return access == OAT_POST_ALTER;
		case TypeRelationId:
			return access == OAT_POST_ALTER && !is_row_type_of_table(object);
		default:
			return false;
	}
}

/* Could this change the text of keys or rows, in tables that it does not touch? */
static bool
changes_spelling(ObjectAccessType access, Oid catalog, Oid object, int column)
{
	if (catalog == RelationRelationId)
		return column != 0 && get_rel_relkind(object) == RELKIND_COMPOSITE_TYPE;
	return access == OAT_POST_ALTER &&
		   (catalog == NamespaceRelationId || (catalog == TypeRelationId && type_is_enum(object)));
}

/* The server neither locks nor invalidates a table that loses an inheritance child. */
static void
stage_parent(Oid parent)
{
	if (get_rel_relkind(parent) != RELKIND_RELATION)
		return;
	CacheInvalidateRelcacheByRelid(parent);
	hc_stage_table(parent, NIL, hc_watch_ever_replicated(parent));
}

static void
stage_parents_of(Oid child)
{
	Relation catalog = table_open(InheritsRelationId, AccessShareLock);
	ScanKeyData key;
	HeapTuple row;

	ScanKeyInit(&key, Anum_pg_inherits_inhrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(child));

	SysScanDesc scan = systable_beginscan(catalog, InheritsRelidSeqnoIndexId, true, NULL, 1, &key);

	while ((row = systable_getnext(scan)) != NULL)
		stage_parent(((Form_pg_inherits) GETSTRUCT(row))->inhparent);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
}

static void
object_accessed(ObjectAccessType access, Oid catalog, Oid object, int column, void *arg)
{
	if (next_object_access_hook != NULL)
		next_object_access_hook(access, catalog, object, column, arg);
	if (access == OAT_DROP && catalog == DatabaseRelationId)
		dropped_database = object;
	else if (access == OAT_DROP && catalog == RelationRelationId && column == 0)
		stage_parents_of(object);
	else if (access == OAT_POST_ALTER && catalog == InheritsRelationId)
		stage_parent(((ObjectAccessPostAlter *) arg)->auxiliary_id);
	else if (changes_definition(access, catalog, object))
		hc_stage_table(ProcedureRelationId, NIL, false);
	if (changes_spelling(access, catalog, object, column))
	{
		hc_stage_table(ProcedureRelationId, NIL, false);
		hc_feed_note_renaming();
	}
}

void
hc_ddl_init(void)
{
	next_object_access_hook = object_access_hook;
	object_access_hook = object_accessed;
}

/* Gives back the memory of a dropped database. */
void
hc_ddl_end_transaction(bool committed)
{
	if (committed && OidIsValid(dropped_database))
		hc_slots_flush(dropped_database, InvalidOid, HC_INVALIDATED);
	dropped_database = InvalidOid;
}
