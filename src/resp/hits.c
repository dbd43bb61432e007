/*
 * hits.c
 *		Answers from the cache alone, in the event loop.
 *
 * A hit takes no lock and no snapshot.  All the keys of one lookup are held to
 * one horizon, so they show the same moment.  A transaction is started only for
 * the catalog's sake: to read an unusual key, or to render an updated row.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xlog.h"
#include "mb/pg_wchar.h"

#include "commit/clock.h"
#include "json.h"
#include "resp/hits.h"
#include "resp/keys.h"
#include "resp/names.h"
#include "resp/reply.h"
#include "resp/resp.h"
#include "resp/session.h"

/* Few enough that what is prefetched for them stays in the nearest cache. */
#define CHUNK_KEYS 64

#define MAX_COPIED_BYTES (256 * 1024)

/* Hits are counted only once it is known that no reader will count them again. */
typedef struct Tally
{
	int slot;
	HcKind kind;
	int hits;
} Tally;

typedef enum Output
{
	AS_REPLIES,
	AS_ELEMENTS, /* of a JSON array, each with a comma after it */
	AS_COUNT
} Output;

typedef struct Lookup
{
	HcClient *client;
	Output output;
	StringInfo out;
	int out_limit; /* stop once the output is this long */
	const HcArg *args;
	int count; /* of keys, or of a list command's arguments */

	bool complete;
	HcTick horizon;
	int served;
	int64 existing;
	Tally *tallies;
	int tally_count;
} Lookup;

/* The next keys of a lookup, all of one table. */
typedef struct Chunk
{
	HcRead read;
	HcForm *form;
	int count;
	HcKey keys[CHUNK_KEYS];
	uint64 words[CHUNK_KEYS];
} Chunk;

static inline bool
add_key(Chunk *chunk, HcArg text)
{
	const HcLayout *layout = &chunk->read.table->key;
	HcArgument argument;

	if (!hc_read_key(layout, text, &argument))
		return false;
	chunk->keys[chunk->count] = hc_key_make(layout, argument.values, &chunk->words[chunk->count]);
	chunk->count++;
	return true;
}

static inline bool
open_read(Lookup *lookup, HcRead *read, HcTable *table)
{
	if (!hc_read_open_latest(read, table) || lookup->client->role->epoch != hc_catalog_epoch)
		return false;
	read->horizon = lookup->horizon = Min(lookup->horizon, read->horizon);
	return true;
}

/* Pass the gate for the table of the next key, and gather the keys that follow with the same
 * prefix. */
static bool
open_chunk(Lookup *lookup, Chunk *chunk)
{
	HcRole *role = lookup->client->role;
	const HcArg *keys = lookup->args + lookup->served;
	int count = Min(lookup->count - lookup->served, CHUNK_KEYS);
	HcNamed named;
	HcArg table;
	HcArg key;

	if (!hc_split_key(keys[0], &table, &key) || !hc_names_find_table(role, table, &named))
		return false;
	if (named.input == HC_INPUT_CATALOG)
		hc_session_ensure();
	if (!open_read(lookup, &chunk->read, named.rows))
		return false;
	chunk->form = hc_json_form(named.rows, NULL);

	HcArg prefix = {table.data, table.len + 1};

	chunk->count = 0;
	for (int i = 0; i < count && hc_arg_starts_with(keys[i], prefix); i++)
		if (!add_key(chunk, (HcArg){keys[i].data + prefix.len, keys[i].len - prefix.len}))
			break;
	return chunk->count > 0;
}

static inline bool
is_full(const Lookup *lookup)
{
	return lookup->out->len >= lookup->out_limit;
}

/* Converting from another encoding is left to readers. */
static inline bool
is_utf8(HcBytes value)
{
	if (likely(hc_session_is_utf8))
		return true;
	for (int i = 0; i < value.len; i++)
		if (IS_HIGHBIT_SET(value.data[i]))
			return false;
	return true;
}

