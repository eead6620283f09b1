#include "destination/erase_gaps.h"

#include "destination/sql.h"

static const char later_copies_sql[] = {
#embed "bigquery/later_copies.sql" suffix(, )
    0};
static const char moved_values_sql[] = {
#embed "bigquery/moved_values.sql" suffix(, )
    0};
static const char unlogged_key_change_sql[] = {
#embed "bigquery/unlogged_key_change.sql" suffix(, )
    0};

typedef struct GapCheck
{
	TableContext *context;
	const GPtrArray *targets;
	const GPtrArray *ranges;
	const char *is_erased; /* a condition on t */
	const char *log_rows;  /* the query of every log's metadata columns */
	EraseReport *report;
} GapCheck;

/* Looks for a lost key in the first copy from the first log row that meets condition. */
static bool
check_missing_keys(const GapCheck *check, const char *condition, Error *error)
{
	g_autoptr(json_object) rows = nullptr;
	g_auto(Buffer) sql = {};

	sql_add_template(&sql, unlogged_key_change_sql, "log_rows", check->log_rows, "range", condition, nullptr);
	if (!table_context_run_query(check->context, "erase", buffer_text(&sql), &rows, error))
		return false;
	JSON_ARRAY_EACH (row, rows)
		erase_report_add_warning(
		    check->report,
		    "its key may have changed while the table was not logged: the copy at _pos %s lacks an "
		    "earlier row that no log shows as deleted. If it had another key, also erase that",
		    json_get_string(row, "prefix"));
	return true;
}

/* A range that starts at an insert or a key change has a known start. */
static bool
check_range_start(const GapCheck *check, const KeyRange *range, Error *error)
{
	g_autofree char *condition =
	    sql_format("_key = %Q AND _pos >= %Q AND _pos < %Q", range->key, range->start, range->end);

	return strlen(range->start) == EPOCH_DIGITS + POS_DIGITS || check_missing_keys(check, condition, error);
}

/* row is one of moved_values.sql. Where values show nothing either way, a lost key is the only evidence. */
static bool
check_copy(const GapCheck *check, json_object *row, Error *error)
{
	const char *prefix = json_get_string(row, "prefix");
	g_autofree char *condition = sql_format("_pos >= %Q", prefix);
	int64_t kept_count = json_get_integer(row, "kept_count");

	/* Unlogged updates move a few values by chance. */
	if (json_get_integer(row, "moved_count") <= kept_count && json_get_integer(row, "erased_moved_count") == 0)
		return kept_count > 0 || check_missing_keys(check, condition, error);
	if (json_get_integer(row, "erased_kept_count") == 0)
		erase_report_add_warning(
		    check->report,
		    "its key may have changed while the table was not logged, as in a rewrite: the copy at "
		    "_pos %s has earlier rows under other keys. If it had another key, delete the rows that "
		    "have that _key and a lower _pos",
		    prefix);
	return true;
}

/* In a gap, a row may take a key that another has had. That leaves no trace in the versions of the key. */
static bool
check_later_copies(const GapCheck *check, Error *error)
{
	g_autofree char *values = erase_targets_format_values(check->targets, "TRUE", nullptr);
	g_autoptr(json_object) copies = nullptr;
	g_autoptr(json_object) rows = nullptr;
	g_auto(Buffer) copies_sql = {};
	g_auto(Buffer) prefixes = {};
	g_auto(Buffer) sql = {};

	sql_add_template(&copies_sql, later_copies_sql, "log_rows", check->log_rows, "is_erased", check->is_erased,
	                 nullptr);
	if (!table_context_run_query(check->context, "erase", buffer_text(&copies_sql), &copies, error))
		return false;
	if (json_get_length(copies) == 0)
		return true;
	JSON_ARRAY_EACH (copy, copies)
		sql_add(&prefixes, copy_index > 0 ? ", %Q" : "%Q", json_get_string(copy, "prefix"));
	sql_add_template(&sql, moved_values_sql, "values", values, "is_erased", check->is_erased, "prefixes",
	                 buffer_text(&prefixes), nullptr);
	if (!table_context_run_query(check->context, "erase", buffer_text(&sql), &rows, error))
		return false;
	JSON_ARRAY_EACH (row, rows)
		if (!check_copy(check, row, error))
			return false;
	return true;
}

static bool
count_target_rows(const EraseTarget *target, const char *condition, int64_t *count, Error *error)
{
	g_autofree char *filtered = sql_format("%s AND %s", target->filter, condition);

	return stored_table_count(target->table, "*", filtered, count, error);
}

