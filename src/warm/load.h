/*
 * load.h
 *		Loading rows and lists that nobody has asked for yet.
 */
#ifndef HC_WARM_LOAD_H
#define HC_WARM_LOAD_H

#include "list/value.h"

#define HC_WARM_BATCH 128

/* The loading of one table.  The caller sets "relid", and zeroes the rest. */
typedef struct HcWarming
{
	Oid relid;
	int64 loaded;
	bool full;		 /* more would push entries out */
	HcBypass bypass; /* why nothing can be loaded */
} HcWarming;

static inline bool
hc_warming_goes_on(const HcWarming *warming)
{
	return !warming->full && warming->bypass == HC_BYPASS_NONE;
}

/* The caller has locked the table, and the keys are spelled as its description has them. */
extern void hc_warm_rows(HcWarming *warming, const HcKey *keys, const uint16 *heats, int count);
extern void hc_warm_list(HcWarming *warming, const HcKey *key, const HcSlice *extent, uint16 heat);

#endif
