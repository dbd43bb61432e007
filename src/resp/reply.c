/*
 * reply.c
 *		Replies of the Redis protocol, versions 2 and 3.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "resp/reply.h"

#define MAX_ERROR_BYTES 1024

static inline char *
write_crlf(char *at)
{
	at[0] = '\r';
	at[1] = '\n';
	return at + 2;
}

static void
append_header(StringInfo out, char mark, int64 number)
{
	char header[HC_REPLY_HEADER_MAX] = {mark};
	char *end = write_crlf(header + 1 + pg_lltoa(number, header + 1));

	appendBinaryStringInfoNT(out, header, (int) (end - header));
}

void
hc_reply_status(StringInfo out, const char *status)
{
	appendStringInfo(out, "+%s\r\n", status);
}

/*
 * The message starts with a code, such as ERR.  It may quote a client's bytes:
 * whatever could end the line, or fail to decode, is replaced.
 */
void
hc_reply_error(StringInfo out, const char *format, ...)
{
	char message[MAX_ERROR_BYTES];
	va_list args;

	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);

	int len = (int) strlen(message);

	for (int at = 0; (at += pg_encoding_verifymbstr(PG_UTF8, message + at, len - at)) < len;)
		message[at] = '?';
	for (int at = 0; at < len; at++)
		if ((unsigned char) message[at] < ' ')
			message[at] = ' ';
	appendStringInfo(out, "-%s\r\n", message);
}

void
hc_reply_integer(StringInfo out, int64 value)
{
	append_header(out, ':', value);
}

/* Every hit passes through here. */
void
hc_reply_bytes(StringInfo out, const char *data, size_t len)
{
	size_t needed = HC_REPLY_HEADER_MAX + len + 2;

	if (unlikely(out->len + needed >= out->maxlen))
		enlargeStringInfo(out, (int) needed);

	char *at = out->data + out->len;

	*at++ = '$';
	at = write_crlf(at + pg_ultoa_n(len, at));
	memcpy(at, data, len);
	out->len = (int) (write_crlf(at + len) - out->data);
}

void
hc_reply_string(StringInfo out, const char *string)
{
	hc_reply_bytes(out, string, strlen(string));
}

void
hc_reply_null(StringInfo out, int protocol)
{
	appendStringInfoString(out, protocol == 3 ? "_\r\n" : "$-1\r\n");
}

void
hc_reply_array(StringInfo out, int64 count)
{
	append_header(out, '*', count);
}

void
hc_reply_map(StringInfo out, int protocol, int pairs)
{
	if (protocol == 3)
		append_header(out, '%', pairs);
	else
		hc_reply_array(out, (int64) pairs * 2);
}

/* Open a message that answers no request. */
void
hc_reply_push(StringInfo out, int protocol, int count)
{
	append_header(out, protocol == 3 ? '>' : '*', count);
}
