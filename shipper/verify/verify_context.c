#include "verify/verify_context.h"

#include "common/backoff.h"
#include "common/cancellation.h"
#include "common/clock.h"
#include "common/log.h"
#include "model/naming.h"
#include "model/settings_digest.h"
#include "postgres/config_selection.h"
#include "runtime/preflight.h"
#include "runtime/replication.h"

/* Each poll of the journal is a billed query. */
constexpr double INITIAL_POLL_SECONDS = 0.2;
constexpr double MAX_POLL_SECONDS = 10;

/* The flush watermark may stall for this many seconds plus this many load intervals. */
constexpr int STALL_TIMEOUT_SECONDS = 60;
constexpr int STALL_TIMEOUT_LOAD_INTERVALS = 4;

bool
verify_context_refresh(VerifyContext *context, Error *error)
{
	SlotInfo slot;

	g_hash_table_remove_all(context->records_by_name);
	journal_clear(&context->journal);
	if (!source_get_slot_info(context->source, &slot, error) ||
	    !journal_read(context->dataset, &context->journal, error) ||
	    !preflight_load_column_policy(context->source, &context->journal, error))
		return false;
	ARRAY_EACH (TableRecord, record, context->journal.records)
		g_hash_table_insert(context->records_by_name, table_name_to_key(record->schema, record->name), record);
	context->is_service_running = slot.is_active;
	if (slot.exists && context->journal.has_watermark)
		return true;
	if (slot.exists)
		error_set(error, ERROR_REPAIR, "could not verify: the dataset %s holds nothing from the slot %s",
		          context->config->changes_dataset, context->config->slot);
	else
		error_set(error, ERROR_REPAIR, "could not verify: there is no slot %s", context->config->slot);
	return error_set_hint(error, "Give verify the same settings as \"wal2bq run\", which must have run first.");
}

/*
 * A comparison needs only the same values, and so the same selection digest. But verify must not alter a table when it
 * restores an upsert table's max_staleness, nor when it replicates in the absence of a service.
 */
static bool
has_same_settings(const VerifyContext *context, const Selection *selection, const TableRecord *record)
{
	g_auto(TableSettings) settings = {};

	config_get_table_settings(context->config, record->schema, record->name, &settings);

	g_autofree char *layout_digest = settings_digest_layout(context->config, &settings);
	bool has_same_layout = string_equal(layout_digest, record->layout_digest);

	if (!settings_match_selection(context->config, &settings, record))
		return false;
	if (context->is_service_running)
		return has_same_layout || record->mode != MODE_UPSERT;
	return settings.mode == record->mode && has_same_layout &&
	       (table_record_is_union(record) ||
	        selection_find_table(selection, &(TableName){record->schema, record->name}, 1) == 0);
}

static bool
check_settings(const VerifyContext *context, Error *error)
{
	const Config *config = context->config;

	if (!context->is_service_running && config->tables->len == 0 && config->publication == nullptr)
	{
		error_set(error, ERROR_USAGE, "could not verify: with no service running, it needs the selection of tables");
		return error_set_hint(error, "Give verify the same --table, --publication or --config as \"wal2bq run\".");
	}

	g_auto(Selection) selection = selection_from_config(config);

	ARRAY_EACH (const TableRecord, record, context->journal.records)
		if (record->is_active && !has_same_settings(context, &selection, record))
		{
			error_set(error, ERROR_USAGE, "could not verify: %s.%s was replicated under other settings", record->schema,
			          record->name);
			return error_set_hint(error,
			                      "Give verify the same settings as \"wal2bq run\", and name tables as its "
			                      "arguments. If the settings have changed, run \"wal2bq run\" with them first.");
		}
	return true;
}

bool
verify_context_open(VerifyContext *context, const Config *config, Error *error)
{
	const Origin *origin = &context->journal.origin;
	ServerInfo server;

	*context = (VerifyContext){config};
	context->records_by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
	if ((context->source = source_open(config, error)) == nullptr ||
	    (context->dataset = changes_dataset_open(config, error)) == nullptr ||
	    !verify_context_refresh(context, error) || !source_get_server_info(context->source, &server, error))
		return false;
	if (string_equal(origin->system_id, server.system_id) && string_equal(origin->database, server.database))
		return check_settings(context, error);
	error_set(error, ERROR_REPAIR, "could not verify: the dataset %s replicates another database's slot %s",
	          config->changes_dataset, config->slot);
	return error_set_hint(error, "Give verify the same settings as \"wal2bq run\".");
}

