#include "postgres/slot.h"

#include "common/clock.h"
#include "common/log.h"
#include "postgres/server.h"
#include "postgres/session.h"

constexpr double FIRST_REPORT_SECONDS = 3;
constexpr double REPORT_INTERVAL_SECONDS = 30;
constexpr double POLL_INTERVAL_SECONDS = 1;

static const char slot_sql[] = {
#embed "postgres/slot.sql" suffix(, )
    0};
static const char blockers_sql[] = {
#embed "postgres/blockers.sql" suffix(, )
    0};

static const char *const plugin_names[] = {[DECODER_PLUGIN] = "wal2bq", [DECODER_PGOUTPUT] = "pgoutput"};
static const char pgoutput_hint[] = "Or use --decoder pgoutput, which needs nothing installed on the server.";

bool
slot_read_info(Source *source, SlotInfo *slot, Error *error)
{
	const char *name = source->config->slot;
	g_autoptr(PGresult) result = session_query(source, "read the slot", slot_sql, PARAMETERS(name), error);
	const char *plugin = result_get_string(result, 0, "plugin");

	if (result == nullptr)
		return false;
	*slot = (SlotInfo){.exists = PQntuples(result) > 0,
	                   .is_active = result_get_boolean(result, 0, "active"),
	                   .confirmed_lsn = result_get_lsn(result, 0, "confirmed_flush_lsn"),
	                   .retained_bytes = result_get_integer(result, 0, "retained_bytes"),
	                   .clock = result_get_integer(result, 0, "clock")};
	g_strlcpy(slot->invalidation_reason, result_get_string(result, 0, "invalidation_reason") ?: "",
	          sizeof(slot->invalidation_reason));
	for (Decoder decoder = DECODER_PLUGIN; decoder <= DECODER_PGOUTPUT; decoder++)
		if (string_equal(plugin, plugin_names[decoder]))
			slot->decoder = decoder;
	if (!slot->exists || (slot->decoder != DECODER_UNSET && result_get_boolean(result, 0, "is_current_database")))
		return true;
	if (plugin == nullptr)
		error_set(error, ERROR_REPAIR, "could not use slot %s: it is a physical slot", name);
	else
		error_set(error, ERROR_REPAIR, "could not use slot %s: it decodes database %s with %s", name,
		          result_get_string(result, 0, "database"), plugin);
	return error_set_hint(error, "Choose another name with --slot.");
}

bool
source_get_slot_info(Source *source, SlotInfo *slot, Error *error)
{
	if (!slot_read_info(source, slot, error))
		return false;
	if (!slot->exists || slot->decoder == source->decoder)
		return true;
	error_set(error, ERROR_REPAIR, "could not use slot %s with %s: it was made for %s", source->config->slot,
	          plugin_names[source->decoder], plugin_names[slot->decoder]);
	return error_set_hint(error,
	                      "Leave out --decoder; or, to change it, run wal2bq drop and then wal2bq resync --all.");
}

/* A new value replaces the whole list, which a role without pg_read_all_settings cannot read. */
static void
add_allow_list_hint(Source *source, Error *error)
{
	const char *sql = "SELECT setting FROM pg_settings WHERE name = 'output_plugin_libraries'";
	g_autoptr(PGresult) result = session_query(source, "read a setting", sql, nullptr, &(Error){});
	const char *setting = result_get_string(result, 0, "setting");
	const char *libraries = setting ?: "pgoutput, test_decoding";

	error_set_hint(
	    error, "As a superuser, run: ALTER SYSTEM SET output_plugin_libraries = %s%s%s; SELECT pg_reload_conf(); %s%s",
	    libraries, libraries[0] != '\0' ? ", " : "", plugin_names[source->decoder],
	    setting != nullptr ? "" : "Keep any other entry that SHOW output_plugin_libraries lists. ",
	    source->decoder == DECODER_PLUGIN ? pgoutput_hint : "");
}

