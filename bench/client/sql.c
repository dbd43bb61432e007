/*
 * sql.c
 *		Plays requests through libpq's pipeline mode, in text format.  A batch
 *		ends in one Sync, so it is one transaction and one write by the server.
 */
#include <err.h>
#include <stdio.h>

#include <libpq-fe.h>

#include "client.h"

typedef char StatementName[12];

typedef struct SqlConnection
{
	PGconn *conn;
	const Script *script;
	StatementName *names; /* NULL if statements are not prepared */
} SqlConnection;

static void
check(const SqlConnection *sql, bool ok)
{
	if (!ok)
		errx(1, "%s", PQerrorMessage(sql->conn));
}

static void
prepare_statements(SqlConnection *sql)
{
	sql->names = resize(NULL, sql->script->nstatements, sizeof(StatementName));
	for (int i = 0; i < sql->script->nstatements; i++)
	{
		PGresult *result;

		snprintf(sql->names[i], sizeof(StatementName), "%d", i);
		result = PQprepare(sql->conn, sql->names[i], sql->script->statements[i], 0, NULL);
		check(sql, PQresultStatus(result) == PGRES_COMMAND_OK);
		PQclear(result);
	}
}

static SqlConnection *
open_sql(const char *conninfo, const Script *script, bool prepare, int *socket_fd)
{
	SqlConnection *sql = resize(NULL, 1, sizeof(SqlConnection));

	*sql = (SqlConnection){.conn = PQconnectdb(conninfo), .script = script};
	check(sql, PQstatus(sql->conn) == CONNECTION_OK);
	if (prepare)
		prepare_statements(sql);
	check(sql, PQenterPipelineMode(sql->conn));
	*socket_fd = PQsocket(sql->conn);
	return sql;
}

static void *
open_prepared(const char *conninfo, const Script *script, int *socket_fd)
{
	return open_sql(conninfo, script, true, socket_fd);
}

static void *
open_unprepared(const char *conninfo, const Script *script, int *socket_fd)
{
	return open_sql(conninfo, script, false, socket_fd);
}

static bool
queue_request(const SqlConnection *sql, const Request *request)
{
	if (sql->names != NULL)
		return PQsendQueryPrepared(sql->conn, sql->names[request->statement], request->nparams,
								   request->params, NULL, NULL, 0);
	return PQsendQueryParams(sql->conn, sql->script->statements[request->statement],
							 request->nparams, NULL, request->params, NULL, NULL, 0);
}

static void
send_sql(void *connection, size_t first, int count)
{
	const SqlConnection *sql = connection;
	const Script *script = sql->script;

	for (size_t i = first; i < first + count; i++)
		check(sql, queue_request(sql, &script->requests[i % script->nrequests]));
	check(sql, PQpipelineSync(sql->conn));
}

static bool
receive_sql(void *connection)
{
	const SqlConnection *sql = connection;

	check(sql, PQconsumeInput(sql->conn));
	while (!PQisBusy(sql->conn))
	{
		PGresult *result = PQgetResult(sql->conn);
		ExecStatusType status;

		if (result == NULL)
			continue; /* between two statements */
		status = PQresultStatus(result);
		if (status == PGRES_FATAL_ERROR)
			errx(1, "%s", PQresultErrorMessage(result));
		PQclear(result);
		if (status == PGRES_PIPELINE_SYNC)
			return true;
	}
	return false;
}

const Protocol prepared_protocol = {open_prepared, send_sql, receive_sql};
const Protocol unprepared_protocol = {open_unprepared, send_sql, receive_sql};
