/*
 * analysis.h
 *		A user's query for a list: checked, understood, and run.
 */
#ifndef HC_ANALYSIS_H
#define HC_ANALYSIS_H

#include "nodes/params.h"
#include "nodes/parsenodes.h"
#include "utils/array.h"

#include "table/select.h"

/* It lasts until hc_query_release. */
typedef struct HcQuery
{
	MemoryContext context;
	char *text;
	Query *tree; /* rewritten */
	int param_count;
	Oid *param_types;
	HcLayout result;
	List *tables; /* that it reads */
	List *views;
	bool immutable; /* its result follows from its tables and arguments */
	bool calls_user_code;
	uint64 variant; /* of the tree, the caller and the definitions */

	/* For this process's cache of queries. */
	StringInfoData caller;
	uint64 epoch;
	bool lacks_privilege; /* for some part, which the arguments may fold away */
	bool authorized;
	int users; /* an error leaves it too high, which is harmless */
} HcQuery;

extern HcQuery *hc_query_get(const char *text, HcTick definitions);
extern void hc_query_release(HcQuery *query);
extern ParamListInfo hc_query_bind(HcQuery *query, ArrayType *args, StringInfo packed);
extern void hc_query_authorize(HcQuery *query, ParamListInfo params);
extern void hc_query_run(HcQuery *query, ParamListInfo params, uint64 limit, HcRowCallback callback,
						 void *arg);

#endif
