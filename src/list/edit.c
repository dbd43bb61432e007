/*
 * edit.c
 *		Turning changed rows into edits of lists, and edits into changed lists.
 *
 * Commits log their edits in any order, so edits are counts: an item joins or
 * leaves once, and applying all the joins first always gives the right list.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/acl.h"
#include "utils/datum.h"

#include "commit/fence.h"
#include "compat.h"
#include "list/edit.h"

typedef struct KeyedEdit
{
	HcKey key;
	HcListEdit edit;
} KeyedEdit;

struct HcListEditor
{
	int count;
	HcList *lists[HC_MAX_LIST_SHAPES];
	uint32 dropped;		  /* bit positions in "lists" */
	ExprContext *context; /* NULL until an expression needs it */
	List *edits;
};

static bool
is_forbidden(Oid function, void *unused)
{
	return hc_function_aclcheck(function, GetUserId(), ACL_EXECUTE) != ACLCHECK_OK;
}

static bool
calls_forbidden(Node *node, void *unused)
{
	return node != NULL && (check_functions_in_node(node, is_forbidden, NULL) ||
							expression_tree_walker(node, calls_forbidden, NULL));
}

/* Compiling checks EXECUTE, which the write itself may not have needed: a DELETE does not. */
static bool
may_compile(const HcList *list)
{
	return !calls_forbidden(list->predicate, NULL) &&
		   !calls_forbidden((Node *) list->filter_exprs, NULL) &&
		   !calls_forbidden((Node *) list->item_exprs, NULL);
}

static List *
compile_all(const List *exprs)
{
	List *states = NIL;
	ListCell *cell;

	foreach(cell, exprs)
		states = lappend(states, IsA(lfirst(cell), Var) ?
									 NULL :
									 ExecInitExpr(expression_planner(lfirst(cell)), NULL));
	return states;
}

static void
compile(HcList *list)
{
	MemoryContext caller = MemoryContextSwitchTo(list->table->context);

	if (list->predicate != NULL)
		list->predicate_state =
			ExecInitQual(make_ands_implicit(canonicalize_qual(
							 expression_planner((Expr *) list->predicate), false)),
						 NULL);
	list->filter_states = compile_all(list->filter_exprs);
	list->item_states = compile_all(list->item_exprs);
	MemoryContextSwitchTo(caller);
}

static bool
can_edit(HcList *list)
{
	if (list->editable && list->item_states == NIL && may_compile(list))
		compile(list);
	return list->item_states != NIL;
}

HcListEditor *
hc_list_editor_begin(HcTable *table, const HcListShapes *shapes)
{
	HcListEditor *editor = palloc0(sizeof(HcListEditor));

	editor->count = shapes->count;
	for (int i = 0; i < shapes->count; i++)
		if ((editor->lists[i] = hc_list_find(table, &shapes->shapes[i])) == NULL)
			editor->dropped |= 1U << i;
	return editor;
}

static ExprContext *
context_for(HcListEditor *editor, TupleTableSlot *version)
{
	if (editor->context == NULL)
		editor->context = CreateStandaloneExprContext();
	editor->context->ecxt_scantuple = version;
	return editor->context;
}

/* Returns whether any value is NULL. */
static bool
evaluate(HcListEditor *editor, const HcLayout *layout, const List *states, TupleTableSlot *version,
		 Datum *values, bool *nulls)
{
	bool any_null = false;

	for (int i = 0; i < layout->count; i++)
	{
		ExprState *state = list_nth(states, i);

		values[i] = state ?
						ExecEvalExprSwitchContext(state, context_for(editor, version), &nulls[i]) :
						slot_getattr(version, layout->columns[i].attno, &nulls[i]);
		any_null |= nulls[i];
	}
	return any_null;
}

/* NULL if the row version is in no list of this shape. */
static KeyedEdit *
edit_for(HcListEditor *editor, const HcList *list, TupleTableSlot *version, int sign)
{
	Datum values[HC_MAX_ITEM_COLUMNS];
	bool nulls[HC_MAX_ITEM_COLUMNS];

	if (version == NULL ||
		(list->predicate_state != NULL &&
		 !ExecQual(list->predicate_state, context_for(editor, version))) ||
		evaluate(editor, &list->filter, list->filter_states, version, values, nulls))
		return NULL;

	KeyedEdit *keyed = palloc(sizeof(KeyedEdit));
	StringInfoData item = {.data = palloc(32), .maxlen = 32};

	keyed->key = hc_list_key(list, values);
	evaluate(editor, &list->item, list->item_states, version, values, nulls);
	hc_pack(&list->item, values, nulls, &item);
	keyed->edit = (HcListEdit){{item.data, item.len}, sign};
	return keyed;
}

static bool
cancel_out(const KeyedEdit *a, const KeyedEdit *b)
{
	return a != NULL && b != NULL && hc_bytes_equal(a->edit.item, b->edit.item) &&
		   hc_bytes_equal((HcBytes){a->key.data, a->key.len}, (HcBytes){b->key.data, b->key.len});
}