/* Whether the target is the log itself, or the replica that is merged from it. */
static bool
follows_log(const EraseTarget *target, const EraseTarget *log)
{
	const ReplicaInfo *replica = target->table->replica;
	const TableRecord *record = log->scope->record;

	return target->scope == log->scope &&
	       (replica == nullptr || (string_equal(replica->dataset, table_record_get_target_dataset(record)) &&
	                               string_equal(replica->name, table_record_get_target_name(record))));
}

/* Retention deletes old key changes from a log, and leaves the former key in the tables that no longer follow it. */
static bool
check_trimmed_log(const GapCheck *check, const EraseTarget *log, Error *error)
{
	const char *trimmed_below = log->scope->record->trimmed_below.digits;
	g_autoptr(GPtrArray) trimmed_ranges = g_ptr_array_new();

	/* Retention rewrites the version that it keeps as an insert, so an insert below its limit proves nothing. */
	ARRAY_EACH (KeyRange, range, check->ranges)
		if (strcmp(range->start, trimmed_below) < 0)
			g_ptr_array_add(trimmed_ranges, range);

	g_autofree char *has_unknown_start = key_ranges_format_condition(trimmed_ranges, "t._key", "t._pos");
	g_autofree char *is_older = sql_format("t._pos < %Q", trimmed_below);
	int64_t untraced_count;

	if (!count_target_rows(log, has_unknown_start, &untraced_count, error))
		return false;
	ARRAY_EACH (const EraseTarget, target, check->targets)
	{
		int64_t erased_count;
		int64_t older_count;

		if (untraced_count == 0 || follows_log(target, log))
			continue;
		if (!count_target_rows(target, check->is_erased, &erased_count, error) ||
		    !count_target_rows(target, is_older, &older_count, error))
			return false;
		if (erased_count == 0 && older_count > 0)
			erase_report_add_warning(check->report,
			                         "%s may hold it under a former key, since retention has removed its earlier "
			                         "changes from %s. If it had another key, also erase that",
			                         target->table->label, log->table->label);
	}
	return true;
}

/* A row that log_restore.c has written has a 45th digit. The key change that ended it may have been lost with the log.
 */
static bool
check_restored_log(const GapCheck *check, const EraseTarget *log, Error *error)
{
	g_autofree char *is_restored = sql_format(
	    "LENGTH(t._pos) > %d AND NOT %s AND SUBSTR(t._pos, 1, %d) NOT IN (SELECT _pos FROM %s)",
	    EPOCH_DIGITS + POS_DIGITS, check->is_erased, EPOCH_DIGITS + POS_DIGITS, log->table->context->replica_sql);
	g_autoptr(GPtrArray) open_ranges = g_ptr_array_new();
	int64_t untraced_count;
	int64_t restored_count = 0;

	ARRAY_EACH (KeyRange, range, check->ranges)
		if (range->start[0] == '\0')
			g_ptr_array_add(open_ranges, range);

	g_autofree char *has_unknown_start = key_ranges_format_condition(open_ranges, "t._key", "t._pos");

	if (!count_target_rows(log, has_unknown_start, &untraced_count, error) ||
	    (untraced_count > 0 && !count_target_rows(log, is_restored, &restored_count, error)))
		return false;
	if (restored_count > 0)
		erase_report_add_warning(check->report,
		                         "it may remain as a deleted row under a former key, since %s has lost earlier "
		                         "changes. If it had another key, also erase that",
		                         log->table->label);
	return true;
}

bool
erase_check_gaps(TableContext *context, const GPtrArray *targets, const GPtrArray *ranges, EraseReport *report,
                 Error *error)
{
	g_autofree char *is_erased = key_ranges_format_condition(ranges, "t._key", "t._pos");
	g_autofree char *log_rows =
	    erase_targets_format_union(targets, "t._pos, t._op, t._key, t._old_key, t._leaf", "TRUE", false);
	GapCheck check = {context, targets, ranges, is_erased, log_rows, report};

	if (log_rows == nullptr)
		return true;
	ARRAY_EACH (const KeyRange, range, ranges)
		if (!check_range_start(&check, range, error))
			return false;
	ARRAY_EACH (const EraseTarget, target, targets)
		if (target->table->replica == nullptr && target->scope->record->trimmed_below.is_set &&
		    !check_trimmed_log(&check, target, error))
			return false;
	ARRAY_EACH (const EraseTarget, target, targets)
		if (target->table->replica == nullptr && target->scope->record->has_soft_deletes &&
		    !check_restored_log(&check, target, error))
			return false;
	return check_later_copies(&check, error);
}
