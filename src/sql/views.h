/*
 * views.h
 *		What several views and messages show.
 */
#ifndef HC_VIEWS_H
#define HC_VIEWS_H

#include "gate.h"

extern const char *const hc_kind_names[HC_NUM_KINDS];

extern const char *hc_table_bypass_reason(Oid relid);

#endif
