/*
 * computed.h
 *		Values that a user's function derives from a row.
 */
#ifndef HC_COMPUTED_H
#define HC_COMPUTED_H

#include "rows.h"

extern text *hc_computed_read(HcRead *read, const HcKeys *key, Oid function);

#endif
