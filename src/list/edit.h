/*
 * edit.h
 *		Turning changed rows into edits of lists, and edits into changed lists.
 */
#ifndef HC_EDIT_H
#define HC_EDIT_H

#include "list/definition.h"
#include "list/value.h"

typedef struct HcListEditor HcListEditor;

/* Before commit. */
extern HcListEditor *hc_list_editor_begin(HcTable *table, const HcListShapes *shapes);
extern void hc_list_editor_note(HcListEditor *editor, TupleTableSlot *old, TupleTableSlot *new);
extern List *hc_list_editor_end(HcListEditor *editor, uint32 *dropped_shapes);

/* At commit, under hc_lock. */
extern void hc_list_apply_edits(int slot, const List *edits, HcTick tick, TransactionId xid);

/* For readers. */
extern bool hc_list_correct(const HcList *list, HcListView *view);

#endif
