/*
 * access.h
 *		Who may use the Redis port.
 */
#ifndef HC_RESP_ACCESS_H
#define HC_RESP_ACCESS_H

#include "resp/parser.h"

/* A role that has logged in to this listener.  It is never freed. */
typedef struct HcRole
{
	Oid oid;
	bool checked; /* do the fields below hold as of "epoch"? */
	uint64 epoch;
	bool admitted;
	NameData name;
	struct meanings_hash *names; /* tables as this role sees them, or NULL */
} HcRole;

#define HC_ROLE_REFUSED_ERROR "NOPERM this role may no longer use the port"

extern HcArg hc_login_request(HcArg name, HcArg password, const char *address);
extern Oid hc_check_login(HcArg request);

extern HcRole *hc_role_get(Oid oid);
extern bool hc_role_is_admitted(HcRole *role);
extern void hc_roles_distrust(void);

#endif
