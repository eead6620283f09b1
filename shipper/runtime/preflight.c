#include "runtime/preflight.h"

#include "common/log.h"
#include "destination/replica.h"
#include "destination/sql.h"
#include "format/pattern.h"
#include "model/naming.h"
#include "model/replica_rules.h"
#include "runtime/union_preflight.h"

void
preflight_add_error(GPtrArray *errors, const Error *error)
{
	ARRAY_EACH (const Error, existing, errors)
		if (string_equal(existing->message, error->message))
			return;
	g_ptr_array_add(errors, g_memdup2(error, sizeof(Error)));
}

ErrorKind
preflight_log_errors(const GPtrArray *problems, const GPtrArray *warnings)
{
	ErrorKind highest_severity = ERROR_NONE;

	ARRAY_EACH (const Error, warning, warnings)
		log_error_value(LOG_LEVEL_WARNING, warning);
	ARRAY_EACH (const Error, problem, problems)
	{
		if (problem->kind != ERROR_STOPPED)
			log_error_value(error_is_transient(problem) ? LOG_LEVEL_WARNING : LOG_LEVEL_ERROR, problem);
		highest_severity = MAX(highest_severity, problem->kind);
	}
	return highest_severity;
}

static bool
check_timeline(Source *source, uint32_t timeline, Lsn received_lsn, Error *error)
{
	Lsn end_lsn;

	if (!source_get_timeline_end(source, timeline, &end_lsn, error))
		return false;
	if (end_lsn == 0)
		return error_set(error, ERROR_REPAIR, "the server's history does not contain timeline %u, which was replicated",
		                 timeline);
	return end_lsn >= received_lsn ||
	       error_set(error, ERROR_REPAIR,
	                 "the server left timeline %u at " LSN_FORMAT ", but BigQuery holds changes up to " LSN_FORMAT,
	                 timeline, LSN_ARGS(end_lsn), LSN_ARGS(received_lsn));
}

static bool
check_slot_position(Source *source, const Journal *journal, Lsn received_lsn, const ServerInfo *server,
                    const SlotInfo *slot, Error *error)
{
	Lsn flushed_lsn = journal->flushed.lsn;

	if (!slot->exists)
		return error_set(error, ERROR_REPAIR, "it is missing, so the changes since " LSN_FORMAT " are lost",
		                 LSN_ARGS(flushed_lsn));
	if (slot->invalidation_reason[0] != '\0')
		return error_set(error, ERROR_REPAIR, "PostgreSQL has invalidated it (%s), so changes are lost",
		                 slot->invalidation_reason);
	if (server->timeline != journal->origin.timeline &&
	    !check_timeline(source, journal->origin.timeline, received_lsn, error))
		return false;

	/* A standby may only be lagging. */
	if (server->position < flushed_lsn)
		return error_set(error, server->is_standby ? ERROR_RETRY : ERROR_REPAIR,
		                 "the server is at " LSN_FORMAT ", but BigQuery holds changes up to " LSN_FORMAT,
		                 LSN_ARGS(server->position), LSN_ARGS(flushed_lsn));
	return slot->confirmed_lsn <= flushed_lsn ||
	       error_set(error, ERROR_REPAIR,
	                 "confirmed_flush_lsn " LSN_FORMAT " is ahead of the journal's landed_lsn " LSN_FORMAT
	                 ", so another client has advanced the slot",
	                 LSN_ARGS(slot->confirmed_lsn), LSN_ARGS(flushed_lsn));
}

bool
preflight_has_same_origin(const Journal *journal, const ServerInfo *server)
{
	return !journal->has_watermark || (string_equal(journal->origin.system_id, server->system_id) &&
	                                   string_equal(journal->origin.database, server->database));
}

bool
preflight_load_column_policy(Source *source, const Journal *journal, Error *error)
{
	ColumnPolicy *policy = source_get_column_policy(source);
	ServerInfo server;

	if (!column_policy_is_enabled(policy))
		return true;
	if (!source_get_server_info(source, &server, error))
		return false;
	column_policy_load(policy, journal->column_policy, journal->records, preflight_has_same_origin(journal, &server));
	return true;
}