static inline bool
emit(Lookup *lookup, const HcRow *row)
{
	if (row->state == HC_ROW_UNKNOWN)
		return false;
	if (unlikely(lookup->output == AS_COUNT))
		lookup->existing += row->state != HC_ROW_NONE;
	else if (unlikely(row->state == HC_ROW_NONE))
	{
		if (lookup->output == AS_REPLIES)
			hc_reply_null(lookup->out, lookup->client->protocol);
	}
	else if (unlikely(row->state != HC_ROW_READY || !is_utf8(row->value)))
		return false;
	else if (lookup->output == AS_REPLIES)
		hc_reply_bytes(lookup->out, row->value.data, row->value.len);
	else
	{
		appendBinaryStringInfoNT(lookup->out, row->value.data, row->value.len);
		appendStringInfoCharMacro(lookup->out, ',');
	}
	lookup->served++;
	return true;
}

/* Copy rows out of the store, so that the read section can end; returns how many. */
static int
copy_rows(HcRow *rows, int count)
{
	int i = 0;

	for (int bytes = 0; i < count && bytes < MAX_COPIED_BYTES; bytes += rows[i++].value.len)
		if (rows[i].value.len > 0)
			rows[i].value.data =
				memcpy(palloc(rows[i].value.len), rows[i].value.data, rows[i].value.len);
	return i;
}

/*
 * The owner of a type can give it a cast to json at any moment, even while a
 * row is being rendered.  That function must not run here, as a superuser.
 */
static bool
has_only_built_in_types(const HcTable *table)
{
	for (int i = 0; i < table->desc->natts; i++)
		if (TupleDescAttr(table->desc, i)->atttypid >= FirstNormalObjectId)
			return false;
	return true;
}

/* A commit left a tuple in place of the JSON. */
static bool
render(Chunk *chunk, int position, HcRow *row)
{
	hc_session_ensure();
	if (!chunk->read.table->valid)
		return false;
	hc_rows_render(&chunk->read, chunk->form, &chunk->keys[position], row);
	return chunk->read.table->valid;
}

/* Returns how many of the chunk's keys were served. */
static int
serve_chunk(Lookup *lookup, Chunk *chunk)
{
	HcRow rows[CHUNK_KEYS];
	int done = 0;

	hc_store_enter();
	(void) hc_rows_probe(&chunk->read, chunk->form, chunk->keys, chunk->count, rows);
	while (done < chunk->count && !is_full(lookup) && emit(lookup, &rows[done]))
		done++;

	bool must_render = done < chunk->count && rows[done].state == HC_ROW_TUPLE &&
					   !is_full(lookup) && has_only_built_in_types(chunk->read.table);

	if (must_render)
		chunk->count = done + copy_rows(rows + done, chunk->count - done);
	hc_store_leave();

	while (must_render && done < chunk->count && !is_full(lookup) &&
		   (rows[done].state != HC_ROW_TUPLE || render(chunk, done, &rows[done])) &&
		   emit(lookup, &rows[done]))
		done++;
	return done;
}

static void
serve_keys(Lookup *lookup)
{
	Chunk chunk;

	while (lookup->served < lookup->count && !is_full(lookup) && open_chunk(lookup, &chunk))
	{
		int done = serve_chunk(lookup, &chunk);

		lookup->tallies[lookup->tally_count++] = (Tally){chunk.read.slot, HC_JSON, done};
		if (done < chunk.count)
			break;
	}
	lookup->complete = lookup->served == lookup->count && !is_full(lookup);
}

static bool
serve_page(Lookup *lookup, HcTable *table, const HcPage *page)
{
	StringInfo reply = lookup->out;
	Chunk chunk;
	HcKeys keys;

	if (!open_read(lookup, &chunk.read, table))
		return false;
	chunk.form = hc_json_form(table, NULL);
	hc_page_keys(page, &table->key, &keys);

	lookup->out = makeStringInfo();
	hc_page_begin_json(page, lookup->out);
	appendStringInfoChar(lookup->out, '[');
	while (lookup->served < keys.count)
	{
		chunk.count = Min(keys.count - lookup->served, CHUNK_KEYS);
		memcpy(chunk.keys, keys.keys + lookup->served, chunk.count * sizeof(HcKey));

		int done = serve_chunk(lookup, &chunk);

		if (done < chunk.count || is_full(lookup))
			return false;
	}
	if (lookup->out->data[lookup->out->len - 1] == ',')
		lookup->out->len--;
	appendStringInfoString(lookup->out, "]}");
	hc_reply_bytes(reply, lookup->out->data, lookup->out->len);
	lookup->tallies[lookup->tally_count++] = (Tally){chunk.read.slot, HC_JSON, keys.count};
	return true;
}

