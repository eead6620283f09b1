#include "postgres/session.h"

#include <math.h>

#include "common/clock.h"

constexpr double SERVER_CHECK_INTERVAL_SECONDS = 10;
constexpr double PROBE_TIMEOUT_SECONDS = 5;

/*
 * A smart shutdown waits for every session to end, and shows only in that new connections fail. A failover can show
 * only in that they reach another server. Any other failed login, as at max_connections, leaves this session usable.
 */
static bool
is_same_server_available(Source *source)
{
	const char *sql = "SELECT pg_postmaster_start_time() AS start_time";
	double now = clock_get_monotonic();

	if (now - fmax(source->server_check_time, source->connection->open_time) < SERVER_CHECK_INTERVAL_SECONDS)
		return true;
	source->server_check_time = now;

	g_autoptr(Connection) other = connection_open(source->config, CONNECTION_SQL, nullptr, &(Error){});
	g_autoptr(PGresult) result =
	    other ? connection_query(other, "describe the server", sql, nullptr, &(Error){}) : nullptr;

	if (result == nullptr)
		return !connect_is_rejected(source->config, &source->connection->address);
	return string_equal(result_get_string(result, 0, "start_time"), source->postmaster_start_time);
}

/* An idle connection is readable only if the server has closed it. connection may be NULL. */
static bool
is_usable(Connection *connection)
{
	return connection != nullptr && PQtransactionStatus(connection->pg) == PQTRANS_IDLE &&
	       !connection_poll(connection, 0);
}

/* The connection is kept for as long as possible, since a new one costs the catalog tracker a full scan. */
static Session *
connect_or_unlock(Source *source, Error *error)
{
	if (is_usable(source->connection) && is_same_server_available(source))
		return source;
	connection_close(source->connection);
	source->connection = connection_open(source->config, CONNECTION_SQL, nullptr, error);
	if (source->connection != nullptr)
		return source;
	pthread_mutex_unlock(&source->lock);
	return nullptr;
}

Session *
session_begin(Source *source, Error *error)
{
	pthread_mutex_lock(&source->lock);
	return connect_or_unlock(source, error);
}

void
session_end(Session *session)
{
	session->connection->receive_timeout = DEFAULT_RECEIVE_TIMEOUT_SECONDS;

	PGTransactionStatusType status = PQtransactionStatus(session->connection->pg);

	if (status != PQTRANS_IDLE &&
	    (status != PQTRANS_INERROR || !connection_execute(session->connection, "roll back", "ROLLBACK", &(Error){})))
		g_clear_pointer(&session->connection, connection_close);
	pthread_mutex_unlock(&session->lock);
}

PGresult *
session_query(Source *source, const char *action, const char *sql, const char *const *parameters, Error *error)
{
	g_autoptr(Session) session = session_begin(source, error);

	return session != nullptr ? connection_query(session->connection, action, sql, parameters, error) : nullptr;
}

/* The stream reader must not wait for a token service, so a login that needs one is left to the catalog poll. */
static Session *
begin_probe_or_unlock(Source *source, Error *error)
{
	if (source->config->source_auth == SOURCE_AUTH_PASSWORD)
		return connect_or_unlock(source, error);
	if (is_usable(source->connection))
		return source;
	pthread_mutex_unlock(&source->lock);
	return nullptr;
}

bool
session_probe_slot(Source *source, const char *slot_name, int pid, Lsn *flush_lsn)
{
	if (pthread_mutex_trylock(&source->lock) != 0)
		return true;

	Error ignored;
	g_autoptr(Session) session = begin_probe_or_unlock(source, &ignored);

	if (session == nullptr)
		return false;
	session->connection->receive_timeout = PROBE_TIMEOUT_SECONDS;

	const char *sql = "SELECT active_pid, " HAS_EVENT_TRIGGERS_SQL " AS has_event_triggers, "
	                  "CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() "
	                  "ELSE pg_current_wal_flush_lsn() END AS flush_lsn FROM pg_replication_slots WHERE slot_name = $1";
	g_autoptr(PGresult) result =
	    connection_query(session->connection, "read the slot", sql, PARAMETERS(slot_name), &ignored);

	if (result_get_integer(result, 0, "active_pid") != pid)
		return false;
	source->has_event_triggers = result_get_boolean(result, 0, "has_event_triggers");
	*flush_lsn = result_get_lsn(result, 0, "flush_lsn");
	return true;
}

Connection *
session_identify_system(const Config *config, const ServerAddress *address, ServerInfo *server, Error *error)
{
	g_autoptr(Connection) connection = connection_open(config, CONNECTION_REPLICATION, address, error);
	g_autoptr(PGresult) result =
	    connection ? connection_query(connection, "identify the server", "IDENTIFY_SYSTEM", nullptr, error) : nullptr;

	if (result == nullptr)
		return nullptr;
	g_strlcpy(server->system_id, result_get_string(result, 0, "systemid"), sizeof(server->system_id));
	server->timeline = connection->timeline = result_get_integer(result, 0, "timeline");
	return g_steal_pointer(&connection);
}

Connection *
session_open_replication(Source *source, Error *error)
{
	Session *session = session_begin(source, error);

	if (session == nullptr)
		return nullptr;

	ServerAddress address = session->connection->address;
	ServerInfo expected = session->server;
	ServerInfo actual;

	session_end(session);

	g_autoptr(Connection) connection = session_identify_system(source->config, &address, &actual, error);

	if (connection == nullptr || expected.timeline == 0 ||
	    (string_equal(actual.system_id, expected.system_id) && actual.timeline == expected.timeline))
		return g_steal_pointer(&connection);
	error_set(error, ERROR_RETRY, "could not continue: the server has changed to cluster %s, timeline %u",
	          actual.system_id, actual.timeline);
	return nullptr;
}
