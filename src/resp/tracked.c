/*
 * tracked.c
 *		Which clients have read which rows, and under what names.
 *
 * A row has many spellings, and a client's cache knows only the one it sent.
 */
#include "postgres.h"

#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "resp/tracked.h"

/* Of one row by one client.  They are searched one by one, while every client waits. */
#define MAX_SPELLINGS 8

typedef struct Row
{
	HcRowId id;
	dlist_head keys;
} Row;

typedef struct Key
{
	dlist_node of_row;
	dlist_node of_owner;
	Row *row;
	HcTrackedKeys *owner;
	size_t len;
	char name[FLEXIBLE_ARRAY_MEMBER];
} Key;

static HTAB *rows;

static Size
cost_of(const Key *key)
{
	return sizeof(Row) + sizeof(Key) + key->len;
}

static Row *
enter_row(HcRowId id)
{
	HASHCTL sizes = {.keysize = sizeof(HcRowId), .entrysize = sizeof(Row)};
	bool found;

	if (rows == NULL)
		rows = hash_create("hotcache resp tracked rows", 1024, &sizes, HASH_ELEM | HASH_BLOBS);

	Row *row = hash_search(rows, &id, HASH_ENTER, &found);

	if (!found)
		dlist_init(&row->keys);
	return row;
}

/* False if the client has too many names for the row. */
bool
hc_tracked_add(HcTrackedKeys *owner, HcRowId id, HcArg name)
{
	Row *row = enter_row(id);
	int spellings = 0;
	dlist_iter iter;
	Key *key;

	dlist_foreach(iter, &row->keys)
	{
		key = dlist_container(Key, of_row, iter.cur);
		if (key->owner != owner)
			continue;
		if (hc_args_equal(name, (HcArg){key->name, key->len}))
			return true;
		if (++spellings == MAX_SPELLINGS)
			return false;
	}
	key = MemoryContextAlloc(TopMemoryContext, sizeof(Key) + name.len);
	*key = (Key){.row = row, .owner = owner, .len = name.len};
	memcpy(key->name, name.data, name.len);
	dlist_push_tail(&row->keys, &key->of_row);
	dlist_push_tail(&owner->keys, &key->of_owner);
	owner->bytes += cost_of(key);
	return true;
}

static void
remove_key(Key *key, HcUntracked untracked)
{
	if (untracked != NULL)
		untracked(key->owner->client, (HcArg){key->name, key->len});
	key->owner->bytes -= cost_of(key);
	dlist_delete(&key->of_row);
	dlist_delete(&key->of_owner);
	if (dlist_is_empty(&key->row->keys))
		hash_search(rows, &key->row->id, HASH_REMOVE, NULL);
	pfree(key);
}

void
hc_tracked_remove_row(HcRowId id, HcUntracked untracked)
{
	Row *row;

	while (rows != NULL && (row = hash_search(rows, &id, HASH_FIND, NULL)) != NULL)
		remove_key(dlist_head_element(Key, of_row, &row->keys), untracked);
}

/* Remove a client's oldest keys until the rest take at most this much.  "untracked" may be NULL. */
void
hc_tracked_trim(HcTrackedKeys *owner, Size bytes, HcUntracked untracked)
{
	while (owner->bytes > bytes)
		remove_key(dlist_head_element(Key, of_owner, &owner->keys), untracked);
}
