/*
 * policy.c
 *		The choice of which entries to evict.
 *
 * There are two policies.  By frequency, which is S3-FIFO, an entry must be read
 * on probation to stay.  By recency, which comes close to LRU, every entry stays
 * until it has gone unread for about two laps of the main ring.  The store
 * changes from one to the other when the ghosts that return show that it should.
 * README.md has the reasoning.
 */
#include "postgres.h"

#include "region.h"
#include "store/ghost.h"
#include "store/policy.h"
#include "store/store.h"

/* The bits of HcEntry.credit above those that count reads. */
#define LAP_SHIFT 2
#define MAX_LAPS 7	/* that it may survive unread */
#define PROVEN 0x20 /* it has been asked for more than once */

/* By recency, the laps that a new entry and one that was read survive unread. */
#define RECENT_LAPS 1

/* Where a victim stood, which its ghost remembers. */
typedef enum Victim
{
	ON_PROBATION,
	UNPROVEN_IN_MAIN,
	PROVEN_IN_MAIN,
} Victim;

#define NUM_VICTIMS (PROVEN_IN_MAIN + 1)

/* Under hc_lock.  Amounts are in bytes. */
typedef struct Policy
{
	bool by_recency;
	double evicted[NUM_VICTIMS]; /* lately: older evictions fade */
	double doubt;				 /* evidence for the other policy */
	double unread_run;			 /* new entries that look like a scan */
	double read_share;			 /* of the residents that were lately passed */
} Policy;

static Policy *policy;

static void
attach(void *memory, bool fresh)
{
	policy = memory;
}

void
hc_policy_request(void)
{
	hc_ghost_request();
	hc_region_add(sizeof(Policy), attach);
}

bool
hc_policy_favors_recency(void)
{
	return HC_LOAD(policy->by_recency);
}

static double
share_of_store(double share)
{
	return share * (double) hc_region_total();
}

static int
reads_of(const HcEntry *entry)
{
	return HC_LOAD(entry->credit) & HC_MAX_READS;
}

static int
make_credit(int laps, bool proven)
{
	return laps << LAP_SHIFT | (proven ? PROVEN : 0);
}

static void
change_policy(void)
{
	HC_STORE(policy->by_recency, !policy->by_recency);
	policy->doubt = policy->unread_run = 0;
}

static void
add_doubt(double weight, double size)
{
	/* The first term keeps chance from deciding in a store of few entries. */
	double enough = 48 * size + share_of_store(1.0 / 256);

	policy->doubt = Max(0, policy->doubt + weight * size);
	if (policy->doubt > (policy->by_recency ? enough / 4 : enough))
		change_policy();
}

/*
 * Weighs the return of a recent victim.  The other policy would keep one group
 * of victims longer at the cost of the rest, and is better if that group returns
 * at the higher rate.  Each return counts in proportion to the size of the
 * opposite group, so that equal rates cancel out.
 */
static void
weigh_return(Victim victim, Size size)
{
	Victim parted = policy->by_recency ? PROVEN_IN_MAIN : ON_PROBATION;
	double group = policy->evicted[parted] + (double) size;
	double rest = (double) size - policy->evicted[parted];

	for (int i = 0; i < NUM_VICTIMS; i++)
		rest += policy->evicted[i];

	/* How much higher the rate must be.  Where both policies do well, rates are close. */
	double margin = policy->by_recency ? 2.6 : 1.2;
	double weight = (victim == parted ? rest : -margin * group) / Max(group, rest);

	add_doubt(weight, (double) size);
}

/*
 * For an entry that is about to be added: its credit in the main ring if it has
 * earned a place there, or HC_NO_CREDIT if it starts on probation.
 */
int
hc_policy_admit(const HcEntry *entry)
{
	HcGhost ghost;

	hc_assert_locked();
	if (!hc_ghost_recall(entry, &ghost))
		return HC_NO_CREDIT;

	/* Only a victim that returns soon would have been saved by another order of eviction. */
	if (ghost.age < (policy->by_recency ? 0.5 : 0.25))
		weigh_return(ghost.origin, hc_entry_size(entry));
	if (ghost.origin != ON_PROBATION)
		return HC_NO_CREDIT;
	return make_credit(policy->by_recency ? RECENT_LAPS : 0, true);
}

/* For an entry at the end of its probation: its credit in the main ring, or HC_NO_CREDIT. */
int
hc_policy_promote(const HcEntry *entry)
{
	bool was_read = reads_of(entry) > 0;

	if (policy->by_recency)
		return make_credit(RECENT_LAPS, was_read);
	return was_read ? make_credit(0, true) : HC_NO_CREDIT;
}

/* For the oldest resident of the main ring: its credit for another lap, or HC_NO_CREDIT. */
int
hc_policy_renew(const HcEntry *entry)
{
	int reads = reads_of(entry);
	int laps = entry->credit >> LAP_SHIFT & MAX_LAPS;

	policy->read_share += ((reads > 0) - policy->read_share) * (double) hc_entry_size(entry) /
						  share_of_store(1.0 / 8);

	/*
	 * By recency, a read is worth this lap and one more than a new entry gets.  But
	 * if nearly all were read, the ring has stood still, and the reads may be old.
	 */
	if (!policy->by_recency)
		laps = Min(laps + reads, MAX_LAPS);
	else if (reads > 0)
		laps = policy->read_share > 0.85 ? RECENT_LAPS : Max(laps, RECENT_LAPS + 1);
	return laps > 0 ? make_credit(laps - 1, reads > 0 || (entry->credit & PROVEN)) : HC_NO_CREDIT;
}

/*
 * A scan leaves no ghosts that return, so they cannot reveal it.  What does is a
 * long run of new entries of which hardly any is read on probation.
 */
static void
watch_for_scan(bool was_read, double size)
{
	double limit = share_of_store(1.0 / 3);

	policy->unread_run = Max(0, Min(policy->unread_run, limit) + (was_read ? -64 * size : size));
	if (policy->by_recency && policy->unread_run > limit)
		change_policy();
}

/*
 * While there are guests no resident is evicted, and ghosts have nothing to be
 * compared with.  But if most guests get read, probation is too short.  That is
 * no news of the present load if a scan has begun since.
 */
static void
weigh_guest(bool was_read, double size)
{
	if (!policy->by_recency && policy->unread_run < share_of_store(1.0 / 32))
		add_doubt(was_read ? 1 : -1, size);
}

/* For an entry that leaves the probation ring, or a guest that ceases to be one. */
void
hc_policy_note_judgment(const HcEntry *entry)
{
	hc_assert_locked();
	if (hc_entry_standing(entry) == HC_GUEST)
		weigh_guest(reads_of(entry) > 0, (double) hc_entry_size(entry));
	else
		watch_for_scan(reads_of(entry) > 0, (double) hc_entry_size(entry));
}

void
hc_policy_note_eviction(const HcEntry *entry)
{
	double size = (double) hc_entry_size(entry);
	Victim victim = hc_entry_standing(entry) != HC_RESIDENT ? ON_PROBATION :
					entry->credit & PROVEN					? PROVEN_IN_MAIN :
															  UNPROVEN_IN_MAIN;

	hc_assert_locked();
	for (int i = 0; i < NUM_VICTIMS; i++)
	{
		/* The floor of one byte keeps a group that has no victims from fading into denormals. */
		policy->evicted[i] = Max(1, policy->evicted[i] * (1 - size / share_of_store(0.75)));
	}
	policy->evicted[victim] += size;
	hc_ghost_remember(entry, victim);
	if (victim == ON_PROBATION)
		hc_policy_note_judgment(entry);
}
