/*
 * parameters.c
 *		Gives a type to the untyped parameters in a key or filter written as ROW(..).
 *
 * Many drivers send strings with no type.  The parser makes such a parameter
 * text when it is a whole argument, but in ROW($1, $2) it infers nothing, and
 * the server refuses the statement just after this hook has run.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "parser/analyze.h"

#include "sql/parameters.h"
#include "table/watch.h"

typedef struct Walk
{
	ParseState *pstate;
	Oid function; /* the innermost call around the node */
} Walk;

static post_parse_analyze_hook_type next_hook;

static void
type_fields(const RowExpr *row, const Walk *walk)
{
	ListCell *cell;

	foreach(cell, row->args)
	{
		Param *field = lfirst(cell);

		if (IsA(field, Param) && field->paramtype == UNKNOWNOID &&
			hc_function_symbol(walk->function) != NULL)
			walk->pstate->p_coerce_param_hook(walk->pstate, field, TEXTOID, -1, -1);
	}
}

static bool
find_rows(Node *node, Walk *walk)
{
	if (node == NULL)
		return false;

	Walk inner = *walk;

	if (IsA(node, Query))
	{
		inner.function = InvalidOid;
		return query_tree_walker((Query *) node, find_rows, &inner, QTW_IGNORE_JOINALIASES);
	}
	if (IsA(node, FuncExpr))
		inner.function = ((FuncExpr *) node)->funcid;
	else if (IsA(node, RowExpr))
		type_fields((RowExpr *) node, walk);
	return expression_tree_walker(node, find_rows, &inner);
}

static void
statement_analyzed(ParseState *pstate, Query *query, JumbleState *jumble)
{
	/* Only a statement that is being prepared has types to infer. */
	if (pstate->p_coerce_param_hook != NULL)
		find_rows((Node *) query, &(Walk){pstate, InvalidOid});
	if (next_hook != NULL)
		next_hook(pstate, query, jumble);
}

void
hc_parameters_init(void)
{
	next_hook = post_parse_analyze_hook;
	post_parse_analyze_hook = statement_analyzed;
}
