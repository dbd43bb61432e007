/*
 * paging.c
 *		The SQL functions that read lists.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "json.h"
#include "list/query.h"
#include "sql/call.h"

PG_FUNCTION_INFO_V1(hotcache_page);
PG_FUNCTION_INFO_V1(hotcache_page_json);
PG_FUNCTION_INFO_V1(hotcache_ids);
PG_FUNCTION_INFO_V1(hotcache_total);
PG_FUNCTION_INFO_V1(hotcache_query_page);
PG_FUNCTION_INFO_V1(hotcache_query_page_json);

static bool
is_nofilter(FunctionCallInfo fcinfo, Oid type)
{
	static Oid known = InvalidOid;

	if (type != known && type >= FirstNormalObjectId)
		known = GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum("nofilter"),
								ObjectIdGetDatum(get_func_namespace(fcinfo->flinfo->fn_oid)));
	return type == known;
}

static void
filter_arg(FunctionCallInfo fcinfo, int position, HcTable *table, Oid index, HcArgument *filter)
{
	Oid type = get_fn_expr_argtype(fcinfo->flinfo, position);

	if (PG_ARGISNULL(position) && is_nofilter(fcinfo, type))
		hc_argument_begin(filter);
	else
		hc_argument_filter(filter, &hc_list_get(table, index, 0, NULL)->index_columns,
						   PG_GETARG_DATUM(position), PG_ARGISNULL(position), type);
}

/* Both kinds of list have page and per_page in the same places. */
static HcSlice
slice_args(FunctionCallInfo fcinfo, bool with_total)
{
	return hc_slice_of_page(DatumGetInt32(hc_required_arg(fcinfo, 3, "page")),
							DatumGetInt32(hc_required_arg(fcinfo, 4, "per_page")), with_total);
}

/* Reads the page of an index, and leaves "rows" open on the row table. */
static void
read_page(FunctionCallInfo fcinfo, Oid relid, bool with_total, HcRead *rows, HcPage *page)
{
	Oid index = DatumGetObjectId(hc_required_arg(fcinfo, 1, "list"));
	Oid list_relid = hc_list_table_of(index);
	HcRead link_read;
	HcRead *list = list_relid == relid ? rows : &link_read;
	HcArgument filter;

	page->slice = slice_args(fcinfo, with_total);
	hc_read_open(rows, relid);
	if (list != rows)
		hc_read_open(list, list_relid);
	filter_arg(fcinfo, 2, list->table, index, &filter);
	hc_list_read(list, index, hc_list_link(list->table, rows->table, index), &filter, page);
	if (list != rows)
	{
		rows->pushed_snapshots += list->pushed_snapshots;
		hc_read_catch_up(rows);
	}
}

static void
read_query_page(FunctionCallInfo fcinfo, Oid relid, bool with_total, HcRead *rows, HcPage *page)
{
	int64 max_age = hc_duration_arg(fcinfo, 5, "max_age");

	page->slice = slice_args(fcinfo, with_total);
	hc_read_open(rows, relid);
	hc_table_require_key(rows->table);
	hc_query_read(rows, TextDatumGetCString(hc_required_arg(fcinfo, 1, "query")),
				  hc_optional_array_arg(fcinfo, 2), Max(max_age, 0), page);
}

static Datum
return_rows(FunctionCallInfo fcinfo, HcRead *rows, const HcPage *page)
{
	HcKeys keys;

	hc_page_keys_to_read(page, rows->table, &rows->table->all_columns, &keys);
	return hc_return_rows(fcinfo, rows, &keys);
}

/* "columns" is the last argument. */
static Datum
return_json(FunctionCallInfo fcinfo, HcRead *rows, const HcPage *page)
{
	StringInfoData json;

	hc_text_begin(&json);
	hc_page_append_json(page, rows,
						hc_json_form(rows->table, hc_optional_array_arg(fcinfo, PG_NARGS() - 1)),
						&json);
	hc_read_close(rows);
	return hc_text_end(&json);
}

static Datum
answer_page(PG_FUNCTION_ARGS)
{
	HcRead rows;
	HcPage page;

	read_page(fcinfo, hc_rowtype_arg(fcinfo), false, &rows, &page);
	return return_rows(fcinfo, &rows, &page);
}

Datum
hotcache_page(PG_FUNCTION_ARGS)
{
	return hc_call_under_one_snapshot(answer_page, fcinfo);
}

static Datum
answer_page_json(PG_FUNCTION_ARGS)
{
	HcRead rows;
	HcPage page;

	read_page(fcinfo, DatumGetObjectId(hc_required_arg(fcinfo, 0, "tbl")), true, &rows, &page);
	return return_json(fcinfo, &rows, &page);
}

Datum
hotcache_page_json(PG_FUNCTION_ARGS)
{
	return hc_call_under_one_snapshot(answer_page_json, fcinfo);
}

static Datum
answer_query_page(PG_FUNCTION_ARGS)
{
	HcRead rows;
	HcPage page;

	read_query_page(fcinfo, hc_rowtype_arg(fcinfo), false, &rows, &page);
	return return_rows(fcinfo, &rows, &page);
}

Datum
hotcache_query_page(PG_FUNCTION_ARGS)
{
	return hc_call_under_one_snapshot(answer_query_page, fcinfo);
}

static Datum
answer_query_page_json(PG_FUNCTION_ARGS)
{
	HcRead rows;
	HcPage page;

	read_query_page(fcinfo, DatumGetObjectId(hc_required_arg(fcinfo, 0, "tbl")), true, &rows,
					&page);
	return return_json(fcinfo, &rows, &page);
}

Datum
hotcache_query_page_json(PG_FUNCTION_ARGS)
{
	return hc_call_under_one_snapshot(answer_query_page_json, fcinfo);
}

static Datum
key_as_text(const HcArgument *key)
{
	HcColumn columns[INDEX_MAX_KEYS];
	HcLayout layout = {key->count, columns};

	for (int i = 0; i < key->count; i++)
		columns[i].type = key->types[i];
	return CStringGetTextDatum(hc_key_to_text(&layout, key->values));
}

Datum
hotcache_ids(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	HcRead rows;
	HcPage page;

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	read_page(fcinfo, hc_rowtype_arg(fcinfo), false, &rows, &page);
	for (int i = 0; i < page.view.count; i++)
	{
		HcArgument key;
		bool isnull = false;

		hc_page_argument(&page, i, &rows.table->key, &key);
		if (key.matches_nothing)
			continue;

		Datum text = key_as_text(&key);

		tuplestore_putvalues(set->setResult, set->setDesc, &text, &isnull);
	}
	hc_read_close(&rows);
	return (Datum) 0;
}

Datum
hotcache_total(PG_FUNCTION_ARGS)
{
	Oid index = DatumGetObjectId(hc_required_arg(fcinfo, 0, "list"));
	HcRead read;
	HcArgument filter;
	HcPage page;

	page.slice = (HcSlice){.with_total = true};
	hc_read_open(&read, hc_list_table_of(index));
	filter_arg(fcinfo, 1, read.table, index, &filter);
	hc_list_read(&read, index, NULL, &filter, &page);
	hc_read_close(&read);
	PG_RETURN_INT64(page.view.total);
}
