/*
 * keys.c
 *		From the text of a key to its values, in a listener.
 *
 * The server's input functions cost more than all the rest of a hit, so the
 * plainest spellings of the commonest types are read here.  Anything else,
 * valid or not, goes to those functions.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/uuid.h"

#include "resp/keys.h"
#include "resp/session.h"

#define UUID_TEXT_LEN 36

static inline bool
read_integer(HcArg text, Oid type, Datum *value)
{
	long long number;

	if (!hc_arg_to_long(text, &number))
		return false;
	*value = type == INT8OID ? Int64GetDatum(number) : Int32GetDatum((int32) number);
	return type == INT8OID || number == (type == INT4OID ? (int32) number : (int16) number);
}

/* Negative for anything but a digit.  A table, because a branch on random digits is mispredicted.
 */
static inline int
hex_value(char digit)
{
	static const int8 successors[256] = {
		['0'] = 1, 2,  3,  4,  5,  6,		   7,  8,  9,  10, ['A'] = 11,
		12,		   13, 14, 15, 16, ['a'] = 11, 12, 13, 14, 15, 16};

	return successors[(unsigned char) digit] - 1;
}

static bool
read_uuid(HcArg text, Datum *value)
{
	pg_uuid_t *uuid = palloc(sizeof(pg_uuid_t));
	const char *at = text.data;

	if (text.len != UUID_TEXT_LEN)
		return false;
	for (int i = 0; i < UUID_LEN; i++, at += 2)
	{
		if ((i == 4 || i == 6 || i == 8 || i == 10) && *at++ != '-')
			return false;
		if ((hex_value(at[0]) | hex_value(at[1])) < 0)
			return false;
		uuid->data[i] = hex_value(at[0]) * 16 + hex_value(at[1]);
	}
	*value = UUIDPGetDatum(uuid);
	return true;
}

static inline bool
read_value(HcArg text, Oid type, Datum *value)
{
	if (type == INT8OID || type == INT4OID || type == INT2OID)
		return read_integer(text, type, value);
	if (type == UUIDOID)
		return read_uuid(text, value);
	if ((type != TEXTOID && type != VARCHAROID) || !hc_session_is_utf8)
		return false;
	*value = hc_arg_to_text(text);
	return true;
}

/* A row such as (42,tag7), with no quoting and no NULL. */
static bool
read_row(const HcLayout *layout, HcArg text, Datum *values)
{
	const char *at = text.data;
	const char *end = text.data + text.len;

	if (at == end || *at++ != '(')
		return false;
	for (int i = 0; i < layout->count; i++, at++)
	{
		const char *field = at;

		while (at < end && *at != ',' && *at != ')' && *at != '"' && *at != '\\')
			at++;
		if (at == field || at == end || *at != (i < layout->count - 1 ? ',' : ')') ||
			!read_value((HcArg){field, at - field}, layout->columns[i].type, &values[i]))
			return false;
	}
	return at == end;
}

/* Sets key->values, or returns false for a key with a NULL.  It may start a transaction. */
bool
hc_read_key(const HcLayout *layout, HcArg text, HcArgument *key)
{
	if (layout->count == 1 ? read_value(text, layout->columns[0].type, key->values) :
							 read_row(layout, text, key->values))
		return true;
	hc_session_ensure();
	hc_argument_key(key, layout, hc_arg_to_text(text), false, TEXTOID);
	return !key->matches_nothing;
}
