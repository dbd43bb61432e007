/*
 * parser.c
 *		Requests of the Redis protocol, and the spelling of keys.
 *
 * This is what bytes from a stranger meet first.  It allocates nothing and
 * uses nothing of PostgreSQL, so that fuzz/resp_parser.c can run it alone.
 */
#include "parser.h"

#include <limits.h>
#include <string.h>

#define MAX_LENGTH_DIGITS 10
#define MAX_NUMBER_DIGITS 18
#define MAX_INLINE_BYTES 65536

static const char too_long[] = "request is too long";
static const char too_many[] = "request has too many arguments";

static inline HcParseResult
invalid(HcRequest *request, const char *error)
{
	request->error = error;
	return HC_PARSE_INVALID;
}

static inline bool
is_digit(char c)
{
	return c >= '0' && c <= '9';
}

/* Read a line such as "$12\r\n" at *offset, and step over it if it is whole. */
static inline HcParseResult
parse_length(const char *input, size_t len, size_t *offset, char mark, unsigned long long *length,
			 HcRequest *request)
{
	size_t first = *offset + 1;
	size_t at = first;
	unsigned long long value = 0;

	if (*offset == len)
		return HC_PARSE_INCOMPLETE;
	if (input[*offset] != mark)
		return invalid(request, "expected '$'");

	while (at < len && is_digit(input[at]) && at - first < MAX_LENGTH_DIGITS)
		value = value * 10 + (input[at++] - '0');

	if (len - at < 2)
		return HC_PARSE_INCOMPLETE;
	if (at == first || memcmp(input + at, "\r\n", 2) != 0)
		return invalid(request, "invalid length");

	*offset = at + 2;
	*length = value;
	return HC_PARSE_DONE;
}

/* Read the bulk strings that *progress says are left, into the start of argv. */
static inline HcParseResult
parse_strings(const char *input, size_t len, size_t max_bytes, HcParseProgress *progress,
			  HcRequest *request)
{
	for (HcArg *arg = request->argv; progress->args_left > 0; arg++)
	{
		size_t at = progress->offset;
		unsigned long long length;
		HcParseResult result = parse_length(input, len, &at, '$', &length, request);

		if (result != HC_PARSE_DONE)
			return result;
		if (at + length + 2 > max_bytes)
			return invalid(request, too_long);
		if (at + length + 2 > len)
			return HC_PARSE_INCOMPLETE;
		if (memcmp(input + at + length, "\r\n", 2) != 0)
			return invalid(request, "string is longer than its length");

		*arg = (HcArg){input + at, length};
		progress->offset = at + length + 2;
		progress->args_left--;
	}
	return HC_PARSE_DONE;
}

static inline HcParseResult
parse_array(const char *input, size_t len, const HcRequestLimits *limits, HcParseProgress *progress,
			HcRequest *request)
{
	HcParseProgress here = {0, 0};
	unsigned long long count;
	HcParseResult result;

	/* Going over the start again for each packet would take quadratic time. */
	if (progress->offset > 0)
	{
		result = parse_strings(input, len, limits->bytes, progress, request);
		if (result != HC_PARSE_DONE)
			return result;
		progress->offset = 0;
	}

	result = parse_length(input, len, &here.offset, '*', &count, request);
	if (result != HC_PARSE_DONE)
		return result;
	if (count > (unsigned long long) limits->args)
		return invalid(request, too_many);

	request->argc = here.args_left = (int) count;
	result = parse_strings(input, len, limits->bytes, &here, request);
	request->len = here.offset;
	if (result == HC_PARSE_INCOMPLETE)
		*progress = here;
	return result;
}

static inline bool
is_blank(char c)
{
	return c == ' ' || c == '\t' || c == '\r';
}

/* An inline request is a line of words, as typed by hand.  It has no quoting. */
static HcParseResult
parse_inline(const char *input, size_t len, int max_args, HcRequest *request)
{
	const char *end = memchr(input, '\n', len < MAX_INLINE_BYTES ? len : MAX_INLINE_BYTES);

	if (end == NULL)
		return len < MAX_INLINE_BYTES ? HC_PARSE_INCOMPLETE : invalid(request, too_long);

	request->argc = 0;
	request->len = end + 1 - input;
	for (const char *at = input; at < end; at++)
	{
		const char *word = at;

		while (at < end && !is_blank(*at))
			at++;
		if (at == word)
			continue;
		if (request->argc == max_args)
			return invalid(request, too_many);
		request->argv[request->argc++] = (HcArg){word, at - word};
	}
	return HC_PARSE_DONE;
}

/*
 * Parse the request at the start of the input.  After HC_PARSE_INCOMPLETE,
 * call again with the same *progress and a longer input, which may have moved.
 * An input as long as the limit is never incomplete.
 */
HcParseResult
hc_parse_request(const char *input, size_t len, const HcRequestLimits *limits,
				 HcParseProgress *progress, HcRequest *request)
{
	HcParseResult result;

	if (len == 0)
		return HC_PARSE_INCOMPLETE;
	if (len > limits->bytes)
		len = limits->bytes;

	if (input[0] == '*')
		result = parse_array(input, len, limits, progress, request);
	else
		result = parse_inline(input, len, limits->args, request);

	if (result == HC_PARSE_INCOMPLETE && len == limits->bytes)
		return invalid(request, too_long);
	return result;
}

/* Take the next of a run of requests that have been parsed before; false at its end. */
bool
hc_next_request(HcArg *requests, HcRequest *request)
{
	HcRequestLimits limits = {requests->len, INT_MAX};
	HcParseProgress progress = {0, 0};

	if (hc_parse_request(requests->data, requests->len, &limits, &progress, request) !=
		HC_PARSE_DONE)
		return false;
	requests->data += request->len;
	requests->len -= request->len;
	return true;
}

/* Cut "table:key" at the first colon outside double quotes; false if there is none. */
bool
hc_split_key(HcArg name, HcArg *table, HcArg *key)
{
	bool quoted = false;

	for (size_t i = 0; i < name.len; i++)
	{
		if (name.data[i] == '"')
			quoted = !quoted;
		else if (name.data[i] == ':' && !quoted)
		{
			*table = (HcArg){name.data, i};
			*key = (HcArg){name.data + i + 1, name.len - i - 1};
			return true;
		}
	}
	return false;
}

/* Is the argument this word, in any case?  The word is given in lower case. */
bool
hc_arg_is(HcArg arg, const char *word)
{
	for (size_t i = 0; i < arg.len; i++)
	{
		char c = arg.data[i];

		if (word[i] == '\0' || word[i] != (c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c))
			return false;
	}
	return word[arg.len] == '\0';
}

/* Read a decimal integer; false if the argument is anything else. */
bool
hc_arg_to_long(HcArg arg, long long *value)
{
	size_t first = arg.len > 0 && arg.data[0] == '-';
	long long magnitude = 0;

	if (arg.len == first || arg.len - first > MAX_NUMBER_DIGITS)
		return false;
	for (size_t i = first; i < arg.len; i++)
	{
		if (!is_digit(arg.data[i]))
			return false;
		magnitude = magnitude * 10 + (arg.data[i] - '0');
	}
	*value = first ? -magnitude : magnitude;
	return true;
}
