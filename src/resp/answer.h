/*
 * answer.h
 *		The commands that read, as a reader runs them.
 */
#ifndef HC_RESP_ANSWER_H
#define HC_RESP_ANSWER_H

#include "lib/stringinfo.h"

#include "resp/parser.h"

extern void hc_answer(HcArg requests, int protocol, StringInfo out);

#endif
