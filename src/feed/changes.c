/*
 * changes.c
 *		The follower's side of the change feed: from items to names, keys and messages.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/json.h"
#include "utils/lsyscache.h"

#include "commit/prepared.h"
#include "feed/changes.h"
#include "feed/item.h"
#include "table/layout.h"

typedef struct Reading
{
	StringInfoData items;
	HcChanges changes;
	int settings_level; /* 0 until the settings are pinned */
} Reading;

/* Items were taken from the queue, and an error kept them from the caller. */
static bool interrupted;

static const char *
next_bytes(Reading *reading, Size len)
{
	const char *bytes = reading->items.data + reading->items.cursor;

	reading->items.cursor += (int) len;
	Assert(reading->items.cursor <= reading->items.len);
	return bytes;
}

#define read_value(reading, value) \
	memcpy(&(value), next_bytes(reading, sizeof(value)), sizeof(value))

static char *
to_utf8(const char *text)
{
	return pg_server_to_any(text, (int) strlen(text), PG_UTF8);
}

/* A key has one spelling, whoever wrote it and however this process is configured. */
static void
pin_settings(Reading *reading)
{
	static const char *const settings[][2] = {
		{"bytea_output", "hex"},	   {"datestyle", "ISO"},		  {"extra_float_digits", "1"},
		{"intervalstyle", "postgres"}, {"search_path", "pg_catalog"}, {"timezone", "UTC"},
	};

	if (reading->settings_level != 0)
		return;
	reading->settings_level = NewGUCNestLevel();
	for (int i = 0; i < lengthof(settings); i++)
		set_config_option(settings[i][0], settings[i][1], PGC_USERSET, PGC_S_SESSION,
						  GUC_ACTION_SAVE, true, 0, false);
}

/* False if a type has been dropped since. */
static bool
read_layout(Reading *reading, HcLayout *layout)
{
	for (int i = 0; i < layout->count; i++)
	{
		Oid type;

		read_value(reading, type);
		if (get_typtype(type) == '\0')
			return false;
		hc_column_init(&layout->columns[i], 0, type, InvalidOid, InvalidOid);
		if (type != INT8OID && type != INT4OID && type != TEXTOID && type != UUIDOID)
			pin_settings(reading);
	}
	return true;
}

/* As messages spell it; NULL if there is no such table. */
char *
hc_changes_table_name(Oid relid)
{
	const char *name = get_rel_name(relid);
	const char *schema = get_namespace_name(get_rel_namespace(relid));

	return name && schema ? to_utf8(quote_qualified_identifier(schema, name)) : NULL;
}

/* NULL if the table has been dropped since. */
static HcChangedTable *
changed_table(HcChanges *changes, Oid relid)
{
	ListCell *cell;

	foreach(cell, changes->tables)
		if (((HcChangedTable *) lfirst(cell))->relid == relid)
			return lfirst(cell);

	char *name = hc_changes_table_name(relid);

	if (name == NULL)
		return NULL;

	HcChangedTable *table = palloc(sizeof(HcChangedTable));

	*table = (HcChangedTable){relid, name};
	changes->tables = lappend(changes->tables, table);
	return table;
}

static HcChangedKey *
read_key(Reading *reading, const HcChangedTable *table, const HcLayout *layout)
{
	HcChangedKey *key = palloc(sizeof(HcChangedKey));
	Datum values[INDEX_MAX_KEYS];
	HcSectionKey packed;

	read_value(reading, packed);
	hc_unpack(layout, next_bytes(reading, packed.len), packed.len, values, NULL);
	key->hash = packed.hash;
	key->text = psprintf("%s:%s", table->name, to_utf8(hc_key_to_text(layout, values)));
	return key;
}

/* False if the section means every table, or can no longer be spelled. */
static bool
read_section(Reading *reading)
{
	HcColumn columns[INDEX_MAX_KEYS];
	HcSection section;

	read_value(reading, section);

	HcChangedTable *table = changed_table(&reading->changes, section.relid);
	HcLayout layout = {section.column_count, columns};

	if (table == NULL || !read_layout(reading, &layout))
		return false;
	table->whole |= section.column_count == 0;
	for (int i = 0; i < section.key_count; i++)
		table->keys = lappend(table->keys, read_key(reading, table, &layout));
	return true;
}

static int
compare_keys(const ListCell *a, const ListCell *b)
{
	return strcmp(((HcChangedKey *) lfirst(a))->text, ((HcChangedKey *) lfirst(b))->text);
}

static List *
distinct_keys(List *keys)
{
	List *distinct = NIL;
	ListCell *cell;

	list_sort(keys, compare_keys);
	foreach(cell, keys)
		if (distinct == NIL || compare_keys(list_last_cell(distinct), cell) != 0)
			distinct = lappend(distinct, lfirst(cell));
	return distinct;
}

bool
hc_changes_are_pending(void)
{
	return interrupted || hc_queue_is_pending();
}

/*
 * Takes a batch from the queue.  It needs a transaction, locks no user's table,
 * runs no user's code, and allocates in the current context.  After an error,
 * such as a key that UTF-8 cannot hold, the next call gives "everything".
 */
HcChanges
hc_changes_read(void)
{
	Reading reading = {.changes = {.oldest = DT_NOEND}};
	bool complete = !interrupted;
	ListCell *cell;

	interrupted = true;
	initStringInfo(&reading.items);
	complete &= hc_queue_take(&reading.items, &reading.changes.oldest);

	/* After taking, or we could take the item that rouses us for these and not look. */
	hc_prepared_settle();
	complete &= !hc_barrier_has_lost_straggler();

	/* The transaction may have begun before the commits that it is reading of. */
	AcceptInvalidationMessages();
	while (complete && reading.items.cursor < reading.items.len)
		complete = read_section(&reading);
	if (reading.settings_level != 0)
		AtEOXact_GUC(true, reading.settings_level);

	if (!complete)
		reading.changes = (HcChanges){true, NIL, reading.changes.oldest};
	foreach(cell, reading.changes.tables)
	{
		HcChangedTable *table = lfirst(cell);

		table->keys = table->whole ? NIL : distinct_keys(table->keys);
	}
	interrupted = false;
	return reading.changes;
}

static void
append_element(StringInfo array, const char *text)
{
	if (array->len > 0)
		appendStringInfoChar(array, ',');
	escape_json(array, text);
}

/* The JSON for the tables that the filter, if any, lets through; NULL if there is nothing to say.
 */
char *
hc_changes_message(const HcChanges *changes, uint64 seq, HcTableFilter filter, void *arg)
{
	StringInfoData keys;
	StringInfoData flush;
	ListCell *cell;
	ListCell *key;

	initStringInfo(&keys);
	initStringInfo(&flush);
	if (changes->everything)
		append_element(&flush, "*");
	foreach(cell, changes->tables)
	{
		const HcChangedTable *table = lfirst(cell);

		if (filter != NULL && !filter(table->relid, arg))
			continue;
		if (table->whole)
			append_element(&flush, table->name);
		foreach(key, table->keys)
			append_element(&keys, ((HcChangedKey *) lfirst(key))->text);
	}
	if (keys.len == 0 && flush.len == 0)
		return NULL;
	return psprintf("{\"seq\":" UINT64_FORMAT ",\"keys\":[%s],\"flush\":[%s]}", seq, keys.data,
					flush.data);
}
