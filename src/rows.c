/*
 * rows.c
 *		Reading rows by primary key, through the cache.
 *
 * Keys are taken a chunk at a time, so that a batch of any size needs little
 * memory.  A chunk of hits goes from the store to the sink with no copy between.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "commit/fence.h"
#include "region.h"
#include "rows.h"

#define CHUNK_KEYS 128

/* Past this, a sink may take too long for a read section. */
#define MAX_UNCOPIED_BYTES (1024 * 1024)

#define MAX_FREED_BLOCK ((Size) 16 * 1024 * 1024)

#define PREFETCH_BYTES 512

#define TUPLE_KINDS (HC_KIND_BIT(HC_ROW) | HC_KIND_BIT(HC_ABSENT))

/* Overlaps the cache misses of a batch: first those on buckets, then those on entries. */
static void
prefetch(int slot, const HcKey *keys, int count)
{
	for (int i = 0; i < count; i++)
		__builtin_prefetch(hc_store_bucket(hc_store_hash(slot, keys[i].hash)));
	for (int i = 0; i < count; i++)
		__builtin_prefetch(hc_store_follow(hc_store_bucket(hc_store_hash(slot, keys[i].hash))));
	for (int i = 0; i < count; i++)
	{
		uint32 hash = hc_store_hash(slot, keys[i].hash);
		HcEntry *first = hc_store_follow(hc_store_bucket(hash));

		if (first != NULL && first->hash != hash)
			__builtin_prefetch(hc_store_follow(&first->next));
		else if (first != NULL)
			for (Size line = 64; line < Min(hc_entry_size(first) + 63, PREFETCH_BYTES); line += 64)
				__builtin_prefetch((char *) first + line);
	}
}

static inline HcEntry *
find_usable(const HcRead *read, const HcKey *key, uint64 variant, uint32 kinds)
{
	HcName name = {read->slot, *key, variant};
	HcEntry *entry = hc_store_find(&name, kinds);

	return entry != NULL && hc_read_may_hit(read, entry) ? entry : NULL;
}

static inline HcRow
probe_key(const HcRead *read, const HcForm *form, const HcKey *key)
{
	HcEntry *entry = NULL;

	if (read->has_writers && hc_fence_matters_to_key(read->snapshot, read->slot, key->hash))
		return (HcRow){.state = HC_ROW_UNKNOWN};
	if (form->kind != HC_ROW && form->keep)
		entry = find_usable(read, key, form->variant, HC_KIND_BIT(form->kind));
	if (entry == NULL && (entry = find_usable(read, key, 0, TUPLE_KINDS)) == NULL)
		return (HcRow){.state = HC_ROW_UNKNOWN};

	HcKind kind = hc_entry_kind(entry);

	if (likely(!read->is_inspection))
		hc_entry_touch(entry);
	return (HcRow){{hc_entry_value(entry), entry->value_len},
				   kind == form->kind ? HC_ROW_READY :
				   kind == HC_ABSENT  ? HC_ROW_NONE :
										HC_ROW_TUPLE};
}

/*
 * Looks keys up for a read with no bypass, inside a read section, and returns
 * how many are READY or NONE.  The values point into the store.  It counts nothing.
 */
int
hc_rows_probe(const HcRead *read, const HcForm *form, const HcKey *keys, int count, HcRow *rows)
{
	int answered = 0;

	if (count > 1)
		prefetch(read->slot, keys, count);
	for (int i = 0; i < count; i++)
	{
		rows[i] = probe_key(read, form, &keys[i]);
		answered += rows[i].state == HC_ROW_READY || rows[i].state == HC_ROW_NONE;
	}
	return answered;
}

static Size
bytes_in(const HcRow *rows, int count)
{
	Size bytes = 0;

	for (int i = 0; i < count; i++)
		bytes += rows[i].value.len;
	return bytes;
}

/*
 * A large result is copied several times on its way to the client.  glibc gives
 * those buffers back to the kernel after each statement, and faulting them in
 * again costs more than all the rest.  But it keeps up to twice the largest block
 * that was ever freed (see mallopt(3)), so free one, untouched, that covers them.
 */
static void
keep_buffers_for(Size result_bytes)
{
	static Size largest_freed = 64 * 1024;
	Size block = Min(result_bytes * 8, MAX_FREED_BLOCK);

	if (likely(block <= largest_freed))
		return;
	largest_freed = pg_nextpower2_size_t(block);
	pfree(palloc(largest_freed));
}

/* Returns true if the sink got the whole chunk; if not, "rows" holds copies of the hits. */
static bool
read_cached(HcRead *read, HcForm *form, const HcKeys *chunk, HcRow *rows, HcRowSink sink, void *arg,
			MemoryContext scratch)
{
	hc_store_enter();

	bool complete = hc_rows_probe(read, form, chunk->keys, chunk->count, rows) == chunk->count &&
					(chunk->count == 1 || bytes_in(rows, chunk->count) <= MAX_UNCOPIED_BYTES);

	if (complete)
		sink(rows, chunk->count, arg);
	else
		for (int i = 0; i < chunk->count; i++)
			if (rows[i].value.len > 0)
				rows[i].value.data = memcpy(MemoryContextAlloc(scratch, rows[i].value.len),
											rows[i].value.data, rows[i].value.len);
	hc_store_leave();
	return complete;
}

