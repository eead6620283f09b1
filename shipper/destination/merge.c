#include "destination/merge.h"

#include "destination/compaction.h"
#include "destination/replica_partitions.h"
#include "destination/sql.h"
#include "model/freshness.h"
#include "model/required_objects.h"

static const char merge_sql[] = {
#embed "bigquery/merge.sql" suffix(, )
    0};
static const char merge_rows_sql[] = {
#embed "bigquery/merge_rows.sql" suffix(, )
    0};

/* merge.sql's compare-and-swap fails with this message. */
#define WATERMARK_MOVED_MESSAGE "the merged watermark has moved"

/* _key, _pos, _commit_time, _leaf and _exact. */
constexpr int METADATA_COLUMN_COUNT = 5;

/* One script, which moves the merged watermark from compaction.low to compaction.high. */
typedef struct MergePlan
{
	const char *purpose;
	Compaction compaction;     /* yields the new rows; its filter applies to modified_keys too */
	const char *modified_keys; /* a query for the keys whose rows are deleted; NULL if the replica has none */
	const char *temp_tables;   /* statements for truncation to read */
	const char *truncation;    /* a DELETE that precedes the other changes; may be NULL */
	PartitionChanges changes;
	SegmentRange segments; /* for the rows with new keys */
} MergePlan;

bool
merge_read_watermark(TableContext *context, Watermark *merged, Error *error)
{
	TableId id = table_context_get_object_id(context, "mark");
	g_autoptr(json_object) rows = bigquery_list_rows(context->dataset->bq, id, error);

	if (rows == nullptr)
		return false;
	if (json_get_length(rows) != 1)
		return error_set(error, ERROR_NOT_FOUND, "could not read %s: it must hold one row, not %d", id.name,
		                 json_get_length(rows));
	*merged = watermark_parse(json_object_get_string(json_get_item(json_get_item(rows, 0), 0)));
	return true;
}

/* The replica's columns: their names, or their values in a row d of the delta. */
static void
add_column_list(Buffer *out, const TableContext *context, bool as_values)
{
	for (int i = 0; i < context->column_count; i++)
		if (as_values)
			sql_add(out, "d.c%d, ", i);
		else
			sql_add(out, "%N, ", context->columns[i].column->target_name);
	buffer_add_text(out, as_values ? "d._key, d._pos, d._commit_time, d._leaf, d._exact"
	                               : "_key, _pos, _commit_time, _leaf, _exact");
	if (context->has_soft_deletes)
		buffer_add_text(out, as_values ? ", d." IS_DELETED_COLUMN : ", " IS_DELETED_COLUMN);
}

/* Appends an expression for the segment of a row d of the delta, and the joins that it needs. */
static void
add_segment(Buffer *out, Buffer *joins, const TableContext *context, const MergePlan *plan)
{
	SegmentRange segments = plan->segments;
	g_autofree char *new_segment = sql_format(
	    segments.count == 1 ? "%d" : "MOD(%d + LEAST(GREATEST(RANGE_BUCKET(d._pos, q.bounds), 1), %d) - 1, %d)",
	    segments.first, segments.count, SEGMENT_COUNT);

	/* Numbering the rows instead would sort them all on one worker. */
	if (segments.count > 1)
		sql_add(joins, "CROSS JOIN (SELECT APPROX_QUANTILES(_pos, %d) AS bounds FROM delta) AS q\n", segments.count);
	if (plan->modified_keys != nullptr)
		sql_add(joins,
		        "LEFT JOIN (SELECT t._key, MIN(t.%N) AS segment FROM %s AS t WHERE %s AND t._key IN (%s) "
		        "GROUP BY t._key) AS o ON o._key = d._key\n",
		        SEGMENT_COLUMN, context->replica_sql, plan->compaction.filter, plan->modified_keys);
	sql_add(out, plan->modified_keys != nullptr ? ", IFNULL(o.segment, %s) AS %N" : ", %s AS %N", new_segment,
	        SEGMENT_COLUMN);
}

/* A query for the rows to insert within the range at index. */
static char *
format_new_rows(const TableContext *context, const MergePlan *plan, const char *with_delta, const GPtrArray *splits,
                unsigned index)
{
	int column_index = replica_partitions_find_column(context);
	g_autofree char *value = sql_format(column_index >= 0 ? "d.c%d" : "NULL", column_index);
	g_autofree char *range = replica_partitions_format_range(splits, index, value);
	g_auto(Buffer) values = {};
	g_auto(Buffer) joins = {};

	add_column_list(&values, context, true);
	if (context->partitions.has_segments)
		add_segment(&values, &joins, context, plan);
	return sql_format("%sSELECT %s%s\nFROM delta AS d\n%sWHERE %s", with_delta, buffer_text(&values),
	                  plan->modified_keys ? ", CAST(NULL AS STRING) AS _modified_key" : "", buffer_text(&joins), range);
}

