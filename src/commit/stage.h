/*
 * stage.h
 *		What the current transaction has changed.  Nothing here is shared.
 */
#ifndef HC_STAGE_H
#define HC_STAGE_H

#include "commands/trigger.h"

/* A changed key is staged as a delete and an insert. */
typedef struct HcStagedRow
{
	uint32 key_hash;
	SubTransactionId subtransaction;
	ItemPointerData old_tid; /* invalid for an insert */
	ItemPointerData new_tid; /* invalid for a delete */
} HcStagedRow;

typedef struct HcStagedTable
{
	Oid relid;
	char status; /* for simplehash */
	bool replicate;
	List *ancestors;
	SubTransactionId whole_since; /* if valid, any row may have changed */
	int count;
	int capacity;
	HcStagedRow *rows;
} HcStagedTable;

extern void hc_stage_row(TriggerData *trigger);
extern void hc_stage_table(Oid relid, List *ancestors, bool replicate);
extern bool hc_stage_has_changes(Oid relid);
extern void hc_stage_roll_back(SubTransactionId subtransaction);
extern List *hc_stage_take(void);
extern void hc_stage_forget(void);

#endif