/* Rendering a cached tuple as JSON is a hit; running a user's function again is not. */
static void
count_chunk(const HcRead *read, const HcForm *form, const HcKeys *chunk, const HcRow *rows)
{
	int foreign = 0;
	int missed = 0;

	if (read->bypass != HC_BYPASS_NONE)
	{
		hc_count_bypass(read->slot, form->kind, read->bypass, chunk->count);
		return;
	}
	for (int i = 0; i < chunk->count; i++)
		if (chunk->keys[i].data == NULL)
			foreign++;
		else if (rows[i].state == HC_ROW_UNKNOWN ||
				 (rows[i].state == HC_ROW_TUPLE && form->kind == HC_COMPUTED))
			missed++;
	hc_count_bypass(read->slot, form->kind, HC_BYPASS_KEY_TYPE, foreign);
	hc_count(read->slot, form->kind, HC_MISS, missed);
	hc_count(read->slot, form->kind, HC_HIT, chunk->count - foreign - missed);
}

/* Adds an entry of this kind for each row that is "new". */
static void
fill(const HcRead *read, HcKind kind, uint64 variant, const HcKeys *chunk, const HcRow *rows,
	 const bool *is_new)
{
	TimestampTz expiry = hc_table_expiry(read->table);
	bool locked = false;

	for (int i = 0; i < chunk->count && read->bypass == HC_BYPASS_NONE; i++)
	{
		bool absent = rows[i].state == HC_ROW_NONE;
		HcName name = {read->slot, chunk->keys[i], absent ? 0 : variant};
		HcTick tick;

		if (!is_new[i] || name.key.data == NULL || rows[i].value.len > hc_store_max_value_len())
			continue;
		if (!locked)
			LWLockAcquire(hc_lock, LW_EXCLUSIVE);
		if (hc_read_may_fill(read, name.key.hash, &tick))
			hc_store_put(&name, absent ? HC_ABSENT : kind, tick, rows[i].value, expiry);

		/* Let others in after each long copy. */
		locked = rows[i].value.len < BLCKSZ;
		if (!locked)
			LWLockRelease(hc_lock);
	}
	if (locked)
		LWLockRelease(hc_lock);
}

static void
render(HcRead *read, HcForm *form, HcRow *row)
{
	for (; row != NULL && row->state == HC_ROW_TUPLE; row = row->more)
	{
		if (form->render != NULL)
			row->value = form->render(form, read->table, row->value);
		row->state = HC_ROW_READY;
	}
}

/* Renders a copy of a TUPLE that hc_rows_probe found, and caches the result.  Needs a transaction.
 */
void
hc_rows_render(HcRead *read, HcForm *form, const HcKey *key, HcRow *row)
{
	HcKeys chunk = {.count = 1, .keys = unconstify(HcKey *, key)};
	bool is_new = true;

	render(read, form, row);
	if (form->keep && read->table->valid)
		fill(read, form->kind, form->variant, &chunk, row, &is_new);
}

static void
complete_chunk(HcRead *read, HcForm *form, const HcKeys *chunk, HcRow *rows)
{
	bool keep_tuples = !form->keep && read->bypass == HC_BYPASS_NONE;
	bool is_new[CHUNK_KEYS];

	count_chunk(read, form, chunk, rows);
	for (int i = 0; i < chunk->count; i++)
		is_new[i] =
			rows[i].state == HC_ROW_UNKNOWN || (rows[i].state == HC_ROW_TUPLE && form->keep);

	hc_rows_fetch(read, keep_tuples ? &read->table->all_columns : form->projection, chunk, rows);
	if (keep_tuples)
		fill(read, HC_ROW, 0, chunk, rows, is_new);
	for (int i = 0; i < chunk->count; i++)
		render(read, form, &rows[i]);

	/* An enum label, say, may have been renamed since the variant was worked out. */
	if (form->keep && (form->kind == HC_ROW || read->table->valid))
		fill(read, form->kind, form->variant, chunk, rows, is_new);
}

/* Returns how many bytes the sink was given. */
static Size
read_chunk(HcRead *read, HcForm *form, const HcKeys *chunk, HcRowSink sink, void *arg,
		   MemoryContext scratch)
{
	HcRow rows[CHUNK_KEYS];

	if (read->bypass != HC_BYPASS_NONE)
		memset(rows, 0, chunk->count * sizeof(HcRow));
	else if (read_cached(read, form, chunk, rows, sink, arg, scratch))
	{
		hc_count(read->slot, form->kind, HC_HIT, chunk->count);
		return bytes_in(rows, chunk->count);
	}

	MemoryContext caller = MemoryContextSwitchTo(scratch);

	complete_chunk(read, form, chunk, rows);
	MemoryContextSwitchTo(caller);
	sink(rows, chunk->count, arg);
	return bytes_in(rows, chunk->count);
}

/* Hands the sink one HcRow for each key, in order. */
void
hc_rows_read(HcRead *read, HcForm *form, const HcKeys *keys, HcRowSink sink, void *arg)
{
	/* Even with no keys, so that a caller without privileges is refused. */
	if (keys->count <= CHUNK_KEYS)
	{
		keep_buffers_for(read_chunk(read, form, keys, sink, arg, CurrentMemoryContext));
		return;
	}

	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "hotcache batch", ALLOCSET_DEFAULT_SIZES);
	Size bytes = 0;

	for (int start = 0; start < keys->count; start += CHUNK_KEYS)
	{
		HcKeys chunk = {
			.count = Min(keys->count - start, CHUNK_KEYS),
			.keys = keys->keys + start,
			.foreign = keys->foreign ? keys->foreign + start : NULL,
			.tuples = keys->tuples ? keys->tuples + start : NULL,
		};

		CHECK_FOR_INTERRUPTS();
		bytes += read_chunk(read, form, &chunk, sink, arg, scratch);
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
	keep_buffers_for(bytes);
}