/* One statement, which changes the partitions in the range at index. with_delta is empty if delta is a table. */
static void
add_row_changes(Buffer *out, const TableContext *context, const MergePlan *plan, const char *with_delta,
                const GPtrArray *splits, unsigned index)
{
	bool has_segments = context->partitions.has_segments;
	g_autofree char *rows = format_new_rows(context, plan, with_delta, splits, index);
	g_auto(Buffer) names = {};
	g_auto(Buffer) values = {};

	add_column_list(&names, context, false);
	add_column_list(&values, context, true);
	buffer_add_text(&names, has_segments ? ", " SEGMENT_COLUMN : "");
	buffer_add_text(&values, has_segments ? ", d." SEGMENT_COLUMN : "");
	if (plan->modified_keys == nullptr)
	{
		sql_add(out, "INSERT INTO %s (%s)\n%s;\n", context->replica_sql, buffer_text(&names), rows);
		return;
	}

	g_autofree char *old_value = sql_format("t.%N", context->partitions.column ?: "");
	g_autofree char *old_range = replica_partitions_format_range(splits, index, old_value);
	g_autofree char *filter = sql_format("%s AND %s", plan->compaction.filter, old_range);
	g_auto(Buffer) nulls = {};

	for (int i = 0; i < context->column_count + METADATA_COLUMN_COUNT + context->has_soft_deletes + has_segments; i++)
		buffer_add_text(&nulls, "NULL, ");
	sql_add_template(out, merge_rows_sql, "replica", context->replica_sql, "rows", rows, "nulls", buffer_text(&nulls),
	                 "modified_keys", plan->modified_keys, "filter", filter, "names", buffer_text(&names), "values",
	                 buffer_text(&values), nullptr);
}

static void
add_script(Buffer *out, const TableContext *context, const MergePlan *plan, const GPtrArray *splits)
{
	/*
	 * A temporary table adds a statement and a minimum bill. It is needed if the delta's input would change before its
	 * last use, and for a recursive query, which BigQuery allows only at the top level.
	 */
	bool stores_delta = plan->truncation != nullptr || splits->len > 0 || context->has_toast_key_changes;
	g_autofree char *from = sql_format("%Q", plan->compaction.low.digits);
	g_auto(Buffer) delta = {};
	g_auto(Buffer) with_delta = {};
	g_auto(Buffer) temp_tables = {};
	g_auto(Buffer) statements = {};

	compaction_add_query(&delta, context, &plan->compaction, true);
	buffer_add_text(&temp_tables, plan->temp_tables ?: "");
	if (stores_delta)
		sql_add(&temp_tables, "CREATE TEMP TABLE delta AS\n%s;\n", buffer_text(&delta));
	else
		sql_add(&with_delta, "WITH delta AS (\n%s)\n", buffer_text(&delta));
	if (plan->truncation != nullptr)
		replica_partitions_add_statements(&statements, context, splits, plan->truncation);
	for (unsigned i = 0; i <= splits->len; i++)
		add_row_changes(&statements, context, plan, buffer_text(&with_delta), splits, i);
	sql_add_template(out, merge_sql, "temp_tables", buffer_text(&temp_tables), "watermark_table",
	                 context->watermark_sql, "from", from, "to", plan->compaction.high, "moved_message",
	                 WATERMARK_MOVED_MESSAGE, "statements", buffer_text(&statements), nullptr);
}

static bool
run_merge(TableContext *context, const MergePlan *plan, Error *error)
{
	g_autoptr(GPtrArray) splits = replica_partitions_find_splits(context, plan->purpose, &plan->changes, error);
	g_auto(Buffer) sql = {};

	if (splits == nullptr)
		return false;
	add_script(&sql, context, plan, splits);

	Query query = {buffer_text(&sql), plan->purpose, .fetch_statistics = true};
	bool is_merged = table_context_execute(context, &query, error);

	/* Otherwise the freshness, the budget and the backoff would treat such a merge as free. */
	if (query.has_row_policy)
		context->bytes_billed += freshness_get_max_merge_bytes(json_get_integer(context->resource, "numBytes"));
	if (is_merged)
		return true;

	/* Another merge committed first, perhaps an attempt of this one whose reply was lost. A retry rereads the
	 * watermark. */
	if (strstr(error->message, WATERMARK_MOVED_MESSAGE) != nullptr)
		error->kind = ERROR_RETRY;
	return false;
}

