#include "postgres/standby.h"

#include <math.h>

#include "common/clock.h"
#include "common/units.h"
#include "postgres/server.h"

/* The copy then fails and backs off, so that --once ends. */
constexpr double CATCH_UP_TIMEOUT_SECONDS = 120;
constexpr double REPORT_INTERVAL_SECONDS = 1;
constexpr double IMPORT_TIMEOUT_SECONDS = 1;

/* Seconds between two attempts. A busy standby is idle only for moments, so the delay grows slowly. */
constexpr double MIN_POLL_DELAY = 0.001;
constexpr double MAX_POLL_DELAY = 0.1;
constexpr double POLL_DELAY_FACTOR = 1.02;

#define ACTION "use --copy-source"
#define RECEIVER_PID_SQL "(SELECT pid FROM pg_stat_wal_receiver) AS receiver_pid"

static const char identity_sql[] = "SELECT pg_is_in_recovery() AS is_standby, current_database() AS database, "
                                   "current_user AS role, pg_postmaster_start_time() AS start_time";

/*
 * The replay LSN moves only after a record is applied, so it cannot show that a commit is being replayed. But recovery
 * never passes the receive LSN while one WAL receiver runs. So if the replay LSN before the snapshot equals the receive
 * LSN after it, nothing was replayed in between.
 */
static const char snapshot_sql[] =
    "BEGIN; SELECT " RECEIVER_PID_SQL ", pg_last_wal_replay_lsn() AS replay_lsn; COMMIT; "
    "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT pg_last_wal_receive_lsn() AS receive_lsn";

typedef enum SnapshotResult
{
	SNAPSHOT_EXPORTED,
	SNAPSHOT_FAILED,
	SNAPSHOT_BEHIND, /* the standby has not replayed min_lsn */
	SNAPSHOT_BUSY,
	SNAPSHOT_NOT_STREAMING
} SnapshotResult;

static const char *const wait_reasons[] = {
    [SNAPSHOT_BEHIND] = "waiting for the standby in --copy-source to catch up with the primary",
    [SNAPSHOT_BUSY] = "waiting for the standby in --copy-source to replay all the WAL that it has received",
    [SNAPSHOT_NOT_STREAMING] = "waiting for the standby in --copy-source to stream from the primary"};

static bool
set_mismatch_error(Error *error, const char *cause)
{
	error_set_cause(error, ERROR_REPAIR, ACTION, cause);
	return error_set_hint(error, "Give --copy-source a physical standby of --source, with the same database and user. "
	                             "Without --copy-source, copies read from --source.");
}

/* The errors of a connection name --source. Returns false. */
static bool
attribute_error(Error *error)
{
	g_autoptr(GString) hint = g_string_new(error->hint);

	g_string_replace(hint, "--source", "--copy-source", 0);
	g_string_replace(hint, "--copy-source-auth", "--source-auth", 0);
	error_set(error, error->kind, "--copy-source: %s", error->message);
	return error_set_hint(error, "%s", hint->str);
}

/* Only a replication connection has the timeline, and a load balancer may give that to another server. */
static bool
identify_standby(const Source *source, const Connection *standby, const PGresult *identity, ServerInfo *server,
                 Error *error)
{
	g_autoptr(Connection) connection =
	    session_identify_system(source->config->copy_source, &standby->address, server, error);
	g_autoptr(PGresult) other =
	    connection ? connection_query(connection, ACTION, identity_sql, nullptr, error) : nullptr;

	if (other == nullptr)
		return attribute_error(error);
	return string_equal(result_get_string(other, 0, "start_time"), result_get_string(identity, 0, "start_time")) ||
	       error_set_cause(error, ERROR_RETRY, ACTION, "two connections to its address reached different servers");
}

/* The role's privileges decide which tables and columns a copy has, so it must be the stream's. */
static bool
check_identity(Source *source, Connection *standby, const ServerInfo *primary, Error *error)
{
	g_autoptr(PGresult) expected = session_query(source, "describe the server", identity_sql, nullptr, error);
	g_autoptr(PGresult) actual = expected ? connection_query(standby, ACTION, identity_sql, nullptr, error) : nullptr;
	ServerInfo server;

	if (actual == nullptr)
		return false;
	if (primary->is_standby)
		return set_mismatch_error(error, "--source is a standby, and must be the primary");
	if (!result_get_boolean(actual, 0, "is_standby"))
		return set_mismatch_error(error, "it is not a standby");
	if (!string_equal(result_get_string(actual, 0, "database"), primary->database) ||
	    !string_equal(result_get_string(actual, 0, "role"), result_get_string(expected, 0, "role")))
		return set_mismatch_error(error, "its database or user differs from that of --source");
	if (!identify_standby(source, standby, actual, &server, error))
		return false;
	if (!string_equal(server.system_id, primary->system_id))
		return set_mismatch_error(error, "its system identifier differs from that of --source");

	/* After a failover, a standby may still follow the new primary. */
	return server.timeline == primary->timeline ||
	       error_set(error, ERROR_RETRY, "could not " ACTION ": it is on timeline %u, and --source on timeline %u",
	                 server.timeline, primary->timeline);
}

static Connection *
open_standby(Source *source, ServerInfo *primary, Error *error)
{
	if (!source_get_server_info(source, primary, error))
		return nullptr;

	g_autoptr(Connection) standby = connection_open(source->config->copy_source, CONNECTION_SQL, nullptr, error);

	if (standby == nullptr)
		attribute_error(error);
	return standby && check_identity(source, standby, primary, error) ? g_steal_pointer(&standby) : nullptr;
}

bool
standby_check(Source *source, Error *error)
{
	g_autoptr(Connection) standby = open_standby(source, &(ServerInfo){}, error);

	return standby != nullptr;
}