bool
preflight_check_continuity(Source *source, const Config *config, const Journal *journal, Lsn received_lsn,
                           const ServerInfo *server, const SlotInfo *slot, Error *error)
{
	const Origin *origin = &journal->origin;

	if (!journal->has_watermark)
	{
		if (!slot->exists || slot->invalidation_reason[0] == '\0')
			return true;
		error_set(error, ERROR_REPAIR, "could not adopt replication slot \"%s\": PostgreSQL has invalidated it",
		          config->slot);
		return error_set_hint(error, "Remove it with \"wal2bq drop\".");
	}
	if (!preflight_has_same_origin(journal, server))
	{
		error_set(
		    error, ERROR_REPAIR,
		    "could not resume replication slot \"%s\": the dataset %s was filled from another cluster or database "
		    "(\"%s\" in system %s, not \"%s\" in system %s)",
		    config->slot, config->changes_dataset, origin->database, origin->system_id, server->database,
		    server->system_id);
		return error_set_hint(error, "Give each source its own --dataset. If this source replaces that one, run "
		                             "\"wal2bq resync --all\"; after pg_upgrade, add --no-copy.");
	}
	if (check_slot_position(source, journal, received_lsn, server, slot, error))
		return true;
	if (error->kind != ERROR_REPAIR)
		return false;
	error_set(error, ERROR_REPAIR, "could not resume replication slot \"%s\": %s", config->slot, error->message);
	return error_set_hint(error, "Run \"wal2bq resync --all\" with the same settings. It copies every table again.");
}

typedef struct TableChecker
{
	const Config *config;
	ChangesDataset *dataset; /* NULL if it is unusable */
	bool has_run_before;
	NameRegistry *names;         /* of the journal's records, and then of the planned ones */
	GHashTable *records_by_name; /* table_name_to_key to the journal's TableRecord */
	GHashTable *listed_datasets; /* dataset name to the set of its table names */
	GHashTable *writable_datasets;
} TableChecker;

/* One listing per dataset avoids a request for each missing table. A dataset that cannot be listed counts as empty. */
static bool
replica_exists(TableChecker *checker, const TableRecord *record)
{
	GHashTable *tables = g_hash_table_lookup(checker->listed_datasets, record->dataset);

	if (tables == nullptr)
	{
		g_autoptr(GPtrArray) names = bigquery_list_tables(checker->dataset->bq, record->dataset, &(Error){});

		tables = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
		g_hash_table_insert(checker->listed_datasets, g_strdup(record->dataset), tables);
		ARRAY_EACH (const char, name, names)
			g_hash_table_add(tables, g_strdup(name));
	}
	return g_hash_table_contains(tables, record->replica);
}

/* A dry run is free and creates nothing, but is denied whenever the statement would be. */
static bool
check_dataset(TableChecker *checker, const char *name, Error *error)
{
	ChangesDataset *dataset = checker->dataset;

	if (g_hash_table_contains(checker->writable_datasets, name))
		return true;
	if (!changes_dataset_ensure_dataset(dataset, name, false, error))
		return false;

	g_autofree char *table = changes_dataset_quote_table(dataset, (TableId){name, "wal2bq_check"});
	g_autofree char *sql = sql_format("CREATE TABLE IF NOT EXISTS %s (n INT64)", table);

	pthread_mutex_lock(&dataset->lock);

	bool exists = g_hash_table_contains(dataset->known_datasets, name);

	pthread_mutex_unlock(&dataset->lock);
	if (exists && !bigquery_query(dataset->bq, &(Query){.sql = sql, .purpose = "check", .dry_run = true}, error) &&
	    error->kind == ERROR_DENIED)
		return error_set_hint(
		    error, "Grant roles/bigquery.dataEditor on the dataset %s, and roles/bigquery.jobUser on the project.",
		    name);
	g_hash_table_add(checker->writable_datasets, g_strdup(name));
	return true;
}

