#include "commands/request_client.h"

#include "commands/commands.h"
#include "common/cancellation.h"
#include "common/clock.h"
#include "common/random_id.h"
#include "config/load.h"
#include "destination/requests.h"
#include "destination/sql.h"
#include "format/pattern.h"
#include "runtime/preflight.h"
#include "runtime/slot_ownership.h"

constexpr double POLL_SECONDS = 0.5;
constexpr double STATUS_POLL_SECONDS = 15; /* that poll is a billed query */
constexpr double INACTIVE_SLOT_TIMEOUT_SECONDS = 30;

GPtrArray *
request_client_find_tables(const RequestClient *client, const char *pattern, Error *error)
{
	const char *syntax_error = pattern_check(pattern, 2);
	g_autoptr(GPtrArray) records = g_ptr_array_new();

	if (syntax_error != nullptr)
	{
		error_set(error, ERROR_USAGE, "could not read the table name \"%s\": %s", pattern, syntax_error);
		return nullptr;
	}
	ARRAY_EACH (TableRecord, record, client->journal->records)
		if (record->is_active && pattern_matches_table(pattern, record->schema, record->name))
			g_ptr_array_add(records, record);
	if (records->len > 0)
		return g_steal_pointer(&records);
	error_set(error, ERROR_USAGE, "no table that the slot %s replicates matches \"%s\"", client->config->slot, pattern);
	error_set_hint(error, "\"wal2bq status\" lists them.");
	return nullptr;
}

AdminRequest *
request_client_add(RequestClient *client, RequestKind kind, const char *base_name, const char *key)
{
	g_autofree char *id = random_id_new(8);
	AdminRequest *request = admin_request_new(id, kind, base_name, key);

	request->below = (Watermark){};
	g_ptr_array_add(client->requests, request);
	return request;
}

/* The service retries a table that is set aside indefinitely, but the command must not wait for that. */
static bool
check_table_status(RequestClient *client, Error *error)
{
	const AdminRequest *request = client->requests->pdata[0];
	g_autoptr(json_object) rows = nullptr;
	g_autofree char *sql = sql_format("SELECT state, detail FROM %s WHERE stem = %Q ORDER BY version DESC LIMIT 1",
	                                  client->dataset->journal.sql, request->base_name ?: "");

	if (!changes_dataset_run_query(client->dataset, "request", sql, &rows, nullptr, error))
		return false;

	json_object *row = json_get_item(rows, 0);

	return !string_equal(json_get_string(row, "state"), table_status_get_name(STATUS_SET_ASIDE)) ||
	       error_set(error, ERROR_REPAIR, "the table is set aside: %s", json_get_string(row, "detail") ?: "");
}

static bool
wait_until_served(RequestClient *client, Error *error)
{
	g_autoptr(GHashTable) ids = g_hash_table_new(g_str_hash, g_str_equal);
	double last_active_time = clock_get_monotonic();
	double last_status_time = last_active_time;
	SlotInfo slot;

	ARRAY_EACH (AdminRequest, request, client->requests)
		g_hash_table_add(ids, request->id);
	while (true)
	{
		g_autoptr(GPtrArray) stored = requests_list(client->dataset, error);
		bool is_pending = false;

		ARRAY_EACH (const AdminRequest, request, stored)
			is_pending |= request->id != nullptr && g_hash_table_contains(ids, request->id);
		if (!is_pending)
			return stored != nullptr;
		if (!source_get_slot_info(client->source, &slot, error))
			return false;
		if (clock_get_monotonic() > last_status_time + STATUS_POLL_SECONDS)
		{
			last_status_time = clock_get_monotonic();
			if (!check_table_status(client, error))
				return false;
		}
		if (slot.is_active)
			last_active_time = clock_get_monotonic();
		if (clock_get_monotonic() > last_active_time + INACTIVE_SLOT_TIMEOUT_SECONDS ||
		    !cancellation_sleep(POLL_SECONDS))
			return error_set(error, ERROR_RETRY, "stopped waiting for the service");
	}
}

