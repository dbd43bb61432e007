/*
 * table.h
 *		Warming one table on request.
 */
#ifndef HC_WARM_TABLE_H
#define HC_WARM_TABLE_H

#include "table/argument.h"
#include "warm/load.h"

extern HcWarming hc_warm_table(HcTable *table, const HcKeys *keys);

#endif
