/*
 * queue.c
 *		A bounded queue that commits append to and any number of processes follow.
 *
 * It is a ring of bytes that writers overwrite without looking at the cursors,
 * so no follower can hold a commit up.  A follower copies with no lock, and then
 * checks that what it copied had not been overwritten.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "port/pg_bitutils.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "utils/timestamp.h"

#include "feed/queue.h"
#include "region.h"

#define SHARE_OF_MEMORY 64
#define MIN_CAPACITY ((Size) 128 * 1024)
#define MAX_CAPACITY ((Size) 16 * 1024 * 1024)

/* A follower stops taking items once it has this much. */
#define BATCH_BYTES (64 * 1024)

/* Precedes each item. */
typedef struct Frame
{
	TimestampTz appended_at;
	Oid database;
	int len;
} Frame;

typedef struct Follower
{
	Oid database; /* invalid if the place is free */
	Latch *latch;
} Follower;

/* Written under hc_lock, read without.  Positions count bytes, and never wrap. */
typedef struct Queue
{
	uint64 claimed; /* a writer may have written up to here */
	uint64 head;	/* items are complete up to here */
	int places;		/* of "followers", that have ever been used */
	Follower followers[FLEXIBLE_ARRAY_MEMBER];
} Queue;

static bool wanted;
static Size capacity;
static Queue *queue; /* NULL unless wanted */
static char *ring;

static Follower *me;
static uint64 cursor;
static bool owes_wakeup;

void
hc_queue_want(void)
{
	wanted = true;
}

static void
attach(void *memory, bool fresh)
{
	ring = memory;
	queue = (Queue *) (ring + capacity);
}

void
hc_queue_request(void)
{
	if (!wanted)
		return;
	capacity = pg_prevpower2_size_t(
		Min(Max(hc_region_total() / SHARE_OF_MEMORY, MIN_CAPACITY), MAX_CAPACITY));
	hc_region_add(capacity + offsetof(Queue, followers) + MaxBackends * sizeof(Follower), attach);
}

/* The answer lasts only while hc_lock is held. */
bool
hc_queue_is_followed(Oid database)
{
	if (queue == NULL)
		return false;
	for (int i = 0; i < HC_LOAD(queue->places); i++)
		if (HC_LOAD(queue->followers[i].database) == database)
			return true;
	return false;
}

/* A few items of this size leave a follower that keeps up with room to spare. */
int
hc_queue_max_item(void)
{
	return (int) (capacity / 8);
}

static void
copy_in(uint64 position, const void *data, Size len)
{
	Size offset = position % capacity;
	Size first = Min(len, capacity - offset);

	memcpy(ring + offset, data, first);
	memcpy(ring, (const char *) data + first, len - first);
}

/* Cannot fail.  Call hc_queue_wake once the lock is released. */
void
hc_queue_append(Oid database, HcBytes item)
{
	hc_assert_locked();
	if (!hc_queue_is_followed(database))
		return;
	Assert(item.len <= hc_queue_max_item());

	Frame frame = {GetCurrentTimestamp(), database, item.len};

	HC_STORE(queue->claimed, queue->head + sizeof(Frame) + item.len);
	pg_write_barrier();
	copy_in(queue->head, &frame, sizeof(Frame));
	copy_in(queue->head + sizeof(Frame), item.data, item.len);
	HC_STORE(queue->head, queue->claimed);
	owes_wakeup = true;
}

/* Latches outlive their processes, so waking one that has just left does no harm. */
void
hc_queue_wake(void)
{
	if (!owes_wakeup)
		return;
	owes_wakeup = false;
	for (int i = 0; i < HC_LOAD(queue->places); i++)
		if (OidIsValid(HC_LOAD(queue->followers[i].database)))
			SetLatch(HC_LOAD(queue->followers[i].latch));
}

static void
leave_at_exit(int code, Datum arg)
{
	LWLockReleaseAll();
	hc_queue_unfollow();
}

/* Does nothing if this process follows already. */
void
hc_queue_follow(void)
{
	static bool leaves_at_exit = false;

	Assert(queue != NULL && OidIsValid(MyDatabaseId));
	if (me != NULL)
		return;

	/* Replay tells us of a transaction before its outcome, and only of replicated tables. */
	if (RecoveryInProgress())
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("a standby does not announce changes"),
				errhint("Follow the change feed of the primary."));
	if (!leaves_at_exit)
		before_shmem_exit(leave_at_exit, 0);
	leaves_at_exit = true;

	LWLockAcquire(hc_lock, LW_EXCLUSIVE);
	for (me = queue->followers; OidIsValid(me->database);)
		me++;
	HC_STORE(me->latch, MyLatch);
	HC_STORE(me->database, MyDatabaseId);
	HC_STORE(queue->places, Max(queue->places, (int) (me - queue->followers) + 1));
	cursor = queue->head;
	LWLockRelease(hc_lock);
}

/* Commits in a database that nobody follows prepare nothing. */
void
hc_queue_unfollow(void)
{
	if (me == NULL)
		return;
	LWLockAcquire(hc_lock, LW_EXCLUSIVE);
	HC_STORE(me->database, InvalidOid);
	LWLockRelease(hc_lock);
	me = NULL;
}

bool
hc_queue_is_pending(void)
{
	return me != NULL && HC_LOAD(queue->head) != cursor;
}

/* False if the bytes may have been overwritten meanwhile. */
static bool
copy_out(uint64 position, void *data, Size len)
{
	Size offset = position % capacity;
	Size first = Min(len, capacity - offset);

	memcpy(data, ring + offset, first);
	memcpy((char *) data + first, ring, len - first);
	pg_read_barrier();
	return HC_LOAD(queue->claimed) - position <= capacity;
}

static bool
take_item(StringInfo items, TimestampTz *oldest)
{
	Frame frame;

	if (!copy_out(cursor, &frame, sizeof(Frame)))
		return false;
	if (frame.database == MyDatabaseId)
	{
		enlargeStringInfo(items, frame.len);
		if (!copy_out(cursor + sizeof(Frame), items->data + items->len, frame.len))
			return false;
		items->len += frame.len;
		*oldest = Min(*oldest, frame.appended_at);
	}
	cursor += sizeof(Frame) + frame.len;
	return true;
}

/*
 * Appends some of the pending items, end to end, and lowers "oldest" to the time
 * of the first.  Returns false if this process fell behind and has lost items:
 * its cursor is then past all that is lost.
 */
bool
hc_queue_take(StringInfo items, TimestampTz *oldest)
{
	while (hc_queue_is_pending() && items->len < BATCH_BYTES)
		if (!take_item(items, oldest))
		{
			cursor = HC_LOAD(queue->head);
			return false;
		}
	return true;
}
