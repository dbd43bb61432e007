/*
 * page.c
 *		From a page of a list to its keys and its JSON.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "json.h"
#include "list/list.h"
#include "list/load.h"

HcSlice
hc_slice_of_page(int page, int per_page, bool with_total)
{
	if (page < 1 || per_page < 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s must be at least 1, not %d", page < 1 ? "page" : "per_page",
					   page < 1 ? page : per_page));
	if (per_page > HC_MAX_BATCH)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("per_page of %d exceeds the limit of %d", per_page, HC_MAX_BATCH));
	return (HcSlice){(int64) (page - 1) * per_page, per_page, with_total};
}

/* The row table's key in one item. */
void
hc_page_argument(const HcPage *page, int position, const HcLayout *key, HcArgument *argument)
{
	Datum values[HC_MAX_ITEM_COLUMNS];
	bool nulls[HC_MAX_ITEM_COLUMNS];
	HcBytes item = page->view.items[position];

	hc_unpack(page->item, item.data, item.len, values, nulls);
	hc_argument_begin(argument);
	for (int i = 0; i < key->count; i++)
	{
		int column = page->key_positions[i];

		hc_argument_add(argument, key, values[column], nulls[column],
						page->item->columns[column].type);
	}
}

void
hc_page_keys(const HcPage *page, const HcLayout *key, HcKeys *keys)
{
	hc_keys_begin(keys, page->view.count);
	for (int i = 0; i < page->view.count; i++)
	{
		HcArgument argument;

		hc_page_argument(page, i, key, &argument);
		hc_keys_add(keys, key, &argument);
	}
}

/* The same for hc_rows_read, with the rows attached if keys alone would not tell them. */
void
hc_page_keys_to_read(const HcPage *page, const HcTable *table, const HcProjection *projection,
					 HcKeys *keys)
{
	hc_page_keys(page, &table->key, keys);
	if (likely(page->source == NULL))
		return;

	HcListView rows =
		hc_list_load_rows(page->source, page->filter, &page->slice, projection->columns);

	/* They are as many, unless a policy is volatile. */
	keys->count = Min(keys->count, rows.count);
	keys->tuples = rows.items;
}

static void
append_field(StringInfo out, const char *prefix, int64 value)
{
	char digits[MAXINT8LEN + 1];

	appendStringInfoString(out, prefix);
	appendBinaryStringInfo(out, digits, pg_lltoa(value, digits));
}

/* Everything before the array of rows. */
void
hc_page_begin_json(const HcPage *page, StringInfo out)
{
	append_field(out, "{\"total\":", page->view.total);
	append_field(out, ",\"page\":", page->slice.offset / page->slice.limit + 1);
	append_field(out, ",\"per_page\":", page->slice.limit);
	appendStringInfoString(out, ",\"rows\":");
}

void
hc_page_append_json(const HcPage *page, HcRead *rows, HcForm *form, StringInfo out)
{
	HcKeys keys;

	hc_page_keys_to_read(page, rows->table, form->projection, &keys);
	hc_page_begin_json(page, out);
	hc_json_append_rows(rows, form, &keys, out);
	appendStringInfoChar(out, '}');
}
