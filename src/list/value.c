/*
 * value.c
 *		The value of a list's entry.
 *
 * A commit cannot compare items, so it only appends edits to the entry's log,
 * in place.  A reader applies those that its snapshot sees, and may write the
 * result back as a new entry.  The latest edits stay in that one's log, marked
 * as folded in, so that a slightly older snapshot can take them out again.
 */
#include "postgres.h"

#include "commit/clock.h"
#include "list/value.h"
#include "region.h"
#include "settings.h"

#define MAX_HEAD_BYTES (512 * 1024)
#define MAX_LOG_BYTES (128 * 1024)
#define SPARE_LOG_BYTES 192
#define KEPT_FOLDED_BYTES 3072

/* Rewriting this much of a head costs about as much as merging one edit for a while. */
#define HEAD_BYTES_PER_EDIT 16384

/* Followed by each item's end, the items, and the log.  Offsets count from the header. */
typedef struct Header
{
	int64 total;
	TimestampTz read_at;
	HcTick last_folded; /* the latest tick among folded edits */
	uint32 generation;	/* counts rewrites */
	int loader;			/* changes under hc_lock */
	int count;
	int wanted;
	uint32 log_start;
	uint32 first_unfolded;
	uint32 log_end; /* advances under hc_lock */
	bool complete;
	uint32 item_ends[FLEXIBLE_ARRAY_MEMBER];
} Header;

typedef struct LoggedEdit
{
	HcTick tick;
	TransactionId xid;
	uint16 len;
	int8 sign;
	bool folded;
	char item[FLEXIBLE_ARRAY_MEMBER];
} LoggedEdit;

static Header *
header_of(HcEntry *entry)
{
	return (Header *) hc_entry_value(entry);
}

static LoggedEdit *
edit_at(Header *header, uint32 offset)
{
	return (LoggedEdit *) ((char *) header + offset);
}

static uint32
edit_size(int item_len)
{
	return TYPEALIGN(8, offsetof(LoggedEdit, item) + item_len);
}

static uint32
items_start(int count)
{
	return offsetof(Header, item_ends) + count * sizeof(uint32);
}

static bool
sees_edit(const HcRead *read, const LoggedEdit *edit)
{
	return edit->tick <= read->horizon || HC_FAULT(LIST_VISIBILITY) ||
		   (read->snapshot != NULL && hc_snapshot_sees(read->snapshot, edit->xid));
}

/* Returns false if the snapshot is older than the head. */
static bool
collect_corrections(Header *header, const HcRead *read, HcListView *view)
{
	uint32 end = HC_LOAD(header->log_end);
	uint32 offset =
		read->horizon >= header->last_folded ? header->first_unfolded : header->log_start;
	bool up_to_date = true;

	for (; offset < end; offset += edit_size(edit_at(header, offset)->len))
	{
		LoggedEdit *logged = edit_at(header, offset);

		if (sees_edit(read, logged) == logged->folded)
			continue;

		HcListEdit *edit = palloc(sizeof(HcListEdit) + logged->len);

		*edit = (HcListEdit){{memcpy(edit + 1, logged->item, logged->len), logged->len},
							 logged->folded ? -logged->sign : logged->sign};
		view->corrections = lappend(view->corrections, edit);
		up_to_date &= !logged->folded;
	}
	return up_to_date;
}

static void
copy_items(Header *header, int first, int end, HcListView *view)
{
	uint32 start = first == 0 ? items_start(header->count) : header->item_ends[first - 1];
	uint32 bytes = end > first ? header->item_ends[end - 1] - start : 0;
	int capacity = end - first + list_length(view->corrections);

	view->first = first;
	view->count = end - first;
	view->complete = header->complete && end == header->count;
	if (capacity == 0)
		return;
	view->items = palloc(capacity * sizeof(HcBytes) + bytes);

	const char *data = memcpy(view->items + capacity, (char *) header + start, bytes);

	for (int i = first; i < end; start = header->item_ends[i++])
	{
		view->items[i - first] = (HcBytes){data, (int) (header->item_ends[i] - start)};
		data += view->items[i - first].len;
	}
}

/*
 * Copies what is needed to answer for the slice, or everything if it is NULL.
 * There is room after the items for the corrections.  Needs a read section.
 */
