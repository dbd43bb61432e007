/*
 * definition.c
 *		What an index means as a list.
 *
 * Only the index's catalog row is read.  Writers come here too, and opening the
 * index could make them wait for a lock.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/index.h"
#include "catalog/pg_am.h"
#include "catalog/pg_index.h"
#include "common/hashfn.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "list/definition.h"
#include "list/successor.h"
#include "table/select.h"

static __attribute__((noreturn)) void
refuse_index(Oid index, const char *why)
{
	if (get_rel_name(index) == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", index),
				errhint("An index gets a new OID when it is rebuilt concurrently. In a view, name "
						"it as 'my_index'::text::regclass."));
	ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("\"%s\" cannot be a list", get_rel_name(index)), errdetail_internal("%s", why),
			errhint("Name a B-tree index, or use hotcache.query_page()."));
}

Oid
hc_list_table_of(Oid index)
{
	Oid relid = IndexGetRelation(index, true);

	if (!OidIsValid(relid))
		relid = IndexGetRelation(hc_index_successor(index), true);
	if (!OidIsValid(relid))
		refuse_index(index, "It is not an index.");
	return relid;
}

static bool
is_users_function(Oid function, void *unused)
{
	return function >= FirstGenbkiObjectId;
}

/* A built-in function that took this row when it was indexed will take it again. */
static bool
could_fail(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (IsA(node, CoerceToDomain) || (IsA(node, Var) && ((Var *) node)->varattno <= 0) ||
		check_functions_in_node(node, is_users_function, NULL))
		return true;
	return expression_tree_walker(node, could_fail, NULL);
}

/* Its body may name things without their schema. */
static bool
is_interpreted(Oid function, void *unused)
{
	Oid language = GetSysCacheOid1(PROCOID, Anum_pg_proc_prolang, ObjectIdGetDatum(function));

	return function >= FirstNormalObjectId && language != ClanguageId &&
		   language != INTERNALlanguageId;
}

/* These casts count as IMMUTABLE, yet follow extra_float_digits or bytea_output. */
static bool
prints_by_settings(Node *node)
{
	Oid type = IsA(node, CoerceViaIO) ?
				   getBaseType(exprType((Node *) ((CoerceViaIO *) node)->arg)) :
				   InvalidOid;

	return type == FLOAT4OID || type == FLOAT8OID || type == BYTEAOID ||
		   (OidIsValid(type) && TypeCategory(type) == TYPCATEGORY_GEOMETRIC);
}

static bool
depends_on_caller(Node *node, void *unused)
{
	return node != NULL &&
		   (prints_by_settings(node) || check_functions_in_node(node, is_interpreted, NULL) ||
			expression_tree_walker(node, depends_on_caller, NULL));
}

static Node *
stored_expression(HeapTuple index_row, AttrNumber field)
{
	bool isnull;
	Datum stored = SysCacheGetAttr(INDEXRELID, index_row, field, &isnull);

	return isnull ? NULL : stringToNode(TextDatumGetCString(stored));
}

static List *
index_expressions(const HcTable *table, HeapTuple index_row)
{
	Form_pg_index index = (Form_pg_index) GETSTRUCT(index_row);
	List *stored = (List *) stored_expression(index_row, Anum_pg_index_indexprs);
	List *exprs = NIL;

	for (int i = 0, next = 0; i < index->indnkeyatts; i++)
		exprs =
			lappend(exprs, index->indkey.values[i] ? hc_column_var(table, index->indkey.values[i]) :
													 list_nth(stored, next++));
	return exprs;
}

static Node *
collated(Node *expr, Oid collation)
{
	if (!OidIsValid(collation) || collation == exprCollation(expr))
		return expr;

	CollateExpr *collate = makeNode(CollateExpr);

	collate->arg = (Expr *) expr;
	collate->collOid = collation;
	collate->location = -1;
	return (Node *) collate;
}

static void
add_item_column(HcList *list, const HcColumn *column, Node *expr)
{
	list->item.columns[list->item.count++] = *column;
	list->item_exprs = lappend(list->item_exprs, expr);
}

static void
add_sort_column(HcList *list, const HcColumn *column, Node *expr, Oid operator, bool nulls_first)
{
	SortSupport sort = &list->sort[list->sort_count];

	*sort = (SortSupportData){.ssup_cxt = CurrentMemoryContext,
							  .ssup_collation = column->collation,
							  .ssup_nulls_first = nulls_first};
	PrepareSortSupportFromOrderingOp(operator, sort);
	list->sort_operators[list->sort_count++] = operator;
	add_item_column(list, column, expr);
}

