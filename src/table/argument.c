/*
 * argument.c
 *		Keys and filters as callers give them.
 *
 * A value is brought to its column's type wherever that cannot change what "="
 * would say.  Integers and text, which is nearly all that drivers send, take no
 * catalog lookup for columns of integer, text and uuid type.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "nodes/value.h"
#include "parser/parse_coerce.h"
#include "parser/parse_oper.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "table/argument.h"

static inline bool
is_integer(Oid type)
{
	return type == INT8OID || type == INT4OID || type == INT2OID;
}

static inline bool
is_text(Oid type)
{
	return type == TEXTOID || type == VARCHAROID;
}

static inline Datum
from_integer(HcArgument *argument, Oid type, int64 value)
{
	if (type == INT8OID)
		return Int64GetDatum(value);
	argument->matches_nothing |= value != (type == INT4OID ? (int32) value : (int16) value);
	return Int32GetDatum((int32) value);
}

static Datum
from_cstring(Oid type, char *text)
{
	Oid input;
	Oid parameter;

	switch (type)
	{
		case INT8OID:
			return DirectFunctionCall1(int8in, CStringGetDatum(text));
		case INT4OID:
			return Int32GetDatum(pg_strtoint32(text));
		case INT2OID:
			return Int16GetDatum(pg_strtoint16(text));
		case UUIDOID:
			return DirectFunctionCall1(uuid_in, CStringGetDatum(text));
		default:
			getTypeInputInfo(type, &input, &parameter);
			return OidInputFunctionCall(input, text, parameter, -1);
	}
}

/* "=" would compare both as numeric, which no index on the integer can serve. */
static Datum
from_numeric(HcArgument *argument, Oid type, Datum value)
{
	Datum lowest = NumericGetDatum(int64_to_numeric(PG_INT64_MIN));
	Datum highest = NumericGetDatum(int64_to_numeric(PG_INT64_MAX));

	if (DatumGetBool(DirectFunctionCall2(numeric_lt, value, lowest)) ||
		DatumGetBool(DirectFunctionCall2(numeric_gt, value, highest)) ||
		DatumGetBool(
			DirectFunctionCall2(numeric_ne, value, DirectFunctionCall1(numeric_floor, value))))
	{
		argument->matches_nothing = true;
		return (Datum) 0;
	}
	return from_integer(argument, type, DatumGetInt64(DirectFunctionCall1(numeric_int8, value)));
}

/* Casts the value if "=" would do the same, and then compare as the column does. */
static bool
cast_as_equality_would(const HcColumn *column, Datum *value, Oid type)
{
	Operator equality = oper(NULL, list_make1(makeString("=")), column->type, type, false, -1);
	bool same = oprid(equality) == column->equality;
	Oid cast;

	ReleaseSysCache(equality);
	if (!same || type == RECORDOID)
		return false;
	switch (find_coercion_pathway(column->type, type, COERCION_IMPLICIT, &cast))
	{
		case COERCION_PATH_RELABELTYPE:
			return true;
		case COERCION_PATH_FUNC:
			if (get_func_nargs(cast) != 1)
				return false;
			*value = OidFunctionCall1Coll(cast, column->collation, *value);
			return true;
		default:
			return false;
	}
}

/* Takes a value for the next column. */
void
hc_argument_add(HcArgument *argument, const HcLayout *layout, Datum value, bool isnull, Oid type)
{
	const HcColumn *column = &layout->columns[argument->count];
	Oid result_type = column->type;

	if (isnull)
		argument->matches_nothing = true;
	else if (type == column->type || (is_text(type) && is_text(column->type)))
		/* as it is */;
	else if (is_integer(type) && is_integer(column->type))
		value = from_integer(argument, column->type,
							 type == INT8OID ? DatumGetInt64(value) :
							 type == INT4OID ? DatumGetInt32(value) :
											   DatumGetInt16(value));
	else if (is_text(type) || type == UNKNOWNOID)
		value = from_cstring(column->type,
							 is_text(type) ? TextDatumGetCString(value) : DatumGetCString(value));
	else if (type == NUMERICOID && is_integer(column->type))
		value = from_numeric(argument, column->type, value);
	else if (getBaseType(type) != type)
	{
		hc_argument_add(argument, layout, value, false, getBaseType(type));
		return;
	}
	else if (!cast_as_equality_would(column, &value, type))
	{
		argument->foreign = true;
		result_type = type;
	}
	argument->values[argument->count] = value;
	argument->types[argument->count++] = result_type;
}

/* Is the value a row of values for several columns, rather than one column's value? */
static inline bool
is_row_of_values(const HcLayout *layout, Oid type)
{
	if (type == layout->columns[0].type || is_integer(type) || is_text(type) ||
		!type_is_rowtype(type))
		return false;
	return layout->count > 1 || !type_is_rowtype(layout->columns[0].type);
}

