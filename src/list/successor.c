/*
 * successor.c
 *		Finds the index that has taken another's place.
 *
 * A list's name becomes an OID before its table is locked.  REINDEX CONCURRENTLY
 * and ALTER COLUMN TYPE give the name to a new index, and a read that is under
 * way must follow it, as the SELECT that it stands for would not fail.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/pg_class.h"
#include "mb/pg_wchar.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "list/successor.h"

/* REINDEX CONCURRENTLY gives the old index a name with this in it, and then drops it. */
#define RETIRED_MARK "_ccold"

static bool
is_committed(HeapTupleHeader row)
{
	return HeapTupleHeaderXminCommitted(row) ||
		   (!HeapTupleHeaderXminInvalid(row) &&
			TransactionIdDidCommit(HeapTupleHeaderGetRawXmin(row)));
}

/* The name before any mark; NULL if the mark may have pushed some of it out. */
static char *
own_name(const char *name)
{
	const char *mark = strstr(name, RETIRED_MARK);

	if (mark == NULL)
		return pstrdup(name);
	return strlen(name) < NAMEDATALEN - MAX_MULTIBYTE_CHAR_LEN ? pnstrdup(name, mark - name) : NULL;
}

/* The relation that now has the index's last name of its own; or the index itself. */
Oid
hc_index_successor(Oid index)
{
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	TransactionId latest = InvalidTransactionId;
	Oid successor = InvalidOid;
	ScanKeyData key;
	HeapTuple row;

	ScanKeyInit(&key, Anum_pg_class_oid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(index));

	/* The statement's snapshot may be later than its analysis, so dead rows count too, while they
	 * last. */
	SysScanDesc scan = systable_beginscan(catalog, ClassOidIndexId, true, SnapshotAny, 1, &key);

	while ((row = systable_getnext(scan)) != NULL)
	{
		Form_pg_class class = (Form_pg_class) GETSTRUCT(row);
		TransactionId xmin = HeapTupleHeaderGetXmin(row->t_data);
		char *name = own_name(NameStr(class->relname));

		if (!is_committed(row->t_data) || TransactionIdPrecedes(xmin, latest) || name == NULL)
			continue;
		latest = xmin;
		successor = get_relname_relid(name, class->relnamespace);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return OidIsValid(successor) ? successor : index;
}
