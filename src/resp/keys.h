/*
 * keys.h
 *		From the text of a key to its values, in a listener.
 */
#ifndef HC_RESP_KEYS_H
#define HC_RESP_KEYS_H

#include "resp/parser.h"
#include "table/argument.h"

extern bool hc_read_key(const HcLayout *layout, HcArg text, HcArgument *key);

#endif
