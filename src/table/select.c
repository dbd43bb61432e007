/*
 * select.c
 *		Queries on one table, run as the caller through SPI.
 *
 * The text is a skeleton in which each $n stands for a ready-made expression.
 * So nothing from a catalog is turned into text and read back, and no
 * search_path or DateStyle can make one session fill the cache with the answer
 * to a different question.  The table is always the first in the range table.
 */
#include "postgres.h"

#include "access/gin.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "table/select.h"

struct HcSelect
{
	const HcTable *table;
	StringInfoData sql;
	List *exprs;
	List *param_types;
	SPIPlanPtr plan;
	MemoryContextCallback cleanup;
};

typedef struct RowReceiver
{
	DestReceiver receiver;
	MemoryContext context;
	HcRowCallback callback;
	void *arg;
} RowReceiver;

static void
free_plan(void *arg)
{
	HcSelect *select = arg;

	if (select->plan != NULL)
		SPI_freeplan(select->plan);
}

HcSelect *
hc_select_new(const HcTable *table)
{
	HcSelect *select = palloc0(sizeof(HcSelect));

	select->table = table;
	initStringInfo(&select->sql);
	select->cleanup.func = free_plan;
	select->cleanup.arg = select;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &select->cleanup);
	return select;
}

void
hc_select_text(HcSelect *select, const char *sql)
{
	appendStringInfoString(&select->sql, sql);
}

void
hc_select_expr(HcSelect *select, Node *expr)
{
	select->exprs = lappend(select->exprs, expr);
	appendStringInfo(&select->sql, "$%d", list_length(select->exprs));
}

/* What may be cached must not take in a child table that is created meanwhile. */
void
hc_select_from(HcSelect *select)
{
	const HcTable *table = select->table;

	appendStringInfo(&select->sql, " FROM %s%s t",
					 table->scannable && !table->partitioned ? "ONLY " : "", table->name);
}

/* Parameters are numbered in the order in which they are made. */
Node *
hc_select_param(HcSelect *select, Oid type)
{
	Param *param = makeNode(Param);

	select->param_types = lappend_oid(select->param_types, type);
	param->paramkind = PARAM_EXTERN;
	param->paramid = list_length(select->param_types);
	param->paramtype = type;
	param->paramtypmod = -1;
	param->paramcollid = get_typcollation(type);
	param->location = -1;
	return (Node *) param;
}

Node *
hc_column_var(const HcTable *table, AttrNumber attno)
{
	Form_pg_attribute column = TupleDescAttr(table->desc, attno - 1);

	return (Node *) makeVar(1, attno, column->atttypid, column->atttypmod, column->attcollation, 0);
}

static Expr *
as_operand(Node *expr, Oid type)
{
	if (exprType(expr) == type || IsPolymorphicType(type) || type == RECORDOID)
		return (Expr *) expr;
	return (Expr *) makeRelabelType((Expr *) expr, type, -1, exprCollation(expr),
									COERCE_IMPLICIT_CAST);
}

/* Adds "AND left = right": by the column's own operator, unless "right" has a foreign type. */
void
hc_select_equal(HcSelect *select, const HcColumn *column, Node *left, Node *right)
{
	Oid left_type;
	Oid right_type;

	hc_select_text(select, " AND ");
	if (exprType(right) != column->type)
	{
		hc_select_expr(select, left);
		hc_select_text(select, " = ");
		hc_select_expr(select, right);
		return;
	}
	op_input_types(column->equality, &left_type, &right_type);

	OpExpr *clause =
		(OpExpr *) make_opclause(column->equality, BOOLOID, false, as_operand(left, left_type),
								 as_operand(right, right_type), InvalidOid, column->collation);

	set_opfuncid(clause);
	hc_select_expr(select, (Node *) clause);
}

static Node *
resolve_placeholder(ParseState *pstate, ParamRef *reference)
{
	HcSelect *select = pstate->p_ref_hook_state;
	Node *expr = copyObjectImpl(list_nth(select->exprs, reference->number - 1));
	ListCell *cell;

	/* Our lock does not stop a schema from being renamed. */
	if (rt_fetch(1, pstate->p_rtable)->relid != select->table->relid)
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("table %s was renamed while it was being read", select->table->name));
	foreach(cell, pull_var_clause(expr, 0))
		markVarForSelectPriv(pstate, lfirst(cell));
	return expr;
}

static void
set_up_parser(ParseState *pstate, void *select)
{
	pstate->p_paramref_hook = resolve_placeholder;
	pstate->p_ref_hook_state = select;
}

static bool
receive_row(TupleTableSlot *slot, DestReceiver *self)
{
	RowReceiver *receiver = (RowReceiver *) self;
	MemoryContext executor = MemoryContextSwitchTo(receiver->context);

	receiver->callback(slot, receiver->arg);
	MemoryContextSwitchTo(executor);
	return true;
}

DestReceiver *
hc_row_receiver(HcRowCallback callback, void *arg)
{
	RowReceiver *receiver = palloc(sizeof(RowReceiver));

	*receiver = (RowReceiver){*None_Receiver, CurrentMemoryContext, callback, arg};
	receiver->receiver.receiveSlot = receive_row;
	return &receiver->receiver;
}

/*
 * The plan cache does not notice that a plan was made while FORCE ROW LEVEL
 * SECURITY was lifted, as it is in a foreign key's action; so that one is not kept.
 */
static SPIPlanPtr
plan_of(HcSelect *select)
{
	bool keep = !InNoForceRLSOperation();

	if (keep && select->plan != NULL)
		return select->plan;

	SPIPlanPtr plan =
		SPI_prepare_params(select->sql.data, set_up_parser, select, CURSOR_OPT_PARALLEL_OK);

	if (plan == NULL || (keep && SPI_keepplan(plan) != 0))
		elog(ERROR, "could not prepare: %s", select->sql.data);
	if (keep)
		select->plan = plan;
	return plan;
}

/* Runs under the active snapshot.  "nulls" may be NULL if there are none. */
void
hc_select_run(HcSelect *select, const Datum *values, const bool *nulls, HcRowCallback callback,
			  void *arg)
{
	SPIExecuteOptions options = {
		.params = makeParamList(list_length(select->param_types)),
		.read_only = true,
		.dest = hc_row_receiver(callback, arg),
	};

	for (int i = 0; i < options.params->numParams; i++)
		options.params->params[i] = (ParamExternData){
			values[i], nulls && nulls[i], PARAM_FLAG_CONST, list_nth_oid(select->param_types, i)};

	int settings = NewGUCNestLevel();

	/* It makes a scan drop rows at random, and others may be served the result. */
	if (unlikely(GinFuzzySearchLimit > 0))
		set_config_option("gin_fuzzy_search_limit", "0", PGC_USERSET, PGC_S_SESSION,
						  GUC_ACTION_SAVE, true, 0, false);
	SPI_connect();
	if (SPI_execute_plan_extended(plan_of(select), &options) < 0)
		elog(ERROR, "could not run: %s", select->sql.data);
	SPI_finish();
	AtEOXact_GUC(true, settings);
}

/* Adds these columns to a target list that is not empty. */
void
hc_select_columns(HcSelect *select, const HcTable *table, const Bitmapset *columns)
{
	for (int attno = -1; (attno = bms_next_member(columns, attno)) >= 0;)
	{
		hc_select_text(select, ", ");
		hc_select_expr(select, hc_column_var(table, (AttrNumber) attno));
	}
}
