/*
 * reanalysis.c
 *		Analyses a statement a second time, from within post_parse_analyze_hook.
 *
 * The hook is not given the raw tree, so it is parsed again from the source text.
 */
#include "postgres.h"

#include "parser/analyze.h"
#include "parser/parser.h"
#include "plpgsql.h"

#include "sql/reanalysis.h"

typedef void (*PlpgsqlSetup)(ParseState *pstate, PLpgSQL_expr *expr);

static bool
is_for_plpgsql(const ParseState *pstate)
{
	PlpgsqlSetup set_up = (PlpgsqlSetup) load_external_function("$libdir/plpgsql",
																"plpgsql_parser_setup", true, NULL);
	ParseState sample = {0};

	set_up(&sample, NULL);
	return pstate->p_pre_columnref_hook == sample.p_pre_columnref_hook;
}

/* Only a procedural language resolves names ahead of the parser, or has a grammar of its own. */
static bool
find_parse_mode(const ParseState *pstate, RawParseMode *mode)
{
	if (pstate->p_pre_columnref_hook == NULL)
		*mode = RAW_PARSE_DEFAULT;
	else if (is_for_plpgsql(pstate))
		*mode = ((PLpgSQL_expr *) pstate->p_ref_hook_state)->parseMode;
	else
		return false;
	return true;
}

/* The statement alone, at its place in the source, so that error positions hold. */
static char *
isolate(const char *source, const Query *query)
{
	char *text = query->stmt_len > 0 ? pnstrdup(source, query->stmt_location + query->stmt_len) :
									   pstrdup(source);

	return memset(text, ' ', query->stmt_location);
}

/* NULL if the query is only a part of the statement, as in CREATE VIEW and EXPLAIN. */
static RawStmt *
parse_again(const char *text, RawParseMode mode)
{
	List *statements = raw_parser(text, mode);

	if (list_length(statements) != 1)
		return NULL;

	RawStmt *raw = linitial(statements);

	if (IsA(raw->stmt, PrepareStmt))
		raw->stmt = ((PrepareStmt *) raw->stmt)->query;
	switch (nodeTag(raw->stmt))
	{
		case T_SelectStmt:
		case T_InsertStmt:
		case T_UpdateStmt:
		case T_DeleteStmt:
		case T_MergeStmt:
		case T_PLAssignStmt:
			return raw;
		default:
			return NULL;
	}
}

static ParseState *
parser_like(const ParseState *first)
{
	ParseState *pstate = make_parsestate(NULL);

	pstate->p_sourcetext = first->p_sourcetext;
	pstate->p_queryEnv = first->p_queryEnv;
	pstate->p_pre_columnref_hook = first->p_pre_columnref_hook;
	pstate->p_post_columnref_hook = first->p_post_columnref_hook;
	pstate->p_paramref_hook = first->p_paramref_hook;
	pstate->p_coerce_param_hook = first->p_coerce_param_hook;
	pstate->p_ref_hook_state = first->p_ref_hook_state;
	return pstate;
}

/* Overwrites the query; false if its statement is of a kind for which that cannot be done. */
bool
hc_analyze_again(const ParseState *first, Query *query)
{
	RawParseMode mode;
	RawStmt *raw;

	if (first->p_sourcetext == NULL || query->stmt_location < 0 || !find_parse_mode(first, &mode) ||
		(raw = parse_again(isolate(first->p_sourcetext, query), mode)) == NULL)
		return false;

	ParseState *pstate = parser_like(first);
	Query *fresh = transformTopLevelStmt(pstate, raw);

	free_parsestate(pstate);
	if (fresh->commandType != query->commandType)
		return false; /* SELECT INTO, of which this query is the SELECT */
	fresh->queryId = query->queryId;
	fresh->stmt_location = query->stmt_location;
	fresh->stmt_len = query->stmt_len;
	*query = *fresh;
	return true;
}