bool
slot_add_hint(Source *source, const Connection *connection, Error *error)
{
	int major_version = PQserverVersion(connection->pg) / 10000;
	bool names_plugin = strstr(error->message, "wal2bq\"") != nullptr || strstr(error->message, "wal2bq.so") != nullptr;

	if (connection_has_sqlstate(connection, "42501"))
		add_allow_list_hint(source, error);
	else if (connection_has_sqlstate(connection, "22023") && strstr(error->message, "\" is unknown") != nullptr)
	{
		error->kind = ERROR_REPAIR;
		error_set_hint(error, "The server's plugin is from an older release: install the plugin of this release first "
		                      "(make -C plugin install). The slot keeps its changes.");
	}
	else if (strstr(error->message, "wal_level") != nullptr)
		error_set_hint(error, WAL_LEVEL_HINT);
	else if (connection_has_sqlstate(connection, "0A000") && major_version < 16)
		error_set_hint(error, "Connect to the primary: a standby can decode only from PostgreSQL 16 on.");
	else if (connection_has_sqlstate(connection, "53400"))
		error_set_hint(error,
		               "Drop an unused slot, or raise max_replication_slots and restart PostgreSQL. wal2bq needs one "
		               "slot, and a second while it copies.");
	else if (connection_has_sqlstate(connection, "55000") || connection_has_sqlstate(connection, "42704"))
		error_set_hint(error,
		               "If the slot is lost, run wal2bq resync --all, which makes a new one and copies every table.");
	else if (names_plugin &&
	         (connection_has_sqlstate(connection, "58P01") || connection_has_sqlstate(connection, "XX000")))
		error_set_hint(error, "Install the plugin for PostgreSQL %d on the server (make -C plugin install). %s",
		               major_version, pgoutput_hint);
	return false;
}

static bool
report_blocker(const WaitObserver *observer, const char *blocker)
{
	g_autofree char *reason = blocker ? g_strconcat("waiting for a transaction to end: ", blocker, nullptr) : nullptr;

	return observer == nullptr || observer->report(observer->context, reason);
}

/* A slot is ready once every running transaction has ended, so there is no timeout while its backend is seen at work.
 */
static PGresult *
wait_for_slot(Source *source, Connection *connection, const char *action, const WaitObserver *observer, Error *error)
{
	double next_report_time = clock_get_monotonic() + FIRST_REPORT_SECONDS;
	double last_progress_time = clock_get_monotonic();
	g_autofree char *pid = g_strdup_printf("%d", connection->backend_pid);

	while (!connection_poll(connection, POLL_INTERVAL_SECONDS) && !cancellation_is_requested())
	{
		g_autoptr(PGresult) result = session_query(source, action, blockers_sql, PARAMETERS(pid), error);
		const char *blocker = result_get_string(result, 0, "blocker");
		double now = clock_get_monotonic();

		/* A backend that waits for a lock would not notice that its connection is closed, and would keep the slot. */
		if (!report_blocker(observer, blocker))
		{
			connect_send_cancel(connection->pg);
			error_set_cause(error, ERROR_STOPPED, action, "stopping");
			return nullptr;
		}
		if (result_get_boolean(result, 0, "is_in_progress"))
			last_progress_time = now;
		if (now >= next_report_time && blocker != nullptr)
			log_warning("waiting for a transaction to end before a slot can be made: %s", blocker);
		else if (now >= next_report_time && result_get_boolean(result, 0, "is_standby"))
			log_warning("waiting for the primary before a slot can be made; to hurry it, run there: SELECT "
			            "pg_log_standby_snapshot();");
		if (now >= next_report_time)
			next_report_time = now + REPORT_INTERVAL_SECONDS;
		if (now - last_progress_time > REPORT_INTERVAL_SECONDS)
		{
			connection->receive_timeout = POLL_INTERVAL_SECONDS;
			break;
		}
	}
	return connection_get_result(connection, action, error);
}

static char *
get_temporary_name(const Connection *connection)
{
	return g_strdup_printf("wal2bq_temporary_%d", connection->backend_pid);
}

char *
slot_copy_to_temporary(Source *source, Connection *connection, Error *error)
{
	g_autofree char *name = get_temporary_name(connection);
	g_autofree char *slot = quote_literal(source->config->slot);
	g_autofree char *sql = g_strdup_printf("SELECT pg_copy_logical_replication_slot(%s, '%s', true)", slot, name);

	if (connection_execute(connection, "copy the slot", sql, error))
		return g_steal_pointer(&name);
	slot_add_hint(source, connection, error);
	return nullptr;
}

static bool
send_create_command(Source *source, Connection *connection, const char *action, const char *options, Error *error)
{
	g_autofree char *name = get_temporary_name(connection);
	g_autofree char *command = g_strdup_printf("CREATE_REPLICATION_SLOT %s TEMPORARY LOGICAL %s %s", name,
	                                           plugin_names[source->decoder], options);

	return connection_send_query(connection, action, command, nullptr, error);
}

