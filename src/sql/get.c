/*
 * get.c
 *		The SQL functions that read rows by key.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "compat.h"
#include "computed.h"
#include "json.h"
#include "sql/call.h"
#include "sql/delivery.h"

PG_FUNCTION_INFO_V1(hotcache_get);
PG_FUNCTION_INFO_V1(hotcache_get_many);
PG_FUNCTION_INFO_V1(hotcache_get_json);
PG_FUNCTION_INFO_V1(hotcache_get_many_json);
PG_FUNCTION_INFO_V1(hotcache_computed);

Datum
hotcache_get(PG_FUNCTION_ARGS)
{
	HcRead read;
	HcKeys key;

	hc_read_open(&read, hc_rowtype_arg(fcinfo));
	hc_key_arg(fcinfo, 1, read.table, &key);
	return hc_return_rows(fcinfo, &read, &key);
}

static Datum
answer_get_many(PG_FUNCTION_ARGS)
{
	HcRead read;
	HcKeys keys;

	hc_read_open(&read, hc_rowtype_arg(fcinfo));
	hc_keys_arg(fcinfo, 1, read.table, &keys);
	return hc_return_rows(fcinfo, &read, &keys);
}

Datum
hotcache_get_many(PG_FUNCTION_ARGS)
{
	return hc_call_under_one_snapshot(answer_get_many, fcinfo);
}

static void
take_text(const HcRow *rows, int count, void *arg)
{
	if (count == 0 || rows[0].state != HC_ROW_READY)
		return;
	if (rows[0].more != NULL)
		ereport(ERROR, errcode(ERRCODE_CARDINALITY_VIOLATION),
				errmsg("more than one row has this key"), errhint("Use hotcache.get_many_json()."));
	*(text **) arg = cstring_to_text_with_len(rows[0].value.data, rows[0].value.len);
	hc_delivery_expect(rows[0].value.len);
}

Datum
hotcache_get_json(PG_FUNCTION_ARGS)
{
	HcRead read;
	HcKeys key;
	text *json = NULL;

	hc_read_open(&read, DatumGetObjectId(hc_required_arg(fcinfo, 0, "tbl")));
	hc_key_arg(fcinfo, 1, read.table, &key);
	hc_rows_read(&read, hc_json_form(read.table, hc_optional_array_arg(fcinfo, 2)), &key, take_text,
				 &json);
	hc_read_close(&read);
	fcinfo->isnull = json == NULL;
	PG_RETURN_TEXT_P(json);
}

static Datum
answer_get_many_json(PG_FUNCTION_ARGS)
{
	HcRead read;
	HcKeys keys;
	StringInfoData json;

	hc_read_open(&read, DatumGetObjectId(hc_required_arg(fcinfo, 0, "tbl")));
	hc_keys_arg(fcinfo, 1, read.table, &keys);
	hc_text_begin(&json);
	hc_json_append_rows(&read, hc_json_form(read.table, hc_optional_array_arg(fcinfo, 2)), &keys,
						&json);
	hc_read_close(&read);
	return hc_text_end(&json);
}

Datum
hotcache_get_many_json(PG_FUNCTION_ARGS)
{
	return hc_call_under_one_snapshot(answer_get_many_json, fcinfo);
}

Datum
hotcache_computed(PG_FUNCTION_ARGS)
{
	HcRead read;
	HcKeys key;

	hc_read_open(&read, hc_rowtype_arg(fcinfo));
	hc_key_arg(fcinfo, 1, read.table, &key);

	text *value =
		hc_computed_read(&read, &key, DatumGetObjectId(hc_required_arg(fcinfo, 2, "func")));

	hc_read_close(&read);
	fcinfo->isnull = value == NULL;
	PG_RETURN_TEXT_P(value);
}