/*
 * A temporary slot waits for the transactions that may predate a table's publication. It also writes WAL, so its LSN
 * exceeds that of every earlier gap and copy, even on an idle server.
 */
static bool
get_min_lsn(Source *source, const WaitObserver *observer, Lsn *min_lsn, Error *error)
{
	ExportedSnapshot snapshot = {};
	g_autoptr(Connection) connection = slot_export_snapshot(source, observer, &snapshot, error);

	*min_lsn = snapshot.position;
	return connection != nullptr;
}

static const PGresult *
find_first_rows(const GPtrArray *results)
{
	ARRAY_EACH (const PGresult, result, results)
		if (PQresultStatus(result) == PGRES_TUPLES_OK)
			return result;
	return nullptr;
}

/* Unless it fails, it leaves the connection in a transaction. */
static SnapshotResult
try_export_snapshot(Connection *standby, Lsn min_lsn, ExportedSnapshot *snapshot, Error *error)
{
	g_autoptr(GPtrArray) results = connection_query_all(standby, ACTION, snapshot_sql, error);

	if (results == nullptr)
		return SNAPSHOT_FAILED;

	const PGresult *before = find_first_rows(results);
	int64_t receiver_pid = result_get_integer(before, 0, "receiver_pid");

	snapshot->position = result_get_lsn(before, 0, "replay_lsn");
	if (receiver_pid == 0)
		return SNAPSHOT_NOT_STREAMING;
	if (snapshot->position < min_lsn)
		return SNAPSHOT_BEHIND;
	if (snapshot->position != result_get_lsn(results->pdata[results->len - 1], 0, "receive_lsn"))
		return SNAPSHOT_BUSY;

	g_autoptr(PGresult) after =
	    connection_query(standby, ACTION, "SELECT pg_export_snapshot() AS name, " RECEIVER_PID_SQL, nullptr, error);

	if (after == nullptr)
		return SNAPSHOT_FAILED;
	g_strlcpy(snapshot->name, result_get_string(after, 0, "name"), sizeof(snapshot->name));
	return result_get_integer(after, 0, "receiver_pid") == receiver_pid ? SNAPSHOT_EXPORTED : SNAPSHOT_NOT_STREAMING;
}

static bool
wait_for_snapshot(Connection *standby, Lsn min_lsn, const WaitObserver *observer, ExportedSnapshot *snapshot,
                  Error *error)
{
	double start_time = clock_get_monotonic();
	double next_report_time = start_time + REPORT_INTERVAL_SECONDS;
	double delay = MIN_POLL_DELAY;
	SnapshotResult result;

	while ((result = try_export_snapshot(standby, min_lsn, snapshot, error)) != SNAPSHOT_EXPORTED)
	{
		double now = clock_get_monotonic();

		if (result == SNAPSHOT_FAILED || !connection_execute(standby, ACTION, "ROLLBACK", error))
			return false;
		if (now >= start_time + CATCH_UP_TIMEOUT_SECONDS)
			return error_set(error, ERROR_RETRY, "could not take a snapshot after %s of %s",
			                 format_duration(CATCH_UP_TIMEOUT_SECONDS).text, wait_reasons[result]);
		if (now >= next_report_time)
		{
			if (!observer->report(observer->context, wait_reasons[result]))
				return error_set_cause(error, ERROR_STOPPED, ACTION, "stopping");
			next_report_time = now + REPORT_INTERVAL_SECONDS;
		}
		cancellation_sleep(delay);
		delay = fmin(delay * POLL_DELAY_FACTOR, MAX_POLL_DELAY);
	}
	return true;
}

/* A restored backup keeps its system identifier and can keep its timeline, but then writes WAL of its own. */
static bool
check_position(Source *source, Lsn lsn, Error *error)
{
	ServerInfo primary;

	return source_get_server_info(source, &primary, error) &&
	       (lsn <= primary.position || set_mismatch_error(error, "it has replayed WAL that --source has not written"));
}

Connection *
standby_export_snapshot(Source *source, const WaitObserver *observer, ExportedSnapshot *snapshot, Error *error)
{
	ServerInfo primary;
	Lsn min_lsn;
	g_autoptr(Connection) standby = open_standby(source, &primary, error);

	/* The standby may have been promoted, or have changed its timeline, during the waits. */
	if (standby == nullptr || !get_min_lsn(source, observer, &min_lsn, error) ||
	    !wait_for_snapshot(standby, min_lsn, observer, snapshot, error) ||
	    !check_identity(source, standby, &primary, error) || !check_position(source, snapshot->position, error))
		return nullptr;
	return g_steal_pointer(&standby);
}

/* Such a wait would include the exporter, so recovery is not in one if it is idle, or finishes its present record. */
bool
standby_protects_imports(Connection *exporter)
{
	const char *sql = "SELECT pg_last_wal_receive_lsn() AS receive_lsn, pg_last_wal_replay_lsn() AS replay_lsn";
	double deadline = clock_get_monotonic() + IMPORT_TIMEOUT_SECONDS;
	Lsn first_lsn = 0;

	do
	{
		g_autoptr(PGresult) result = connection_query(exporter, ACTION, sql, nullptr, &(Error){});
		Lsn replay_lsn = result_get_lsn(result, 0, "replay_lsn");

		if (result == nullptr)
			return false;
		first_lsn = first_lsn ?: replay_lsn;
		if (replay_lsn > first_lsn || replay_lsn == result_get_lsn(result, 0, "receive_lsn"))
			return true;
	} while (clock_get_monotonic() < deadline && cancellation_sleep(10 * MIN_POLL_DELAY));
	return false;
}
