/*
 * analysis.c
 *		A user's query for a list: checked, understood, and run.
 *
 * A query is known by its rewritten tree, so views, policies, the search path
 * and the meaning of literals are all part of its identity.  The process keeps
 * recent trees for as long as no catalog changes.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_expr.h"
#include "parser/parser.h"
#include "storage/lmgr.h"
#include "tcop/tcopprot.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "list/analysis.h"
#include "table/argument.h"
#include "variant.h"

#define KEPT_QUERIES 256
#define NEVER_CURRENT 0

static HcQuery *kept[KEPT_QUERIES];

/* Makes the position of an error refer to the query, not to the statement that passed it. */
static void
point_into_query(void *text)
{
	int position = geterrposition();

	if (position <= 0)
		return;
	errposition(0);
	internalerrposition(position);
	internalerrquery(text);
}

static __attribute__((noreturn)) void
refuse(const char *why)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("query of a list must be one SELECT that only reads"),
			errdetail_internal("%s", why));
}

static void
parse(HcQuery *query)
{
	ErrorContextCallback callback = {error_context_stack, point_into_query, query->text};

	error_context_stack = &callback;

	List *statements = raw_parser(query->text, RAW_PARSE_DEFAULT);

	if (list_length(statements) != 1)
		refuse(statements == NIL ? "It is empty." : "It has several statements.");
	if (!IsA(linitial_node(RawStmt, statements)->stmt, SelectStmt))
		refuse("It is another kind of statement.");

	List *trees = pg_analyze_and_rewrite_varparams(linitial(statements), query->text,
												   &query->param_types, &query->param_count, NULL);

	query->tree = linitial(trees);
	if (query->tree->commandType != CMD_SELECT || query->tree->hasModifyingCTE)
		refuse("It writes to a table.");
	if (query->tree->rowMarks != NIL)
		refuse("It locks rows.");
	error_context_stack = callback.previous;
}

/* Such as 'today', or '12:00' in some time zone.  Enum labels are in the catalog. */
static bool
literal_depends_on_session(Oid type)
{
	Oid input;
	Oid parameter;

	if (type_is_array(type))
		type = get_element_type(type);
	getTypeInputInfo(type, &input, &parameter);
	return func_volatile(input) != PROVOLATILE_IMMUTABLE && !type_is_enum(type) &&
		   type != REGCONFIGOID;
}

static bool
is_users_function(Oid function, void *context)
{
	return function >= FirstNormalObjectId;
}

static bool
is_forbidden(Oid function, void *context)
{
	return hc_function_aclcheck(function, GetUserId(), ACL_EXECUTE) != ACLCHECK_OK;
}

static bool
inspect(Node *node, HcQuery *query)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		query->immutable &= ((Query *) node)->rowMarks == NIL;
		query->lacks_privilege |= !hc_may_read_range_table((Query *) node);
		return query_tree_walker((Query *) node, inspect, query, 0);
	}

	bool users = check_functions_in_node(node, is_users_function, NULL);

	query->lacks_privilege |= check_functions_in_node(node, is_forbidden, NULL);

	/* An aggregate is marked IMMUTABLE whatever it calls. */
	if (IsA(node, TableSampleClause) || (IsA(node, Var) && ((Var *) node)->varattno < 0) ||
		(users && (IsA(node, Aggref) || IsA(node, WindowFunc))))
		query->immutable = false;
	if (IsA(node, Const) && !((Const *) node)->constisnull &&
		literal_depends_on_session(((Const *) node)->consttype))
		query->epoch = NEVER_CURRENT;
	query->calls_user_code |=
		users || (IsA(node, Const) && ((Const *) node)->consttype == REGCONFIGOID);
	return expression_tree_walker(node, inspect, query);
}

static void
find_relations(HcQuery *query)
{
	List *relids;
	List *other_objects;
	bool row_security_applies;
	ListCell *cell;

	extract_query_dependencies((Node *) query->tree, &relids, &other_objects,
							   &row_security_applies);
	foreach(cell, relids)
	{
		char kind = get_rel_relkind(lfirst_oid(cell));

		if (kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE)
			query->tables = list_append_unique_oid(query->tables, lfirst_oid(cell));
		else if (kind == RELKIND_VIEW)
			query->views = list_append_unique_oid(query->views, lfirst_oid(cell));
		else
			query->immutable = false;
	}
}

static void
describe_result(HcQuery *query)
{
	ListCell *cell;

	query->result = (HcLayout){0, palloc(list_length(query->tree->targetList) * sizeof(HcColumn))};
	foreach(cell, query->tree->targetList)
	{
		TargetEntry *column = lfirst(cell);
		Oid type = exprType((Node *) column->expr);

		if (column->resjunk)
			continue;
		hc_column_init(&query->result.columns[query->result.count++], 0, type, InvalidOid,
					   InvalidOid);

		/* An anonymous row names its type by a number that only this process knows. */
		query->immutable &= get_typtype(type) != TYPTYPE_PSEUDO;
	}
}

static HcQuery *
analyze(const char *text, const StringInfoData *caller)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "hotcache query", ALLOCSET_START_SMALL_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(context);
	HcQuery *query = palloc(sizeof(HcQuery));
	StringInfoData identity;

	*query = (HcQuery){.context = context, .text = pstrdup(text), .epoch = hc_catalog_epoch};
	initStringInfo(&query->caller);
	appendBinaryStringInfo(&query->caller, caller->data, caller->len);
	parse(query);
	query->immutable = !contain_mutable_functions((Node *) query->tree);
	inspect((Node *) query->tree, query);
	find_relations(query);
	describe_result(query);
	MemoryContextSwitchTo(outer);

	initStringInfo(&identity);
	appendBinaryStringInfo(&identity, caller->data, caller->len);
	appendStringInfoString(&identity, nodeToString(query->tree));
	query->variant = hc_variant_of(&identity);
	return query;
}

