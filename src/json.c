/*
 * json.c
 *		Rows as JSON.
 *
 * The text is row_to_json's own.  It is cached under a variant that covers all
 * it depends on besides the row: the choice of columns, the settings that their
 * types print by, and enum labels.  For a type whose dependencies are not known
 * the row is cached instead, and rendered for each read.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "parser/parse_coerce.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/bytea.h"
#include "utils/catcache.h"
#include "utils/float.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "compat.h"
#include "json.h"
#include "table/tuple.h"
#include "variant.h"

/* Past this the table's description is made anew, which bounds a session's memory. */
#define MAX_FORMS 64

#define ON_TIME_ZONE 0x01
#define ON_DATE_STYLE 0x02
#define ON_INTERVAL_STYLE 0x04
#define ON_FLOAT_DIGITS 0x08
#define ON_BYTEA_OUTPUT 0x10
#define ON_UNKNOWN 0x20

typedef struct Settings
{
	pg_tz *time_zone; /* these are never freed */
	int date_style;
	int interval_style;
	int float_digits;
	int bytea_output;
} Settings;

typedef struct JsonForm
{
	HcForm form;
	ArrayType *columns; /* as the caller gave them */
	List *attnos;
	HcProjection projection;
	TupleDesc record;
	StringInfoData description; /* all of the variant but the settings */
	int depends;
	Settings settings; /* that form.variant stands for */
} JsonForm;

static void
describe_labels(Oid type, StringInfo description)
{
	CatCList *labels = SearchSysCacheList1(ENUMTYPOIDNAME, ObjectIdGetDatum(type));

	for (int i = 0; i < labels->n_members; i++)
	{
		Form_pg_enum label = (Form_pg_enum) GETSTRUCT(&labels->members[i]->tuple);

		hc_append_value(description, label->oid);
		hc_append_value(description, label->enumlabel);
	}
	ReleaseCatCacheList(labels);
}

/* Such as citext. */
static bool
prints_as_text(Oid type)
{
	Oid output;
	bool varlena;
	FmgrInfo function;

	getTypeOutputInfo(type, &output, &varlena);
	fmgr_info(output, &function);
	return function.fn_addr == textout;
}

static int
dependencies_of(Oid type, StringInfo description)
{
	Oid cast;

	switch (type = getBaseType(type))
	{
		case BITOID:
		case BOOLOID:
		case BPCHAROID:
		case CHAROID:
		case CIDROID:
		case DATEOID:
		case INETOID:
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case JSONBOID:
		case JSONOID:
		case MACADDR8OID:
		case MACADDROID:
		case NAMEOID:
		case NUMERICOID:
		case OIDOID:
		case TEXTOID:
		case TIMEOID:
		case TIMESTAMPOID:
		case TIMETZOID:
		case TSVECTOROID:
		case UUIDOID:
		case VARBITOID:
		case VARCHAROID:
		case INT4RANGEOID:
		case INT8RANGEOID:
		case NUMRANGEOID:
			return 0;
		case TIMESTAMPTZOID:
			return ON_TIME_ZONE;
		case DATERANGEOID:
		case TSRANGEOID:
		case TSTZRANGEOID:
			return ON_TIME_ZONE | ON_DATE_STYLE;
		case INTERVALOID:
			return ON_INTERVAL_STYLE;
		case FLOAT4OID:
		case FLOAT8OID:
		case POINTOID:
			return ON_FLOAT_DIGITS;
		case BYTEAOID:
			return ON_BYTEA_OUTPUT;
		default:
			break;
	}
	if (type_is_array(type))
		return dependencies_of(get_element_type(type), description);
	if (find_coercion_pathway(JSONOID, type, COERCION_EXPLICIT, &cast) == COERCION_PATH_FUNC)
		return ON_UNKNOWN;
	if (!type_is_enum(type))
		return prints_as_text(type) ? 0 : ON_UNKNOWN;
	describe_labels(type, description);
	return 0;
}

static HcBytes
render(HcForm *form, HcTable *table, HcBytes tuple)
{
	JsonForm *json = (JsonForm *) form;
	Datum values[MaxHeapAttributeNumber];
	bool nulls[MaxHeapAttributeNumber];
	Datum chosen_values[MaxHeapAttributeNumber];
	bool chosen_nulls[MaxHeapAttributeNumber];

	hc_tuple_deform(table->desc, tuple, values, nulls);
	for (int i = 0; i < json->record->natts; i++)
	{
		chosen_values[i] = values[list_nth_int(json->attnos, i) - 1];
		chosen_nulls[i] = nulls[list_nth_int(json->attnos, i) - 1];
	}

	HeapTuple record = heap_form_tuple(json->record, chosen_values, chosen_nulls);
	text *rendered = DatumGetTextPP(DirectFunctionCall1(row_to_json, HeapTupleGetDatum(record)));

	heap_freetuple(record);
	return (HcBytes){VARDATA_ANY(rendered), (int) VARSIZE_ANY_EXHDR(rendered)};
}