static void
serve_list(Lookup *lookup)
{
	HcPaging paging =
		hc_paging_parse(lookup->output == AS_ELEMENTS, lookup->args + 1, lookup->count - 1);
	HcPage page = {.slice = paging.slice};
	HcNamed named;
	HcRead read;
	HcArgument filter;

	if (!hc_names_find_list(lookup->client->role, &paging, &named))
		return;
	if (named.input == HC_INPUT_CATALOG)
		hc_session_ensure();
	if (!open_read(lookup, &read, named.list))
		return;

	const HcLink *link = paging.has_rows ? hc_list_link(named.list, named.rows, named.index) : NULL;

	hc_paging_filter(&paging, named.list, named.index, &filter);
	if (!hc_list_probe(&read, named.index, link, &filter, &page))
	{
		/* Edits that recent commits left can be merged in a transaction. */
		if (page.view.corrections == NIL || page.view.should_fold)
			return;
		hc_session_ensure();
		if (!named.list->valid || !hc_list_probe(&read, named.index, link, &filter, &page))
			return;
	}
	lookup->tallies[lookup->tally_count++] = (Tally){read.slot, HC_LIST, 1};
	lookup->existing = page.view.total;
	lookup->complete = !paging.has_rows || serve_page(lookup, named.rows, &page);
}

/* An error, such as a key that cannot be read, ends the lookup: a reader will meet it again. */
static void
run_lookup(Lookup *lookup, void (*serve)(Lookup *))
{
	lookup->horizon = PG_UINT64_MAX;
	lookup->tallies = palloc(lookup->count * sizeof(Tally));
	PG_TRY();
	{
		serve(lookup);
		hc_session_end();
	}
	PG_CATCH();
	{
		hc_store_leave();
		hc_session_recover();
	}
	PG_END_TRY();
}

static void
count_hits(const Lookup *lookup)
{
	for (int i = 0; i < lookup->tally_count; i++)
		hc_count(lookup->tallies[i].slot, lookup->tallies[i].kind, HC_HIT, lookup->tallies[i].hits);
}

int
hc_serve_gets(HcClient *client, const HcArg *keys, int count)
{
	StringInfo out = hc_client_output(client);
	Lookup lookup = {client, AS_REPLIES, out, out->cursor + HC_OUTPUT_PAUSE_BYTES, keys, count};

	run_lookup(&lookup, serve_keys);
	count_hits(&lookup);
	return lookup.served;
}

/* Serve a command that has one reply, whole or not at all. */
static bool
serve_command(HcClient *client, Output output, const HcArg *args, int count,
			  void (*serve)(Lookup *))
{
	StringInfo out = hc_client_output(client);
	int start = out->len;
	Lookup lookup = {client, output, out, start + hc_resp_max_reply * 1024, args, count};

	if (output == AS_REPLIES)
		hc_reply_array(out, count);
	run_lookup(&lookup, serve);

	/* Replay ticks before a commit is visible, so on a standby a horizon is no single moment. */
	if (!lookup.complete ||
		(RecoveryInProgress() && lookup.served > 1 && hc_clock_now() != lookup.horizon))
	{
		out->len = start;
		return false;
	}
	count_hits(&lookup);
	if (output == AS_COUNT)
		hc_reply_integer(out, lookup.existing);
	return true;
}

bool
hc_serve_mget(HcClient *client, const HcArg *keys, int count)
{
	return serve_command(client, AS_REPLIES, keys, count, serve_keys);
}

bool
hc_serve_exists(HcClient *client, const HcArg *keys, int count)
{
	return serve_command(client, AS_COUNT, keys, count, serve_keys);
}

/* "argv" starts with the command's name. */
bool
hc_serve_list(HcClient *client, const HcArg *argv, int argc)
{
	return serve_command(client, hc_arg_is(argv[0], "hc.page") ? AS_ELEMENTS : AS_COUNT, argv, argc,
						 serve_list);
}
