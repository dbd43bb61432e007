/*
 * dependency.c
 *		Makes a statement that returns a table's rows depend on that table.
 *
 * get(NULL::t, ..) names only a type, so a prepared statement would keep the
 * old columns after ALTER TABLE, and would lock the table only after taking its
 * snapshot.  An entry for the table in the range table, which nothing scans,
 * makes the plan cache treat the statement as it treats a SELECT from t.
 *
 * The parser reads a type's columns with no lock, and no hook runs before it
 * does.  So if the table changed meanwhile, the statement is analysed again.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/relation.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/analyze.h"
#include "parser/parse_relation.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "sql/dependency.h"
#include "sql/reanalysis.h"
#include "table/watch.h"

static post_parse_analyze_hook_type next_hook;

/* Sets of relations, by OID modulo 64: a false member only costs an analysis. */
static uint64 changed; /* since the last analysis ended */
static uint64 locked;  /* for the present one */

static uint64
set_of(Oid relid)
{
	return OidIsValid(relid) ? UINT64CONST(1) << (relid % 64) : PG_UINT64_MAX;
}

static void
relation_changed(Datum arg, Oid relid)
{
	changed |= set_of(relid);
}

/* The table whose rows the call returns, if it is one of ours; or InvalidOid. */
static Oid
table_returned_by(const FuncExpr *call)
{
	if (!call->funcretset || call->funcid < FirstNormalObjectId ||
		call->funcresulttype < FirstNormalObjectId || hc_function_symbol(call->funcid) == NULL)
		return InvalidOid;
	return get_typ_typrelid(call->funcresulttype);
}

static void
depend_on(Query *query, Oid relid)
{
	Relation relation = try_relation_open(relid, AccessShareLock);

	locked |= set_of(relid);
	if (relation == NULL)
		return;
	if (relation->rd_rel->relkind == RELKIND_RELATION ||
		relation->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
	{
		ParseState *pstate = make_parsestate(NULL);

		hc_lend_range_table(pstate, query);
		addRangeTableEntryForRelation(pstate, relation, AccessShareLock, NULL, false, false);
		hc_return_range_table(pstate, query);
		free_parsestate(pstate);
	}
	relation_close(relation, NoLock);
}

/* Most statements read only tables, and are passed over without a walk. */
static bool
may_call_function(const Query *query)
{
	ListCell *cell;

	foreach(cell, query->rtable)
		if (lfirst_node(RangeTblEntry, cell)->rtekind == RTE_FUNCTION ||
			lfirst_node(RangeTblEntry, cell)->rtekind == RTE_SUBQUERY)
			return true;
	return query->hasSubLinks || query->hasTargetSRFs || query->cteList != NIL;
}

static bool
find_calls(Node *node, List **relids)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		List *own = NIL;
		ListCell *cell;

		if (may_call_function((Query *) node))
			query_tree_walker((Query *) node, find_calls, &own, QTW_IGNORE_JOINALIASES);
		foreach(cell, own)
			depend_on((Query *) node, lfirst_oid(cell));
		return false;
	}

	Oid relid = IsA(node, FuncExpr) ? table_returned_by((FuncExpr *) node) : InvalidOid;

	if (OidIsValid(relid))
		*relids = list_append_unique_oid(*relids, relid);
	return expression_tree_walker(node, find_calls, relids);
}

/* Returns whether each table is still as the parser found it. */
static bool
add_dependencies(Query *query)
{
	List *none = NIL;

	locked = 0;
	find_calls((Node *) query, &none);

	bool current = (changed & locked) == 0;

	changed = 0;
	return current;
}

static void
statement_analyzed(ParseState *pstate, Query *query, JumbleState *jumble)
{
	while (!add_dependencies(query) && hc_analyze_again(pstate, query))
		CHECK_FOR_INTERRUPTS();
	if (next_hook != NULL)
		next_hook(pstate, query, jumble);
}

void
hc_dependency_init(void)
{
	next_hook = post_parse_analyze_hook;
	post_parse_analyze_hook = statement_analyzed;
	CacheRegisterRelcacheCallback(relation_changed, 0);
}