void
hc_list_value_read(HcEntry *entry, const HcRead *read, const HcSlice *slice, HcListView *view)
{
	Header *header = header_of(entry);

	*view = (HcListView){.total = header->total,
						 .wanted = header->wanted,
						 .read_at = header->read_at,
						 .generation = header->generation,
						 .loader = HC_LOAD(header->loader)};

	bool up_to_date = collect_corrections(header, read, view);
	int corrections = list_length(view->corrections);

	view->should_fold = up_to_date && corrections > header->log_start / HEAD_BYTES_PER_EDIT;
	if (slice == NULL || view->should_fold)
		copy_items(header, 0, header->count, view);
	else if (slice->limit == 0)
		copy_items(header, 0, 0, view);
	else
		copy_items(header, corrections > 0 ? 0 : (int) Min(slice->offset, header->count),
				   (int) Min(slice->offset + slice->limit + corrections, header->count), view);
}

/* A slice that, read from the table, makes an entry like this one: see hc_list_head_for. */
HcSlice
hc_list_value_extent(HcEntry *entry)
{
	Header *header = header_of(entry);

	return (HcSlice){0, (2 * header->wanted + 2) / 3, header->total != HC_UNKNOWN_TOTAL};
}

/* For a view that has been corrected. */
bool
hc_list_view_covers(const HcListView *view, const HcSlice *slice)
{
	if (slice->with_total && view->total == HC_UNKNOWN_TOTAL)
		return false;
	return slice->limit == 0 || view->complete ||
		   view->first + view->count >= slice->offset + slice->limit ||
		   (view->total != HC_UNKNOWN_TOTAL &&
			(slice->offset >= view->total || view->first + view->count == view->total));
}

/* Leaves only the items of the slice. */
void
hc_list_view_cut(HcListView *view, const HcSlice *slice)
{
	int skipped = (int) Min(slice->offset - view->first, view->count);

	if (skipped > 0)
		view->items += skipped;
	view->count = Min(view->count - skipped, slice->limit);
	view->first = slice->offset;
}

/* For a view that started empty. */
void
hc_list_view_append(HcListView *view, HcBytes item)
{
	if (view->count == 0)
		view->items = palloc(32 * sizeof(HcBytes));
	else if (view->count >= 32 && (view->count & (view->count - 1)) == 0)
		view->items = repalloc(view->items, 2 * sizeof(HcBytes) * view->count);
	view->items[view->count++] = (HcBytes){memcpy(palloc(item.len), item.data, item.len), item.len};
}

/* How long a head to load, so that paging on through a list reloads it only a few times. */
int
hc_list_head_for(const HcSlice *slice, int smallest)
{
	int64 end = slice->offset + slice->limit;

	return (int) Min(Max(slice->offset == 0 ? end + end / 2 : 4 * end, smallest), HC_MAX_HEAD);
}

/* How many of the view's items to keep: inserts must not grow a head for ever. */
static int
items_to_keep(const HcListView *view, uint32 *log_start)
{
	uint32 budget = Min(MAX_HEAD_BYTES, hc_store_max_value_len() / 2);
	uint32 bytes = items_start(0);
	int count = 0;

	for (; count < view->count && count < view->wanted + view->wanted / 4; count++)
	{
		if (bytes + sizeof(uint32) + view->items[count].len > budget)
			break;
		bytes += sizeof(uint32) + view->items[count].len;
	}
	*log_start = TYPEALIGN(8, bytes);
	return count;
}

static HcEntry *
reserve_head(const HcName *name, HcKind kind, HcTick tick, const HcListView *view, uint32 log_bytes,
			 TimestampTz expiry)
{
	uint32 log_start;
	int count = items_to_keep(view, &log_start);
	HcEntry *entry = hc_store_reserve(name, kind, tick, (int) (log_start + log_bytes), expiry);

	if (entry == NULL)
		return NULL;

	Header *header = header_of(entry);
	uint32 end = items_start(count);

	Assert(view->first == 0);
	*header = (Header){.total = view->total,
					   .read_at = view->read_at,
					   .loader = HC_NO_LOADER,
					   .count = count,
					   .wanted = view->wanted,
					   .log_start = log_start,
					   .first_unfolded = log_start,
					   .log_end = log_start,
					   .complete = view->complete && count == view->count};
	for (int i = 0; i < count; i++)
	{
		memcpy((char *) header + end, view->items[i].data, view->items[i].len);
		header->item_ends[i] = end += view->items[i].len;
	}
	return entry;
}

/* Adds an entry with an empty log; NULL if there is no room. */
HcEntry *
hc_list_value_create(const HcName *name, HcKind kind, HcTick tick, const HcListView *view,
					 TimestampTz expiry)
{
	HcEntry *entry =
		reserve_head(name, kind, tick, view, kind == HC_LIST ? SPARE_LOG_BYTES : 0, expiry);

	if (entry != NULL)
		hc_store_publish(entry);
	return entry;
}

