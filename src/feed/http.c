/*
 * http.c
 *		Announcing changes to a web service, one signed POST for each message.
 */
#include "postgres.h"

#include <openssl/hmac.h>

#include "utils/builtins.h"

#include "feed/destination.h"
#include "feed/feed.h"

static CURL *handle; /* keeps the connection alive; NULL after a failure */

static size_t
discard(char *data, size_t size, size_t count, void *arg)
{
	return size * count;
}

static char *
signature_header(const char *message)
{
	unsigned char digest[EVP_MAX_MD_SIZE];
	unsigned int len;
	char hex[EVP_MAX_MD_SIZE * 2 + 1] = {0};

	if (HMAC(EVP_sha256(), hc_feed_secret, (int) strlen(hc_feed_secret),
			 (const unsigned char *) message, strlen(message), digest, &len) == NULL)
		elog(ERROR, "could not sign a message of the change feed");
	hex_encode((char *) digest, len, hex);
	return psprintf("X-Hotcache-Signature: sha256=%s", hex);
}

static struct curl_slist *
headers_for(const char *message)
{
	struct curl_slist *headers = curl_slist_append(NULL, "Content-Type: application/json");

	/* Otherwise a long message waits a round trip for "100 Continue". */
	headers = curl_slist_append(headers, "Expect:");
	if (hc_feed_secret[0] != '\0')
		headers = curl_slist_append(headers, signature_header(message));
	return headers;
}

const char *
hc_http_announce(const char *message)
{
	struct curl_slist *headers = headers_for(message);
	long status = 0;

	if (handle == NULL)
		handle = hc_destination_handle(hc_feed_url);
	curl_easy_setopt(handle, CURLOPT_USERAGENT, "hotcache");
	curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, discard);
	curl_easy_setopt(handle, CURLOPT_TIMEOUT_MS, (long) hc_feed_timeout);
	curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(handle, CURLOPT_POSTFIELDS, message);

	CURLcode result = curl_easy_perform(handle);

	curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &status);
	curl_slist_free_all(headers);
	if (result == CURLE_OK && status >= 200 && status < 300)
		return NULL;
	curl_easy_cleanup(handle);
	handle = NULL;
	return result != CURLE_OK ? curl_easy_strerror(result) :
								psprintf("the service answered with status %ld", status);
}
