/*
 * paging.c
 *		The arguments of HC.PAGE and HC.TOTAL.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "resp/paging.h"
#include "resp/session.h"

static int
read_number(HcArg arg, const char *name)
{
	long long number;

	if (!hc_arg_to_long(arg, &number) || number != (int) number)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s is not an integer or is out of range", name));
	return (int) number;
}

/* "args" follow the command's name. */
HcPaging
hc_paging_parse(bool has_rows, const HcArg *args, int count)
{
	if (!has_rows)
		return (HcPaging){false, {"", 0}, args[0], {.with_total = true}, args + 1, count - 1};

	int page = read_number(args[2], "page");
	int per_page = read_number(args[3], "per_page");

	return (HcPaging){true,		args[0],  args[1], hc_slice_of_page(page, per_page, true),
					  args + 4, count - 4};
}

void
hc_paging_filter(const HcPaging *paging, HcTable *table, Oid index, HcArgument *filter)
{
	const HcLayout *columns = &hc_list_get(table, index, 0, NULL)->index_columns;

	hc_check_filter_count(columns, paging->value_count);
	hc_argument_begin(filter);
	for (int i = 0; i < paging->value_count; i++)
		hc_argument_add(filter, columns, hc_arg_to_text(paging->values[i]), false, TEXTOID);
}
