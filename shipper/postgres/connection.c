#include "postgres/connection.h"

#include <netinet/in.h>
#include <poll.h>
#include <stdatomic.h>

#include "common/clock.h"
#include "format/settings.h"
#include "postgres/notice.h"

/* With row_security off, a query that a policy would filter fails instead. */
static const char session_settings[] =
    "SET statement_timeout = 0; SET lock_timeout = 0; SET idle_in_transaction_session_timeout = 0;"
    "SET idle_session_timeout = 0; SET row_security = off; SET standard_conforming_strings = on; SET jit = off;"
    "SET default_transaction_isolation = 'read committed'; SET max_parallel_workers_per_gather = 0;"
    "SET client_min_messages = warning;";

/* Connection errors, conflicts, insufficient resources, lock timeouts, shutdowns and cancels, I/O errors. */
static const char *const transient_sqlstates[] = {"08", "40", "53", "55P03", "57", "58000", "58030", "72"};

/* The role's default isolation level could make a query wait, or fail on a standby. */
#define READ_COMMITTED(sql) "BEGIN ISOLATION LEVEL READ COMMITTED; " sql "; COMMIT"

/* No pooler sends this setting itself. The value is the default, so nothing changes if one applies it with SET. */
#define MARKER_OPTION "-c trace_notify=off"
static const char marker_sql[] =
    READ_COMMITTED("SELECT FROM pg_catalog.pg_settings WHERE name = 'trace_notify' AND source = 'client'");

static const char identify_action[] = "identify the session";

static bool
configure_session(Connection *connection, Error *error)
{
	g_auto(Buffer) sql = {};

	if (PQserverVersion(connection->pg) < 140000)
	{
		error_set(error, ERROR_REPAIR, "could not use PostgreSQL %s: wal2bq needs version 14 or later",
		          PQparameterStatus(connection->pg, "server_version"));
		return error_set_hint(error, "Upgrade the server.");
	}
	buffer_add_text(&sql, session_settings);
	for (const OutputSetting *setting = output_settings; setting->name != nullptr; setting++)
		buffer_printf(&sql, "SET %s = '%s';", setting->name, setting->value);
	if (PQserverVersion(connection->pg) >= 170000)
		buffer_add_text(&sql, "SET transaction_timeout = 0;");

	/* It is not a connection parameter, since a pooler would set that on a server connection, and leave it there. */
	if (string_equal(PQparameterStatus(connection->pg, "application_name"), ""))
		buffer_add_text(&sql, "SET application_name = 'wal2bq';");
	if (!connection->is_utf8)
		buffer_add_text(&sql, "SET client_encoding = SQL_ASCII;");
	return connection_execute(connection, "set up the session", buffer_text(&sql), error);
}

/* Whether the backend's socket seems to be the other end of the connection's. A NAT can make this false too. */
static bool
is_direct(const Connection *connection, const PGresult *identity)
{
	struct sockaddr_in6 local = {}; /* the port is at the same offset for IPv4 */

	getsockname(PQsocket(connection->pg), (struct sockaddr *) &local, &(socklen_t){sizeof(local)});
	if (local.sin6_family == AF_UNIX)
		return string_equal(result_get_string(identity, 0, "server_port"), connection->address.port);
	return result_get_integer(identity, 0, "client_port") == ntohs(local.sin6_port);
}

/* Opens a connection and changes no setting. */
static Connection *
open_unconfigured(const Config *config, ConnectionKind kind, const ServerAddress *address, const char *options,
                  Error *error)
{
	PGconn *pg = connect_to_server(config, kind, address, options, error);

	if (pg == nullptr)
		return nullptr;

	g_autoptr(Connection) connection = g_new(Connection, 1);
	ServerAddress *actual = &connection->address;

	*connection = (Connection){.pg = pg,
	                           .is_copy_source = config->is_copy_source,
	                           .is_utf8 = !string_equal(PQparameterStatus(pg, "server_encoding"), "SQL_ASCII"),
	                           .open_time = clock_get_monotonic(),
	                           .receive_timeout = DEFAULT_RECEIVE_TIMEOUT_SECONDS};
	g_strlcpy(actual->host, PQhost(pg), sizeof(actual->host));
	g_strlcpy(actual->hostaddr, PQhostaddr(pg), sizeof(actual->hostaddr));
	g_strlcpy(actual->port, PQport(pg)[0] != '\0' ? PQport(pg) : "5432", sizeof(actual->port));
	PQsetNoticeReceiver(pg, notice_write_to_log, nullptr);

	const char *sql =
	    READ_COMMITTED("SELECT pg_catalog.pg_backend_pid() AS pid, pg_catalog.inet_client_port() AS client_port, "
	                   "pg_catalog.current_setting('port') AS server_port");
	g_autoptr(PGresult) identity = connection_query(connection, identify_action, sql, nullptr, error);

	if (identity == nullptr)
		return nullptr;
	connection->backend_pid = (int) result_get_integer(identity, 0, "pid");
	connection->is_direct = is_direct(connection, identity);
	return g_steal_pointer(&connection);
}

