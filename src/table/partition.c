/*
 * partition.c
 *		Between a partitioned table and its leaves.
 *
 * A primary key contains the partition key of every level, and has its columns
 * in the same order in all partitions, so a key alone leads to one leaf.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tupconvert.h"
#include "partitioning/partbounds.h"
#include "partitioning/partdesc.h"
#include "storage/lmgr.h"
#include "utils/partcache.h"
#include "utils/rel.h"

#include "table/partition.h"

/* A position in the partition descriptor, or -1. */
static int
bound_position(PartitionKey by, PartitionBoundInfo bounds, Datum *values)
{
	bool nulls[PARTITION_MAX_KEYS] = {0};
	bool equal = false;
	int offset;

	if (by->strategy == PARTITION_STRATEGY_HASH)
		return bounds->indexes[compute_partition_hash_value(by->partnatts, by->partsupfunc,
															by->partcollation, values, nulls) %
							   bounds->nindexes];
	if (by->strategy == PARTITION_STRATEGY_RANGE)
		return bounds
			->indexes[partition_range_datum_bsearch(by->partsupfunc, by->partcollation, bounds,
													by->partnatts, values, &equal) +
					  1];
	offset = partition_list_bsearch(by->partsupfunc, by->partcollation, bounds, values[0], &equal);
	return offset >= 0 && equal ? bounds->indexes[offset] : -1;
}

static Oid
child_for_key(const HcTable *table, const Datum *key)
{
	Relation relation = table_open(table->relid, NoLock);
	PartitionKey by = RelationGetPartitionKey(relation);
	Datum values[PARTITION_MAX_KEYS] = {0};
	Oid child = InvalidOid;

	for (int i = 0; i < by->partnatts; i++)
		for (int column = 0; column < table->key.count; column++)
			if (table->key.columns[column].attno == by->partattrs[i])
				values[i] = key[column];

	/* An old descriptor is kept for as long as the relation is open. */
	PartitionDesc partitions = RelationGetPartitionDesc(relation, true);

	if (partitions->nparts > 0)
	{
		int position = bound_position(by, partitions->boundinfo, values);

		if (position < 0)
			position = partitions->boundinfo->default_index;
		if (position >= 0)
			child = partitions->oids[position];
	}
	table_close(relation, NoLock);
	return child;
}

/* Locks and returns the leaf in which the key would be; NULL if none takes it. */
HcTable *
hc_partition_of_key(HcTable *table, const Datum *key)
{
	while (table->partitioned)
	{
		Oid child = child_for_key(table, key);

		if (!OidIsValid(child))
			return NULL;
		LockRelationOid(child, AccessShareLock);
		table = hc_table_get(child);
	}
	return table;
}

/* For execute_attr_map_slot; NULL if the partition's rows fit the ancestor as they are. */
AttrMap *
hc_partition_map(const HcTable *partition, const HcTable *ancestor)
{
	TupleConversionMap *map = convert_tuples_by_name(partition->desc, ancestor->desc);

	return map ? map->attrMap : NULL;
}
