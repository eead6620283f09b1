#include "destination/erase.h"

#include "destination/erase_gaps.h"
#include "destination/erase_trace.h"
#include "destination/erase_unproven.h"
#include "destination/journal.h"
#include "destination/log_proof.h"
#include "destination/sql.h"
#include "model/record_history.h"

static const char log_rows_sql[] = {
#embed "bigquery/erase_log_rows.sql" suffix(, )
    0};

typedef struct Erasure
{
	TableContext *context;
	const Task *task;
	GPtrArray *table_lists; /* owns the StoredTables */
	GPtrArray *targets;     /* of EraseTarget */
	Buffer dead_letter_filter;
	EraseReport report;
} Erasure;

typedef struct LogDeletion
{
	Task task;
	const char *condition; /* on t, as is the next */
	const char *partition_filter;
} LogDeletion;

static void
free_target(EraseTarget *target)
{
	g_free(target->filter);
	g_free(target->partition_filter);
	g_free(target);
}

static void
clear_erasure(Erasure *erasure)
{
	g_ptr_array_unref(erasure->targets);
	g_ptr_array_unref(erasure->table_lists);
	buffer_free(&erasure->dead_letter_filter);
	erase_report_clear(&erasure->report);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Erasure, clear_erasure)

/* The condition that the row t is in the scope. */
static char *
format_scope_filter(const EraseScope *scope)
{
	Buffer sql = {};

	sql_add(&sql, scope->end.is_set ? "t._pos < %Q" : "TRUE", scope->end.digits);
	if (scope->leaves != nullptr)
		sql_add(&sql, " AND t._pos >= %Q", scope->record->oids_valid_from.digits);
	OID_SET_EACH (leaf, scope->leaves)
		sql_add(&sql, leaf_index == 0 ? " AND t._leaf IN (%L" : ", %L", (int64_t) leaf);
	buffer_add_text(&sql, scope->leaves != nullptr ? ")" : "");
	return buffer_text(&sql);
}

/* Below this position an equal _key may be another row's; unset if there is none. */
static Position
get_rekeyed_end(const EraseScope *scope, const TableSchema *schema)
{
	return table_schema_keys_match(scope->record->source_schema, schema) ? scope->record->rekeyed_below
	                                                                     : watermark_to_position(WATERMARK_NONE);
}

static bool
check_rekeyed_rows(Erasure *erasure, StoredTable *table, const char *filter, Position rekeyed_end, Error *error)
{
	if (position_is_below(rekeyed_end, table->record->rehashed_below))
		rekeyed_end = table->record->rehashed_below;

	g_autofree char *condition = sql_format("%s AND t._pos < %Q", filter, rekeyed_end.digits);
	int64_t row_count = 0;

	if (rekeyed_end.is_set && !stored_table_count(table, "*", condition, &row_count, error))
		return false;
	if (row_count > 0)
		erase_report_add_warning(&erasure->report,
		                         "%s has rows that cannot be traced, from when the table had another key or hash_key, "
		                         "or an object in its key may have had another name: those WHERE _pos < '%s'",
		                         table->label, rekeyed_end.digits);
	return true;
}

static bool
add_scope(Erasure *erasure, EraseScope *scope, Error *error)
{
	const TableSchema *schema = erasure->task->record->source_schema;
	GPtrArray *tables = stored_table_list(erasure->context, scope->record, error);
	g_autofree char *filter = format_scope_filter(scope);
	Position rekeyed_end = get_rekeyed_end(scope, schema);
	unsigned target_count = erasure->targets->len;
	const char *start = rekeyed_end.digits;

	if (tables == nullptr)
		return false;
	g_ptr_array_add(erasure->table_lists, tables);
	ARRAY_EACH (StoredTable, table, tables)
	{
		int64_t row_count = 1;

		if (scope->leaves != nullptr && !stored_table_count(table, "*", filter, &row_count, error))
			return false;
		if (row_count == 0)
			continue;
		if (!check_rekeyed_rows(erasure, table, filter, rekeyed_end, error))
			return false;
		g_ptr_array_add(erasure->targets,
		                g_memdup2(&(EraseTarget){scope, table, sql_format("%s AND t._pos >= %Q", filter, start)},
		                          sizeof(EraseTarget)));
	}

	g_autofree char *is_own = stored_table_format_dead_letter_filter(erasure->context->dataset, scope->record);

	if (scope->leaves == nullptr || erasure->targets->len > target_count)
		sql_add(&erasure->dead_letter_filter, " OR (%s AND pos >= %Q AND pos < %Q)", is_own, start,
		        scope->end.is_set ? scope->end.digits : "g");
	return true;
}

