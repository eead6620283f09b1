#include "destination/journal.h"

#include "common/clock.h"
#include "common/digest.h"
#include "destination/metadata_rows.h"
#include "destination/sql.h"
#include "model/freshness.h"
#include "model/naming.h"
#include "model/record_definition.h"
#include "model/record_format.h"

static const char journal_sql[] = {
#embed "bigquery/journal.sql" suffix(, )
    0};

/* A version's high bits are its generation. A counter that overflows into them only starts the next generation. */
constexpr int GENERATION_SHIFT = 20;
constexpr int64_t GENERATION_CLOCK_BASE = 1'700'000'000'000; /* milliseconds since 1970 */

/* Returns the JSON of its record column, which the caller frees. */
static json_object *
parse_watermark_row(Journal *journal, json_object *row)
{
	g_autoptr(json_object) json = json_tokener_parse(json_get_string(row, "record") ?: "");
	Origin *origin = &journal->origin;

	journal->has_watermark = true;
	journal->flushed = watermark_parse(json_get_string(row, "landed"));
	journal->flushed_time = json_get_integer(row, "reached");
	g_strlcpy(origin->system_id, json_get_string(json, "system") ?: "", sizeof(origin->system_id));
	g_strlcpy(origin->database, json_get_string(json, "database") ?: "", sizeof(origin->database));
	origin->timeline = (uint32_t) json_get_integer(json, "timeline");
	return g_steal_pointer(&json);
}

/* Keeps the row in rows_by_stem unless that has a later one. */
static void
keep_latest_row(json_object *rows_by_stem, json_object *row)
{
	const char *stem = json_get_string(row, "stem");
	json_object *other = json_get_member(rows_by_stem, stem);

	if (other == nullptr || json_get_integer(other, "version") < json_get_integer(row, "version"))
		json_put(rows_by_stem, stem, json_object_get(row));
}

/* complete_row is the table's latest row with a definition, which may be row itself. */
static TableRecord *
parse_record_row(const Journal *journal, json_object *row, json_object *complete_row, Error *error)
{
	const char *text = json_get_string(row, "record") ?: "";

	if (row == complete_row)
		return table_record_parse(text, journal->flushed, error);

	g_autoptr(json_object) record = json_tokener_parse(text);
	g_autoptr(json_object) complete_record = json_tokener_parse(json_get_string(complete_row, "record") ?: "");

	record_definition_restore(record, complete_record);
	return table_record_parse(json_dump(record), journal->flushed, error);
}

/* Two passes, because parsing a record needs the watermark. */
static bool
parse_rows(Journal *journal, json_object *rows, Error *error)
{
	g_autoptr(json_object) watermark = nullptr;
	g_autoptr(json_object) latest_rows = json_object_new_object();
	g_autoptr(json_object) complete_rows = json_object_new_object();
	int64_t watermark_version = 0;

	JSON_ARRAY_EACH (row, rows)
	{
		journal->row_count = json_get_integer(row, "row_count");
		journal->version = MAX(journal->version, json_get_integer(row, "version"));
		if (json_get_string(row, "stem") == nullptr && json_get_string(row, "landed") == nullptr)
			string_assign(&journal->column_policy, json_get_string(row, "record"));
		if (json_get_string(row, "stem") != nullptr)
			keep_latest_row(latest_rows, row);
		if (string_equal(json_get_string(row, "has_definition"), "true"))
			keep_latest_row(complete_rows, row);
		if (json_get_string(row, "landed") == nullptr)
			continue;
		watermark = parse_watermark_row(journal, row);
		watermark_version = json_get_integer(row, "version");
	}
	json_object_object_foreach (latest_rows, stem, row)
	{
		TableRecord *record = parse_record_row(journal, row, json_get_member(complete_rows, stem), error);

		if (record == nullptr)
			return false;

		/* A record is too large to write with every flush, so the watermark has the rows that it does not count. */
		if (json_get_integer(row, "version") < watermark_version)
			log_counts_add_rows(&record->log_counts, json_get_integer(json_get_member(watermark, "log_rows"), stem));
		g_ptr_array_add(journal->records, record);
	}
	return true;
}

bool
journal_read(ChangesDataset *dataset, Journal *journal, Error *error)
{
	g_autoptr(json_object) resource =
	    bigquery_get_table(dataset->bq, changes_dataset_get_table_id(dataset, dataset->journal.name), error);
	g_autofree char *marker = sql_format("%Q", RECORD_DEFINITION_MARKER);
	g_autoptr(json_object) rows = nullptr;
	g_auto(Buffer) sql = {};

	*journal = (Journal){.records = g_ptr_array_new_with_free_func((GDestroyNotify) table_record_free)};
	if (resource == nullptr)
		return error->kind == ERROR_NOT_FOUND;
	sql_add_template(&sql, journal_sql, "journal", dataset->journal.sql, "marker", marker, nullptr);

	/* Another shipper may have created the dataset since changes_dataset_open, and a query needs its location. */
	return changes_dataset_ensure_dataset(dataset, dataset->config->changes_dataset, false, error) &&
	       changes_dataset_run_query(dataset, "journal", buffer_text(&sql), &rows, nullptr, error) &&
	       parse_rows(journal, rows, error);
}

