/*
 * call.c
 *		What the SQL functions share: taking arguments and returning rows.
 */
#include "postgres.h"

#include "catalog/objectaddress.h"
#include "catalog/pg_class.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/tuplestore.h"

#include "compat.h"
#include "sql/call.h"
#include "sql/delivery.h"
#include "table/tuple.h"

typedef struct Output
{
	Tuplestorestate *store;
	TupleDesc desc;		/* of the table */
	TupleDesc narrower; /* of the statement, if columns were added since it began */
} Output;

typedef struct Call
{
	PGFunction function;
	FunctionCallInfo fcinfo;
	Datum result;
} Call;

Datum
hc_required_arg(FunctionCallInfo fcinfo, int position, const char *name)
{
	if (unlikely(PG_ARGISNULL(position)))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("%s must not be NULL", name));
	return PG_GETARG_DATUM(position);
}

ArrayType *
hc_optional_array_arg(FunctionCallInfo fcinfo, int position)
{
	return PG_ARGISNULL(position) ? NULL : PG_GETARG_ARRAYTYPE_P(position);
}

/* An interval in microseconds, at most a century; -1 for NULL. */
int64
hc_duration_arg(FunctionCallInfo fcinfo, int position, const char *name)
{
	if (PG_ARGISNULL(position))
		return -1;

	Interval *interval = PG_GETARG_INTERVAL_P(position);
	double duration = ((double) interval->month * DAYS_PER_MONTH + interval->day) * USECS_PER_DAY +
					  (double) interval->time;

	if (duration < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s must not be negative", name));
	return (int64) Min(duration, (double) HC_MAX_TTL);
}

/* The table that the first argument, NULL::table, names. */
Oid
hc_rowtype_arg(FunctionCallInfo fcinfo)
{
	return hc_table_of_rowtype(get_fn_expr_argtype(fcinfo->flinfo, 0));
}

/* The table that the first argument names, locked.  The caller must own it. */
HcTable *
hc_owned_table_arg(FunctionCallInfo fcinfo)
{
	Oid relid = DatumGetObjectId(hc_required_arg(fcinfo, 0, "tbl"));

	hc_require_owner(relid);
	LockRelationOid(relid, AccessShareLock);
	return hc_table_get(relid);
}

void
hc_key_arg(FunctionCallInfo fcinfo, int position, const HcTable *table, HcKeys *key)
{
	hc_table_require_key(table);
	hc_keys_from_value(key, &table->key, PG_GETARG_DATUM(position), PG_ARGISNULL(position),
					   get_fn_expr_argtype(fcinfo->flinfo, position));
}

void
hc_keys_arg(FunctionCallInfo fcinfo, int position, const HcTable *table, HcKeys *keys)
{
	hc_table_require_key(table);
	hc_keys_from_array(keys, &table->key, hc_optional_array_arg(fcinfo, position));
}

/* The statement learnt the table's columns before we had the lock. */
static void
check_columns(const HcTable *table, TupleDesc expected)
{
	bool same = expected->natts <= table->desc->natts;

	for (int i = 0; same && i < expected->natts; i++)
	{
		Form_pg_attribute ours = TupleDescAttr(table->desc, i);
		Form_pg_attribute theirs = TupleDescAttr(expected, i);

		same = ours->atttypid == theirs->atttypid && ours->attlen == theirs->attlen &&
			   ours->attalign == theirs->attalign;
	}
	if (unlikely(!same))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("columns of table %s changed after this statement began", table->name),
				errhint("Run the statement again."));
}

static void
store_rows(const HcRow *rows, int count, void *arg)
{
	Output *result = arg;

	for (int i = 0; i < count; i++)
		for (const HcRow *row = &rows[i]; row != NULL && row->state == HC_ROW_READY;
			 row = row->more)
			if (likely(result->narrower == NULL))
			{
				HeapTupleData tuple = hc_tuple_as_heap(row->value);

				tuplestore_puttuple(result->store, &tuple);
			}
			else
			{
				Datum values[MaxHeapAttributeNumber];
				bool nulls[MaxHeapAttributeNumber];

				hc_tuple_deform(result->desc, row->value, values, nulls);
				tuplestore_putvalues(result->store, result->narrower, values, nulls);
			}
}

/* Ends a function that returns SETOF the table's rows, and closes the read. */
Datum
hc_return_rows(FunctionCallInfo fcinfo, HcRead *read, const HcKeys *keys)
{
	ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	HcForm form = hc_form_of_tuples(read->table);

	if (set == NULL || !IsA(set, ReturnSetInfo) || !(set->allowedModes & SFRM_Materialize) ||
		set->expectedDesc == NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("set-valued function called in context that cannot accept a set"));
	check_columns(read->table, set->expectedDesc);

	MemoryContext caller = MemoryContextSwitchTo(set->econtext->ecxt_per_query_memory);
	Output result = {
		tuplestore_begin_heap(set->allowedModes & SFRM_Materialize_Random, false, work_mem),
		read->table->desc,
		set->expectedDesc->natts < read->table->desc->natts ? set->expectedDesc : NULL,
	};

	MemoryContextSwitchTo(caller);
	set->returnMode = SFRM_Materialize;
	set->setResult = result.store;
	hc_rows_read(read, &form, keys, store_rows, &result);
	hc_read_close(read);
	return (Datum) 0;
}

static void
attempt_call(void *arg)
{
	Call *call = arg;
	ReturnSetInfo *set = (ReturnSetInfo *) call->fcinfo->resultinfo;

	if (unlikely(set != NULL && IsA(set, ReturnSetInfo) && set->setResult != NULL))
	{
		tuplestore_end(set->setResult);
		set->setResult = NULL;
	}
	call->result = call->function(call->fcinfo);
}

/* For a function that reads several rows; see hc_read_under_one_snapshot. */
Datum
hc_call_under_one_snapshot(PGFunction function, FunctionCallInfo fcinfo)
{
	Call call = {function, fcinfo};

	hc_read_under_one_snapshot(attempt_call, &call);
	return call.result;
}

/* A buffer that becomes a text value with no further copy. */
void
hc_text_begin(StringInfo out)
{
	initStringInfo(out);
	out->len = VARHDRSZ;
}

Datum
hc_text_end(StringInfo out)
{
	SET_VARSIZE(out->data, out->len);
	hc_delivery_expect(out->len);
	return PointerGetDatum(out->data);
}

/* For functions that must find entries, and so cannot leave a comparison to SQL. */
void
hc_require_own_key_type(const HcKeys *keys)
{
	if (keys->foreign != NULL)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("key does not have the type of the primary key"),
				errhint("Cast it, or pass it as text."));
}

void
hc_require_owner(Oid relid)
{
	if (!hc_table_ownercheck(relid, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, get_relkind_objtype(get_rel_relkind(relid)),
					   get_rel_name(relid));
}

void
hc_require_superuser(const char *action)
{
	if (!superuser())
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must be superuser to %s", action));
}