/* Returns how many fields the row has, which may be more than were taken. */
static int
add_fields(HcArgument *argument, const HcLayout *layout, Datum row)
{
	HeapTupleHeader header = DatumGetHeapTupleHeader(row);
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};
	TupleDesc desc =
		lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(header), HeapTupleHeaderGetTypMod(header));
	int fields = 0;

	for (int i = 0; i < desc->natts; i++)
	{
		bool isnull;
		Datum value = heap_getattr(&tuple, i + 1, desc, &isnull);

		if (!TupleDescAttr(desc, i)->attisdropped && ++fields <= layout->count)
			hc_argument_add(argument, layout, value, isnull, TupleDescAttr(desc, i)->atttypid);
	}
	ReleaseTupleDesc(desc);
	return fields;
}

/* A value for every column: a scalar, ROW(..), or the text of a row. */
void
hc_argument_key(HcArgument *argument, const HcLayout *layout, Datum value, bool isnull, Oid type)
{
	int given = 1;

	hc_argument_begin(argument);
	if (isnull)
	{
		argument->matches_nothing = true;
		return;
	}
	if (layout->count > 1 && is_text(type))
		given = add_fields(argument, layout,
						   OidInputFunctionCall(F_RECORD_IN, TextDatumGetCString(value), RECORDOID,
												hc_layout_record(layout)->tdtypmod));
	else if (is_row_of_values(layout, type))
		given = add_fields(argument, layout, value);
	else if (layout->count == 1)
		hc_argument_add(argument, layout, value, false, type);

	if (unlikely(given != layout->count))
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("key does not have one value for each column of the primary key"),
				errdetail("The key has %d and the primary key has %d.", given, layout->count),
				errhint("Write a composite key as ROW('a', 1) or as '(a,1)'."));
}

void
hc_check_filter_count(const HcLayout *layout, int given)
{
	if (given > layout->count)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("filter has more values than the index has columns"),
				errdetail("The filter has %d and the index has %d.", given, layout->count));
}

/* Values for some leading columns: a scalar or ROW(..). */
void
hc_argument_filter(HcArgument *argument, const HcLayout *layout, Datum value, bool isnull, Oid type)
{
	int given = 1;

	hc_argument_begin(argument);
	if (!isnull && is_row_of_values(layout, type))
		given = add_fields(argument, layout, value);
	else
		hc_argument_add(argument, layout, value, isnull, type);
	hc_check_filter_count(layout, given);
}

void
hc_keys_begin(HcKeys *keys, int capacity)
{
	if (capacity > HC_MAX_BATCH)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("batch of %d keys exceeds the limit of %d", capacity, HC_MAX_BATCH),
				errhint("Split the batch."));
	keys->count = 0;
	keys->capacity = capacity;
	keys->foreign = NULL;
	keys->tuples = NULL;
	keys->keys = capacity > 1 ? palloc(capacity * sizeof(HcKey)) : &keys->only_key;
	keys->words = capacity > 1 ? palloc(capacity * sizeof(uint64)) : &keys->only_word;
}

void
hc_keys_add(HcKeys *keys, const HcLayout *layout, const HcArgument *argument)
{
	int position = keys->count;

	if (argument->matches_nothing)
		return;
	Assert(position < keys->capacity);
	keys->count++;
	if (likely(!argument->foreign))
	{
		keys->keys[position] = hc_key_make(layout, argument->values, &keys->words[position]);
		return;
	}
	if (keys->foreign == NULL)
		keys->foreign = palloc0(keys->capacity * sizeof(HcArgument *));
	keys->keys[position] = (HcKey){NULL, -1, 0};
	keys->foreign[position] = memcpy(palloc(sizeof(HcArgument)), argument, sizeof(HcArgument));
}

void
hc_keys_from_value(HcKeys *keys, const HcLayout *layout, Datum value, bool isnull, Oid type)
{
	HcArgument argument;

	hc_keys_begin(keys, 1);
	hc_argument_key(&argument, layout, value, isnull, type);
	hc_keys_add(keys, layout, &argument);
}

/* Returns how many there are. */
int
hc_array_elements(ArrayType *array, Datum **values, bool **nulls)
{
	int count;
	int16 typlen;
	bool byval;
	char align;

	get_typlenbyvalalign(ARR_ELEMTYPE(array), &typlen, &byval, &align);
	deconstruct_array(array, ARR_ELEMTYPE(array), typlen, byval, align, values, nulls, &count);
	return count;
}

/* A NULL array has no keys. */
void
hc_keys_from_array(HcKeys *keys, const HcLayout *layout, ArrayType *array)
{
	Datum *values;
	bool *nulls;

	hc_keys_begin(keys, array ? ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array)) : 0);
	if (array == NULL)
		return;

	int count = hc_array_elements(array, &values, &nulls);

	for (int i = 0; i < count; i++)
	{
		HcArgument argument;

		hc_argument_key(&argument, layout, values[i], nulls[i], ARR_ELEMTYPE(array));
		hc_keys_add(keys, layout, &argument);
	}
}
