/*
 * redis.c
 *		Announcing changes to Redis: PUBLISH, after deleting the matching keys if asked.
 *
 * Redis may hold other data, so a flush deletes only keys that start with the
 * name of a watched table and a colon.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "feed/feed.h"
#include "feed/redis_link.h"
#include "table/watch.h"

#define KEYS_PER_SCAN "1000"

/* Every name that a watched table has had in this process's life; in TopMemoryContext. */
static List *known_names;

static void
note_name(const char *name)
{
	ListCell *cell;

	foreach(cell, known_names)
		if (strcmp(lfirst(cell), name) == 0)
			return;

	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	known_names = lappend(known_names, pstrdup(name));
	MemoryContextSwitchTo(caller);
}

/* In a transaction.  Watching a table flushes it, so only flushes bring new names. */
void
hc_redis_note_tables(const HcChanges *changes)
{
	ListCell *cell;

	foreach(cell, changes->tables)
		if (((HcChangedTable *) lfirst(cell))->whole)
			note_name(((HcChangedTable *) lfirst(cell))->name);
	if (!changes->everything)
		return;
	foreach(cell, hc_watched_tables())
	{
		const char *name = hc_changes_table_name(lfirst_oid(cell));

		if (name != NULL)
			note_name(name);
	}
}

static void
delete_keys(List *keys)
{
	if (keys != NIL)
		hc_link_run(lcons("DEL", keys));
}

static bool
is_key_of_any(const redisReply *key, const List *names)
{
	ListCell *cell;

	if (key->type != REDIS_REPLY_STRING || strlen(key->str) != key->len)
		return false;
	foreach(cell, names)
	{
		size_t len = strlen(lfirst(cell));

		if (strncmp(key->str, lfirst(cell), len) == 0 && key->str[len] == ':')
			return true;
	}
	return false;
}

/* Sets the cursor for the next step, and returns whether there is one. */
static bool
delete_some_of(const List *names, char *cursor, size_t cursor_size)
{
	const redisReply *reply = hc_link_run(list_make4("SCAN", cursor, "COUNT", KEYS_PER_SCAN));
	List *keys = NIL;

	if (reply == NULL || reply->type != REDIS_REPLY_ARRAY || reply->elements != 2 ||
		reply->element[0]->type != REDIS_REPLY_STRING)
	{
		hc_link_fail("the answer to SCAN is not a cursor and keys");
		return false;
	}
	strlcpy(cursor, reply->element[0]->str, cursor_size);
	for (size_t i = 0; i < reply->element[1]->elements; i++)
		if (is_key_of_any(reply->element[1]->element[i], names))
			keys = lappend(keys, reply->element[1]->element[i]->str);
	delete_keys(keys);
	return strcmp(cursor, "0") != 0;
}

/* One pass over Redis serves any number of tables. */
static void
delete_tables(const List *names)
{
	MemoryContext step =
		AllocSetContextCreate(CurrentMemoryContext, "hotcache feed scan", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(step);
	char cursor[32] = "0";

	/* The last step is not reset, since the text of a failure may be in it. */
	do
		MemoryContextReset(step);
	while (delete_some_of(names, cursor, sizeof(cursor)) && hc_link_is_open());
	MemoryContextSwitchTo(caller);
}

static void
delete_changed(const HcChanges *changes)
{
	List *names = changes->everything ? known_names : NIL;
	List *keys = NIL;
	ListCell *cell;
	ListCell *key;

	foreach(cell, changes->tables)
	{
		HcChangedTable *table = lfirst(cell);

		if (table->whole)
			names = lappend(names, table->name);
		foreach(key, table->keys)
			keys = lappend(keys, ((HcChangedKey *) lfirst(key))->text);
	}
	delete_keys(keys);
	if (names != NIL && hc_link_is_open())
		delete_tables(names);
}

const char *
hc_redis_announce(const HcDestination *destination, const HcChanges *changes, const char *message)
{
	hc_link_open(destination);
	if (hc_feed_delete)
		delete_changed(changes);
	hc_link_run(list_make3("PUBLISH", HC_FEED_CHANNEL, unconstify(char *, message)));
	return hc_link_take_failure();
}

/* So that a connection that is lost while all is quiet is noticed too. */
const char *
hc_redis_ping(void)
{
	hc_link_ping();
	return hc_link_take_failure();
}
