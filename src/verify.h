/*
 * verify.h
 *		Comparing an entry with the table.
 */
#ifndef HC_VERIFY_H
#define HC_VERIFY_H

#include "gate.h"

extern bool hc_entry_is_wrong(const HcRead *inspection, HcEntry *entry);

#endif
