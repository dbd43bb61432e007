/*
 * paging.h
 *		The arguments of HC.PAGE and HC.TOTAL.
 */
#ifndef HC_RESP_PAGING_H
#define HC_RESP_PAGING_H

#include "list/list.h"
#include "resp/parser.h"

typedef struct HcPaging
{
	bool has_rows; /* false for HC.TOTAL */
	HcArg table;
	HcArg index;
	HcSlice slice;
	const HcArg *values;
	int value_count;
} HcPaging;

extern HcPaging hc_paging_parse(bool has_rows, const HcArg *args, int count);
extern void hc_paging_filter(const HcPaging *paging, HcTable *table, Oid index, HcArgument *filter);

#endif
