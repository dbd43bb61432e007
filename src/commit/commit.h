/*
 * commit.h
 *		The writer's side of the protocol: stage, fence, apply.
 */
#ifndef HC_COMMIT_H
#define HC_COMMIT_H

#include "commands/trigger.h"

extern void hc_commit_init(void);
extern void hc_commit_note_row(TriggerData *trigger);

#endif
