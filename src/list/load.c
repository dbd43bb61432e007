/*
 * load.c
 *		Reading a list from its table, with the SELECT that it stands for.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "list/load.h"
#include "table/select.h"
#include "table/tuple.h"

typedef struct Load
{
	const HcList *list;
	HcListView *view;
	StringInfoData buffer;
	const Bitmapset *columns; /* of the table, to read after each item */
} Load;

typedef HcSelect *(*SelectBuilder)(const Load *load, const HcArgument *filter);

static void
add_from_where(HcSelect *select, const HcList *list, const HcArgument *filter)
{
	hc_select_from(select);
	hc_select_text(select, " WHERE ");
	hc_select_expr(select, list->predicate ? list->predicate : makeBoolConst(true, false));
	for (int i = 0; i < list->filter.count; i++)
		hc_select_equal(select, &list->filter.columns[i], list_nth(list->filter_exprs, i),
						hc_select_param(select, filter->types[i]));
}

/* ASC or DESC where they will do, since naming an operator takes USAGE on its schema. */
static char *
direction_of(Oid operator, Oid type)
{
	TypeCacheEntry *defaults = lookup_type_cache(type, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);

	if (operator== defaults->lt_opr || operator== defaults->gt_opr)
		return operator== defaults->lt_opr ? " ASC" : " DESC";

	HeapTuple row = SearchSysCacheCopy1(OPEROID, ObjectIdGetDatum(operator));

	if (row == NULL)
		elog(ERROR, "cache lookup failed for operator %u", operator);

	Form_pg_operator form = (Form_pg_operator) GETSTRUCT(row);

	return psprintf(" USING OPERATOR(%s.%s)",
					quote_identifier(get_namespace_name(form->oprnamespace)),
					NameStr(form->oprname));
}

static HcSelect *
select_items(const Load *load, const HcArgument *filter)
{
	const HcList *list = load->list;
	HcSelect *select = hc_select_new(list->table);

	hc_select_text(select, "SELECT ");
	for (int i = 0; i < list->item.count; i++)
	{
		hc_select_text(select, i > 0 ? ", " : "");
		hc_select_expr(select, list_nth(list->item_exprs, i));
	}
	hc_select_columns(select, list->table, load->columns);
	add_from_where(select, list, filter);
	for (int i = 0; i < list->sort_count; i++)
	{
		hc_select_text(select, psprintf("%s %d", i > 0 ? "," : " ORDER BY", i + 1));
		hc_select_text(select, direction_of(list->sort_operators[i], list->item.columns[i].type));
		hc_select_text(select, list->sort[i].ssup_nulls_first ? " NULLS FIRST" : " NULLS LAST");
	}
	hc_select_text(select, " OFFSET ");
	hc_select_expr(select, hc_select_param(select, INT8OID));
	hc_select_text(select, " LIMIT ");
	hc_select_expr(select, hc_select_param(select, INT8OID));
	return select;
}

static HcSelect *
select_total(const Load *load, const HcArgument *filter)
{
	const HcList *list = load->list;
	HcSelect *select = hc_select_new(list->table);

	hc_select_text(select, "SELECT pg_catalog.count(*)");
	add_from_where(select, list, filter);
	return select;
}

/* The query is kept in *kept, unless that is NULL or the filter has foreign types. */
static void
run(Load *load, const HcArgument *filter, HcSelect **kept, SelectBuilder build, int64 offset,
	int64 limit, HcRowCallback callback)
{
	Datum values[INDEX_MAX_KEYS + 2];
	bool nulls[INDEX_MAX_KEYS + 2] = {0};
	MemoryContext lasting = load->list->table->context;
	bool keep = kept != NULL && !filter->foreign;

	if (keep && *kept == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(lasting);

		*kept = build(load, filter);
		MemoryContextSwitchTo(caller);
	}
	memcpy(values, filter->values, filter->count * sizeof(Datum));
	memset(nulls, filter->matches_nothing, filter->count);
	values[filter->count] = Int64GetDatum(offset);
	values[filter->count + 1] = Int64GetDatum(limit);
	hc_select_run(keep ? *kept : build(load, filter), values, nulls, callback, load);
}

void
hc_list_view_append_slot(HcListView *view, const HcLayout *item, TupleTableSlot *slot,
						 StringInfo buffer)
{
	slot_getallattrs(slot);
	resetStringInfo(buffer);
	hc_pack(item, slot->tts_values, slot->tts_isnull, buffer);
	hc_list_view_append(view, (HcBytes){buffer->data, buffer->len});
}

static void
receive_item(TupleTableSlot *slot, void *arg)
{
	Load *load = arg;

	hc_list_view_append_slot(load->view, &load->list->item, slot, &load->buffer);
}

/*
 * The rows will be read through the primary key.  Taking all the locks now, in
 * the order that the planner and REINDEX TABLE use, avoids a deadlock with that.
 */
static void
lock_indexes(const HcTable *table)
{
	ListCell *member;
	ListCell *index;

	foreach(member, table->members)
	{
		Relation relation = try_table_open(lfirst_oid(member), AccessShareLock);

		if (relation == NULL)
			continue;
		foreach(index, RelationGetIndexList(relation))
			LockRelationOid(lfirst_oid(index), AccessShareLock);
		table_close(relation, NoLock);
	}
}

/* Replaces the view's items, and sets its total if they tell it. */
void
hc_list_load_items(HcList *list, const HcArgument *filter, int64 offset, int limit,
				   HcListView *view)
{
	Load load = {list, view};

	initStringInfo(&load.buffer);
	view->first = offset;
	view->count = 0;
	lock_indexes(list->table);
	run(&load, filter, &list->select_items, select_items, offset, limit, receive_item);
	view->complete = view->count < limit;
	if (view->complete && (view->count > 0 || offset == 0))
		view->total = offset + view->count;
}

static void
receive_row(TupleTableSlot *slot, void *arg)
{
	Load *load = arg;

	hc_list_view_append(load->view, hc_tuple_from_result(load->list->table->desc, slot,
														 load->list->item.count, load->columns));
}

/* Returns a view that holds the rows themselves, as tuples, in place of their items. */
HcListView
hc_list_load_rows(HcList *list, const HcArgument *filter, const HcSlice *slice,
				  const Bitmapset *columns)
{
	HcListView view = {0};
	Load load = {list, &view, .columns = columns};

	run(&load, filter, NULL, select_items, slice->offset, slice->limit, receive_row);
	return view;
}

static void
receive_total(TupleTableSlot *slot, void *arg)
{
	bool isnull;

	((Load *) arg)->view->total = DatumGetInt64(slot_getattr(slot, 1, &isnull));
}

void
hc_list_load_total(HcList *list, const HcArgument *filter, HcListView *view)
{
	Load load = {list, view};

	run(&load, filter, &list->select_total, select_total, 0, 0, receive_total);
	view->complete |= view->first + view->count == view->total;
}
