/*
 * verify.c
 *		Comparing an entry with the table, while traffic runs.
 *
 * The question is whether a read would be given something wrong.  So the entry
 * is looked up again as a read would, under a snapshot of its own that then
 * reads the table too.  What this session would not be served is passed over:
 * JSON made under other settings, and what users' functions and queries made.
 */
#include "postgres.h"

#include "access/table.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/datum.h"
#include "utils/guc.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "json.h"
#include "list/list.h"
#include "list/load.h"
#include "table/tuple.h"
#include "verify.h"

/* By value: a rewrite of the same row may compress it differently. */
static bool
same_tuple(TupleDesc desc, HcBytes a, HcBytes b)
{
	Datum *values = palloc(2 * sizeof(Datum) * desc->natts);
	bool *nulls = palloc(2 * sizeof(bool) * desc->natts);

	hc_tuple_deform(desc, a, values, nulls);
	hc_tuple_deform(desc, b, values + desc->natts, nulls + desc->natts);
	for (int i = 0; i < desc->natts; i++)
		if (nulls[i] != nulls[desc->natts + i] ||
			(!nulls[i] &&
			 !datum_image_eq(values[i], values[desc->natts + i], TupleDescAttr(desc, i)->attbyval,
							 TupleDescAttr(desc, i)->attlen)))
			return false;
	return true;
}

static bool
row_is_wrong(HcRead *read, HcEntry *entry)
{
	HcName name = hc_entry_name(entry);
	HcKeys key = {.count = 1, .keys = &name.key};
	HcForm tuples = hc_form_of_tuples(read->table);
	HcForm *form = hc_entry_kind(entry) == HC_JSON ? hc_json_form(read->table, NULL) : &tuples;
	HcRow cached;
	HcRow actual = {0};

	if (form->variant != name.variant)
		return false;
	hc_store_enter();
	bool served = hc_rows_probe(read, form, &name.key, 1, &cached) == 1;

	if (served && cached.value.len > 0)
		cached.value.data = memcpy(palloc(cached.value.len), cached.value.data, cached.value.len);
	hc_store_leave();
	if (!served)
		return false;

	hc_rows_fetch(read, form->projection, &key, &actual);
	if (cached.state == HC_ROW_NONE || actual.state == HC_ROW_NONE)
		return cached.state != actual.state;
	if (form->render == NULL)
		return !same_tuple(read->table->desc, cached.value, actual.value);
	return !hc_bytes_equal(cached.value, form->render(form, read->table, actual.value)) &&
		   read->table->valid;
}

static bool
list_is_wrong(HcRead *read, HcEntry *entry)
{
	HcName name = hc_entry_name(entry);
	HcArgument filter;
	HcListView cached;
	HcListView actual = {.total = HC_UNKNOWN_TOTAL};
	HcList *list = hc_list_of_key(read->table, &name.key, &filter);

	if (list == NULL || !hc_list_peek(read, list, &filter, &cached))
		return false;
	hc_read_lock_partitions(read);
	hc_list_load_items(list, &filter, 0, cached.count + 1, &actual);
	if (cached.total != HC_UNKNOWN_TOTAL && actual.total == HC_UNKNOWN_TOTAL)
		hc_list_load_total(list, &filter, &actual);
	if (actual.count < cached.count || (cached.complete && actual.count > cached.count) ||
		(cached.total != HC_UNKNOWN_TOTAL && cached.total != actual.total))
		return true;
	for (int i = 0; i < cached.count; i++)
		if (!hc_bytes_equal(cached.items[i], actual.items[i]))
			return true;
	return false;
}

/*
 * Reading a list can run functions that the table's owner chose, in an index
 * expression.  So, as in VACUUM, a caller who outranks the owner steps down.
 * After an error, the transaction's abort restores the user and the settings.
 */
static bool
list_is_wrong_for_owner(HcRead *read, HcEntry *entry)
{
	Relation relation = table_open(read->table->relid, NoLock);
	Oid owner = relation->rd_rel->relowner;
	int settings = NewGUCNestLevel();
	Oid caller;
	int context;

	table_close(relation, NoLock);
	GetUserIdAndSecContext(&caller, &context);
	SetUserIdAndSecContext(has_privs_of_role(caller, owner) ? owner : caller,
						   context | SECURITY_RESTRICTED_OPERATION | SECURITY_NOFORCE_RLS);

	bool wrong = hc_table_readable(read->table, GetUserId()) && list_is_wrong(read, entry);

	AtEOXact_GUC(false, settings);
	SetUserIdAndSecContext(caller, context);
	return wrong;
}

/* "entry" is a copy, made since "inspection" was opened. */
bool
hc_entry_is_wrong(const HcRead *inspection, HcEntry *entry)
{
	HcKind kind = hc_entry_kind(entry);
	HcRead read;
	bool wrong = false;

	if (kind == HC_COMPUTED || kind == HC_QUERY)
		return false;
	PushActiveSnapshot(GetLatestSnapshot());
	hc_read_open(&read, inspection->table->relid);
	read.is_inspection = true;
	if (read.bypass == HC_BYPASS_NONE && read.floor == inspection->floor)
		wrong =
			kind == HC_LIST ? list_is_wrong_for_owner(&read, entry) : row_is_wrong(&read, entry);

	/* A partition may have been truncated under us. */
	wrong = wrong && hc_store_floor(read.slot) == read.floor && !hc_slot_has_flushers(read.slot);
	hc_read_close(&read);
	PopActiveSnapshot();
	return wrong;
}
