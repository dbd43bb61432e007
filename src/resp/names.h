/*
 * names.h
 *		From the names that clients send to relations.
 */
#ifndef HC_RESP_NAMES_H
#define HC_RESP_NAMES_H

#include "storage/lockdefs.h"

#include "resp/access.h"
#include "resp/paging.h"

/* What a listener needs in order to read values for the columns of a layout. */
typedef enum HcInput
{
	HC_INPUT_INTEGER, /* integers only */
	HC_INPUT_PLAIN,	  /* no catalog is consulted */
	HC_INPUT_CATALOG, /* a transaction */
	HC_INPUT_READER	  /* a user's code may run, so it cannot */
} HcInput;

/* Tables that a role may read in full, with all that a hit needs of them worked out. */
typedef struct HcNamed
{
	HcTable *rows; /* NULL for a total */
	HcTable *list; /* NULL for a key */
	Oid index;
	HcInput input; /* of the key or the filter */
} HcNamed;

extern Oid hc_relation_named(HcArg name, LOCKMODE lock);
extern bool hc_names_find_table(HcRole *role, HcArg name, HcNamed *found);
extern bool hc_names_find_list(HcRole *role, const HcPaging *paging, HcNamed *found);
extern void hc_names_forget(HcRole *role);

#endif