/*
 * Pgpool-II forwards the whole handshake, so only a command of its own reveals it. PostgreSQL logs that command as an
 * error, so it is sent only through a proxy, and only until it has failed once.
 */
static bool
reject_pgpool(Connection *connection, Error *error)
{
	static atomic_bool is_ruled_out;
	Error show_error = {};

	if (connection->is_direct || is_ruled_out)
		return true;
	if (connection_execute(connection, identify_action, "SHOW pool_version", &show_error))
		return connect_set_pooler_error("Pgpool-II", error);
	if (show_error.kind != ERROR_REPAIR)
	{
		*error = show_error;
		return false;
	}
	is_ruled_out = true;
	return true;
}

/*
 * Other poolers complete the handshake themselves, with a process ID that is not the backend's. So does a proxy that
 * routes cancel requests, such as Neon's, but that starts a backend for each client, with the client's options. The
 * connection is therefore replaced by one with MARKER_OPTION, and closed first, since it may hold a pool's only
 * backend.
 */
static bool
reject_shared_backend(const Config *config, Connection **connection, Error *error)
{
	if ((*connection)->backend_pid == PQbackendPID((*connection)->pg))
		return true;

	ServerAddress address = (*connection)->address;
	g_autofree char *options = g_strconcat(PQoptions((*connection)->pg), " " MARKER_OPTION, nullptr);

	connection_close(*connection);
	if ((*connection = open_unconfigured(config, CONNECTION_SQL, &address, options, error)) == nullptr)
		return false;

	g_autoptr(PGresult) marker = connection_query(*connection, identify_action, marker_sql, nullptr, error);

	return marker != nullptr && (PQntuples(marker) > 0 || connect_set_pooler_error("PgBouncer", error));
}

Connection *
connection_open(const Config *config, ConnectionKind kind, const ServerAddress *address, Error *error)
{
	g_autoptr(Connection) connection = open_unconfigured(config, kind, address, nullptr, error);

	/* A replication connection goes to the address of an SQL connection, which has been checked. */
	if (connection == nullptr || (kind == CONNECTION_SQL && (!reject_shared_backend(config, &connection, error) ||
	                                                         !reject_pgpool(connection, error))))
		return nullptr;
	return configure_session(connection, error) ? g_steal_pointer(&connection) : nullptr;
}

void
connection_close(Connection *connection)
{
	if (connection != nullptr)
		PQfinish(connection->pg);
	g_free(connection);
}

bool
connection_has_sqlstate(const Connection *connection, const char *prefix)
{
	return g_str_has_prefix(connection->sqlstate, prefix);
}

/* Without an error from the server in result, which may be NULL, the connection was lost. Returns false. */
static bool
set_query_error(Connection *connection, const char *action, const PGresult *result, Error *error)
{
	const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
	const char *primary = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
	const char *detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL);
	const char *hint = PQresultErrorField(result, PG_DIAG_MESSAGE_HINT);

	if (sqlstate == nullptr || primary == nullptr)
		return error_set_cause(error, ERROR_RETRY, action, PQerrorMessage(connection->pg));

	g_autofree char *cause = detail != nullptr ? g_strdup_printf("%s (%s)", primary, detail) : g_strdup(primary);

	g_strlcpy(connection->sqlstate, sqlstate, sizeof(connection->sqlstate));
	error_set_cause(error, connection_has_sqlstate(connection, "55006") ? ERROR_BUSY : ERROR_REPAIR, action, cause);
	for (int i = 0; i < COUNT_OF(transient_sqlstates); i++)
		if (connection_has_sqlstate(connection, transient_sqlstates[i]))
			error->kind = ERROR_RETRY;
	if (hint != nullptr && g_utf8_validate(hint, -1, nullptr))
		error_set_hint(error, "%s", hint);
	return false;
}

bool
connection_poll(const Connection *connection, double seconds)
{
	struct pollfd descriptors[] = {{.fd = PQsocket(connection->pg), .events = POLLIN},
	                               {.fd = cancellation_get_descriptor(), .events = POLLIN}};

	if (descriptors[0].fd < 0)
		return true;
	return poll(descriptors, 2, seconds > 0 ? (int) (seconds * 1000) + 1 : 0) > 0 && descriptors[0].revents != 0;
}

