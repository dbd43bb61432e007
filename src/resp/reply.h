/*
 * reply.h
 *		Replies of the Redis protocol, versions 2 and 3.
 */
#ifndef HC_RESP_REPLY_H
#define HC_RESP_REPLY_H

#include "lib/stringinfo.h"

/* The longest line that opens a value: a mark, a 64-bit number and CRLF. */
#define HC_REPLY_HEADER_MAX 24

extern void hc_reply_status(StringInfo out, const char *status);
extern void hc_reply_error(StringInfo out, const char *format, ...) pg_attribute_printf(2, 3);
extern void hc_reply_integer(StringInfo out, int64 value);
extern void hc_reply_bytes(StringInfo out, const char *data, size_t len);
extern void hc_reply_string(StringInfo out, const char *string);
extern void hc_reply_null(StringInfo out, int protocol);
extern void hc_reply_array(StringInfo out, int64 count);
extern void hc_reply_map(StringInfo out, int protocol, int pairs);
extern void hc_reply_push(StringInfo out, int protocol, int count);

#endif
