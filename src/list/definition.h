/*
 * definition.h
 *		What an index means as a list: its filter, its order, and its items.
 */
#ifndef HC_DEFINITION_H
#define HC_DEFINITION_H

#include "nodes/execnodes.h"
#include "utils/sortsupport.h"

#include "commit/slot.h"
#include "table/argument.h"
#include "table/table.h"

/* Those of the index, the primary key and a foreign key. */
#define HC_MAX_ITEM_COLUMNS (3 * INDEX_MAX_KEYS)

/* One shape of list.  It lasts as long as its table's description. */
typedef struct HcList
{
	HcListShape shape;
	HcTable *table;
	HcLayout index_columns;
	HcLayout filter; /* the first few of those */
	uint32 filter_signature;
	List *filter_exprs;
	Node *predicate; /* NULL unless the index is partial */

	/* An item has the columns to sort by, then any others that lead to a row. */
	HcLayout item;
	List *item_exprs;
	int sort_count;
	Oid *sort_operators;
	SortSupport sort;

	Bitmapset *columns; /* all of the table's that it depends on */
	bool editable;		/* a writer can evaluate it with no risk of failing */
	bool per_caller;	/* a reader's search path or settings could change it; never editable */

	/* Made on demand. */
	struct HcSelect *select_items;
	struct HcSelect *select_total;
	List *filter_states;
	List *item_states;
	ExprState *predicate_state;
} HcList;

/* The columns of a list's table that hold the primary key of the row table. */
typedef struct HcLink
{
	Oid row_table;
	Oid constraint; /* invalid if the two tables are the same */
	int count;
	AttrNumber columns[INDEX_MAX_KEYS];
} HcLink;

extern Oid hc_list_table_of(Oid index);
extern HcList *hc_list_find(HcTable *table, const HcListShape *shape);
extern HcList *hc_list_get(HcTable *table, Oid index, int filter_count, const HcLink *link);
extern const HcLink *hc_list_link(HcTable *table, const HcTable *row_table, Oid index);
extern int hc_list_position_of(const HcList *list, AttrNumber attno);

extern HcKey hc_list_key(const HcList *list, const Datum *filter);
extern HcList *hc_list_of_key(HcTable *table, const HcKey *key, HcArgument *filter);
extern char *hc_list_key_to_text(HcTable *table, const HcKey *key);
extern int hc_list_compare(const HcList *list, const Datum *values, const bool *nulls,
						   HcBytes item);

#endif