/* The backend would drop it on exit, but possibly only after the caller has requested the next slot. */
static bool
drop_temporary_slot(Connection *connection, Error *error)
{
	g_autofree char *name = get_temporary_name(connection);
	g_autofree char *command = g_strdup_printf("DROP_REPLICATION_SLOT %s", name);

	return connection_execute(connection, "drop a temporary slot", command, error);
}

static bool
classify_creation_error(Source *source, const Connection *connection, Error *error)
{
	if (!connection_has_sqlstate(connection, "42710"))
		return slot_add_hint(source, connection, error);
	error->kind = ERROR_BUSY;
	return false;
}

static Connection *
create_temporary_slot(Source *source, const char *action, const char *options, const WaitObserver *observer,
                      ExportedSnapshot *snapshot, Error *error)
{
	g_autoptr(Connection) connection = session_open_replication(source, error);
	g_autoptr(PGresult) result = nullptr;

	if (connection == nullptr)
		return nullptr;
	if (send_create_command(source, connection, action, options, error))
		result = wait_for_slot(source, connection, action, observer, error);
	snapshot->position = result_get_lsn(result, 0, "consistent_point");
	g_strlcpy(snapshot->name, result_get_string(result, 0, "snapshot_name") ?: "", sizeof(snapshot->name));
	if (result != nullptr)
		return g_steal_pointer(&connection);
	classify_creation_error(source, connection, error);
	return nullptr;
}

/* The slot is a copy of a temporary one, so that its confirmed_flush_lsn is known before it exists. */
bool
slot_create(Source *source, SlotCreationHook *hook, void *context, Lsn *start, Error *error)
{
	g_autofree char *action = g_strdup_printf("create slot %s", source->config->slot);
	ExportedSnapshot snapshot;
	g_autoptr(Connection) connection =
	    create_temporary_slot(source, action, "NOEXPORT_SNAPSHOT", nullptr, &snapshot, error);

	if (connection == nullptr || (hook != nullptr && !hook(snapshot.position, context, error)))
		return false;

	g_autofree char *temporary_name = get_temporary_name(connection);
	g_autofree char *name = quote_literal(source->config->slot);
	g_autofree char *sql =
	    g_strdup_printf("SELECT pg_copy_logical_replication_slot('%s', %s, false)", temporary_name, name);

	*start = snapshot.position;
	if (connection_execute(connection, action, sql, error))
		return drop_temporary_slot(connection, error);
	if (!connection_has_sqlstate(connection, "42501") && !connection_has_sqlstate(connection, "0A000"))
		return classify_creation_error(source, connection, error);
	return error_set_hint(error,
	                      "The server does not let this role copy a slot. Run: SELECT "
	                      "pg_create_logical_replication_slot(%s, '%s'); and repeat the command with --adopt-slot.",
	                      name, plugin_names[source->decoder]);
}

/* pg_copy_logical_replication_slot has no such option. */
bool
source_enable_slot_failover(Source *source, Error *error)
{
	ServerInfo server;

	if (!source_get_server_info(source, &server, error))
		return false;
	if (server.version < 170000 || server.is_standby)
		return true;

	g_autofree char *name = quote_identifier(source->config->slot);
	g_autofree char *command = g_strdup_printf("ALTER_REPLICATION_SLOT %s (FAILOVER true)", name);
	g_autoptr(Connection) connection = session_open_replication(source, error);

	return connection != nullptr && connection_execute(connection, "enable failover for the slot", command, error);
}

Connection *
slot_export_snapshot(Source *source, const WaitObserver *observer, ExportedSnapshot *snapshot, Error *error)
{
	return create_temporary_slot(source, "create a temporary slot", "EXPORT_SNAPSHOT", observer, snapshot, error);
}

/* The server loads the plugin before it waits for transactions, so a command that is still running has loaded it. */
bool
slot_test_replication(Source *source, bool load_plugin, Error *error)
{
	const char *action = "load the output plugin";
	g_autoptr(Connection) connection = session_open_replication(source, error);

	if (connection == nullptr || !load_plugin)
		return connection != nullptr;
	if (!send_create_command(source, connection, action, "NOEXPORT_SNAPSHOT", error))
		return false;
	if (!connection_poll(connection, POLL_INTERVAL_SECONDS))
		connect_send_cancel(connection->pg);

	g_autoptr(PGresult) result = connection_get_result(connection, action, error);

	if (result == nullptr)
		return connection_has_sqlstate(connection, "57014") || slot_add_hint(source, connection, error);
	return drop_temporary_slot(connection, error);
}
