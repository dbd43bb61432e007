/*
 * eviction.c
 *		The function behind the view eviction.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "utils/builtins.h"

#include "settings.h"
#include "store/arena.h"
#include "store/policy.h"
#include "store/sweep.h"

PG_FUNCTION_INFO_V1(hotcache_eviction);

Datum
hotcache_eviction(PG_FUNCTION_ARGS)
{
	Interval longest_hold = {.time = hc_preloaded ? hc_sweep_longest_hold() : 0};
	Datum values[] = {
		CStringGetTextDatum(hc_preloaded && hc_policy_favors_recency() ? "recency" : "frequency"),
		UInt64GetDatum(hc_preloaded ? hc_arena_evicting_fills() : 0),
		IntervalPGetDatum(&longest_hold),
	};
	bool nulls[lengthof(values)] = {0};
	TupleDesc desc;

	get_call_result_type(fcinfo, NULL, &desc);
	return HeapTupleGetDatum(heap_form_tuple(desc, values, nulls));
}