static char *
format_target_condition(const EraseTarget *target, const GPtrArray *ranges)
{
	g_autofree char *is_erased = key_ranges_format_condition(ranges, "t._key", "t._pos");

	return sql_format("%s AND %s", target->filter, is_erased);
}

/* The FROM and WHERE clauses of the dead letters that hold one of the keys. */
static char *
format_dead_letter_source(Erasure *erasure, const GPtrArray *ranges)
{
	g_autofree char *is_erased = key_ranges_format_condition(ranges, "key", "pos");

	return sql_format("FROM %s WHERE (FALSE%s) AND %s", erasure->context->dataset->dead_letters.sql,
	                  buffer_text(&erasure->dead_letter_filter), is_erased);
}

/* Reads every partition, so that the deletion need not. */
static bool
count_log_versions(EraseTarget *target, const char *condition, json_object *counts, Error *error)
{
	TableContext *context = target->table->context;
	g_autoptr(json_object) rows = nullptr;
	g_auto(Buffer) sql = {};

	sql_add_template(&sql, log_rows_sql, "log", context->replica_sql, "condition", condition, nullptr);
	if (!table_context_run_query(context, "removal", buffer_text(&sql), &rows, error))
		return false;

	json_object *row = json_get_item(rows, 0);

	if (json_get_integer(row, "row_count") > 0)
		json_put_integer(counts, target->table->label, json_get_integer(row, "version_count"));
	g_free(target->partition_filter);
	target->partition_filter = sql_format("(t._PARTITIONTIME BETWEEN TIMESTAMP_MICROS(%L) AND TIMESTAMP_MICROS(%L) OR "
	                                      "t._PARTITIONTIME >= TIMESTAMP_MICROS(%L) OR t._PARTITIONTIME IS NULL)",
	                                      json_get_integer(row, "first_day"), json_get_integer(row, "last_day"),
	                                      json_get_integer(row, "recent_day"));
	return true;
}

/* Gives counts a member for each table that has a row to erase. */
static bool
count_versions(Erasure *erasure, const GPtrArray *ranges, json_object *counts, Error *error)
{
	const ChangesDataset *dataset = erasure->context->dataset;
	g_autofree char *source = format_dead_letter_source(erasure, ranges);
	g_autofree char *sql = sql_format("SELECT COUNT(DISTINCT pos) AS row_count %s", source);
	g_autofree char *label = g_strdup_printf("%s.%s", dataset->config->changes_dataset, dataset->dead_letters.name);
	g_autoptr(json_object) rows = nullptr;

	ARRAY_EACH (EraseTarget, target, erasure->targets)
	{
		StoredTable *table = target->table;
		g_autofree char *condition = format_target_condition(target, ranges);
		int64_t count = 0;

		if (table->replica == nullptr ? !count_log_versions(target, condition, counts, error)
		                              : !stored_table_count(table, "*", condition, &count, error))
			return false;
		if (count > 0)
			json_put_integer(counts, table->label, count);
	}
	if (!table_context_run_query(erasure->context, "erase", sql, &rows, error))
		return false;
	if (json_get_integer(json_get_item(rows, 0), "row_count") > 0)
		json_put_integer(counts, label, json_get_integer(json_get_item(rows, 0), "row_count"));
	return true;
}

/* task is that of a LogDeletion. */
static bool
delete_log_rows(TableContext *context, Task *task, Error *error)
{
	const LogDeletion *deletion = (const LogDeletion *) task;

	/* By _pos, since a replay may have stored a change twice, under two hash keys. */
	g_autofree char *sql = sql_format(
	    "DELETE FROM %s AS t WHERE t._key IS NOT NULL AND %s AND t._pos IN (SELECT t._pos FROM %s AS t WHERE %s)",
	    context->log_sql, deletion->partition_filter, context->log_sql, deletion->condition);

	return table_context_run_query(context, "erase", sql, nullptr, error);
}

/* The newest versions are those that an append in flight is most likely to hold. */
static bool
list_erased_positions(TableContext *context, EraseScope *scope, const char *condition, Error *error)
{
	g_autofree char *sql = sql_format("SELECT DISTINCT t._pos FROM %s AS t WHERE %s ORDER BY 1 DESC LIMIT %d",
	                                  context->log_sql, condition, (int) MAX_ERASED_VERSIONS);
	g_autoptr(json_object) rows = nullptr;

	if (!table_context_run_query(context, "erase", sql, &rows, error))
		return false;
	JSON_ARRAY_EACH (row, rows)
	{
		Position position = position_parse(json_get_string(row, "_pos"));

		g_array_prepend_val(scope->erased_positions, position);
	}
	return true;
}