/* Compares stored bytes, as HOT does: a value that an update left alone is not even detoasted. */
static bool
changes_columns(const HcList *list, TupleTableSlot *old, TupleTableSlot *new)
{
	for (int attno = -1; (attno = bms_next_member(list->columns, attno)) >= 0;)
	{
		Form_pg_attribute column = TupleDescAttr(list->table->desc, attno - 1);
		bool old_null;
		bool new_null;
		Datum old_value = slot_getattr(old, attno, &old_null);
		Datum new_value = slot_getattr(new, attno, &new_null);

		if (old_null != new_null ||
			(!old_null && !datumIsEqual(old_value, new_value, column->attbyval, column->attlen)))
			return true;
	}
	return false;
}

static void
add_edits(HcListEditor *editor, const HcList *list, TupleTableSlot *old, TupleTableSlot *new)
{
	KeyedEdit *leaving = edit_for(editor, list, old, -1);
	KeyedEdit *joining = edit_for(editor, list, new, 1);

	if (cancel_out(leaving, joining))
		return;
	if (leaving != NULL)
		editor->edits = lappend(editor->edits, leaving);
	if (joining != NULL)
		editor->edits = lappend(editor->edits, joining);
}

/* "old" is NULL for an insert, and "new" for a delete. */
void
hc_list_editor_note(HcListEditor *editor, TupleTableSlot *old, TupleTableSlot *new)
{
	for (int i = 0; i < editor->count; i++)
	{
		HcList *list = editor->lists[i];

		if ((editor->dropped & (1U << i)) ||
			(old != NULL && new != NULL && !changes_columns(list, old, new)))
			continue;
		if (can_edit(list))
			add_edits(editor, list, old, new);
		else
			editor->dropped |= 1U << i;
	}
	if (editor->context != NULL)
		ResetExprContext(editor->context);
}

/* Returns the edits, and sets the bit of each shape whose lists must be dropped instead. */
List *
hc_list_editor_end(HcListEditor *editor, uint32 *dropped_shapes)
{
	*dropped_shapes = editor->dropped;
	if (editor->context != NULL)
		FreeExprContext(editor->context, true);
	return editor->edits;
}

void
hc_list_apply_edits(int slot, const List *edits, HcTick tick, TransactionId xid)
{
	ListCell *cell;

	foreach(cell, edits)
	{
		KeyedEdit *keyed = lfirst(cell);
		HcName name = {slot, keyed->key};

		/* These may be the same filter, spelled differently. */
		hc_store_foreach(entry, slot, name.key.hash, HC_KIND_BIT(HC_LIST))
		{
			if (!hc_entry_has_key(entry, &name.key))
				hc_store_remove(entry, HC_INVALIDATED);
		}
		hc_list_value_log(&name, &keyed->edit, tick, xid);
		hc_stripe_set_tick(slot, name.key.hash, tick);
	}
}

/* The position of the first item that does not sort before the given one. */
static int
lower_bound(const HcList *list, const HcListView *view, const Datum *values, const bool *nulls)
{
	int low = 0;

	for (int high = view->count; low < high;)
	{
		int middle = low + (high - low) / 2;

		if (hc_list_compare(list, values, nulls, view->items[middle]) > 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* "last" bounds what the view knows of; edits beyond it change only the total. */
static bool
apply_edit(const HcList *list, HcListView *view, const HcListEdit *edit, const HcBytes *last)
{
	Datum values[HC_MAX_ITEM_COLUMNS];
	bool nulls[HC_MAX_ITEM_COLUMNS];

	hc_unpack(&list->item, edit->item.data, edit->item.len, values, nulls);
	if (last != NULL && hc_list_compare(list, values, nulls, *last) > 0)
		return true;

	int position = lower_bound(list, view, values, nulls);

	if (edit->sign > 0)
	{
		memmove(&view->items[position + 1], &view->items[position],
				(view->count++ - position) * sizeof(HcBytes));
		view->items[position] = edit->item;
		return true;
	}

	/* Versions of a row can sort alike, yet differ. */
	for (;
		 position < view->count && hc_list_compare(list, values, nulls, view->items[position]) == 0;
		 position++)
		if (hc_bytes_equal(view->items[position], edit->item))
		{
			memmove(&view->items[position], &view->items[position + 1],
					(--view->count - position) * sizeof(HcBytes));
			return true;
		}
	return false;
}

/* Applies the view's corrections; false if they do not fit it, as when an IMMUTABLE function is
 * not. */
bool
hc_list_correct(const HcList *list, HcListView *view)
{
	bool has_items = view->count > 0 || view->complete;
	HcBytes last = view->count > 0 ? view->items[view->count - 1] : (HcBytes){0};
	ListCell *cell;

	for (int sign = 1; sign >= -1; sign -= 2)
		foreach(cell, view->corrections)
		{
			HcListEdit *edit = lfirst(cell);

			if (edit->sign != sign)
				continue;
			if (view->total != HC_UNKNOWN_TOTAL)
				view->total += sign;
			if (has_items && !apply_edit(list, view, edit, view->complete ? NULL : &last))
				return false;
		}
	return true;
}