void
journal_clear(Journal *journal)
{
	g_clear_pointer(&journal->records, g_ptr_array_unref);
	g_clear_pointer(&journal->column_policy, g_free);
}

int64_t
journal_get_next_generation(int64_t version, int64_t server_clock)
{
	int64_t next = (version >> GENERATION_SHIFT) + 1;
	int64_t by_clock = server_clock - GENERATION_CLOCK_BASE;

	return (by_clock > next && by_clock < INT64_MAX >> (GENERATION_SHIFT + 1) ? by_clock : next) << GENERATION_SHIFT;
}

bool
journal_is_superseded(ChangesDataset *dataset, int64_t version, bool *superseded, int64_t *bytes_billed, Error *error)
{
	g_autofree char *sql = sql_format("SELECT MAX(version) AS version FROM %s", dataset->journal.sql);
	g_autoptr(json_object) rows = nullptr;
	bool ok = changes_dataset_run_query(dataset, "journal", sql, &rows, bytes_billed, error);

	*superseded = json_get_integer(json_get_item(rows, 0), "version") >> GENERATION_SHIFT > version >> GENERATION_SHIFT;
	return ok;
}

bool
journal_trim(ChangesDataset *dataset, int64_t below_version, Error *error)
{
	g_autofree char *sql = sql_format("DELETE FROM %s WHERE version < %L", dataset->journal.sql, below_version);

	return changes_dataset_run_query(dataset, "journal", sql, nullptr, nullptr, error);
}

bool
journal_clear_superseded_records(ChangesDataset *dataset, const char *base_name, int64_t *bytes_billed, Error *error)
{
	g_autofree char *sql =
	    sql_format("UPDATE %s SET record = NULL WHERE stem = %Q AND (STRPOS(record, '\"fill') > 0 OR "
	               "STRPOS(record, '\"digest\"') > 0) AND version < (SELECT MAX(version) FROM %s WHERE stem = %Q AND "
	               "STRPOS(record, %Q) > 0)",
	               dataset->journal.sql, base_name, dataset->journal.sql, base_name, RECORD_DEFINITION_MARKER);

	return changes_dataset_run_query(dataset, "scrub", sql, nullptr, bytes_billed, error);
}

static void
start_row(Buffer *lines, int64_t version, int64_t commit_time, const char *record)
{
	metadata_add_integer(lines, "version", version);
	metadata_add_time(lines, "written_at", clock_get_wall_time());
	metadata_add_time(lines, "reached", commit_time);
	metadata_add_string(lines, "record", record);
}

void
journal_add_watermark(Buffer *lines, const Journal *journal, int load_interval, json_object *unsaved_row_counts)
{
	g_autoptr(json_object) origin = json_object_new_object();
	g_autofree char *lsn = g_strdup_printf(LSN_FORMAT, LSN_ARGS(journal->flushed.lsn));

	json_put_string(origin, "system", journal->origin.system_id);
	json_put_string(origin, "database", journal->origin.database);
	json_put_integer(origin, "timeline", journal->origin.timeline);
	if (json_object_object_length(unsaved_row_counts) > 0)
		json_put(origin, "log_rows", json_object_get(unsaved_row_counts));
	start_row(lines, journal->version, journal->flushed_time, json_dump(origin));
	metadata_add_string(lines, "landed", watermark_to_position(journal->flushed).digits);
	metadata_add_string(lines, "landed_lsn", lsn);
	metadata_add_integer(lines, "load_interval_seconds", load_interval);
	buffer_add_text(lines, "}\n");
}

void
journal_add_column_policy(Buffer *lines, int64_t version, const char *column_policy)
{
	start_row(lines, version, 0, column_policy);
	buffer_add_text(lines, "}\n");
}

/* The columns as wal2bq_tables lists them. */
static void
add_columns(Buffer *lines, const TableSchema *schema)
{
	g_autoptr(json_object) columns = json_object_new_array();

	ARRAY_EACH (const Column, column, schema->columns)
	{
		json_object *item = json_push(columns, json_object_new_object());
		g_auto(Buffer) type = {};

		sql_add_type(&type, column->kind, column->is_array);
		json_put_string(item, "source", column->name);
		json_put_string(item, "name", column->target_name);
		json_put_string(item, "type", buffer_text(&type));
		json_put_integer(item, "typid", column->type);
		json_put_boolean(item, "key", column->is_key);
		json_put_string(item, "description", column->comment);
	}
	metadata_add_string(lines, "columns", json_dump(columns));
}

