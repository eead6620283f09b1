#include "destination/log_proof.h"

#include <inttypes.h>

#include "destination/compaction.h"
#include "destination/merge.h"
#include "destination/replica.h"
#include "destination/sql.h"

static const char count_rows_sql[] = {
#embed "bigquery/count_rows.sql" suffix(, )
    0};
static const char count_stored_rows_sql[] = {
#embed "bigquery/count_stored_rows.sql" suffix(, )
    0};
static const char compare_positions_sql[] = {
#embed "bigquery/compare_positions.sql" suffix(, )
    0};

typedef struct MeasuredRows
{
	int64_t row_count;
	int64_t upper_row_count; /* at or above the split */
	int64_t copy_row_count;
	int64_t new_key_count; /* inserts, copied rows and key changes */
	bool has_base_commit;  /* the replace row of the base copy */
} MeasuredRows;

/* Counts the rows in [from, task->counted_below), and tightens the context's log_bounds. */
static bool
measure_rows(TableContext *context, const Task *task, Position from, Watermark split, MeasuredRows *measured,
             Error *error)
{
	g_autofree char *range = table_context_format_log_range(context, from);
	g_autofree char *end = sql_format("%W", task->counted_below);
	g_autofree char *split_sql = sql_format("%W", split);
	g_autofree char *base_commit = sql_format("%Q", position_pad(context->base_copy).digits);
	g_autoptr(json_object) rows = nullptr;
	g_auto(Buffer) sql = {};

	sql_add_template(&sql, count_rows_sql, "log", context->log_sql, "range", range, "end", end, "split", split_sql,
	                 "base_commit", base_commit, nullptr);
	if (!table_context_run_query(context, "count", buffer_text(&sql), &rows, error))
		return false;

	json_object *row = json_get_item(rows, 0);
	LogBounds *bounds = &context->log_bounds;

	*(position_is_below(context->base_copy, from) ? &bounds->unmerged : &bounds->base) =
	    (LogBound){from, json_get_integer(row, "first_partition")};
	*measured = (MeasuredRows){json_get_integer(row, "row_count"), json_get_integer(row, "upper_row_count"),
	                           json_get_integer(row, "copy_row_count"), json_get_integer(row, "new_key_count"),
	                           json_get_integer(row, "base_commit_count") > 0};
	return true;
}

static bool
require_rows(Task *task, int64_t missing_count, const char *description, Error *error)
{
	if (missing_count <= 0)
		return true;
	task->result.is_log_incomplete = true;
	return error_set(error, ERROR_NOT_FOUND, "its log is incomplete: %" PRId64 " of its %s expired or were deleted",
	                 missing_count, description);
}

/* Passes, and leaves *is_compared false, if there is no replica that was built from the base copy. */
static bool
compare_with_replica(TableContext *context, Task *task, bool *is_compared, Error *error)
{
	Watermark merged;

	if (task->record->mode != MODE_MERGE)
		return true;
	if (!replica_inspect(context, error) || !merge_read_watermark(context, &merged, error))
		return error->kind == ERROR_NOT_FOUND;
	if (!watermark_is_below(position_to_watermark(context->base_copy), merged))
		return true;

	TableContext keys_only = table_context_omit_columns(context);
	g_autofree char *high = sql_format("%W", merged);
	g_autoptr(json_object) rows = nullptr;
	g_auto(Buffer) compaction = {};
	g_auto(Buffer) sql = {};

	compaction_add_ctes(&compaction, &keys_only, &(Compaction){COMPACTION_LOG, .high = high});
	sql_add_template(&sql, compare_positions_sql, "compaction", buffer_text(&compaction), "replica",
	                 context->replica_sql, "filter", context->all_partitions_sql, nullptr);
	if (!table_context_run_query(context, "count", buffer_text(&sql), &rows, error))
		return false;

	/* A replica whose partitions expire lacks rows that the log has. */
	json_object *row = json_get_item(rows, 0);
	int64_t log_only_count = context->partitions.expiry_ms > 0 ? 0 : json_get_integer(row, "log_only_count");

	*is_compared = true;
	return require_rows(task, MAX(json_get_integer(row, "replica_only_count"), log_only_count), "merged rows", error);
}

/* Partitions expire in order, so none that is needed has expired while one is as old as the base copy or the log. */
static bool
find_oldest_partition(TableContext *context, bool *is_found, Error *error)
{
	g_autofree char *sql = sql_format("SELECT UNIX_MICROS(MIN(_PARTITIONTIME)) AS first_day, "
	                                  "UNIX_MICROS(MIN(IF(_pos = %Q, _commit_time, NULL))) AS copy_time FROM %s",
	                                  position_pad(context->base_copy).digits, context->log_sql);
	g_autoptr(json_object) log =
	    bigquery_get_table(context->dataset->bq, table_context_get_object_id(context, "log"), error);
	g_autoptr(json_object) rows = nullptr;

	if (log == nullptr || !table_context_run_query(context, "count", sql, &rows, error))
		return false;

	int64_t first_day = json_get_integer(json_get_item(rows, 0), "first_day");
	int64_t copy_time = json_get_integer(json_get_item(rows, 0), "copy_time");

	*is_found =
	    first_day > 0 && first_day <= MAX(copy_time, required_object_get_creation_time(log) * G_TIME_SPAN_MILLISECOND);
	return true;
}

/*
 * Approximate counts come from the record's statistics, which cover the whole log. They can lack the last minute of
 * changes before each restart, which could hide a loss, so the copies and the replica are checked separately. They can
 * also include replays and aborted copies, so a shortfall is accepted if nothing has expired and the log yields the
 * rows that readers already see. Equal positions say nothing about TOAST values or expired partitions of the replica.
 */
