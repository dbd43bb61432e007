/*
 * access.c
 *		Who may use the Redis port.
 *
 * A reader checks the password, once.  Everything else about a role is checked
 * again by the listener whenever the catalog or the settings have changed.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "catalog/pg_database.h"
#include "libpq/crypt.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "compat.h"
#include "resp/access.h"
#include "resp/names.h"
#include "resp/reply.h"
#include "resp/resp.h"
#include "resp/session.h"

static List *roles = NIL;

static bool
is_listed(const char *name)
{
	List *listed;
	ListCell *cell;

	(void) SplitIdentifierString(pstrdup(hc_resp_roles), ',', &listed);
	foreach(cell, listed)
		if (strcmp(lfirst(cell), name) == 0)
			return true;
	return false;
}

/* Why the role may not use the port, or NULL if it may. */
static const char *
refusal(Oid role, Name name)
{
	HeapTuple tuple = SearchSysCache1(AUTHOID, ObjectIdGetDatum(role));

	if (!HeapTupleIsValid(tuple))
		return "The role does not exist.";

	Form_pg_authid form = (Form_pg_authid) GETSTRUCT(tuple);
	bool can_login = form->rolcanlogin;

	*name = form->rolname;
	ReleaseSysCache(tuple);

	if (!is_listed(NameStr(*name)))
		return "The role is not in \"hotcache.resp_roles\".";
	if (!can_login)
		return "The role is not permitted to log in.";
	if (hc_database_aclcheck(MyDatabaseId, role, ACL_CONNECT) != ACLCHECK_OK)
		return "The role does not have CONNECT privilege.";
	return NULL;
}

/* Pack what hc_check_login() needs. */
HcArg
hc_login_request(HcArg name, HcArg password, const char *address)
{
	StringInfo request = makeStringInfo();

	hc_reply_array(request, 3);
	hc_reply_bytes(request, name.data, name.len);
	hc_reply_bytes(request, password.data, password.len);
	hc_reply_string(request, address);
	return (HcArg){request->data, request->len};
}

static bool
is_printable(HcArg name)
{
	for (size_t i = 0; i < name.len; i++)
		if ((unsigned char) name.data[i] < ' ')
			return false;
	return pg_verify_mbstr(PG_UTF8, name.data, (int) name.len, true);
}

/* Why the password is not the role's, or NULL if it is. */
static const char *
wrong_password(const char *name, HcArg password)
{
	const char *detail = "The password contains a zero byte.";
	const char *secret = get_role_password(name, &detail);

	if (secret != NULL && memchr(password.data, '\0', password.len) == NULL &&
		plain_crypt_verify(name, secret, pnstrdup(password.data, password.len), &detail) ==
			STATUS_OK)
		return NULL;
	return detail;
}

/* The role that a login proves, or InvalidOid.  The reason goes only to the log. */
Oid
hc_check_login(HcArg request)
{
	HcArg args[3];
	HcRequest parsed = {.argv = args};
	NameData stored_name;

	if (!hc_next_request(&request, &parsed))
		elog(ERROR, "malformed login job");

	char *name =
		args[0].len < NAMEDATALEN && is_printable(args[0]) ? hc_arg_to_server(args[0]) : "";
	Oid role = get_role_oid(name, true);
	const char *detail = refusal(role, &stored_name);

	if (detail == NULL)
		detail = wrong_password(name, args[1]);
	if (detail == NULL)
		return role;

	ereport(LOG, (errcode(ERRCODE_INVALID_PASSWORD),
				  errmsg("hotcache login failed for role \"%s\" from %.*s", name, (int) args[2].len,
						 args[2].data),
				  errdetail_log("%s", detail)));
	return InvalidOid;
}

HcRole *
hc_role_get(Oid oid)
{
	ListCell *cell;

	foreach(cell, roles)
		if (((HcRole *) lfirst(cell))->oid == oid)
			return lfirst(cell);

	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	HcRole *role = palloc0(sizeof(HcRole));

	role->oid = oid;
	roles = lappend(roles, role);
	MemoryContextSwitchTo(caller);
	return role;
}

/*
 * May the role use the port, as of every commit that has returned?  This also
 * forgets the table names that may have changed their meaning.
 */
bool
hc_role_is_admitted(HcRole *role)
{
	AcceptInvalidationMessages();
	if (likely(role->checked && role->epoch == hc_catalog_epoch))
		return role->admitted;

	role->checked = false;
	hc_names_forget(role);
	hc_session_begin(InvalidOid);
	role->epoch = hc_catalog_epoch;
	role->admitted = refusal(role->oid, &role->name) == NULL;
	hc_session_end();
	role->checked = true;
	return role->admitted;
}

/* Call when the settings have changed. */
void
hc_roles_distrust(void)
{
	ListCell *cell;

	foreach(cell, roles)
		((HcRole *) lfirst(cell))->checked = false;
}