void
verify_context_close(VerifyContext *context)
{
	g_clear_pointer(&context->records_by_name, g_hash_table_unref);
	journal_clear(&context->journal);
	changes_dataset_close(context->dataset);
	source_close(context->source);
}

/* The run's exit code also reflects tables that are not being verified, so the caller reads the journal instead. */
static bool
replicate_pending_changes(const VerifyContext *context, Error *error)
{
	Config config = *context->config;

	if (!check_settings(context, error))
		return false;
	log_info("no service is running, so verify replicates the pending changes itself");
	config.metrics = nullptr;
	(void) replication_run(&config, &(RunOptions){.once = true, .skip_merges = true, .require_same_settings = true});
	return true;
}

bool
verify_context_wait_for_lsn(VerifyContext *context, Lsn lsn, Error *error)
{
	double timeout = STALL_TIMEOUT_SECONDS + STALL_TIMEOUT_LOAD_INTERVALS * context->config->load_interval;
	Watermark flushed = WATERMARK_NONE;
	double deadline = 0;
	bool has_replicated = false;

	for (int poll_count = 0; verify_context_refresh(context, error); poll_count++)
	{
		if (!watermark_equal(context->journal.flushed, flushed))
			deadline = clock_get_monotonic() + timeout;
		flushed = context->journal.flushed;
		if (flushed.lsn >= lsn)
			return true;
		if (context->is_service_running ? clock_get_monotonic() > deadline : has_replicated)
		{
			error_set(error, ERROR_RETRY,
			          "could not verify: the journal's landed_lsn stays at " LSN_FORMAT
			          ", below the snapshot's " LSN_FORMAT,
			          LSN_ARGS(flushed.lsn), LSN_ARGS(lsn));
			return error_set_hint(error, "%s gives the cause.",
			                      context->is_service_running ? "The service's log" : "The log above");
		}
		if (!context->is_service_running)
		{
			if (!replicate_pending_changes(context, error))
				return false;
			has_replicated = true;
		}
		else if (!cancellation_sleep(backoff_get_delay(poll_count / 2, INITIAL_POLL_SECONDS, MAX_POLL_SECONDS)))
			return error_set(error, ERROR_STOPPED, "stopped");
	}
	return false;
}

const TableRecord *
verify_context_find_record(const VerifyContext *context, const char *schema, const char *name)
{
	g_autofree char *key = table_name_to_key(schema, name);

	return g_hash_table_lookup(context->records_by_name, key);
}

const char *
verify_get_skip_reason(const TableRecord *record, const TableSchema *schema, Watermark position)
{
	if (record == nullptr)
		return "it is selected, but has not been replicated yet";

	TableStatus status = table_get_status(record, (TableHealth){.ignores_dead_letters = true});

	if (status == STATUS_BLOCKED)
		return record->block_reason ?: record->union_conflict;
	if (status == STATUS_NOT_FOLLOWED)
		return record->reason ?: "it is not replicated";
	if (status == STATUS_COPYING && !record->needs_copy && record->target_schema != nullptr)
		return record->reason ?: "its replica is yet to be rebuilt";
	if (status != STATUS_CURRENT)
		return record->reason ?: "its copy is not finished";

	/* The table is healthy, but BigQuery may hold it at another position or with another schema. */
	if (watermark_is_below(table_record_get_read_limit(record), position))
		return record->reason ?: "its read limit is below the snapshot's position";
	if (record->source_schema == nullptr || !table_schema_equal(schema, record->source_schema) ||
	    !table_schema_columns_equal(schema, record->target_schema))
		return "its schema in the source differs from the replicated one";
	if (!watermark_is_below(table_record_get_base_watermark(record), position))
		return "it was copied again while it was compared";
	if (record->mode != MODE_APPEND && !table_record_is_member(record) &&
	    !table_schema_columns_equal(record->replica_schema, record->target_schema))
		return record->reason ?: "its replica is yet to be rebuilt";
	return nullptr;
}