/* By its exact name, or else as SQL would read the name. */
static AttrNumber
column_named(const HcTable *table, char *name)
{
	AttrNumber attno = get_attnum(table->relid, name);
	List *parsed;

	if (attno <= 0 && SplitIdentifierString(pstrdup(name), ',', &parsed) &&
		list_length(parsed) == 1)
		attno = get_attnum(table->relid, linitial(parsed));
	if (attno <= 0)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" of table %s does not exist", name, table->name));
	return attno;
}

static List *
attnos_of(const HcTable *table, ArrayType *columns)
{
	List *attnos = NIL;
	Datum *names;
	int count;

	if (columns == NULL)
	{
		for (int attno = -1; (attno = bms_next_member(table->all_columns.columns, attno)) >= 0;)
			attnos = lappend_int(attnos, attno);
		return attnos;
	}
	deconstruct_array(columns, TEXTOID, -1, false, TYPALIGN_INT, &names, NULL, &count);
	for (int i = 0; i < count; i++)
		attnos = list_append_unique_int(attnos, column_named(table, TextDatumGetCString(names[i])));
	return attnos;
}

static JsonForm *
make_form(HcTable *table, ArrayType *columns)
{
	List *attnos = attnos_of(table, columns);
	MemoryContext caller = MemoryContextSwitchTo(table->context);
	JsonForm *json = palloc0(sizeof(JsonForm));

	json->columns = columns ? DatumGetArrayTypePCopy(PointerGetDatum(columns)) : NULL;
	json->attnos = list_copy(attnos);
	json->record = CreateTemplateTupleDesc(list_length(attnos));
	initStringInfo(&json->description);
	hc_append_value(&json->description, json->record->natts);
	for (int i = 0; i < list_length(attnos); i++)
	{
		Form_pg_attribute column = TupleDescAttr(table->desc, list_nth_int(attnos, i) - 1);

		TupleDescInitEntry(json->record, (AttrNumber) (i + 1), NameStr(column->attname),
						   column->atttypid, column->atttypmod, 0);
		json->projection.columns = bms_add_member(json->projection.columns, column->attnum);
		hc_append_value(&json->description, column->attnum);
		json->depends |= dependencies_of(column->atttypid, &json->description);
	}
	BlessTupleDesc(json->record);
	json->form = (HcForm){HC_JSON, 0, !(json->depends & ON_UNKNOWN), &json->projection, render};

	table->json_forms = lappend(table->json_forms, json);
	if (list_length(table->json_forms) > MAX_FORMS)
		hc_table_invalidate(table);
	MemoryContextSwitchTo(caller);
	return json;
}

static void
follow_settings(JsonForm *json)
{
	Settings settings = {
		json->depends & ON_TIME_ZONE ? session_timezone : NULL,
		json->depends & ON_DATE_STYLE ? DateStyle * 16 + DateOrder : 0,
		json->depends & ON_INTERVAL_STYLE ? IntervalStyle : 0,
		json->depends & ON_FLOAT_DIGITS ? extra_float_digits : 0,
		json->depends & ON_BYTEA_OUTPUT ? bytea_output : 0,
	};
	StringInfoData description;

	if (likely(json->form.variant != 0 &&
			   memcmp(&settings, &json->settings, sizeof(Settings)) == 0))
		return;
	initStringInfo(&description);
	appendBinaryStringInfo(&description, json->description.data, json->description.len);
	appendStringInfo(&description, " %d %d %d %d %s", settings.date_style, settings.interval_style,
					 settings.float_digits, settings.bytea_output,
					 settings.time_zone ? pg_get_timezone_name(settings.time_zone) : "");
	json->form.variant = hc_variant_of(&description);
	json->settings = settings;
	pfree(description.data);
}

static bool
same_columns(ArrayType *a, ArrayType *b)
{
	return a == NULL || b == NULL ? a == b :
									VARSIZE(a) == VARSIZE(b) && memcmp(a, b, VARSIZE(a)) == 0;
}

HcForm *
hc_json_form(HcTable *table, ArrayType *columns)
{
	JsonForm *json = NULL;

	for (int i = 0; i < list_length(table->json_forms) && json == NULL; i++)
		if (same_columns(((JsonForm *) list_nth(table->json_forms, i))->columns, columns))
			json = list_nth(table->json_forms, i);
	if (json == NULL)
		json = make_form(table, columns);
	follow_settings(json);
	return &json->form;
}

static void
append_elements(const HcRow *rows, int count, void *arg)
{
	StringInfo out = arg;
	int bytes = 2;

	for (int i = 0; i < count; i++)
		bytes += Min(rows[i].value.len, BLCKSZ) + 1;
	enlargeStringInfo(out, bytes);
	for (int i = 0; i < count; i++)
		for (const HcRow *row = &rows[i]; row != NULL && row->state == HC_ROW_READY;
			 row = row->more)
		{
			appendBinaryStringInfoNT(out, row->value.data, row->value.len);
			appendStringInfoCharMacro(out, ',');
		}
}

/* Appends a JSON array. */
void
hc_json_append_rows(HcRead *read, HcForm *form, const HcKeys *keys, StringInfo out)
{
	appendStringInfoChar(out, '[');
	hc_rows_read(read, form, keys, append_elements, out);
	if (out->data[out->len - 1] == ',')
		out->len--;
	appendStringInfoChar(out, ']');
}