static void
add_object_names(Buffer *lines, const Config *config, const TableRecord *record)
{
	static const char *const objects[][2] = {{"log_table", "log"}, {"live_view", "live"}, {"history_view", "history"}};
	g_autofree char *replica = g_strdup_printf("%s.%s", record->dataset, record->replica);

	metadata_add_string(lines, "replica", record->mode != MODE_APPEND ? replica : nullptr);
	for (int i = 0; i < COUNT_OF(objects) && record->mode != MODE_UPSERT; i++)
	{
		g_autofree char *name = table_get_object_name(record->base_name, objects[i][1]);
		g_autofree char *qualified_name = g_strdup_printf("%s.%s", config->changes_dataset, name);

		metadata_add_string(lines, objects[i][0], qualified_name);
	}
}

static void
add_freshness(Buffer *lines, const Config *config, const TableRecord *record, const TableSettings *settings)
{
	int seconds = freshness_get_seconds(settings, record->mean_merge_bytes);
	g_autofree char *cost_reason = g_strdup_printf("auto, stretched: a merge costs about $%.2f",
	                                               bytes_to_dollars((double) record->mean_merge_bytes));
	const char *auto_reason = seconds > AUTO_FRESHNESS_MIN_SECONDS ? cost_reason : "auto";
	const char *reason = settings->freshness > 0 ? "as set" : auto_reason;
	const char *budget_reason = config->daily_budget > 0
	                                ? "stretched to fit the daily budget"
	                                : "auto, stretched: the slot's merges would cost over $1 a day";

	metadata_add_integer(lines, "freshness_seconds", freshness_get_effective_seconds(settings, record));
	metadata_add_string(lines, "freshness_reason", record->budget_seconds > seconds ? budget_reason : reason);
}

/* Returns whether the digest has changed. It covers the generation, so that none depends on another one's rows. */
static bool
update_definition_digest(json_object *record, int64_t version, DefinitionDigest *digest)
{
	g_autoptr(json_object) definition = record_definition_select(record, true);
	g_auto(Buffer) input = {};

	sql_add(&input, "%L %s", version >> GENERATION_SHIFT, json_dump(definition));

	g_autofree char *digits = digest_compute(&input);
	bool is_changed = !string_equal(digits, digest->digits);

	g_strlcpy(digest->digits, digits, sizeof(digest->digits));
	return is_changed;
}

void
journal_add_record(Buffer *lines, int64_t version, const Config *config, const TableRecord *record,
                   const TableSettings *settings, TableStatus status, const char *detail, DefinitionDigest *digest)
{
	Watermark read_limit = table_record_get_read_limit(record);
	g_autoptr(json_object) json = table_record_to_json(record);
	bool has_definition = update_definition_digest(json, version, digest);
	g_autoptr(json_object) written = has_definition ? json_object_get(json) : record_definition_select(json, false);

	start_row(lines, version, watermark_is_none(read_limit) ? 0 : record->limit_time, json_dump(written));
	metadata_add_string(lines, "stem", record->base_name);
	if (!watermark_is_none(read_limit))
		metadata_add_string(lines, "held_at", watermark_to_position(read_limit).digits);
	metadata_add_string(lines, "source_schema", record->schema);
	metadata_add_string(lines, "source_table", record->name);
	metadata_add_string(lines, "mode", table_record_is_member(record) ? MEMBER_MODE_NAME : mode_get_name(record->mode));
	metadata_add_string(lines, "state", table_status_get_name(status));
	metadata_add_string(lines, "detail", detail);
	if (!table_record_is_member(record))
		add_object_names(lines, config, record);
	if (has_definition && record->target_schema != nullptr && !table_record_is_member(record))
		add_columns(lines, record->target_schema);
	metadata_add_integer(lines, "copies", record->copy_count);
	metadata_add_integer(lines, "rows_copied", record->copied_row_count);
	metadata_add_integer(lines, "changes", record->change_count);
	metadata_add_integer(lines, "dead_letters", record->dead_letter_count);
	metadata_add_integer(lines, "bytes_billed", record->bytes_billed);
	if (table_record_is_replica_behind(record))
		metadata_add_time(lines, "replica_time", record->merged_commit_time);
	if (record->mode != MODE_APPEND && !table_record_is_member(record))
		add_freshness(lines, config, record, settings);
	buffer_add_text(lines, "}\n");
}