/* Takes the locks that analysing it again would take, and so learns of any change. */
static bool
is_current(const HcQuery *query, const char *text, const StringInfoData *caller)
{
	if (query == NULL || query->epoch != hc_catalog_epoch || strcmp(query->text, text) != 0 ||
		query->caller.len != caller->len ||
		memcmp(query->caller.data, caller->data, caller->len) != 0)
		return false;
	for (int i = 0; i < list_length(query->views); i++)
		LockRelationOid(list_nth_oid(query->views, i), AccessShareLock);
	for (int i = 0; i < list_length(query->tables); i++)
		LockRelationOid(list_nth_oid(query->tables, i), AccessShareLock);
	return query->epoch == hc_catalog_epoch;
}

/* Returns with the query's relations locked.  "definitions" becomes part of the variant. */
HcQuery *
hc_query_get(const char *text, HcTick definitions)
{
	HcQuery **place =
		&kept[hash_bytes((const unsigned char *) text, (int) strlen(text)) % KEPT_QUERIES];
	bool settings[] = {standard_conforming_strings, Transform_null_equals, Array_nulls,
					   row_security, InNoForceRLSOperation()};
	StringInfoData caller;

	initStringInfo(&caller);
	hc_describe_caller(&caller);
	hc_append_value(&caller, definitions);
	hc_append_value(&caller, settings);
	if (!is_current(*place, text, &caller))
	{
		HcQuery *query = analyze(text, &caller);

		if (*place != NULL && (*place)->users > 0)
			MemoryContextSetParent((*place)->context, TopTransactionContext);
		else if (*place != NULL)
			MemoryContextDelete((*place)->context);
		MemoryContextSetParent(query->context, CacheMemoryContext);
		*place = query;
	}
	(*place)->users++;
	return *place;
}

void
hc_query_release(HcQuery *query)
{
	query->users--;
}

static char *
text_of(Datum value, Oid type)
{
	Oid output;
	bool varlena;

	if (type == TEXTOID)
		return TextDatumGetCString(value);
	getTypeOutputInfo(type, &output, &varlena);
	return OidOutputFunctionCall(output, value);
}

/* Reads each argument's text as the type that the query gives it, and appends the values to
 * "packed". */
ParamListInfo
hc_query_bind(HcQuery *query, ArrayType *args, StringInfo packed)
{
	Datum *values = NULL;
	bool *nulls = NULL;
	int count = args != NULL ? hc_array_elements(args, &values, &nulls) : 0;

	if (count != query->param_count)
		ereport(
			ERROR,
			errcode(count < query->param_count ? ERRCODE_UNDEFINED_PARAMETER :
												 ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("query has %d parameters, but args has %d values", query->param_count, count));

	ParamListInfo params = makeParamList(count);

	for (int i = 0; i < count; i++)
	{
		Oid type = query->param_types[i];
		Oid input;
		Oid parameter;
		int16 typlen;
		bool byval;

		getTypeInputInfo(type, &input, &parameter);
		get_typlenbyval(type, &typlen, &byval);

		char *text = nulls[i] ? NULL : text_of(values[i], ARR_ELEMTYPE(args));
		Datum value = OidInputFunctionCall(input, text, parameter, -1);
		int size = (int) datumEstimateSpace(value, nulls[i], byval, typlen);

		params->params[i] = (ParamExternData){value, nulls[i], PARAM_FLAG_CONST, type};
		enlargeStringInfo(packed, size);

		char *end = packed->data + packed->len;

		datumSerialize(value, nulls[i], byval, typlen, &end);
		packed->len += size;
	}
	return params;
}

static void
execute(HcQuery *query, ParamListInfo params, int flags, uint64 limit, DestReceiver *receiver)
{
	PlannedStmt *plan = pg_plan_query(copyObjectImpl(query->tree), query->text,
									  limit == 0 ? CURSOR_OPT_PARALLEL_OK : 0, params);
	QueryDesc *execution = CreateQueryDesc(plan, query->text, GetActiveSnapshot(), InvalidSnapshot,
										   receiver, params, NULL, 0);

	ExecutorStart(execution, flags);
	if (!(flags & EXEC_FLAG_EXPLAIN_ONLY))
	{
		hc_executor_run(execution, limit);
		ExecutorFinish(execution);
	}
	ExecutorEnd(execution);
	FreeQueryDesc(execution);
	query->authorized = !query->lacks_privilege;
}

/* Read-only, so that not even a VOLATILE function can write. */
static void
execute_read_only(HcQuery *query, ParamListInfo params, int flags, uint64 limit,
				  DestReceiver *receiver)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "hotcache plan", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	bool was_read_only = XactReadOnly;

	XactReadOnly = true;
	PG_TRY();
	{
		execute(query, params, flags, limit, receiver);
	}
	PG_FINALLY();
	{
		XactReadOnly = was_read_only;
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

/* Raises any error about privileges that running it with these arguments would. */
void
hc_query_authorize(HcQuery *query, ParamListInfo params)
{
	if (!query->authorized)
		execute_read_only(query, params, EXEC_FLAG_EXPLAIN_ONLY, 0, None_Receiver);
}

/* Under the active snapshot; a limit of 0 is none. */
void
hc_query_run(HcQuery *query, ParamListInfo params, uint64 limit, HcRowCallback callback, void *arg)
{
	execute_read_only(query, params, 0, limit, hc_row_receiver(callback, arg));
}
