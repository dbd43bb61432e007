/*
 * partition.h
 *		Between a partitioned table and its leaves.
 */
#ifndef HC_PARTITION_H
#define HC_PARTITION_H

#include "access/attmap.h"

#include "table/table.h"

extern HcTable *hc_partition_of_key(HcTable *table, const Datum *key);
extern AttrMap *hc_partition_map(const HcTable *partition, const HcTable *ancestor);

#endif
