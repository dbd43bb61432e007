/*
 * session.c
 *		The database session of a listener or reader.
 *
 * One session serves many roles in turn.  It is a superuser's only between
 * transactions; within one it is the client's role, which can neither change
 * back nor leave anything behind for the next.
 */
#include "postgres.h"

#include "access/xact.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/latch.h"
#include "storage/lock.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/guc_tables.h"
#include "utils/inval.h"
#include "utils/memutils.h"

#include "compat.h"
#include "resp/resp.h"
#include "resp/session.h"

bool hc_session_is_utf8;

/* Current outside transactions, and reset after each round of work. */
static MemoryContext scratch;

/* To be restored when the transaction ends. */
static Oid outer_user;
static int outer_security;
static int settings_level;

/*
 * Undo what ALTER DATABASE and ALTER ROLE gave the session.  A superuser's own
 * settings are no business of clients', and the database's are read only at
 * connection, so that workers of different ages could disagree.
 */
static void
use_server_settings(void)
{
	int count;
	struct config_generic **settings = hc_get_settings(&count);
	bool found = false;

	for (int i = 0; i < count; i++)
	{
		struct config_generic *setting = settings[i];

		if (setting->source >= PGC_S_GLOBAL && setting->source <= PGC_S_DATABASE_USER)
		{
			setting->source = setting->reset_source = PGC_S_FILE;
			found = true;
		}
	}

	/* A reload resets a setting that came from the file and is no longer in it. */
	if (found)
		ProcessConfigFile(PGC_SIGHUP);
}

/* Set up a worker's signals, connection and memory. */
void
hc_session_start(void)
{
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(hc_resp_database, NULL, 0);
	use_server_settings();

	/* This loads the conversion for use outside transactions too. */
	StartTransactionCommand();
	SetConfigOption("client_encoding", "UTF8", PGC_SUSET, PGC_S_OVERRIDE);
	CommitTransactionCommand();
	hc_session_is_utf8 = GetDatabaseEncoding() == PG_UTF8;

	/* Serializable reads bypass the cache, and a standby refuses them. */
	SetConfigOption("default_transaction_isolation", "read committed", PGC_SUSET, PGC_S_OVERRIDE);
	SetConfigOption("default_transaction_read_only", "on", PGC_SUSET, PGC_S_OVERRIDE);

	scratch =
		AllocSetContextCreate(TopMemoryContext, "hotcache resp scratch", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(scratch);
}

/* Call when the latch was set.  Returns whether the settings were reloaded. */
bool
hc_session_handle_signals(void)
{
	CHECK_FOR_INTERRUPTS();
	AcceptInvalidationMessages();
	if (!ConfigReloadPending)
		return false;
	ConfigReloadPending = false;
	ProcessConfigFile(PGC_SIGHUP);
	return true;
}

/* Change a setting until the transaction ends. */
void
hc_session_set(const char *name, const char *value)
{
	(void) set_config_option(name, value, PGC_SUSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
							 false);
}

/* Start a read-only transaction as a role, or with InvalidOid one that runs only our own code. */
void
hc_session_begin(Oid role)
{
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	settings_level = NewGUCNestLevel();

	/* Policies may look at session_user as well as current_user. */
	if (OidIsValid(role))
		hc_session_set("session_authorization", GetUserNameFromId(role, false));
	GetUserIdAndSecContext(&outer_user, &outer_security);
	SetUserIdAndSecContext(outer_user, outer_security | SECURITY_RESTRICTED_OPERATION);
}

/* Start a transaction for our own code, unless there is one. */
void
hc_session_ensure(void)
{
	if (!IsTransactionState())
		hc_session_begin(InvalidOid);
}

/* A wait for a lock or a buffer resets the latch, whatever it had been set for. */
static void
leave_transaction(void)
{
	LockReleaseSession(USER_LOCKMETHOD);
	MemoryContextSwitchTo(scratch);
	SetLatch(MyLatch);
}

/* End the transaction, if there is one. */
void
hc_session_end(void)
{
	if (!IsTransactionState())
		return;
	SetUserIdAndSecContext(outer_user, outer_security);
	AtEOXact_GUC(false, settings_level);

	/* PostgreSQL 15 lets a function reset transaction_read_only. */
	if (TransactionIdIsValid(GetTopTransactionIdIfAny()))
		AbortCurrentTransaction();
	else
		CommitTransactionCommand();
	leave_transaction();
}

/* Clean up after an error that was caught, inside a transaction or not. */
void
hc_session_recover(void)
{
	HOLD_INTERRUPTS();
	MemoryContextSwitchTo(scratch);
	FlushErrorState();
	AbortOutOfAnyTransaction();
	leave_transaction();
	RESUME_INTERRUPTS();
}

void
hc_session_reset_memory(void)
{
	MemoryContextReset(scratch);
}

/* A request whose argv can hold the arguments of all these, each of which takes two bytes or more.
 */
HcRequest
hc_room_for_args(HcArg requests)
{
	return (HcRequest){.argv = palloc((requests.len / 2 + 1) * sizeof(HcArg))};
}

/* Clients speak UTF-8.  Raises an error for anything else, or for a zero byte. */
char *
hc_arg_to_server(HcArg arg)
{
	char *converted = pg_any_to_server(arg.data, (int) arg.len, PG_UTF8);

	return converted == arg.data ? pnstrdup(arg.data, arg.len) : converted;
}

Datum
hc_arg_to_text(HcArg arg)
{
	char *converted = pg_any_to_server(arg.data, (int) arg.len, PG_UTF8);

	return PointerGetDatum(cstring_to_text_with_len(
		converted, (int) (converted == arg.data ? arg.len : strlen(converted))));
}
