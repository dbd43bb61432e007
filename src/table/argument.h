/*
 * argument.h
 *		Keys and filters as callers give them.
 */
#ifndef HC_ARGUMENT_H
#define HC_ARGUMENT_H

#include "utils/array.h"

#include "table/layout.h"

/* Values for the leading columns of a layout. */
typedef struct HcArgument
{
	int count;
	bool matches_nothing; /* one is NULL, or out of its column's range */
	bool foreign;		  /* one keeps a type of its own, so only SQL can compare it */
	Datum values[INDEX_MAX_KEYS];
	Oid types[INDEX_MAX_KEYS];
} HcArgument;

/* Keys in the caller's order, less those that match nothing. */
typedef struct HcKeys
{
	int count;
	int capacity;
	HcKey *keys;		   /* a foreign one has no data */
	HcArgument **foreign;  /* by position; NULL if there are none */
	const HcBytes *tuples; /* by position, if the rows have been read already; or NULL */
	uint64 *words;
	HcKey only_key;
	uint64 only_word;
} HcKeys;

static inline void
hc_argument_begin(HcArgument *argument)
{
	argument->count = 0;
	argument->matches_nothing = argument->foreign = false;
}

extern void hc_argument_add(HcArgument *argument, const HcLayout *layout, Datum value, bool isnull,
							Oid type);
extern void hc_argument_key(HcArgument *argument, const HcLayout *layout, Datum value, bool isnull,
							Oid type);
extern void hc_argument_filter(HcArgument *argument, const HcLayout *layout, Datum value,
							   bool isnull, Oid type);
extern void hc_check_filter_count(const HcLayout *layout, int given);

extern int hc_array_elements(ArrayType *array, Datum **values, bool **nulls);

extern void hc_keys_begin(HcKeys *keys, int capacity);
extern void hc_keys_add(HcKeys *keys, const HcLayout *layout, const HcArgument *argument);
extern void hc_keys_from_value(HcKeys *keys, const HcLayout *layout, Datum value, bool isnull,
							   Oid type);
extern void hc_keys_from_array(HcKeys *keys, const HcLayout *layout, ArrayType *array);

#endif