static void
take_index_columns(HcList *list, HeapTuple index_row)
{
	List *exprs = index_expressions(list->table, index_row);
	Oid types[INDEX_MAX_KEYS];
	bool isnull;
	oidvector *opclasses = (oidvector *) DatumGetPointer(
		SysCacheGetAttr(INDEXRELID, index_row, Anum_pg_index_indclass, &isnull));
	int2vector *options = (int2vector *) DatumGetPointer(
		SysCacheGetAttr(INDEXRELID, index_row, Anum_pg_index_indoption, &isnull));

	for (int i = 0; i < list_length(exprs); i++)
		types[i] = exprType(list_nth(exprs, i));
	hc_layout_of_index(&list->index_columns, index_row, types);
	list->filter = (HcLayout){list->shape.filter_count, list->index_columns.columns};
	list->filter_signature = hc_layout_signature(&list->filter);
	list->predicate = stored_expression(index_row, Anum_pg_index_indpred);
	list->per_caller = depends_on_caller((Node *) list_make2(exprs, list->predicate), NULL);
	list->editable =
		!list->per_caller && !could_fail((Node *) list_make2(exprs, list->predicate), NULL);

	for (int i = 0; i < list->index_columns.count; i++)
	{
		HcColumn *column = &list->index_columns.columns[i];
		Node *expr = collated(list_nth(exprs, i), column->collation);
		int strategy =
			options->values[i] & INDOPTION_DESC ? BTGreaterStrategyNumber : BTLessStrategyNumber;

		if (i < list->filter.count)
			list->filter_exprs = lappend(list->filter_exprs, expr);
		else
			add_sort_column(list, column, expr, hc_opclass_operator(opclasses->values[i], strategy),
							options->values[i] & INDOPTION_NULLS_FIRST);
	}
}

/* Do rows that tie in the index have equal values in this column of the primary key? */
static bool
index_settles(const HcList *list, const HcColumn *key_column)
{
	for (int i = 0; i < list->index_columns.count; i++)
	{
		const HcColumn *column = &list->index_columns.columns[i];

		if (column->attno == key_column->attno && column->equality == key_column->equality &&
			(column->collation == key_column->collation || column->bitwise))
			return true;
	}
	return false;
}

/* Where an item holds this column of the table; -1 if it does not. */
int
hc_list_position_of(const HcList *list, AttrNumber attno)
{
	for (int i = 0; i < list->item.count; i++)
		if (list->item.columns[i].attno == attno)
			return i;
	return -1;
}

static void
carry_column(HcList *list, AttrNumber attno)
{
	HcColumn column;

	if (hc_list_position_of(list, attno) >= 0)
		return;
	hc_column_init(&column, attno, TupleDescAttr(list->table->desc, attno - 1)->atttypid,
				   InvalidOid, InvalidOid);
	add_item_column(list, &column, hc_column_var(list->table, attno));
}

static void
take_primary_key(HcList *list)
{
	const HcLayout *key = &list->table->key;

	for (int i = 0; i < key->count; i++)
		if (!index_settles(list, &key->columns[i]))
			add_sort_column(
				list, &key->columns[i], hc_column_var(list->table, key->columns[i].attno),
				lookup_type_cache(key->columns[i].type, TYPECACHE_LT_OPR)->lt_opr, false);
	for (int i = 0; i < key->count; i++)
		carry_column(list, key->columns[i].attno);
}

/* ForeignKeyCacheInfos. */
static List *
foreign_keys_of(const HcTable *table)
{
	Relation relation = table_open(table->relid, NoLock);
	List *keys = copyObjectImpl(RelationGetFKeyList(relation));

	table_close(relation, NoLock);
	return keys;
}

static void
take_foreign_key(HcList *list)
{
	ListCell *cell;

	foreach(cell, foreign_keys_of(list->table))
	{
		ForeignKeyCacheInfo *key = lfirst(cell);

		for (int i = 0; i < key->nkeys && key->conoid == list->shape.link; i++)
			carry_column(list, key->conkey[i]);
	}
}

static void
find_columns(HcList *list)
{
	Node *exprs = (Node *) list_make3(list->predicate, list->filter_exprs, list->item_exprs);
	ListCell *cell;

	foreach(cell, pull_var_clause(exprs, 0))
	{
		AttrNumber attno = lfirst_node(Var, cell)->varattno;

		list->columns = attno > 0 ?
							bms_add_member(list->columns, attno) :
							bms_add_members(list->columns, list->table->all_columns.columns);
	}
}

