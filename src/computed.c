/*
 * computed.c
 *		Values that a user's function derives from a row.
 *
 * The function runs as the caller, and its value is served to that role alone.
 * What it calls in turn cannot be known, so a change to any function ends all
 * computed values of the database.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xlog.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/regproc.h"
#include "utils/syscache.h"

#include "compat.h"
#include "computed.h"
#include "table/tuple.h"
#include "variant.h"

typedef struct ComputedForm
{
	HcForm form;
	Oid function;
} ComputedForm;

/* Returns the function's result type. */
static Oid
check_function(Oid function, const HcTable *table)
{
	HeapTuple row = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));

	if (row == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("function with OID %u does not exist", function));

	Form_pg_proc proc = (Form_pg_proc) GETSTRUCT(row);
	Oid result = proc->prorettype;

	if (proc->prokind != PROKIND_FUNCTION || proc->proretset || proc->pronargs != 1 ||
		proc->proargtypes.values[0] != table->desc->tdtypeid ||
		(result != TEXTOID && get_typtype(result) == TYPTYPE_PSEUDO))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("function %s does not compute one value from a row of %s",
					   format_procedure(function), table->name),
				errhint("Declare it with one argument of type %s, and RETURNS text.", table->name));
	if (proc->provolatile != PROVOLATILE_IMMUTABLE)
		ereport(ERROR, errcode(ERRCODE_INVALID_FUNCTION_DEFINITION),
				errmsg("function %s is not IMMUTABLE", format_procedure(function)),
				errhint("Mark it IMMUTABLE if its result depends on nothing but the row."));
	if (hc_function_aclcheck(function, GetUserId(), ACL_EXECUTE) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FUNCTION, NameStr(proc->proname));
	ReleaseSysCache(row);
	InvokeFunctionExecuteHook(function);
	return result;
}

/* The value is a C string with its terminator, so that NULL can be no bytes at all. */
static HcBytes
render(HcForm *form, HcTable *table, HcBytes tuple)
{
	Oid function = ((ComputedForm *) form)->function;
	Datum values[MaxHeapAttributeNumber];
	bool nulls[MaxHeapAttributeNumber];
	FmgrInfo info;
	Oid output;
	bool varlena;

	LOCAL_FCINFO(call, 1);

	hc_tuple_deform(table->desc, tuple, values, nulls);
	fmgr_info(function, &info);
	InitFunctionCallInfoData(*call, &info, 1, InvalidOid, NULL, NULL);
	call->args[0] =
		(NullableDatum){HeapTupleGetDatum(heap_form_tuple(table->desc, values, nulls)), false};

	Datum result = FunctionCallInvoke(call);

	if (call->isnull)
		return (HcBytes){NULL, 0};
	getTypeOutputInfo(get_func_rettype(function), &output, &varlena);

	char *text = OidOutputFunctionCall(output, result);

	return (HcBytes){text, (int) strlen(text) + 1};
}

static uint64
variant_of(Oid function, HcTick definitions)
{
	static StringInfoData last;
	static uint64 last_variant;
	StringInfoData description;

	initStringInfo(&description);
	hc_append_value(&description, function);
	hc_append_value(&description, definitions);
	hc_describe_caller(&description);
	if (last.len != description.len || memcmp(last.data, description.data, last.len) != 0)
	{
		uint64 variant = hc_variant_of(&description);
		char *copy = memcpy(MemoryContextAlloc(TopMemoryContext, description.len), description.data,
							description.len);

		if (last.data != NULL)
			pfree(last.data);
		last = (StringInfoData){copy, description.len};
		last_variant = variant;
	}
	return last_variant;
}

static void
take_text(const HcRow *rows, int count, void *arg)
{
	if (count > 0 && rows[0].value.len > 0)
		*(text **) arg = cstring_to_text_with_len(rows[0].value.data, rows[0].value.len - 1);
}

/* Types whose text depends on no setting. */
static bool
prints_plainly(Oid type)
{
	return type == TEXTOID || type == VARCHAROID || type == JSONOID || type == JSONBOID ||
		   type == INT4OID || type == INT8OID || type == NUMERICOID;
}

/* NULL if there is no such row, or the function says so. */
text *
hc_computed_read(HcRead *read, const HcKeys *key, Oid function)
{
	ComputedForm computed = {{HC_COMPUTED, 0, false, &read->table->all_columns, render}, function};
	HcRead definitions = {.bypass = HC_BYPASS_RECOVERY};
	text *result = NULL;

	/* A standby does not hear of changed functions. */
	if (read->bypass == HC_BYPASS_NONE && !RecoveryInProgress())
		hc_read_open_definitions(&definitions);
	if (prints_plainly(check_function(function, read->table)) &&
		definitions.bypass == HC_BYPASS_NONE)
	{
		computed.form.keep = true;
		computed.form.variant = variant_of(function, definitions.floor);
	}
	hc_rows_read(read, &computed.form, key, take_text, &result);
	return result;
}
