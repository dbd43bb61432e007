/*
 * feed.c
 *		The change feed's settings.
 *
 * Those that hold secrets need a restart, because a reload writes each new
 * value to the log.  They are left out of pg_settings, whose reset_val no hook
 * can mask.
 */
#include "postgres.h"

#include <limits.h>

#include "miscadmin.h"
#include "utils/guc.h"

#include "feed/destination.h"
#include "feed/feed.h"

#define SECRET (GUC_SUPERUSER_ONLY | GUC_NO_SHOW_ALL)

char *hc_feed_url;
char *hc_feed_database;
char *hc_feed_secret;
char *hc_feed_ca_file;
bool hc_feed_delete = false;
int hc_feed_timeout = 5000;

static bool
check_url(char **value, void **extra, GucSource source)
{
	HcDestination destination;

	/* Refusing at start-up would only turn the feed off.  The worker reports it instead. */
	if (**value == '\0' || process_shared_preload_libraries_in_progress)
		return true;

	const char *failure = hc_destination_parse(*value, &destination);

	if (failure == NULL)
		return true;

	/* The usual message quotes the value. */
	GUC_check_errmsg("invalid value for parameter \"hotcache.feed_url\": %s", failure);
	GUC_check_errhint("Write it like redis://user:password@host:6379/0 or https://host/path.");
	return false;
}

/* A web hook's path and query are often its secret. */
static const char *
show_url(void)
{
	HcDestination destination;

	if (hc_feed_url[0] == '\0')
		return "";
	if (hc_destination_parse(hc_feed_url, &destination) != NULL)
		return "(invalid)";
	return psprintf("%s://%s%s%s", destination.scheme, destination.host,
					destination.port ? ":" : "", destination.port ? destination.port : "");
}

static const char *
show_secret(void)
{
	return hc_feed_secret[0] == '\0' ? "" : "********";
}

/* Call while preloading. */
void
hc_feed_init(void)
{
	DefineCustomStringVariable("hotcache.feed_url", "Sets where committed changes are announced.",
							   "Empty turns the feed off.", &hc_feed_url, "", PGC_POSTMASTER,
							   SECRET, check_url, NULL, show_url);
	DefineCustomStringVariable("hotcache.feed_secret", "Sets the key that signs each POST.", NULL,
							   &hc_feed_secret, "", PGC_POSTMASTER, SECRET, NULL, NULL,
							   show_secret);
	DefineCustomStringVariable("hotcache.feed_database",
							   "Sets the database whose changes are announced.", NULL,
							   &hc_feed_database, "postgres", PGC_POSTMASTER, 0, NULL, NULL, NULL);
	DefineCustomBoolVariable("hotcache.feed_delete", "Makes the feed delete changed keys in Redis.",
							 NULL, &hc_feed_delete, false, PGC_POSTMASTER, 0, NULL, NULL, NULL);
	DefineCustomStringVariable("hotcache.feed_ca_file",
							   "Sets the certificate authorities that the feed trusts.",
							   "Empty means the system's.", &hc_feed_ca_file, "", PGC_SIGHUP,
							   GUC_SUPERUSER_ONLY, NULL, NULL, NULL);
	DefineCustomIntVariable("hotcache.feed_timeout",
							"Sets how long the feed waits for a connection or an answer.", NULL,
							&hc_feed_timeout, hc_feed_timeout, 1, INT_MAX, PGC_SIGHUP, GUC_UNIT_MS,
							NULL, NULL, NULL);
	if (hc_feed_url[0] != '\0')
		hc_feed_worker_register();
}
