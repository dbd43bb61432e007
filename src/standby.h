/*
 * standby.h
 *		Telling standbys, through WAL, what a transaction changed.
 */
#ifndef HC_STANDBY_H
#define HC_STANDBY_H

#include "nodes/pg_list.h"

extern void hc_standby_init(void);
extern void hc_standby_log(List *targets, bool prepared);
extern void hc_standby_log_without_preload(Oid relid);

#endif
