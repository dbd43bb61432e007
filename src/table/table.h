/*
 * table.h
 *		What this process knows of a table.
 */
#ifndef HC_TABLE_H
#define HC_TABLE_H

#include "nodes/bitmapset.h"

#include "table/layout.h"
#include "table/watch.h"

/* Columns to read, and the queries that read them when only SQL can. */
typedef struct HcProjection
{
	Bitmapset *columns; /* attribute numbers */
	struct HcSelect *by_key;
	struct HcSelect *by_keys;
} HcProjection;

typedef struct HcTable
{
	Oid relid;
	bool valid; /* once false, it is freed when a transaction ends */
	MemoryContext context;

	Oid schema;
	char *name; /* qualified and quoted */
	TupleDesc desc;
	bool partitioned;
	bool logged; /* with all its partitions */
	Oid filenode;
	TransactionId class_xmin;
	List *members;	 /* itself and its partitions at any depth */
	List *ancestors; /* the tables that it is a partition of */

	HcLayout key; /* no columns if there is no primary key */
	Oid key_index;
	FmgrInfo *key_equality;
	bool key_is_sound; /* a row's hash tells all the entries that it affects */
	bool scannable;	   /* the key's index gives what SELECT would */

	HcWatch watch;
	const char *obstacle; /* why it is not cached, and what to do; or NULL */
	uint64 fingerprint;
	List *definers; /* on a standby: recent xids that altered a member or its trigger */

	/* Filled in on demand by the layers above, in "context". */
	int slot;
	Oid readable_by; /* the last role that was found to read it in full */
	HcProjection all_columns;
	List *json_forms;
	List *lists;
	List *links;
} HcTable;

/* Changes with each invalidation that could change a name, a definition or a privilege. */
extern uint64 hc_catalog_epoch;

extern void hc_table_init(void);

/* The caller holds a lock on the table. */
extern HcTable *hc_table_get(Oid relid);
extern HcTable *hc_table_peek(Oid relid);
extern void hc_table_invalidate(HcTable *table);

extern Oid hc_table_of_rowtype(Oid type);
extern void hc_table_require_key(const HcTable *table);
extern bool hc_relation_readable(Oid relid, Oid schema, Oid role);
extern bool hc_table_readable(HcTable *table, Oid role);

/* From describe.c. */
extern void hc_table_describe(HcTable *table);

#endif
