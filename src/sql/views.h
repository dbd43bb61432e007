/*
 * views.h
 *		Names that several views show.
 */
#ifndef HC_VIEWS_H
#define HC_VIEWS_H

#include "gate.h"

extern const char *const hc_kind_names[HC_NUM_KINDS];

#endif
