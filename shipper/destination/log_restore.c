#include "destination/log_restore.h"

#include <inttypes.h>

#include "common/log.h"
#include "destination/replica.h"
#include "destination/sql.h"
#include "model/record_history.h"
#include "model/required_objects.h"

static const char lost_rows_sql[] = {
#embed "bigquery/lost_rows.sql" suffix(, )
    0};
static const char restore_rows_sql[] = {
#embed "bigquery/restore_rows.sql" suffix(, )
    0};

/* The FROM and WHERE clauses. join follows the replica. */
static char *
format_lost_rows(const TableContext *context, const TableRecord *record, const char *join)
{
	g_autofree char *base_copy = sql_format("%Q", context->base_copy.digits);
	g_autofree char *merged = sql_format("%W", record->merged);
	Buffer sql = {};

	sql_add_template(&sql, lost_rows_sql, "replica", context->replica_sql, "join", join, "log", context->log_sql,
	                 "base_copy", base_copy, "merged", merged, "filter", context->all_partitions_sql, nullptr);
	return buffer_text(&sql);
}

/* An excluded or hashed value must not return to the log. */
static bool
can_restore_column(const TableContext *context, const TableRecord *record, const ContextColumn *column)
{
	json_object *field = resource_find_field(context->resource, column->column->target_name);
	ValueKind kind;
	bool is_array;

	return !table_record_get_log_column(record, column->column)->is_restricted && field != nullptr &&
	       field_get_type(field, &kind, &is_array) && kind == column->replica_kind &&
	       is_array == column->column->is_array;
}

static bool
insert_lost_rows(TableContext *context, const TableRecord *record, Error *error)
{
	g_autofree char *lost_rows =
	    format_lost_rows(context, record, " CROSS JOIN UNNEST([FALSE, TRUE]) AS _wal2bq_is_delete");
	g_auto(Buffer) names = {};
	g_auto(Buffer) values = {};
	g_auto(Buffer) pairs = {};
	g_auto(Buffer) sql = {};

	for (int i = 0; i < context->column_count; i++)
	{
		const Column *column = context->columns[i].column;
		g_autofree char *value = sql_format("t.%N", column->target_name);

		if (!can_restore_column(context, record, &context->columns[i]))
			continue;
		sql_add(&names, ", %N", column->log_name);
		buffer_add_text(&values, ", IF(_wal2bq_is_delete, NULL, ");
		sql_add_cast(&values, value, context->columns[i].replica_kind, column->kind);
		buffer_add_char(&values, ')');
		sql_add(&pairs, "%s%Q, JSON_VALUE(t._exact[%Q])", pairs.len > 0 ? ", " : "", column->log_name, column->name);
	}

	g_autofree char *exact =
	    sql_format("IF(t._exact IS NULL, NULL, JSON_STRIP_NULLS(JSON_OBJECT(%s)))", buffer_text(&pairs));
	bool has_deleted_rows = resource_find_field(context->resource, IS_DELETED_COLUMN) != nullptr;

	sql_add_template(&sql, restore_rows_sql, "log", context->log_sql, "names", buffer_text(&names), "exact", exact,
	                 "values", buffer_text(&values), "lost_rows", lost_rows, "is_deleted",
	                 has_deleted_rows ? "t." IS_DELETED_COLUMN : "FALSE", nullptr);
	return table_context_check_generation(context, "restore the log from", error) &&
	       table_context_run_query(context, "restore", buffer_text(&sql), nullptr, error);
}

static bool
restore_from_replica(TableContext *context, const TableRecord *record, Error *error)
{
	g_autoptr(json_object) rows = nullptr;

	if (!replica_read_resource(context, error))
		return error->kind == ERROR_NOT_FOUND;

	/* replica_schema describes only the table that the last rebuild wrote. */
	if (required_object_get_creation_time(context->resource) != record->replica_created_at)
		return true;
	if (!replica_inspect(context, error))
		return false;

	g_autofree char *lost_rows = format_lost_rows(context, record, "");
	g_autofree char *sql = sql_format("SELECT COUNT(*) AS row_count\n%s", lost_rows);

	if (!table_context_run_query(context, "restore", sql, &rows, error))
		return false;

	int64_t row_count = json_get_integer(json_get_item(rows, 0), "row_count");

	if (row_count == 0)
		return true;
	log_info("%s: restoring %" PRId64 " deleted rows from its replica to its log", context->source_name, row_count);
	return insert_lost_rows(context, record, error);
}

bool
log_restore_lost_rows(TableContext *task_context, const TableRecord *record, Error *error)
{
	const TableSchema *schema = record->replica_schema;

	/* The rows whose _key holds a restricted value are about to be scrubbed. */
	if (!task_context->has_soft_deletes || !table_record_is_merged(record) || schema == nullptr ||
	    schema->key->len == 0 || record_restricts_schema(record, schema, true))
		return true;

	g_autoptr(TableContext) context = table_context_new(task_context->dataset, record, schema, task_context->settings);

	context->journal_version = task_context->journal_version;

	bool is_restored = restore_from_replica(context, record, error);

	task_context->bytes_billed += context->bytes_billed;
	return is_restored;
}