bool
connection_wait_for_input(Connection *connection, const char *action, Error *error)
{
	double deadline = clock_get_monotonic() + connection->receive_timeout;

	while (!cancellation_is_requested() && clock_get_monotonic() < deadline)
		if (connection_poll(connection, deadline - clock_get_monotonic()))
			return true;
	connect_send_cancel(connection->pg);
	if (cancellation_is_requested())
		return error_set_cause(error, ERROR_STOPPED, action, "stopping");

	g_autofree char *cause =
	    g_strdup_printf("PostgreSQL did not respond within %.0f seconds", connection->receive_timeout);

	return error_set_cause(error, ERROR_RETRY, action, cause);
}

/* The end of a TLS record can be buffered inside libpq, invisible to poll, so input is consumed twice before a wait. */
int
connection_get_copy_data(Connection *connection, char **message)
{
	int len = PQgetCopyData(connection->pg, message, true);

	for (int read_count = 0; len == 0 && read_count < 2; read_count++)
	{
		bool is_connected = PQconsumeInput(connection->pg);

		len = PQgetCopyData(connection->pg, message, true);
		if (len == 0 && !is_connected)
			return -1;
	}
	return MAX(len, -1);
}

/* Consumes input twice, as connection_get_copy_data does. */
bool
connection_is_busy(Connection *connection)
{
	for (int read_count = 0; read_count < 2; read_count++)
		if (!PQisBusy(connection->pg) || !PQconsumeInput(connection->pg))
			return false;
	return PQisBusy(connection->pg);
}

static bool
wait_for_result(Connection *connection, const char *action, Error *error)
{
	while (connection_is_busy(connection))
		if (!connection_wait_for_input(connection, action, error))
			return false;
	return true;
}

bool
connection_send_query(Connection *connection, const char *action, const char *sql, const char *const *parameters,
                      Error *error)
{
	int count = parameters != nullptr ? (int) g_strv_length((char **) parameters) : 0;

	connection->sqlstate[0] = '\0';
	if (cancellation_is_requested())
		return error_set_cause(error, ERROR_STOPPED, action, "stopping");
	if (count > 0 ? PQsendQueryParams(connection->pg, sql, count, nullptr, parameters, nullptr, nullptr, 0)
	              : PQsendQuery(connection->pg, sql))
		return true;
	return set_query_error(connection, action, nullptr, error);
}

/* Adds each result that the next one replaces to earlier_results, unless that is NULL. */
static PGresult *
read_results(Connection *connection, const char *action, GPtrArray *earlier_results, Error *error)
{
	g_autoptr(PGresult) result = nullptr;

	for (bool has_more = true; has_more;)
	{
		if (!wait_for_result(connection, action, error))
			return nullptr;

		g_autoptr(PGresult) next = PQgetResult(connection->pg);

		has_more = next != nullptr && PQresultStatus(next) != PGRES_COPY_OUT && PQresultStatus(next) != PGRES_COPY_BOTH;

		/* The first error is the most specific: a lost connection adds a generic one after it. */
		bool keeps_error = result != nullptr && PQresultStatus(result) == PGRES_FATAL_ERROR;
		bool keeps_rows = PQresultStatus(result) == PGRES_TUPLES_OK && PQresultStatus(next) == PGRES_COMMAND_OK;

		if (next != nullptr && !keeps_error && !keeps_rows)
		{
			if (earlier_results != nullptr && result != nullptr)
				g_ptr_array_add(earlier_results, result);
			else
				PQclear(result);
			result = g_steal_pointer(&next);
		}
	}
	if (PQresultStatus(result) != PGRES_FATAL_ERROR && PQstatus(connection->pg) == CONNECTION_OK)
		return g_steal_pointer(&result);
	set_query_error(connection, action, result, error);
	return nullptr;
}

PGresult *
connection_get_result(Connection *connection, const char *action, Error *error)
{
	return read_results(connection, action, nullptr, error);
}

GPtrArray *
connection_query_all(Connection *connection, const char *action, const char *sql, Error *error)
{
	g_autoptr(GPtrArray) results = g_ptr_array_new_with_free_func((GDestroyNotify) PQclear);
	bool is_sent = connection_send_query(connection, action, sql, nullptr, error);
	PGresult *last = is_sent ? read_results(connection, action, results, error) : nullptr;

	if (last == nullptr)
		return nullptr;
	g_ptr_array_add(results, last);
	return g_steal_pointer(&results);
}

PGresult *
connection_query(Connection *connection, const char *action, const char *sql, const char *const *parameters,
                 Error *error)
{
	bool is_sent = connection_send_query(connection, action, sql, parameters, error);

	return is_sent ? connection_get_result(connection, action, error) : nullptr;
}

bool
connection_execute(Connection *connection, const char *action, const char *sql, Error *error)
{
	g_autoptr(PGresult) result = connection_query(connection, action, sql, nullptr, error);

	return result != nullptr;
}
