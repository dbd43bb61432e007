/*
 * parser.h
 *		Requests of the Redis protocol, and the spelling of keys.
 */
#ifndef HC_RESP_PARSER_H
#define HC_RESP_PARSER_H

#include <stdbool.h>
#include <string.h>

/* Bytes inside the parsed input: not terminated, and of no known encoding. */
typedef struct HcArg
{
	const char *data;
	size_t len;
} HcArg;

typedef struct HcRequestLimits
{
	size_t bytes;
	int args;
} HcRequestLimits;

typedef struct HcRequest
{
	HcArg *argv;	   /* the caller's, with room for the limit */
	int argc;		   /* zero for an empty request */
	size_t len;		   /* bytes of input that it took */
	const char *error; /* why it is invalid */
} HcRequest;

/* How much of an incomplete request is known to be well formed.  Starts zeroed. */
typedef struct HcParseProgress
{
	size_t offset;
	int args_left;
} HcParseProgress;

typedef enum HcParseResult
{
	HC_PARSE_DONE,
	HC_PARSE_INCOMPLETE,
	HC_PARSE_INVALID
} HcParseResult;

extern HcParseResult hc_parse_request(const char *input, size_t len, const HcRequestLimits *limits,
									  HcParseProgress *progress, HcRequest *request);
extern bool hc_next_request(HcArg *requests, HcRequest *request);
extern bool hc_split_key(HcArg name, HcArg *table, HcArg *key);
extern bool hc_arg_is(HcArg arg, const char *word);
extern bool hc_arg_to_long(HcArg arg, long long *value);

static inline bool
hc_arg_starts_with(HcArg arg, HcArg prefix)
{
	return arg.len >= prefix.len && memcmp(arg.data, prefix.data, prefix.len) == 0;
}

static inline bool
hc_args_equal(HcArg a, HcArg b)
{
	return a.len == b.len && hc_arg_starts_with(a, b);
}

#endif
