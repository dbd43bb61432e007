/*
 * names.c
 *		From the names that clients send to relations.
 *
 * A listener remembers, for each role, what each spelling means and whether
 * the role may read it.  hc_role_is_admitted() clears that at each new epoch.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "parser/parse_coerce.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/varlena.h"

#include "json.h"
#include "resp/names.h"
#include "resp/session.h"

/* One table has any number of spellings, so their memory needs a bound. */
#define MAX_NAMES 10000
#define MAX_NAME_BYTES (8 * NAMEDATALEN)

typedef struct Meaning
{
	HcArg name;
	char status;
	Oid row_table;
	Oid list_table;
	Oid index;
	HcInput input; /* HC_INPUT_READER if a listener cannot serve it */
} Meaning;

#define SH_PREFIX meanings
#define SH_ELEMENT_TYPE Meaning
#define SH_KEY_TYPE HcArg
#define SH_KEY name
#define SH_HASH_KEY(set, key) hash_bytes((const unsigned char *) (key).data, (int) (key).len)
#define SH_EQUAL(set, a, b) hc_args_equal(a, b)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

/* As regclass reads a name, with the current role's search path. */
Oid
hc_relation_named(HcArg name, LOCKMODE lock)
{
	List *parts = textToQualifiedNameList(DatumGetTextPP(hc_arg_to_text(name)));

	return RangeVarGetRelid(makeRangeVarFromNameList(parts), lock, false);
}

/* Only a superuser makes a base type; any other may hold a domain, and so a user's code. */
static HcInput
input_of_column(const HcColumn *column)
{
	Oid type = column->type;

	if (type == INT8OID || type == INT4OID || type == INT2OID)
		return HC_INPUT_INTEGER;
	if ((type == TEXTOID || type == VARCHAROID || type == UUIDOID) && column->bitwise &&
		hc_session_is_utf8)
		return HC_INPUT_PLAIN;

	/* The likes of regclass mean something else to each role. */
	if (type != OIDOID && IsBinaryCoercible(type, OIDOID))
		return HC_INPUT_READER;
	return type_is_enum(type) || (get_typtype(type) == TYPTYPE_BASE && !type_is_array(type)) ?
			   HC_INPUT_CATALOG :
			   HC_INPUT_READER;
}

static HcInput
input_of_layout(const HcLayout *layout)
{
	HcInput input = HC_INPUT_INTEGER;

	for (int i = 0; i < layout->count; i++)
		input = Max(input, input_of_column(&layout->columns[i]));
	return input;
}

/* NULL if the current role cannot be served from the cache. */
static HcTable *
open_table(Oid relid)
{
	/* Cheaper than waiting out even the shortest lock_timeout. */
	if (!ConditionalLockRelationOid(relid, AccessShareLock))
		ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE), errmsg("table is locked"));

	HcTable *table = hc_table_get(relid);

	return table->obstacle == NULL && hc_table_readable(table, GetUserId()) ? table : NULL;
}

static HcTable *
open_rows(HcArg name, Meaning *meaning)
{
	HcTable *table = open_table(meaning->row_table = hc_relation_named(name, NoLock));

	return table != NULL && hc_json_form(table, NULL)->keep ? table : NULL;
}

static HcInput
resolve_table(HcArg name, Meaning *meaning)
{
	HcTable *table = open_rows(name, meaning);

	return table != NULL ? input_of_layout(&table->key) : HC_INPUT_READER;
}

/* Going from a list's items to keys may take a cast, which may be a user's. */
static HcInput
input_of_link(const HcList *list, const HcLink *link, const HcLayout *key)
{
	for (int i = 0; i < link->count; i++)
	{
		const HcColumn *from = &list->item.columns[hc_list_position_of(list, link->columns[i])];
		const HcColumn *to = &key->columns[i];

		if (from->type != to->type &&
			Max(input_of_column(from), input_of_column(to)) != HC_INPUT_INTEGER)
			return HC_INPUT_READER;
	}
	return input_of_layout(key);
}

