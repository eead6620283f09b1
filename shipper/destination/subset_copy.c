#include "destination/subset_copy.h"

#include <inttypes.h>

#include "destination/canonical.h"
#include "destination/compaction.h"
#include "destination/merge.h"
#include "destination/replica.h"
#include "destination/row_replacement.h"
#include "destination/sql.h"
#include "destination/upsert.h"

static const char commit_sql[] = {
#embed "bigquery/subset_commit.sql" suffix(, )
    0};
static const char rows_sql[] = {
#embed "bigquery/subset_rows.sql" suffix(, )
    0};

static char *
quote_key_table(const TableContext *context, const KeySet *keys)
{
	return changes_dataset_quote_table(context->dataset, changes_dataset_get_table_id(context->dataset, keys->table));
}

static bool
add_key_page(json_object *rows, void *argument, Error *)
{
	KeySet *keys = argument;

	JSON_ARRAY_EACH (row, rows)
	{
		json_object *key = json_get_member(row, "k");

		keys->has_foreign_rows |= json_get_integer(row, "foreign_count") > 0;
		if (key != nullptr)
			key_set_add(keys, json_object_get_string(key), json_object_get_string_len(key));
	}
	return true;
}

bool
subset_copy_read_keys(TableContext *context, Task *task, Error *error)
{
	g_autofree char *table = quote_key_table(context, task->keys);
	g_autofree char *sql = sql_format("SELECT d.k, COUNTIF(d.h = 0) AS foreign_count FROM %s AS d GROUP BY d.k", table);
	Query query = {sql, "repair", .handle_page = add_key_page, .argument = task->keys};
	bool is_read = bigquery_query(context->dataset->bq, &query, error);

	context->bytes_billed += query.bytes_billed;
	key_set_sort(task->keys);
	return is_read;
}

/* A key with no copied row is deleted, so a key that the copy did not look for, or a lost row, must stop the commit. */
static bool
check_count(TableContext *context, const char *sql, int64_t expected_count, const char *description, Error *error)
{
	g_autoptr(json_object) rows = nullptr;

	if (!table_context_run_query(context, "repair", sql, &rows, error))
		return false;

	int64_t count = json_get_integer(json_get_item(rows, 0), "n");

	return count == expected_count ||
	       error_set(error, ERROR_RETRY, "BigQuery has %" PRId64 " %s, and should have %" PRId64, count, description,
	                 expected_count);
}

/* The copied rows are in the replica already, each with a position above the prefix. */
static bool
delete_older_upserts(TableContext *context, Task *task, const char *key_table, Error *error)
{
	Position below = position_pad(task->copy_prefix);
	g_autofree char *condition =
	    sql_format("(t._pos < %Q AND t._key IN (SELECT d.k FROM %s AS d)) OR %s", below.digits, key_table,
	               task->keys->has_foreign_rows ? row_replacement_get_foreign_condition(context) : "FALSE");
	UpsertDeletion deletion = {condition, below, task->epoch, .is_stale = true};
	bool is_deleted = upsert_delete_rows(context, task->record, &deletion, error);

	task->result.dead_letter_count = deletion.dead_letter_count;
	return is_deleted;
}

/*
 * A change to a row with no key is relative: if only the replica were wrong, it would make the log wrong. Such rows are
 * therefore compared with the log, and the replica is then rebuilt.
 */
static bool
compares_with_replica(const TableContext *context, const TableRecord *record)
{
	bool has_unique_keys = context->schema->key->len > 0 && !table_schema_has_leaf_in_key(context->schema);

	return table_record_is_merged(record) && (has_unique_keys || record->is_trimmed);
}

/* Appends a query for the subset's rows in the CTE named result, which ctes defines. */
static void
add_rows_query(Buffer *out, const TableContext *context, Buffer *ctes, const char *key_table)
{
	g_autofree char *key = canonical_key_get_sql(context, "e._key");
	g_auto(Buffer) text = {};
	g_auto(Buffer) key_values = {};

	canonical_row_add_sql(&text, context);
	row_replacement_add_key_columns(&key_values, context);
	sql_add_template(out, rows_sql, "with", buffer_text(ctes), "text", buffer_text(&text), "key", key, "key_values",
	                 buffer_text(&key_values), "keys", key_table, nullptr);
}