/* Another destination's service would never see the requests. */
static bool
check_service(const RequestClient *client, const SlotInfo *slot, Error *error)
{
	if (!client->config->adopt_slot)
		return slot_ownership_check(client->source, client->dataset, client->journal, slot, error);
	error_set(error, ERROR_BUSY, "could not adopt the slot %s: another process is reading it", client->config->slot);
	return error_set_hint(error, "Stop that process. If it is this destination's service, leave out --adopt-slot.");
}

static bool
can_replace_slot(const RequestClient *client)
{
	return client->options.allow_new_epoch && !client->options.keep_rows;
}

/* The command does not wait for this request, which stays until the stream has passed everything committed so far. */
static bool
post_slot_replacement(const RequestClient *client, Error *error)
{
	g_autoptr(GPtrArray) requests = g_ptr_array_new_with_free_func((GDestroyNotify) admin_request_free);
	ServerInfo server;

	if (!source_get_server_info(client->source, &server, error))
		return false;
	request_client_add(&(RequestClient){.requests = requests}, REQUEST_REPLACE_SLOT, nullptr, nullptr)->below.lsn =
	    server.position;
	return requests_post(client->dataset, requests, error);
}

static int
submit_to_service(RequestClient *client, const char *success_message)
{
	Error error = {};

	if (client->requests->len == 0)
		return EXIT_SUCCESS;
	if ((can_replace_slot(client) && !post_slot_replacement(client, &error)) ||
	    !requests_post(client->dataset, client->requests, &error))
		return command_report_error(&error);
	log_info("waiting for the running service to process the request");
	if (!wait_until_served(client, &error))
	{
		error_set_hint(&error, "The request stays in BigQuery, and is served when wal2bq next runs.");
		return command_report_error(&error);
	}
	if (success_message != nullptr)
		log_info("%s", success_message);
	return EXIT_SUCCESS;
}

static int
serve_locally(const RequestClient *client)
{
	Error error = {};

	return config_require_tables(client->config, &error) ? replication_run(client->config, &client->options)
	                                                     : command_report_error(&error);
}

int
request_client_run(const Config *config, RequestBuilder *build_requests, const char *success_message)
{
	return request_client_run_with_context(config, build_requests, nullptr, success_message);
}

int
request_client_run_with_context(const Config *config, RequestBuilder *build_requests, const void *context,
                                const char *success_message)
{
	Error error = {};
	g_autoptr(Source) source = source_open(config, &error);
	g_autoptr(ChangesDataset) dataset = nullptr;
	g_auto(Journal) journal = {};
	g_autoptr(GPtrArray) requests = g_ptr_array_new_with_free_func((GDestroyNotify) admin_request_free);
	RequestClient client = {config,
	                        source,
	                        .journal = &journal,
	                        .requests = requests,
	                        .context = context,
	                        .options = {.once = true, .require_same_settings = true, .requests = requests}};
	SlotInfo slot;

	if (source == nullptr || !source_get_slot_info(source, &slot, &error) ||
	    (client.dataset = dataset = changes_dataset_open(config, &error)) == nullptr ||
	    !journal_read(dataset, &journal, &error) || !preflight_load_column_policy(source, &journal, &error) ||
	    (slot.is_active && !check_service(&client, &slot, &error)) || !build_requests(&client, &error))
		return command_report_error(&error);

	int exit_code = slot.is_active ? submit_to_service(&client, success_message) : serve_locally(&client);

	if (client.report_result != nullptr && (exit_code == EXIT_SUCCESS || exit_code == EXIT_NOT_CURRENT))
		return client.report_result(&client);

	/* A service that cannot decode keeps restarting, so it may have released the slot, or acquired it, meanwhile. */
	if (exit_code != EXIT_RETRY || !can_replace_slot(&client) || !journal.has_watermark || cancellation_is_requested())
		return exit_code;
	return slot.is_active ? serve_locally(&client) : submit_to_service(&client, success_message);
}