/* Why the index cannot be a list of this table; or NULL. */
static const char *
index_problem(const HcTable *table, HeapTuple index_row, const HcListShape *shape)
{
	Form_pg_index index = index_row ? (Form_pg_index) GETSTRUCT(index_row) : NULL;

	if (index == NULL || index->indrelid != table->relid ||
		index->indnkeyatts < shape->filter_count)
		return "It has been dropped.";

	HeapTuple class_row = SearchSysCache1(RELOID, ObjectIdGetDatum(shape->index));
	bool btree = class_row != NULL && ((Form_pg_class) GETSTRUCT(class_row))->relam == BTREE_AM_OID;

	if (class_row != NULL)
		ReleaseSysCache(class_row);
	return !btree			  ? "It is not a B-tree." :
		   !index->indisvalid ? "It is not valid; rebuild it with REINDEX." :
								NULL;
}

static HcList *
define(HcTable *table, const HcListShape *shape, HeapTuple index_row)
{
	MemoryContext caller = MemoryContextSwitchTo(table->context);
	HcList *list = palloc0(sizeof(HcList));
	int most = ((Form_pg_index) GETSTRUCT(index_row))->indnkeyatts + table->key.count;

	list->shape = *shape;
	list->table = table;
	list->item = (HcLayout){
		0, palloc((most + (OidIsValid(shape->link) ? INDEX_MAX_KEYS : 0)) * sizeof(HcColumn))};
	list->sort = palloc(most * sizeof(SortSupportData));
	list->sort_operators = palloc(most * sizeof(Oid));
	take_index_columns(list, index_row);
	take_primary_key(list);
	if (OidIsValid(shape->link))
		take_foreign_key(list);
	find_columns(list);
	table->lists = lappend(table->lists, list);
	MemoryContextSwitchTo(caller);
	return list;
}

static HcList *
find_or_define(HcTable *table, const HcListShape *shape, const char **problem)
{
	HcList *list = NULL;
	ListCell *cell;

	foreach(cell, table->lists)
		if (memcmp(&((HcList *) lfirst(cell))->shape, shape, sizeof(HcListShape)) == 0)
			return lfirst(cell);

	HeapTuple index_row = SearchSysCacheCopy1(INDEXRELID, ObjectIdGetDatum(shape->index));

	if ((*problem = index_problem(table, index_row, shape)) == NULL)
		list = define(table, shape, index_row);
	return list;
}

/* NULL if the index is gone, or no longer of use. */
HcList *
hc_list_find(HcTable *table, const HcListShape *shape)
{
	const char *problem;

	return find_or_define(table, shape, &problem);
}

/* "link" may be NULL if no rows are wanted.  Asking again needs no transaction. */
HcList *
hc_list_get(HcTable *table, Oid index, int filter_count, const HcLink *link)
{
	HcListShape shape = {index, InvalidOid, filter_count};
	const char *problem = NULL;
	HcList *list = find_or_define(table, &shape, &problem);

	if (unlikely(list == NULL))
	{
		shape.index = hc_index_successor(index);
		list = find_or_define(table, &shape, &problem);
	}

	/* Usually the items hold the foreign key anyway, and pages share a list with totals. */
	for (int i = 0; list != NULL && link != NULL && i < link->count; i++)
		if (hc_list_position_of(list, link->columns[i]) < 0)
		{
			shape.link = link->constraint;
			list = find_or_define(table, &shape, &problem);
			if (list != NULL && hc_list_position_of(list, link->columns[i]) < 0)
				elog(ERROR, "foreign key %u has been dropped", link->constraint);
		}
	if (list == NULL)
		refuse_index(index, problem);
	return list;
}

/* Fills in the link's columns if the foreign key refers to exactly the primary key. */
static bool
refers_to_key(const ForeignKeyCacheInfo *foreign, const HcTable *row_table, HcLink *link)
{
	int matched = 0;

	if (foreign->confrelid != row_table->relid || foreign->nkeys != row_table->key.count)
		return false;
	for (int i = 0; i < row_table->key.count; i++)
		for (int j = 0; j < foreign->nkeys; j++)
			if (foreign->confkey[j] == row_table->key.columns[i].attno)
			{
				link->columns[i] = foreign->conkey[j];
				matched++;
			}
	link->constraint = foreign->conoid;
	return matched == row_table->key.count;
}