static bool
check_destination(TableChecker *checker, const TableRecord *record, const TableSettings *settings, Error *error)
{
	if (checker->dataset == nullptr || settings->mode == MODE_APPEND)
		return true;
	if (!check_dataset(checker, record->dataset, error))
		return false;
	if (!replica_exists(checker, record))
		return true;

	g_autoptr(TableRecord) bound_record = table_record_copy(record);
	g_autoptr(TableSchema) schema = table_schema_copy(record->source_schema);

	table_record_bind_schema(bound_record, schema, nullptr);

	g_autoptr(TableContext) context = table_context_new(checker->dataset, bound_record, schema, settings);

	return replica_check_adoption(context, error);
}

/* Returns the table's planned record: a temporary one, with the names that the journal has stored, if any. */
static TableRecord *
check_table(TableChecker *checker, const TableSchema *schema, GPtrArray *problems, GPtrArray *warnings)
{
	g_autofree char *key = table_name_to_key(schema->schema, schema->name);
	const TableRecord *stored = g_hash_table_lookup(checker->records_by_name, key);
	TableRecord *record = table_record_new(schema->schema, schema->name);
	g_auto(TableSettings) settings = {};
	Error error = {};

	config_get_table_settings(checker->config, schema->schema, schema->name, &settings);
	record->mode = settings.mode;
	record->source_schema = table_schema_ref(schema);
	record->union_source = table_record_is_union(record) ? g_strdup(checker->config->source_name) : nullptr;
	if (stored != nullptr)
	{
		record->base_name = g_strdup(stored->base_name);
		record->dataset = g_strdup(stored->dataset);
		record->replica = g_strdup(stored->replica);
		record->requested_name = g_strdup(stored->requested_name);
	}

	bool has_new_name = name_registry_assign(checker->names, record, checker->config, &settings);
	bool gains_soft_deletes = stored != nullptr && !stored->has_soft_deletes && settings.deletes == DELETES_SOFT;
	bool is_retargeted = gains_soft_deletes || (stored != nullptr && (has_new_name || stored->mode != settings.mode));
	bool has_replica = stored != nullptr && !is_retargeted && stored->replica_schema != nullptr;

	/* A table that the service would set aside must not prevent a restart, unless new settings are the cause. */
	if (!table_settings_check(checker->config, &settings, &error))
		preflight_add_error(problems, &error);
	else if (!replica_check_settings(&settings, schema, &error) ||
	         (!has_replica && !check_destination(checker, record, &settings, &error)))
		preflight_add_error(checker->has_run_before && !is_retargeted ? warnings : problems, &error);
	if (settings.mode == MODE_UPSERT && settings.partitioning.by == PARTITION_TIME)
	{
		error_set(&error, ERROR_REPAIR,
		          "BigQuery will reject the rows of %s.%s whose \"%s\" is over 10 years old or over a year ahead, "
		          "since upsert mode streams them into time partitions",
		          schema->schema, schema->name, settings.partitioning.column);
		error_set_hint(&error, "If the table can have such rows, use merge mode or remove \"partition\".");
		preflight_add_error(warnings, &error);
	}
	return record;
}

/* Returns whether the table is a member of a union, which is checked in its place. */
static bool
check_member(TableChecker *checker, const TableSchema *schema, GPtrArray *problems, GPtrArray *warnings)
{
	g_autofree char *key = table_name_to_key(schema->schema, schema->name);
	const TableRecord *stored = g_hash_table_lookup(checker->records_by_name, key);
	g_auto(TableSettings) settings = {};
	Error error = {};

	config_get_table_settings(checker->config, schema->schema, schema->name, &settings);
	if (!settings.is_union)
		return false;
	if (!table_settings_check(checker->config, &settings, &error))
		preflight_add_error(problems, &error);
	else if (!replica_check_settings(&settings, schema, &error))
		preflight_add_error(checker->has_run_before ? warnings : problems, &error);

	/* It may release the name that its union asks for. */
	g_autoptr(TableRecord) record = stored != nullptr ? table_record_copy(stored) : nullptr;

	if (record != nullptr)
		name_registry_assign(checker->names, record, checker->config, &settings);
	return true;
}

