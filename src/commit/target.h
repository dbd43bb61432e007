/*
 * target.h
 *		What a commit will do to each table's entries.
 */
#ifndef HC_TARGET_H
#define HC_TARGET_H

#include "commit/slot.h"
#include "commit/stage.h"

typedef struct HcReplacement
{
	HcKey key;
	HcBytes tuple;
} HcReplacement;

/* A table that was written, or that has a partition that was. */
typedef struct HcTarget
{
	Oid relid;
	bool whole; /* any row may have changed */
	bool replicate;
	List *sources; /* HcStagedTables; their rows count unless "whole" */

	/* Set by hc_target_prepare. */
	int slot;
	List *replacements; /* final versions of rows that were cached */
	TimestampTz expiry;
	List *list_edits;
	uint64 shapes_version; /* of the list shapes that the edits cover */
	uint32 dropped_shapes; /* bit positions of those that could not be edited */
} HcTarget;

extern List *hc_targets_of(List *staged_tables);
extern void hc_target_prepare(HcTarget *target);

/* Iterates over the HcStagedRows of a target that is not "whole"; "break" does not work. */
/* NOLINTBEGIN(bugprone-macro-parentheses): it declares "row" */
#define hc_target_foreach_row(row, target) \
	for (int source_ = 0; source_ < list_length((target)->sources); source_++) \
		for (const HcStagedRow * \
				 row = ((HcStagedTable *) list_nth((target)->sources, source_))->rows, \
				*end_ = (row) + ((HcStagedTable *) list_nth((target)->sources, source_))->count; \
			 (row) < end_; (row)++)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
