/*
 * policy.h
 *		The choice of which entries to evict.
 */
#ifndef HC_POLICY_H
#define HC_POLICY_H

#include "store/entry.h"

/* In place of a credit: evict the entry. */
#define HC_NO_CREDIT (-1)

extern void hc_policy_request(void);
extern bool hc_policy_favors_recency(void);

/* These need hc_lock. */
extern int hc_policy_admit(const HcEntry *entry);
extern int hc_policy_promote(const HcEntry *entry);
extern int hc_policy_renew(const HcEntry *entry);
extern void hc_policy_note_judgment(const HcEntry *entry);
extern void hc_policy_note_eviction(const HcEntry *entry);

#endif