static bool
has_items(const GPtrArray *array)
{
	return array != nullptr && array->len > 0;
}

/* A mistyped rule could expose a column that was meant to be restricted. Such an error goes to restricted_errors. */
static void
check_rules(const Config *config, ColumnPolicy *policy, const GPtrArray *catalog, GPtrArray *restricted_errors,
            GPtrArray *warnings)
{
	ARRAY_EACH (const Rule, rule, config->rules)
	{
		bool restricts_columns = has_items(rule->settings.exclude_columns) || has_items(rule->settings.hash_columns);
		bool filters_rows = rule->settings.where != nullptr;
		bool has_match = false;
		Error error;

		ARRAY_EACH (const TableSchema, table, catalog)
			has_match = has_match || pattern_matches_table(rule->table, table->schema, table->name) ||
			            column_policy_applies_rule(policy, table->oid, rule);
		if (has_match)
			continue;
		error_set(&error, ERROR_REPAIR, "the rule for \"%s\"%s matches no selected table", rule->table,
		          restricts_columns ? ", which excludes or hashes columns,"
		          : filters_rows    ? ", which filters rows,"
		                            : "");
		error_set_hint(&error, "Correct its \"table\", which is case-sensitive, or remove the rule.");
		preflight_add_error(restricts_columns || filters_rows ? restricted_errors : warnings, &error);
	}
}

void
preflight_check_tables(const Config *config, ColumnPolicy *policy, ChangesDataset *dataset, const Journal *journal,
                       const GPtrArray *catalog, GPtrArray *problems, GPtrArray *warnings, GPtrArray *planned)
{
	g_autoptr(GPtrArray) unused_records = g_ptr_array_new_with_free_func((GDestroyNotify) table_record_free);
	g_autoptr(NameRegistry) names = name_registry_new(journal->records);
	g_autoptr(GHashTable) records_by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
	g_autoptr(GHashTable) listed =
	    g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify) g_hash_table_unref);
	g_autoptr(GHashTable) writable = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
	TableChecker checker = {config, dataset, journal->has_watermark, names, records_by_name, listed, writable};
	Error error = {};

	if (dataset != nullptr && !check_dataset(&checker, config->changes_dataset, &error))
	{
		preflight_add_error(problems, &error);
		checker.dataset = nullptr;
	}
	if (catalog == nullptr)
		return;
	ARRAY_EACH (TableRecord, record, journal->records)
		g_hash_table_insert(records_by_name, table_name_to_key(record->schema, record->name), record);
	ARRAY_EACH (const TableSchema, schema, catalog)
		if (schema->skip_reason == nullptr && !check_member(&checker, schema, problems, warnings))
			g_ptr_array_add(planned ?: unused_records, check_table(&checker, schema, problems, warnings));

	g_autoptr(GPtrArray) unions = union_preflight_build_schemas(config, catalog, warnings);

	ARRAY_EACH (const TableSchema, schema, unions)
		g_ptr_array_add(planned ?: unused_records, check_table(&checker, schema, problems, warnings));
	union_preflight_check_names(config, journal->records, catalog, problems);
	union_preflight_check_source_name(config, journal->records, problems);

	/* A slot without tables would only retain WAL. */
	if (catalog->len == 0 && !checker.has_run_before)
	{
		error_set(&error, ERROR_REPAIR, "no table is selected");
		error_set_hint(&error,
		               "Correct --table or --publication. Patterns are case-sensitive, and look like 'public.*'.");
		preflight_add_error(problems, &error);
	}

	/* A table that was dropped since the last run must not prevent a restart. */
	check_rules(config, policy, catalog, checker.has_run_before ? warnings : problems, warnings);
}
