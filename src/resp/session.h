/*
 * session.h
 *		The database session of a listener or reader.
 */
#ifndef HC_RESP_SESSION_H
#define HC_RESP_SESSION_H

#include "resp/parser.h"

/* Is the database in the encoding that clients use? */
extern bool hc_session_is_utf8;

extern void hc_session_start(void);
extern bool hc_session_handle_signals(void);
extern void hc_session_begin(Oid role);
extern void hc_session_set(const char *name, const char *value);
extern void hc_session_ensure(void);
extern void hc_session_end(void);
extern void hc_session_recover(void);
extern void hc_session_reset_memory(void);
extern HcRequest hc_room_for_args(HcArg requests);
extern char *hc_arg_to_server(HcArg arg);
extern Datum hc_arg_to_text(HcArg arg);

#endif