static HcInput
resolve_list(const HcPaging *paging, Meaning *meaning)
{
	meaning->index = hc_relation_named(paging->index, NoLock);

	HcTable *table = open_table(meaning->list_table = hc_list_table_of(meaning->index));
	HcTable *rows = paging->has_rows ? open_rows(paging->table, meaning) : NULL;

	if (table == NULL || (paging->has_rows && rows == NULL))
		return HC_INPUT_READER;
	hc_check_filter_count(&hc_list_get(table, meaning->index, 0, NULL)->index_columns,
						  paging->value_count);

	const HcLink *link = rows != NULL ? hc_list_link(table, rows, meaning->index) : NULL;
	const HcList *list = hc_list_get(table, meaning->index, paging->value_count, link);

	return Max(input_of_layout(&list->filter),
			   rows != NULL ? input_of_link(list, link, &rows->key) : HC_INPUT_INTEGER);
}

/* A bad name or a locked table raises an error, and is not remembered. */
static Meaning *
learn(HcRole *role, HcArg name, const HcPaging *paging)
{
	Meaning meaning = {0};
	bool found;

	hc_session_end();
	hc_session_begin(role->oid);
	hc_session_set("lock_timeout", "1");
	meaning.input = paging != NULL ? resolve_list(paging, &meaning) : resolve_table(name, &meaning);
	hc_session_end();

	if (role->names != NULL && role->names->members >= MAX_NAMES)
		hc_names_forget(role);
	if (role->names == NULL)
		role->names = meanings_create(
			AllocSetContextCreate(TopMemoryContext, "hotcache resp names", ALLOCSET_SMALL_SIZES),
			16, NULL);
	meaning.name = (HcArg){
		memcpy(MemoryContextAlloc(role->names->ctx, name.len), name.data, name.len), name.len};

	Meaning *stored = meanings_insert(role->names, meaning.name, &found);

	meaning.status = stored->status;
	*stored = meaning;
	return stored;
}

static inline bool
find(HcRole *role, HcArg name, const HcPaging *paging, HcNamed *found)
{
	Meaning *meaning = role->names != NULL ? meanings_lookup(role->names, name) : NULL;

	if (unlikely(meaning == NULL))
		meaning = learn(role, name, paging);
	if (meaning->input == HC_INPUT_READER || OidIsValid(meaning->index) != (paging != NULL))
		return false;

	*found = (HcNamed){.index = meaning->index, .input = meaning->input};
	return (!OidIsValid(meaning->row_table) ||
			(found->rows = hc_table_peek(meaning->row_table)) != NULL) &&
		   (!OidIsValid(meaning->list_table) ||
			(found->list = hc_table_peek(meaning->list_table)) != NULL);
}

/*
 * Can the listener serve the role from this table?  The answer holds as of the
 * role's epoch.  This may end the caller's transaction, and may raise an error.
 */
bool
hc_names_find_table(HcRole *role, HcArg name, HcNamed *found)
{
	return name.len <= MAX_NAME_BYTES && find(role, name, NULL, found);
}

/* The same for a list, which is remembered by both names and the form of the command. */
bool
hc_names_find_list(HcRole *role, const HcPaging *paging, HcNamed *found)
{
	char name[MAX_NAME_BYTES + 3] = {(char) paging->has_rows, (char) paging->value_count};
	size_t len = paging->table.len + paging->index.len;

	if (len > MAX_NAME_BYTES)
		return false;

	/* A zero byte, which no valid name has, is left between the two. */
	memcpy(name + 2, paging->table.data, paging->table.len);
	memcpy(name + 3 + paging->table.len, paging->index.data, paging->index.len);
	return find(role, (HcArg){name, len + 3}, paging, found);
}

void
hc_names_forget(HcRole *role)
{
	if (role->names != NULL)
		MemoryContextDelete(role->names->ctx);
	role->names = NULL;
}