static void
link_by_foreign_key(HcLink *link, const HcTable *table, const HcTable *row_table, Oid index)
{
	int found = 0;
	ListCell *cell;

	foreach(cell, foreign_keys_of(table))
	{
		HcLink candidate = *link;

		if (refers_to_key(lfirst(cell), row_table, &candidate) && found++ == 0)
			*link = candidate;
	}
	if (found != 1)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_FOREIGN_KEY),
			errmsg("index \"%s\" cannot list rows of table %s", get_rel_name(index),
				   row_table->name),
			errdetail(
				"It belongs to table %s, which has %d foreign keys to that table's primary key instead of one.",
				table->name, found),
			errhint("Use hotcache.query_page() for any other join."));
}

/* How the lists of "table" lead to rows.  Asking again needs no transaction. */
const HcLink *
hc_list_link(HcTable *table, const HcTable *row_table, Oid index)
{
	HcLink link = {row_table->relid, InvalidOid, row_table->key.count};
	ListCell *cell;

	foreach(cell, table->links)
		if (((HcLink *) lfirst(cell))->row_table == row_table->relid)
			return lfirst(cell);

	hc_table_require_key(row_table);
	if (table->relid != row_table->relid)
		link_by_foreign_key(&link, table, row_table, index);
	else
		for (int i = 0; i < link.count; i++)
			link.columns[i] = table->key.columns[i].attno;

	MemoryContext caller = MemoryContextSwitchTo(table->context);

	table->links = lappend(table->links, memcpy(palloc(sizeof(HcLink)), &link, sizeof(HcLink)));
	MemoryContextSwitchTo(caller);
	return llast(table->links);
}

/*
 * The key of a list's entry is its shape, a signature and its filter.  The
 * signature keeps a saved key from being decoded for a later index with its OID.
 */
HcKey
hc_list_key(const HcList *list, const Datum *filter)
{
	StringInfoData key = {.data = palloc(64), .maxlen = 64};

	appendBinaryStringInfoNT(&key, (const char *) &list->shape, sizeof(HcListShape));
	appendBinaryStringInfoNT(&key, (const char *) &list->filter_signature, sizeof(uint32));
	hc_pack(&list->filter, filter, NULL, &key);
	return (HcKey){key.data, key.len,
				   hash_bytes((const unsigned char *) &list->shape, sizeof(HcListShape)) ^
					   hc_key_hash(&list->filter, filter)};
}

/* NULL if the list's index is gone. */
char *
hc_list_key_to_text(HcTable *table, const HcKey *key)
{
	HcArgument filter;
	HcList *list = hc_list_of_key(table, key, &filter);

	if (list == NULL)
		return NULL;
	if (list->filter.count == 0)
		return get_rel_name(list->shape.index);
	return psprintf("%s %s", get_rel_name(list->shape.index),
					hc_key_to_text(&list->filter, filter.values));
}

/* The reverse of hc_list_key; NULL if the index is gone. */
HcList *
hc_list_of_key(HcTable *table, const HcKey *key, HcArgument *filter)
{
	const int prefix = sizeof(HcListShape) + sizeof(uint32);
	HcListShape shape;

	memcpy(&shape, key->data, sizeof(shape));

	HcList *list = hc_list_find(table, &shape);

	if (list == NULL ||
		memcmp(key->data + sizeof(shape), &list->filter_signature, sizeof(uint32)) != 0)
		return NULL;
	hc_argument_begin(filter);
	hc_unpack(&list->filter, key->data + prefix, key->len - prefix, filter->values, NULL);
	for (; filter->count < list->filter.count; filter->count++)
		filter->types[filter->count] = list->filter.columns[filter->count].type;
	return list;
}

/* Compares an unpacked item with a packed one, in the order of the list. */
int
hc_list_compare(const HcList *list, const Datum *values, const bool *nulls, HcBytes item)
{
	Datum other_values[HC_MAX_ITEM_COLUMNS];
	bool other_nulls[HC_MAX_ITEM_COLUMNS];
	int order = 0;

	hc_unpack(&list->item, item.data, item.len, other_values, other_nulls);
	for (int i = 0; i < list->sort_count && order == 0; i++)
		order = ApplySortComparator(values[i], nulls[i], other_values[i], other_nulls[i],
									&list->sort[i]);
	return order;
}