bool
merge_changes(TableContext *context, const MergeRange *range, Error *error)
{
	Position low = watermark_to_position(range->from);

	/* With soft deletes, an insert removes the deleted row that has its key. */
	bool has_removals = range->has_changes[CHANGE_REMOVAL] || context->has_soft_deletes;
	bool is_listed = true;
	g_autofree char *from_low = table_context_format_log_range(context, low);
	g_autofree char *high = sql_format("%W", range->to);
	g_autofree char *log_range = sql_format("%s AND l._pos < %s", from_low, high);
	MergePlan plan = {"merge",
	                  {COMPACTION_DELTA, high, .low = low, .skip_replica = !has_removals, .includes_deleted_rows = true,
	                   .has_truncations = range->has_changes[CHANGE_TRUNCATION]}};
	g_auto(Buffer) modified_keys = {};
	g_auto(Buffer) filter = {};

	compaction_add_modified_keys_query(&modified_keys, context, &plan.compaction);
	if (has_removals &&
	    !replica_partitions_add_key_filter(context, log_range, buffer_text(&modified_keys), &filter, &is_listed, error))
		return false;
	if (filter.len > 0)
	{
		plan.compaction.filter = buffer_text(&filter);
		plan.modified_keys = buffer_text(&modified_keys);
	}

	/* No partition holds a modified row. Its update may still need old values, which then come from the log. */
	else if (!context->partitions.requires_filter)
		plan.compaction.filter = "FALSE";
	plan.segments = segment_cursor_advance(&context->segment_cursor, json_get_integer(context->resource, "numRows"),
	                                       range->new_key_count);
	plan.changes = (PartitionChanges){log_range, !is_listed, range->row_count};
	if (!range->has_changes[CHANGE_TRUNCATION])
		return run_merge(context, &plan, error);

	g_autofree char *truncated_leaves =
	    sql_format("CREATE TEMP TABLE truncated_leaves AS\nSELECT DISTINCT l._leaf FROM %s AS l\n"
	               "WHERE %s AND (l._op = 'truncate' OR (l._op = 'replace' AND l._leaf != 0));\n",
	               context->log_sql, log_range);

	/* The rows whose _key is NULL stay: wal2bq did not write them. With soft deletes, the delta has the others again.
	 */
	g_autofree char *truncation =
	    sql_format("DELETE FROM %s AS t WHERE t._key IS NOT NULL AND (t._leaf IN (SELECT _leaf FROM truncated_leaves) "
	               "OR 0 IN (SELECT _leaf FROM truncated_leaves)) AND %s%s",
	               context->replica_sql, context->all_partitions_sql,
	               context->has_soft_deletes ? " AND t." IS_DELETED_COLUMN " IS NOT TRUE" : "");

	plan.temp_tables = truncated_leaves;
	plan.truncation = truncation;
	plan.changes =
	    (PartitionChanges){log_range, true, MAX(range->row_count, json_get_integer(context->resource, "numRows"))};
	return run_merge(context, &plan, error);
}

/* One statement creates the table with its row, so that no race can give it two. */
static bool
ensure_watermark_table(TableContext *context, Watermark *merged, int64_t *created_at, Error *error)
{
	TableId id = table_context_get_object_id(context, "mark");
	g_autoptr(json_object) resource = bigquery_get_table(context->dataset->bq, id, error);

	if (resource == nullptr || !merge_read_watermark(context, merged, error))
	{
		g_autofree char *sql =
		    sql_format("CREATE TABLE IF NOT EXISTS %s AS SELECT %W AS merged", context->watermark_sql, (Watermark){});

		if (error->kind != ERROR_NOT_FOUND ||
		    (resource != nullptr && !bigquery_delete_table(context->dataset->bq, id, error)) ||
		    !table_context_run_query(context, "rebuild", sql, nullptr, error) ||
		    !merge_read_watermark(context, merged, error))
			return false;
		json_object_put(resource);
		resource = bigquery_get_table(context->dataset->bq, id, error);
	}
	*created_at = required_object_get_creation_time(resource);
	return resource != nullptr && changes_dataset_clear_expiry(context->dataset, id, resource, true, error);
}

bool
merge_rebuild(TableContext *context, Watermark to, int64_t new_key_count, int64_t *mark_created_at, Error *error)
{
	Watermark from;

	/*
	 * The order matters. A successor that merged before the watermark was read fails the generation check, and one that
	 * merges after it fails this script's compare-and-swap.
	 */
	if (!ensure_watermark_table(context, &from, mark_created_at, error) ||
	    !table_context_check_generation(context, "rebuild", error))
		return false;

	/* An adopted table keeps the rows whose _key is NULL: wal2bq did not write them. */
	bool keeps_other_rows = context->is_adopted && !context->settings->replace_existing_rows;
	g_autofree char *truncation =
	    sql_format("DELETE FROM %s AS t WHERE %s AND %s", context->replica_sql,
	               keeps_other_rows ? "t._key IS NOT NULL" : "TRUE", context->all_partitions_sql);
	g_autofree char *high = sql_format("%W", to);
	g_autofree char *log_range =
	    table_context_format_log_range(context, context->has_soft_deletes ? (Position){} : context->base_copy);
	MergePlan plan = {"rebuild",
	                  {COMPACTION_LOG, high, .low = watermark_to_position(from), .includes_deleted_rows = true},
	                  .truncation = truncation,
	                  .changes = {log_range, true, INT64_MAX}};

	context->segment_cursor = (SegmentCursor){};
	plan.segments = segment_cursor_advance(&context->segment_cursor, 0, new_key_count);
	return run_merge(context, &plan, error);
}
