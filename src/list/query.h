/*
 * query.h
 *		Lists that a user's query defines.
 */
#ifndef HC_QUERY_H
#define HC_QUERY_H

#include "list/list.h"

/* "max_age" is in microseconds; 0 for an exact list.  The caller sets page->slice. */
extern void hc_query_read(HcRead *rows, const char *text, ArrayType *args, int64 max_age,
						  HcPage *page);
extern char *hc_query_key_to_text(const HcKey *key);

#endif
