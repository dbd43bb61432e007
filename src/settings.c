/*
 * settings.c
 *		The core's configuration parameters, and the refresh schedule they spell.
 */
#include "postgres.h"

#include <limits.h>
#include <time.h>

#include "utils/datetime.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

#include "settings.h"

bool hc_preloaded = false;
int hc_size_kb = 128 * 1024;
bool hc_enabled = true;
int hc_heat_decay = 1;
bool hc_warm_start = true;
int hc_save_interval = 5 * SECS_PER_MINUTE;

static int refresh_interval_ms = 10 * 60 * 1000;
static char *refresh_at = NULL;

/* The store addresses 8-byte units with 32 bits. */
#define MAX_SIZE_KB (32 * 1024 * 1024)

static bool
parse_time_of_day(const char *text, int *seconds)
{
	static const char *const formats[] = {" %H:%M ", " %H:%M:%S ", " %I:%M %p ", " %I %p "};

	for (int i = 0; i < lengthof(formats); i++)
	{
		struct tm time = {0};
		const char *rest = strptime(text, formats[i], &time);

		if (rest != NULL && *rest == '\0')
		{
			*seconds = time.tm_hour * SECS_PER_HOUR + time.tm_min * SECS_PER_MINUTE + time.tm_sec;
			return true;
		}
	}
	return false;
}

/* Fills "times" with seconds past midnight; returns the item it cannot read, or NULL. */
static char *
parse_times_of_day(const char *setting, List **times)
{
	char *position;

	*times = NIL;
	for (char *item = strtok_r(pstrdup(setting), ",", &position); item;
		 item = strtok_r(NULL, ",", &position))
	{
		int seconds;

		if (!parse_time_of_day(item, &seconds))
			return item;
		*times = lappend_int(*times, seconds);
	}
	return NULL;
}

static bool
check_refresh_at(char **value, void **extra, GucSource source)
{
	List *times;
	char *bad_item = parse_times_of_day(*value, &times);

	if (bad_item == NULL)
		return true;
	GUC_check_errdetail("\"%s\" is not a time of day.", bad_item);
	GUC_check_errhint("Separate times with commas, as in '03:00, 15:30'.");
	return false;
}

static TimestampTz
next_time_of_day(TimestampTz since, int seconds)
{
	struct pg_tm local;
	fsec_t fraction;
	int zone;
	TimestampTz next = since;

	timestamp2tm(since, &zone, &local, &fraction, NULL, NULL);
	for (int day = date2j(local.tm_year, local.tm_mon, local.tm_mday); next <= since; day++)
	{
		j2date(day, &local.tm_year, &local.tm_mon, &local.tm_mday);
		dt2time(seconds * USECS_PER_SEC, &local.tm_hour, &local.tm_min, &local.tm_sec, &fraction);
		zone = DetermineTimeZoneOffset(&local, session_timezone);
		tm2timestamp(&local, 0, &zone, &next);
	}
	return next;
}

/* When the first timed refresh after "since" is due; DT_NOEND for never. */
TimestampTz
hc_next_refresh_after(TimestampTz since)
{
	TimestampTz next = DT_NOEND;
	List *times;
	ListCell *cell;

	parse_times_of_day(refresh_at, &times);
	if (times == NIL && refresh_interval_ms > 0)
		return TimestampTzPlusMilliseconds(since, refresh_interval_ms);
	foreach(cell, times)
		next = Min(next, next_time_of_day(since, lfirst_int(cell)));
	return next;
}

#ifdef HC_FAULTS
int hc_fault = HC_FAULT_NONE;
int hc_apply_delay = 0;

static void
define_faults(void)
{
	static const struct config_enum_entry faults[] = {
		{"none", HC_FAULT_NONE},
		{"fence", HC_FAULT_FENCE},
		{"hit_horizon", HC_FAULT_HIT_HORIZON},
		{"fill_horizon", HC_FAULT_FILL_HORIZON},
		{"contested_replace", HC_FAULT_CONTESTED_REPLACE},
		{"own_writes", HC_FAULT_OWN_WRITES},
		{"ddl_flush", HC_FAULT_DDL_FLUSH},
		{"prepared", HC_FAULT_PREPARED},
		{"privileges", HC_FAULT_PRIVILEGES},
		{"savepoint", HC_FAULT_SAVEPOINT},
		{"new_list", HC_FAULT_NEW_LIST},
		{"list_visibility", HC_FAULT_LIST_VISIBILITY},
		{NULL}};

	DefineCustomEnumVariable("hotcache.fault", "Removes one rule of the protocol.", NULL, &hc_fault,
							 HC_FAULT_NONE, faults, PGC_SUSET, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("hotcache.apply_delay",
							"Microseconds between a commit's visibility and its apply step.", NULL,
							&hc_apply_delay, 0, 0, INT_MAX, PGC_SUSET, 0, NULL, NULL, NULL);
}
#endif

void
hc_settings_define(void)
{
	DefineCustomBoolVariable("hotcache.enabled", "Lets this session's reads use the cache.",
							 "Writes are tracked either way.", &hc_enabled, true, PGC_USERSET, 0,
							 NULL, NULL, NULL);
	if (!hc_preloaded)
		return;

	DefineCustomIntVariable("hotcache.size", "Sets all the shared memory that hotcache takes.",
							NULL, &hc_size_kb, hc_size_kb, 4 * 1024, MAX_SIZE_KB, PGC_POSTMASTER,
							GUC_UNIT_KB, NULL, NULL, NULL);
	DefineCustomIntVariable("hotcache.refresh_interval", "Sets the time between heat refreshes.",
							"Zero turns timed refreshes off.", &refresh_interval_ms,
							refresh_interval_ms, 0, INT_MAX, PGC_SIGHUP, GUC_UNIT_MS, NULL, NULL,
							NULL);
	DefineCustomStringVariable("hotcache.refresh_at", "Sets the times of day of heat refreshes.",
							   "If set, it takes the place of hotcache.refresh_interval.",
							   &refresh_at, "", PGC_SIGHUP, 0, check_refresh_at, NULL, NULL);
	DefineCustomIntVariable("hotcache.heat_decay",
							"Sets the heat that each entry loses in a refresh.", NULL,
							&hc_heat_decay, 1, 0, INT_MAX, PGC_SUSET, 0, NULL, NULL, NULL);
	DefineCustomBoolVariable("hotcache.warm_start",
							 "Saves the hottest keys, and reloads them after a restart.", NULL,
							 &hc_warm_start, true, PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("hotcache.save_interval",
							"Sets the time between saves of the hottest keys.",
							"Zero saves them only at shutdown.", &hc_save_interval,
							hc_save_interval, 0, INT_MAX, PGC_SIGHUP, GUC_UNIT_S, NULL, NULL, NULL);
#ifdef HC_FAULTS
	define_faults();
#endif
}
