/*
 * destination.c
 *		The feed's URL, and the connections that libcurl makes to it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/pmsignal.h"

#include "feed/destination.h"
#include "feed/feed.h"

static char *
part_of(CURLU *url, CURLUPart which, unsigned int flags)
{
	char *part = NULL;
	char *copy = curl_url_get(url, which, &part, flags) == CURLUE_OK ? pstrdup(part) : NULL;

	curl_free(part);
	return copy;
}

static const char *
check_parts(HcDestination *destination, bool has_query)
{
	const char *scheme = destination->scheme;
	const char *database = destination->path + 1;

	destination->is_redis = strcmp(scheme, "redis") == 0 || strcmp(scheme, "rediss") == 0;
	destination->uses_tls = strcmp(scheme, "rediss") == 0 || strcmp(scheme, "https") == 0;
	if (!destination->is_redis && !destination->uses_tls && strcmp(scheme, "http") != 0)
		return "the URL does not start with redis://, rediss://, http:// or https://";
	if (destination->is_redis && (has_query || strspn(database, "0123456789") != strlen(database)))
		return "the URL has more after the port than the number of a Redis database";
	return NULL;
}

/* Allocates in the current context. */
const char *
hc_destination_parse(const char *url, HcDestination *destination)
{
	CURLU *parsed = curl_url();
	const char *failure = "the URL is malformed";

	if (curl_url_set(parsed, CURLUPART_URL, url, CURLU_NON_SUPPORT_SCHEME) == CURLUE_OK)
	{
		*destination = (HcDestination){
			.scheme = part_of(parsed, CURLUPART_SCHEME, 0),
			.user = part_of(parsed, CURLUPART_USER, CURLU_URLDECODE),
			.password = part_of(parsed, CURLUPART_PASSWORD, CURLU_URLDECODE),
			.host = part_of(parsed, CURLUPART_HOST, 0),
			.port = part_of(parsed, CURLUPART_PORT, 0),
			.path = part_of(parsed, CURLUPART_PATH, 0),
		};
		if (destination->scheme != NULL && destination->host != NULL && destination->path != NULL)
			failure = check_parts(destination, part_of(parsed, CURLUPART_QUERY, 0) != NULL);
	}
	curl_url_cleanup(parsed);
	return failure;
}

/* libcurl calls this about once a second while it waits.  No error may be thrown through it. */
static int
should_give_up(void *arg, curl_off_t to_get, curl_off_t got, curl_off_t to_send, curl_off_t sent)
{
	return ProcDiePending || !PostmasterIsAlive();
}

/* It verifies certificates, follows no redirect and uses no proxy. */
CURL *
hc_destination_handle(const char *url)
{
	CURL *handle = curl_easy_init();

	if (handle == NULL)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("could not initialize libcurl"));
	curl_easy_setopt(handle, CURLOPT_URL, url);
	curl_easy_setopt(handle, CURLOPT_PROXY, "");
	curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(handle, CURLOPT_TIMEOUT_MS, (long) hc_feed_timeout);
	curl_easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
	curl_easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, should_give_up);
	if (hc_feed_ca_file[0] != '\0')
	{
		curl_easy_setopt(handle, CURLOPT_CAINFO, hc_feed_ca_file);
		curl_easy_setopt(handle, CURLOPT_CAPATH, NULL);
	}
	return handle;
}