/* The task's caller keeps the counts of its own log right, and this those of another record's. */
static bool
delete_from_log(Erasure *erasure, const EraseTarget *target, const char *is_erased, Error *error)
{
	EraseScope *scope = target->scope;
	g_autofree char *condition = sql_format("%s AND %s", is_erased, target->partition_filter);
	LogDeletion deletion = {
	    {.record = scope->record, .counted_below = erasure->task->counted_below}, condition, target->partition_filter};
	g_autoptr(TableContext) context = table_context_new(erasure->context->dataset, scope->record, nullptr, nullptr);
	bool is_own = string_equal(context->base_name, erasure->context->base_name);

	/* Only a record's own tasks may turn its approximate counts into exact ones. */
	scope->record->log_counts.is_exact = true;

	bool is_deleted = list_erased_positions(context, scope, condition, error) &&
	                  (is_own ? delete_log_rows(context, &deletion.task, error)
	                          : log_proof_run_removal(context, &deletion.task, delete_log_rows, error));

	scope->count_changes = deletion.task.result.log_count_changes;
	erasure->context->bytes_billed += context->bytes_billed;
	return is_deleted;
}

static bool
delete_from_target(Erasure *erasure, const EraseTarget *target, const GPtrArray *ranges, Error *error)
{
	g_autofree char *condition = format_target_condition(target, ranges);

	if (json_get_member(erasure->report.version_counts, target->table->label) == nullptr)
		return true;
	if (target->table->replica == nullptr)
		return delete_from_log(erasure, target, condition, error);
	return stored_table_delete(target->table, condition, erasure->task->request->below, error);
}

/* The logs come last, since an attempt that follows a failure needs them to trace the row again. */
static bool
delete_versions(Erasure *erasure, const GPtrArray *ranges, Error *error)
{
	g_autofree char *source = format_dead_letter_source(erasure, ranges);
	g_autofree char *sql = sql_format("DELETE %s", source);

	if (!table_context_run_query(erasure->context, "erase", sql, nullptr, error))
		return false;
	ARRAY_EACH (const EraseScope, scope, erasure->task->erase_scopes)
		if (!scope->is_unproven && scope->record->dead_letter_count > 0 &&
		    !journal_clear_superseded_records(erasure->context->dataset, scope->record->base_name,
		                                      &erasure->context->bytes_billed, error))
			return false;
	ARRAY_EACH (const EraseTarget, target, erasure->targets)
		if (target->table->replica != nullptr && !delete_from_target(erasure, target, ranges, error))
			return false;
	ARRAY_EACH (const EraseTarget, target, erasure->targets)
		if (target->table->replica == nullptr && !delete_from_target(erasure, target, ranges, error))
			return false;
	return true;
}

static bool
verify_erasure(Erasure *erasure, const GPtrArray *ranges, Error *error)
{
	g_autoptr(json_object) counts = json_object_new_object();

	if (!count_versions(erasure, ranges, counts, error))
		return false;
	erasure->report.is_verified = json_object_object_length(counts) == 0;
	return erasure->report.is_verified ||
	       error_set(error, ERROR_REPAIR, "could not erase a row of %s: versions remain after the deletion, in %s",
	                 erasure->context->source_name, json_dump(counts));
}

bool
erase_run(TableContext *context, Task *task, Error *error)
{
	const AdminRequest *request = task->request;
	g_auto(Erasure)
	    erasure = {context, task, g_ptr_array_new_with_free_func((GDestroyNotify) g_ptr_array_unref),
	               g_ptr_array_new_with_free_func((GDestroyNotify) free_target), .report = erase_report_new()};
	EraseReport *report = &erasure.report;

	ARRAY_EACH (EraseScope, scope, task->erase_scopes)
		if (!scope->is_unproven && !add_scope(&erasure, scope, error))
			return false;

	g_autoptr(GPtrArray) ranges = erase_trace_row(context, erasure.targets, request, report, error);

	if (ranges == nullptr || !erase_check_gaps(context, erasure.targets, ranges, report, error) ||
	    !erase_check_unproven(context, task, erasure.targets, ranges, report, error) ||
	    !count_versions(&erasure, ranges, report->version_counts, error) ||
	    !erase_report_post(context->dataset, request->id, report, error) || !delete_versions(&erasure, ranges, error) ||
	    !verify_erasure(&erasure, ranges, error))
		return false;
	task->result.erased_version_count = erase_report_get_version_count(report);
	task->result.erase_warning = g_strdup(report->warnings->len > 0 ? report->warnings->pdata[0] : nullptr);
	return erase_report_post(context->dataset, request->id, report, error);
}
