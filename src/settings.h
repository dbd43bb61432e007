/*
 * settings.h
 *		The core's configuration parameters.
 */
#ifndef HC_SETTINGS_H
#define HC_SETTINGS_H

#include "datatype/timestamp.h"

/* False if the library was loaded on demand; there is then no shared memory. */
extern bool hc_preloaded;

extern int hc_size_kb;
extern bool hc_enabled;
extern int hc_heat_decay;
extern bool hc_warm_start;
extern int hc_save_interval; /* in seconds */

extern void hc_settings_define(void);
extern TimestampTz hc_next_refresh_after(TimestampTz since);

/* Protocol rules that a test build can remove, to show that tests notice. */
typedef enum HcFault
{
	HC_FAULT_NONE,
	HC_FAULT_FENCE,
	HC_FAULT_HIT_HORIZON,
	HC_FAULT_FILL_HORIZON,
	HC_FAULT_CONTESTED_REPLACE,
	HC_FAULT_OWN_WRITES,
	HC_FAULT_DDL_FLUSH,
	HC_FAULT_PREPARED,
	HC_FAULT_PRIVILEGES,
	HC_FAULT_SAVEPOINT,
	HC_FAULT_NEW_LIST,
	HC_FAULT_LIST_VISIBILITY,
} HcFault;

#ifdef HC_FAULTS
extern int hc_fault;
extern int hc_apply_delay;

#define HC_FAULT(name) (hc_fault == HC_FAULT_##name)
#define HC_APPLY_DELAY() pg_usleep(hc_apply_delay)
#else
#define HC_FAULT(name) false
#define HC_APPLY_DELAY() ((void) 0)
#endif

#endif
