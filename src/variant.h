/*
 * variant.h
 *		Short names for everything that a derived value depends on.
 */
#ifndef HC_VARIANT_H
#define HC_VARIANT_H

#include "lib/stringinfo.h"

#define hc_append_value(buffer, value) \
	appendBinaryStringInfo(buffer, (const char *) &(value), sizeof(value))

extern void hc_variant_request(void);
extern uint64 hc_variant_of(const StringInfoData *description);
extern void hc_describe_caller(StringInfo description);

#endif
