/*
 * resp_parser.c
 *		libFuzzer target for src/resp/parser.c; scripts/fuzz runs it.
 *
 * Beyond what the sanitizers see, it checks that limits hold and that a
 * request parses the same however the network cuts it into pieces.
 */
#undef NDEBUG
#include <assert.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "resp/parser.h"

/* The first bytes of an input choose the limits and the size of the pieces. */
#define CONTROL_BYTES 3

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Each attempt gets a copy of the exact size, so that reading past it is caught. */
static HcParseResult
parse_in_pieces(HcArg input, size_t piece, const HcRequestLimits *limits, HcRequest *request)
{
	HcParseProgress progress = {0, 0};
	HcParseResult result = HC_PARSE_INCOMPLETE;

	for (size_t len = 0; len < input.len && result == HC_PARSE_INCOMPLETE;)
	{
		len = input.len - len > piece ? len + piece : input.len;

		char *copy = memcpy(malloc(len), input.data, len);

		result = hc_parse_request(copy, len, limits, &progress, request);
		for (int i = 0; result == HC_PARSE_DONE && i < request->argc; i++)
			request->argv[i].data = input.data + (request->argv[i].data - copy);
		free(copy);
	}
	assert(result != HC_PARSE_DONE || progress.offset == 0);
	return result;
}

static void
check_argument(HcArg arg)
{
	HcArg table;
	HcArg key;
	long long number;

	if (hc_split_key(arg, &table, &key))
		assert(table.len + 1 + key.len == arg.len && arg.data[table.len] == ':');
	if (hc_arg_to_long(arg, &number))
		assert(number >= 0 || arg.data[0] == '-');
	if (hc_arg_is(arg, "get"))
		assert(arg.len == 3);
}

/* Returns the length of the first request, or zero if there is none. */
static size_t
check_request(HcArg input, size_t piece, const HcRequestLimits *limits)
{
	HcRequest whole = {.argv = malloc(limits->args * sizeof(HcArg))};
	HcRequest pieced = {.argv = malloc(limits->args * sizeof(HcArg))};
	HcParseResult result = parse_in_pieces(input, input.len, limits, &whole);
	HcParseResult pieced_result = parse_in_pieces(input, piece, limits, &pieced);

	assert(pieced_result == result);
	if (result == HC_PARSE_INCOMPLETE)
		assert(input.len < limits->bytes);
	else if (result == HC_PARSE_INVALID)
		assert(strcmp(whole.error, pieced.error) == 0);
	else
	{
		assert(whole.len > 0 && whole.len <= limits->bytes && whole.argc <= limits->args);
		assert(whole.len == pieced.len && whole.argc == pieced.argc);
		assert(memcmp(whole.argv, pieced.argv, whole.argc * sizeof(HcArg)) == 0);
		for (int i = 0; i < whole.argc; i++)
			check_argument(whole.argv[i]);
	}
	free(whole.argv);
	free(pieced.argv);
	return result == HC_PARSE_DONE ? whole.len : 0;
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size < CONTROL_BYTES)
		return 0;

	HcRequestLimits limits = {.bytes = 1 + (size_t) data[0] * 4, .args = 1 + data[1] % 32};
	HcArg input = {(const char *) data + CONTROL_BYTES, size - CONTROL_BYTES};
	size_t len;

	while ((len = check_request(input, 1 + data[2], &limits)) > 0)
		input = (HcArg){input.data + len, input.len - len};
	return 0;
}