static bool
add_stored_rows_query(Buffer *out, TableContext *context, const Task *task, const char *key_table, Error *error)
{
	Watermark position = position_to_watermark(task->copy_prefix);
	g_autofree char *high = sql_format("%W", position);
	Compaction compaction = {COMPACTION_LOG, high};
	g_auto(Buffer) ctes = {};
	Watermark merged = {};

	if (table_record_is_merged(task->record) && !merge_read_watermark(context, &merged, error))
		return false;
	if (watermark_is_below(position, merged))
		return error_set(error, ERROR_RETRY, "a merge has passed the snapshot of those rows");
	if (compares_with_replica(context, task->record))
	{
		if (!compaction_check_log(context, error))
			return false;
		compaction = (Compaction){COMPACTION_REPLICA, high, .low = watermark_to_position(merged)};
	}
	compaction_add_ctes(&ctes, context, &compaction);
	add_rows_query(out, context, &ctes, key_table);
	return true;
}

static bool
write_differences(TableContext *context, const Task *task, const char *key_table, const char *copied_range,
                  Position committed_prefix, Error *error)
{
	g_autofree char *prefix = sql_format("%Q", committed_prefix.digits);
	g_autofree char *replace_row =
	    sql_format("%Q, 'replace', NULL, TIMESTAMP_MICROS(%L), %L", position_pad(committed_prefix).digits,
	               task->copy_time, (int64_t) COPY_NO_LEAF);
	g_autofree char *time = sql_format("TIMESTAMP_MICROS(%L)", task->copy_time);
	g_auto(SelectLists) lists = select_lists_create(context);
	g_auto(Buffer) stored = {};
	g_auto(Buffer) copied_cte = {};
	g_auto(Buffer) copied = {};
	g_auto(Buffer) sql = {};

	/* A replica's _exact is compared even for a column whose log has never had an inexact value. */
	for (int i = 0; i < context->column_count; i++)
		context->columns[i].has_inexact_values = true;
	if (!add_stored_rows_query(&stored, context, task, key_table, error))
		return false;
	compaction_add_raw_cte(&copied_cte, context, copied_range);
	add_rows_query(&copied, context, &copied_cte, key_table);
	sql_add_template(&sql, commit_sql, "stored", buffer_text(&stored), "copied", buffer_text(&copied), "has_key",
	                 context->schema->key->len > 0 ? "TRUE" : "FALSE", "log", context->log_sql, "copied_range",
	                 copied_range, "prefix", prefix, "time", time, "replace_row", replace_row, "names",
	                 buffer_text(&lists.names), "copied_values", buffer_text(&lists.copied_values), "key_values",
	                 buffer_text(&lists.key_values), "nulls", buffer_text(&lists.nulls), nullptr);
	return table_context_check_generation(context, "repair", error) &&
	       table_context_run_query(context, "repair", buffer_text(&sql), nullptr, error);
}

static char *
format_count_query(const TableContext *context, const char *range)
{
	return sql_format("SELECT COUNT(DISTINCT l._pos) AS n FROM %s AS l WHERE %s", context->log_sql, range);
}

static bool
commit_to_log(TableContext *context, Task *task, const char *key_table, Error *error)
{
	Position committed_prefix;

	if (!row_replacement_get_prefix(task->copy_prefix, &committed_prefix, error))
		return false;

	g_autofree char *copied_range = row_replacement_format_range(context, task->copy_prefix, task->copy_prefix);
	g_autofree char *committed_range = row_replacement_format_range(context, committed_prefix, committed_prefix);
	g_autofree char *count_copied = format_count_query(context, copied_range);
	g_autofree char *count_committed = format_count_query(context, committed_range);
	g_autoptr(json_object) rows = nullptr;

	if (!check_count(context, count_copied, task->copy_row_count, "copied rows", error) ||
	    !write_differences(context, task, key_table, copied_range, committed_prefix, error) ||
	    !table_context_run_query(context, "repair", count_committed, &rows, error))
		return false;
	task->result.committed_row_count = json_get_integer(json_get_item(rows, 0), "n");
	task->result.needs_rebuild = table_record_is_merged(task->record) && !compares_with_replica(context, task->record);
	return true;
}

bool
subset_copy_commit(TableContext *context, Task *task, Error *error)
{
	const TableRecord *record = task->record;
	bool has_replica = record->mode == MODE_UPSERT || table_record_is_merged(record);
	g_autofree char *key_table = quote_key_table(context, task->keys);
	g_autofree char *count_keys = sql_format("SELECT COUNT(DISTINCT d.k) AS n FROM %s AS d", key_table);

	if ((has_replica && !replica_inspect(context, error)) ||
	    !check_count(context, count_keys, task->keys->digests->len, "keys to replace", error))
		return false;
	if (record->mode == MODE_UPSERT)
		return delete_older_upserts(context, task, key_table, error);
	return (!has_replica || !task->keys->has_foreign_rows || row_replacement_delete_foreign_rows(context, error)) &&
	       commit_to_log(context, task, key_table, error);
}