/* Forgets the oldest folded edits, and with them the snapshots that do not see them. */
static uint32
first_edit_to_keep(Header *header, const HcRead *read, HcTick *tick)
{
	uint32 offset = header->log_start;

	for (; header->log_end - offset > KEPT_FOLDED_BYTES &&
		   edit_at(header, offset)->tick <= read->horizon;
		 offset += edit_size(edit_at(header, offset)->len))
		*tick = Max(*tick, edit_at(header, offset)->tick);
	return offset;
}

static void
mark_folded(Header *header, const HcRead *read)
{
	header->first_unfolded = header->log_end;
	for (uint32 offset = header->log_start; offset < header->log_end;
		 offset += edit_size(edit_at(header, offset)->len))
	{
		LoggedEdit *edit = edit_at(header, offset);

		edit->folded = sees_edit(read, edit);
		if (edit->folded)
			header->last_folded = Max(header->last_folded, edit->tick);
		else
			header->first_unfolded = Min(header->first_unfolded, offset);
	}
}

/*
 * Replaces the head and total of an entry that the read may hit with the view,
 * which is the list as the read's snapshot sees it.
 */
void
hc_list_value_rewrite(const HcName *name, const HcRead *read, const HcListView *view)
{
	HcEntry *old = hc_store_find(name, HC_KIND_BIT(HC_LIST));
	HcTick tick = old->tick;
	uint32 kept_from = first_edit_to_keep(header_of(old), read, &tick);
	uint32 kept = header_of(old)->log_end - kept_from;
	HcEntry *entry =
		reserve_head(name, HC_LIST, tick, view, kept + SPARE_LOG_BYTES, hc_entry_expiry(old));

	if (entry == NULL || (old = hc_store_find(name, HC_KIND_BIT(HC_LIST))) == NULL)
		return;

	Header *header = header_of(entry);

	header->generation = header_of(old)->generation + 1;
	header->loader = header_of(old)->loader;
	memcpy(edit_at(header, header->log_start), edit_at(header_of(old), kept_from), kept);
	header->log_end += kept;
	mark_folded(header, read);
	hc_store_publish(entry);
}

/* Returns the entry, moved to where its log has room for "more" bytes; or NULL. */
static HcEntry *
grow_log(const HcName *name, HcEntry *old, uint32 more)
{
	Header *header = header_of(old);
	uint32 log_bytes = header->log_end - header->log_start + more;

	if (log_bytes > MAX_LOG_BYTES)
		return NULL;

	int value_len = (int) (header->log_start + Min(2 * log_bytes, MAX_LOG_BYTES));
	HcEntry *entry = hc_store_reserve(name, HC_LIST, old->tick, value_len, hc_entry_expiry(old));

	if (entry == NULL || (old = hc_store_find(name, HC_KIND_BIT(HC_LIST))) == NULL)
		return NULL;
	memcpy(header_of(entry), header_of(old), header_of(old)->log_end);
	hc_store_publish(entry);
	return entry;
}

/* Appends to the log of the named list, if it is cached; removes a list that cannot take it. */
void
hc_list_value_log(const HcName *name, const HcListEdit *edit, HcTick tick, TransactionId xid)
{
	HcEntry *entry = hc_store_find(name, HC_KIND_BIT(HC_LIST));
	uint32 size = edit_size(edit->item.len);

	hc_assert_locked();
	if (entry == NULL)
		return;
	if (edit->item.len > PG_UINT16_MAX || !hc_store_is_live(entry))
		entry = NULL;
	else if (header_of(entry)->log_end + size > entry->value_len)
		entry = grow_log(name, entry, size);
	if (entry == NULL)
	{
		if ((entry = hc_store_find(name, HC_KIND_BIT(HC_LIST))) != NULL)
			hc_store_remove(entry, HC_INVALIDATED);
		return;
	}

	Header *header = header_of(entry);
	LoggedEdit *logged = edit_at(header, header->log_end);

	*logged = (LoggedEdit){tick, xid, edit->item.len, (int8) edit->sign, false};
	memcpy(logged->item, edit->item.data, edit->item.len);
	HC_STORE(header->log_end, header->log_end + size);
}

/* The number of the process that is loading more of the list, or HC_NO_LOADER. */
int *
hc_list_value_loader(HcEntry *entry)
{
	return &header_of(entry)->loader;
}

uint32
hc_list_value_generation(HcEntry *entry)
{
	return header_of(entry)->generation;
}