static bool
check_approximate_counts(TableContext *context, Task *task, Error *error)
{
	const TableRecord *record = task->record;
	bool has_base_copy = record->base_copy.digits[0] != '\0';
	bool is_compared = false;
	bool is_accepted = false;
	MeasuredRows measured;

	if (!measure_rows(context, task, (Position){}, record->merged, &measured, error) ||
	    !require_rows(task, has_base_copy && !measured.has_base_commit, "replace rows", error) ||
	    !compare_with_replica(context, task, &is_compared, error))
		return false;

	int64_t missing_count =
	    MAX(record->log_counts.total - measured.row_count, record->copied_row_count - measured.copy_row_count);
	bool yields_same_rows = record->mode == MODE_APPEND ||
	                        (is_compared && !record->has_unchanged_toast && context->partitions.expiry_ms == 0);

	if (missing_count > 0 && yields_same_rows && !find_oldest_partition(context, &is_accepted, error))
		return false;
	return is_accepted || require_rows(task, missing_count, "rows", error);
}

/* *measured is valid after a failed proof too. */
static bool
prove_all_rows(TableContext *context, Task *task, Watermark split, MeasuredRows *measured, Error *error)
{
	const LogCounts *expected = &task->record->log_counts;

	if (!measure_rows(context, task, context->base_copy, split, measured, error) ||
	    !(expected->is_exact ? require_rows(task, expected->total - measured->row_count, "rows", error)
	                         : check_approximate_counts(context, task, error)))
		return false;

	/* The count becomes the measured one, since a surplus would hide a later loss. */
	task->result.log_count_changes = (LogCounts){.is_exact = true, .total = measured->row_count - expected->total};
	return true;
}

/* Corrects the counts before rows are removed on purpose. A proof that fails now fails again when it is needed. */
static bool
correct_counts(TableContext *context, Task *task, Watermark split, MeasuredRows *measured, Error *error)
{
	bool is_measured = prove_all_rows(context, task, split, measured, error) || task->result.is_log_incomplete;

	task->result.is_log_incomplete = false;
	return is_measured;
}

bool
log_proof_check_all(TableContext *context, Task *task, Watermark merged, Error *error)
{
	MeasuredRows measured;

	if (!prove_all_rows(context, task, merged, &measured, error))
		return false;
	task->result.remaining_row_count = measured.upper_row_count;
	task->result.new_key_count = measured.new_key_count;
	return true;
}

bool
log_proof_check_unmerged(TableContext *context, Task *task, Watermark merged, Error *error)
{
	const TableRecord *record = task->record;
	MeasuredRows measured;

	if (!measure_rows(context, task, watermark_to_position(record->merged), merged, &measured, error))
		return false;
	task->result.remaining_row_count = measured.upper_row_count;
	task->result.new_key_count = measured.new_key_count;
	task->result.unmerged_row_count = measured.row_count;
	return require_rows(task, record->log_counts.unmerged - measured.row_count, "unmerged rows", error);
}

bool
log_proof_check_periodically(TableContext *context, Task *task, Error *error)
{
	const TableRecord *record = task->record;
	g_autofree char *previous_end = sql_format("%L", record->past_partitions_end);
	g_autoptr(json_object) rows = nullptr;
	g_auto(Buffer) sql = {};

	sql_add_template(&sql, count_stored_rows_sql, "log", context->log_sql, "previous_end", previous_end, nullptr);
	if (!table_context_run_query(context, "count", buffer_text(&sql), &rows, error))
		return false;

	json_object *row = json_get_item(rows, 0);
	int64_t surplus = json_get_integer(row, "row_count") - record->log_counts.total;

	task->result.past_partitions_end = json_get_integer(row, "past_end");
	task->result.past_partitions_row_count = json_get_integer(row, "past_row_count");
	if (surplus >= record->log_surplus &&
	    json_get_integer(row, "previous_row_count") >= record->past_partitions_row_count &&
	    task->scheduled_at <= record->log_proven_at + G_TIME_SPAN_DAY)
	{
		task->result.stored_row_count = json_get_integer(row, "row_count");
		return true;
	}
	if (!log_proof_check_all(context, task, record->merged, error))
		return false;
	task->result.log_surplus = surplus - task->result.log_count_changes.total;
	return true;
}

bool
log_proof_subtract_trim(TableContext *context, Task *task, Watermark below, int64_t retained_row_count, Error *error)
{
	MeasuredRows measured;

	if (!correct_counts(context, task, below, &measured, error))
		return false;
	task->result.log_count_changes.total -= measured.row_count - measured.upper_row_count - retained_row_count;
	return true;
}

bool
log_proof_run_removal(TableContext *context, Task *task, bool (*remove_rows)(TableContext *, Task *, Error *),
                      Error *error)
{
	const TableRecord *record = task->record;
	LogCounts *changes = &task->result.log_count_changes;
	MeasuredRows before;
	MeasuredRows after;

	if (record->mode == MODE_UPSERT || record->target_schema == nullptr)
		return remove_rows(context, task, error);

	/* Approximate counts cannot be proven after a removal. */
	if (!record->log_counts.is_exact)
		correct_counts(context, task, record->merged, &before, &(Error){});
	if (!measure_rows(context, task, context->base_copy, record->merged, &before, error))
		return error->kind == ERROR_NOT_FOUND && remove_rows(context, task, error);

	/* A removal that fails may still have deleted rows. Counts that stay too high cost a copy, and nothing else. */
	bool is_removed = remove_rows(context, task, error);

	if (measure_rows(context, task, context->base_copy, record->merged, &after, &(Error){}))
	{
		changes->total += after.row_count - before.row_count;
		changes->unmerged += after.upper_row_count - before.upper_row_count;
	}
	return is_removed;
}
