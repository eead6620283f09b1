#include "destination/log_retention.h"

#include "destination/compaction.h"
#include "destination/log_proof.h"
#include "destination/sql.h"

static const char find_expired_sql[] = {
#embed "bigquery/find_expired.sql" suffix(, )
    0};
static const char retained_rows_sql[] = {
#embed "bigquery/retained_rows.sql" suffix(, )
    0};
static const char retained_soft_rows_sql[] = {
#embed "bigquery/retained_soft_rows.sql" suffix(, )
    0};
static const char trim_sql[] = {
#embed "bigquery/trim.sql" suffix(, )
    0};

static char *
format_cutoff(int days)
{
	return sql_format("TIMESTAMP_SUB(CURRENT_TIMESTAMP(), INTERVAL %d DAY)", days);
}

/*
 * A condition on l that holds for every row below the watermark that find_expired has chosen. Its cutoff is a day later
 * than that query's, so a difference between the clocks of two statements cannot exclude a partition.
 */
static char *
format_is_expired(const TableContext *context)
{
	g_autofree char *cutoff = format_cutoff(context->settings->log_retention_days);

	return sql_format("l._PARTITIONTIME < %s", cutoff);
}

static bool
find_expired(TableContext *context, const TableRecord *record, Watermark *below, Error *error)
{
	/* A row's age is known only to the day, so the retention is extended by one. */
	g_autofree char *cutoff = format_cutoff(context->settings->log_retention_days + 1);
	g_autofree char *from = table_context_format_log_range(context, record->trimmed_below);
	g_autofree char *to = sql_format("%W", record->merged);
	g_autoptr(json_object) rows = nullptr;
	g_auto(Buffer) sql = {};

	sql_add_template(&sql, find_expired_sql, "log", context->log_sql, "cutoff", cutoff, "from", from, "to", to,
	                 nullptr);
	if (!table_context_run_query(context, "retention", buffer_text(&sql), &rows, error))
		return false;

	json_object *row = json_get_item(rows, 0);
	Watermark end = watermark_min(record->merged, watermark_parse(json_get_string(row, "first_retained_pos")));

	*below = watermark_is_below(watermark_parse(json_get_string(row, "first_pos")), end) ? end : WATERMARK_NONE;
	return true;
}

static void
add_retained_rows(Buffer *sql, const TableContext *context, const char *high, const char *columns)
{
	g_autofree char *base_copy = sql_format("%Q", context->base_copy.digits);
	g_autofree char *is_expired = format_is_expired(context);
	g_auto(Buffer) compaction = {};

	compaction_add_ctes(
	    &compaction, context,
	    &(Compaction){COMPACTION_PAST, .high = high, .log_filter = is_expired, .includes_deleted_rows = true});
	sql_add_template(sql, context->has_soft_deletes ? retained_soft_rows_sql : retained_rows_sql, "compaction",
	                 buffer_text(&compaction), "columns", columns, "base_copy", base_copy, "is_partitioned",
	                 context->schema->is_partitioned ? "TRUE" : "FALSE", nullptr);
}

bool
log_retention_plan_trim(TableContext *context, Task *task, Error *error)
{
	Watermark *below = &task->result.trim_below;

	if (!find_expired(context, task->record, below, error))
		return false;
	if (watermark_is_none(*below))
		return true;

	TableContext keys_only = table_context_omit_columns(context);
	g_autofree char *high = sql_format("%W", *below);
	g_autofree char *count = sql_format("COUNTIF(k._pos >= %Q) AS row_count", context->base_copy.digits);
	g_autoptr(json_object) rows = nullptr;
	g_auto(Buffer) sql = {};

	add_retained_rows(&sql, &keys_only, high, count);
	return table_context_run_query(context, "retention", buffer_text(&sql), &rows, error) &&
	       log_proof_subtract_trim(context, task, *below, json_get_integer(json_get_item(rows, 0), "row_count"), error);
}

/* Selects each value that an update may have omitted, and assigns it to the log's row. */
static void
add_toast_values(const TableContext *context, Buffer *values, Buffer *assignments)
{
	bool has_inexact_toast = false;

	for (int i = 0; i < context->column_count; i++)
	{
		const char *name = context->columns[i].column->log_name;
		bool is_converted = context->columns[i].retyped.value_sql != nullptr && !context->columns[i].column->is_array;

		if (!context->columns[i].has_unchanged_toast && !is_converted)
			continue;
		has_inexact_toast |= context->columns[i].has_inexact_values;
		buffer_add_text(values, ", ");
		compaction_add_value(values, context, i);
		sql_add(values, " AS c%d", i);

		/* A MERGE that scans a column requires Fine-Grained Reader on it, so it fails if k.c may be masked. */
		if (is_converted)
			sql_add(assignments, ", l.%N = IFNULL(l.%N, k.c%d)", name, name, i);
		else
			sql_add(assignments, ", l.%N = IF(%Q IN UNNEST(l._unchanged), k.c%d, l.%N)", name, name, i, name);
	}
	if (!has_inexact_toast)
		return;
	buffer_add_text(values, ", ");
	compaction_add_exact_object(values, context, true);
	buffer_add_text(values, " AS _exact");
	buffer_add_text(assignments, ", _exact = k._exact");
}

bool
log_retention_trim(TableContext *context, Watermark below, Error *error)
{
	bool is_soft = context->has_soft_deletes;
	g_autofree char *high = sql_format("%W", below);
	g_autofree char *is_expired = format_is_expired(context);
	g_auto(Buffer) columns = {};
	g_auto(Buffer) assignments = {};
	g_auto(Buffer) retained_rows = {};
	g_auto(Buffer) sql = {};

	buffer_add_text(&columns, is_soft ? "k._pos, k._leaf, e._pos IS NOT NULL AS is_last" : "k._pos, k._leaf");
	add_toast_values(context, &columns, &assignments);
	add_retained_rows(&retained_rows, context, high, buffer_text(&columns));
	sql_add_template(&sql, trim_sql, "retained_rows", buffer_text(&retained_rows), "log", context->log_sql, "below",
	                 high, "is_expired", is_expired, "assignments", buffer_text(&assignments), "is_rewritten",
	                 is_soft ? "l._op = 'update' AND k.is_last" : "l._op = 'update'", "insert_assignments",
	                 is_soft ? "" : "_op = 'insert', _old_key = NULL, ", nullptr);
	return table_context_run_query(context, "retention", buffer_text(&sql), nullptr, error);
}
