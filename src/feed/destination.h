/*
 * destination.h
 *		Where the feed worker announces changes: Redis, or a web service.
 *
 * A failure is returned as text, and success as NULL.  The text reaches the log
 * and hotcache.stats, so it holds nothing of the URL and nothing that was sent.
 */
#ifndef HC_FEED_DESTINATION_H
#define HC_FEED_DESTINATION_H

#include <curl/curl.h>

#include "feed/changes.h"

/* Parts that the URL leaves out are NULL. */
typedef struct HcDestination
{
	bool is_redis;
	bool uses_tls;
	char *scheme;
	char *user;
	char *password;
	char *host;
	char *port;
	char *path;
} HcDestination;

extern const char *hc_destination_parse(const char *url, HcDestination *destination);
extern CURL *hc_destination_handle(const char *url);

extern const char *hc_http_announce(const char *message);

extern const char *hc_redis_announce(const HcDestination *destination, const HcChanges *changes,
									 const char *message);
extern const char *hc_redis_ping(void);
extern void hc_redis_note_tables(const HcChanges *changes);

#endif
