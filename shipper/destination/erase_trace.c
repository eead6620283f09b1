#include "destination/erase_trace.h"

#include "destination/sql.h"
#include "model/copy_progress.h"

static const char partition_moves_sql[] = {
#embed "bigquery/partition_moves.sql" suffix(, )
    0};
static const char resumed_copies_sql[] = {
#embed "bigquery/resumed_copies.sql" suffix(, )
    0};

/* The interval in which an erased row had one key. Its start is found by reading the logs. */
typedef struct KeyInterval
{
	const char *key;
	const char *end;   /* exclusive */
	bool is_requested; /* key is the one that the user named, where any number of rows may have ended */
} KeyInterval;

/* A delete and the insert into another leaf that follows it in its transaction. The strings belong to the trace. */
typedef struct Move
{
	const EraseTarget *log;
	const char *delete_pos;
	const char *insert_pos;
} Move;

typedef struct Trace
{
	TableContext *context;
	const GPtrArray *targets;
	bool follows_moves;
	json_object *results; /* owns the strings that the other members point to */
	GArray *intervals;    /* of KeyInterval */
	unsigned traced_count;
	GArray *followed_moves; /* of Move */
	GArray *unproved_moves; /* of Move */
	GPtrArray *ranges;      /* of KeyRange */
} Trace;

static void
free_key_range(KeyRange *range)
{
	g_free(range->key);
	g_free(range->start);
	g_free(range->end);
	g_free(range);
}

static Trace
new_trace(TableContext *context, const GPtrArray *targets, bool follows_moves)
{
	return (Trace){context,
	               targets,
	               follows_moves,
	               json_object_new_array(),
	               g_array_new(false, false, sizeof(KeyInterval)),
	               .followed_moves = g_array_new(false, false, sizeof(Move)),
	               .unproved_moves = g_array_new(false, false, sizeof(Move)),
	               .ranges = g_ptr_array_new_with_free_func((GDestroyNotify) free_key_range)};
}

static void
clear_trace(Trace *trace)
{
	json_object_put(trace->results);
	g_array_unref(trace->intervals);
	g_array_unref(trace->followed_moves);
	g_array_unref(trace->unproved_moves);
	g_ptr_array_unref(trace->ranges);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Trace, clear_trace)

static void
add_range(Trace *trace, const char *key, const char *start, const char *end)
{
	g_ptr_array_add(trace->ranges,
	                g_memdup2(&(KeyRange){g_strdup(key), g_strdup(start), g_strdup(end)}, sizeof(KeyRange)));
}

/* The rows belong to the trace. Returns NULL on error. */
static json_object *
fetch_rows(Trace *trace, const char *sql, Error *error)
{
	g_autoptr(json_object) rows = nullptr;

	if (!table_context_run_query(trace->context, "erase", sql, &rows, error))
		return nullptr;
	return json_push(trace->results, g_steal_pointer(&rows) ?: json_object_new_array());
}

/* The distinct rows of erase_targets_format_union, in descending order of the first column. */
static json_object *
search_targets(Trace *trace, const char *columns, const char *condition, bool includes_replicas, Error *error)
{
	g_autofree char *query = erase_targets_format_union(trace->targets, columns, condition, includes_replicas);

	if (query == nullptr)
		return json_push(trace->results, json_object_new_array());

	g_autofree char *sql = sql_format("SELECT DISTINCT * FROM (%s) ORDER BY 1 DESC", query);

	return fetch_rows(trace, sql, error);
}

/* The _key of a row of an inheritance child is the key followed by the child's OID. */
static bool
add_requested_keys(Trace *trace, const char *key, const char *end, Error *error)
{
	g_autofree char *child_key = sql_format("CONCAT(%Q, ',', CAST(t._leaf AS STRING))", key);
	g_autofree char *condition =
	    sql_format("t._leaf != 0 AND (t._key = %s OR STARTS_WITH(t._key, CONCAT(%s, '@')))", child_key, child_key);
	json_object *rows = search_targets(trace, "t._key", condition, true, error);

	g_array_append_vals(trace->intervals, &(KeyInterval){key, end, .is_requested = true}, 1);
	JSON_ARRAY_EACH (row, rows)
		g_array_append_vals(trace->intervals, &(KeyInterval){json_get_string(row, "_key"), end, .is_requested = true},
		                    1);
	return rows != nullptr;
}

/*
 * events are those at which a row gained or lost the interval's key, newest first. Adds the ranges to erase, and the
 * intervals of the row's earlier keys. A row that changed to another key still exists, and is kept.
 */
static void
trace_key_interval(Trace *trace, KeyInterval interval, json_object *events)
{
	g_autofree char *end = g_strdup(interval.end);
	bool is_erased = true;

	JSON_ARRAY_EACH (event, events)
	{
		const char *pos = json_get_string(event, "_pos");
		const char *old_key = json_get_string(event, "_old_key");
		bool is_old_key_delete = !string_equal(json_get_string(event, "_key"), interval.key);
		bool is_end = is_old_key_delete || string_equal(json_get_string(event, "_op"), "delete");

		/* An end belongs to the previous row, so the range starts just above it: a longer string sorts higher. */
		g_autofree char *start = g_strconcat(pos, is_end ? "0" : "", nullptr);

		if (is_erased)
			add_range(trace, interval.key, start, end);
		if (is_erased && !is_end && old_key != nullptr)
			g_array_append_vals(trace->intervals, &(KeyInterval){old_key, pos}, 1);
		if (!interval.is_requested)
			return;
		string_assign(&end, start);
		is_erased = !is_old_key_delete;
	}
	if (is_erased)
		add_range(trace, interval.key, "", end);
}

static bool
trace_key_changes(Trace *trace, Error *error)
{
	for (; trace->traced_count < trace->intervals->len; trace->traced_count++)
	{
		KeyInterval interval = g_array_index(trace->intervals, KeyInterval, trace->traced_count);
		g_autofree char *condition = sql_format("t._pos < %Q AND (t._old_key = %Q OR (t._key = %Q AND (t._op IN "
		                                        "('insert', 'delete') OR t._old_key IS NOT NULL)))",
		                                        interval.end, interval.key, interval.key);
		json_object *events = search_targets(trace, "t._pos, t._op, t._key, t._old_key", condition, false, error);

		if (events == nullptr)
			return false;
		trace_key_interval(trace, interval, events);
	}
	return true;
}

/* The values of the row t outside its key, as one string; NULL if it has none. */
static char *
format_values(const StoredTable *log)
{
	g_auto(Buffer) has_value = {};
	g_auto(Buffer) values = {};

	ARRAY_EACH (const LogColumn, column, log->record->log_columns)
	{
		json_object *field = resource_find_field(log->context->resource, column->name);

		if (field == nullptr || column->is_in_key)
			continue;

		g_autofree char *value = stored_table_format_value_json(field);

		stored_table_add_value_test(&has_value, field);
		buffer_add_text(&has_value, " OR ");
		sql_add(&values, "%s, ',', TO_JSON_STRING(JSON_VALUE(t._exact[%Q])), ',', ", value, column->name);
	}
	return sql_format("IF(%sFALSE, CONCAT(%s''), NULL)", buffer_text(&has_value), buffer_text(&values));
}

/* Whether the inserted row has every value, outside the key, of the deleted row's last version. */
static bool
compare_moved_values(Trace *trace, Move move, const char *old_key, bool *is_equal, Error *error)
{
	const char *log = move.log->table->context->replica_sql;
	g_autofree char *values = format_values(move.log->table);
	g_autofree char *sql = sql_format(
	    "SELECT IF((SELECT %s FROM %s AS t WHERE t._pos = %Q ORDER BY t._op LIMIT 1) = (SELECT %s FROM %s AS t "
	    "WHERE t._key = %Q AND t._pos < %Q ORDER BY t._pos DESC LIMIT 1), 1, 0) AS is_equal",
	    values, log, move.insert_pos, values, log, old_key, move.delete_pos);
	json_object *rows = fetch_rows(trace, sql, error);

	*is_equal = json_get_integer(json_get_item(rows, 0), "is_equal") == 1;
	return rows != nullptr;
}

static void
follow_move(Trace *trace, Move move, const char *old_key)
{
	g_autofree char *above_delete = g_strconcat(move.delete_pos, "0", nullptr);

	add_range(trace, old_key, move.delete_pos, above_delete);
	g_array_append_vals(trace->intervals, &(KeyInterval){old_key, move.delete_pos}, 1);
	g_array_append_val(trace->followed_moves, move);
}

/* A move and an unrelated delete and insert give the same lines, so only the rows' values can tell them apart. */
static bool
trace_moves(Trace *trace, const EraseTarget *log, Error *error)
{
	g_autofree char *is_erased = key_ranges_format_condition(trace->ranges, "t._key", "t._pos");
	g_auto(Buffer) sql = {};

	sql_add_template(&sql, partition_moves_sql, "log", log->table->context->replica_sql, "filter", log->filter,
	                 "is_erased", is_erased, "union_condition",
	                 table_record_is_union(log->scope->record) && log->scope->record->source_schema->is_partitioned
	                     ? " OR _leaf = next_leaf"
	                     : "",
	                 nullptr);

	json_object *rows = fetch_rows(trace, buffer_text(&sql), error);

	JSON_ARRAY_EACH (row, rows)
	{
		Move move = {log, json_get_string(row, "delete_pos"), json_get_string(row, "insert_pos")};
		const char *old_key = json_get_string(row, "old_key");
		bool is_equal = false;

		if (trace->follows_moves && old_key != nullptr && !compare_moved_values(trace, move, old_key, &is_equal, error))
			return false;
		if (is_equal)
			follow_move(trace, move, old_key);
		else
			g_array_append_val(trace->unproved_moves, move);
	}
	return rows != nullptr;
}

/*
 * A later pass of a copy stores a row below the change that gave it its key. Where the key changed rows between the
 * copy's snapshots, later changes supersede the copied version, so it can be deleted whichever row it is of.
 */
static bool
add_resumed_copy_ranges(Trace *trace, const EraseTarget *log, Error *error)
{
	g_autofree char *second_pass = g_strdup_printf("%0*x", COPY_PASS_DIGITS, 1);
	g_autofree char *second_pass_sql = sql_format("%Q", second_pass);
	unsigned range_count = trace->ranges->len;
	g_auto(Buffer) sql = {};

	sql_add_template(&sql, resumed_copies_sql, "log", log->table->context->replica_sql, "second_pass", second_pass_sql,
	                 nullptr);

	json_object *rows = fetch_rows(trace, buffer_text(&sql), error);

	JSON_ARRAY_EACH (row, rows)
	{
		g_autofree char *start = g_strconcat(json_get_string(row, "prefix"), second_pass, nullptr);
		g_autofree char *end = g_strconcat(json_get_string(row, "prefix"), "g", nullptr);

		for (unsigned i = 0; i < range_count; i++)
		{
			const KeyRange *range = trace->ranges->pdata[i];

			if (strcmp(range->start, end) > 0 && strcmp(range->start, json_get_string(row, "end_pos")) < 0)
				add_range(trace, range->key, position_pad(position_parse(start)).digits, end);
		}
	}
	return rows != nullptr;
}

static bool
run_trace(Trace *trace, const char *key, const char *end, Error *error)
{
	if (!add_requested_keys(trace, key, end, error))
		return false;
	while (trace->traced_count < trace->intervals->len)
	{
		if (!trace_key_changes(trace, error))
			return false;
		g_array_set_size(trace->unproved_moves, 0);
		ARRAY_EACH (const EraseTarget, target, trace->targets)
			if (target->table->replica == nullptr && target->table->record->source_schema->is_partitioned &&
			    !trace_moves(trace, target, error))
				return false;
	}
	ARRAY_EACH (const EraseTarget, target, trace->targets)
		if (target->table->replica == nullptr && !add_resumed_copy_ranges(trace, target, error))
			return false;
	return true;
}

/* Equal values prove a move only if they identify the row, so no row outside the ranges may have had them. */
static bool
check_moved_values(Trace *trace, bool *are_unique, Error *error)
{
	g_autofree char *is_erased = key_ranges_format_condition(trace->ranges, "t._key", "t._pos");

	*are_unique = true;
	for (unsigned i = 0; i < trace->followed_moves->len && *are_unique; i++)
	{
		Move move = g_array_index(trace->followed_moves, Move, i);
		StoredTable *log = move.log->table;
		g_autofree char *values = format_values(log);
		g_autofree char *condition = sql_format("NOT %s AND %s IN (SELECT %s FROM %s AS t WHERE t._pos = %Q)",
		                                        is_erased, values, values, log->context->replica_sql, move.insert_pos);
		int64_t other_count;

		if (!stored_table_count(log, "*", condition, &other_count, error))
			return false;
		*are_unique = other_count == 0;
	}
	return true;
}

static bool
fill_report(Trace *trace, EraseReport *report, Error *error)
{
	g_autofree char *is_erased = key_ranges_format_condition(trace->ranges, "t._key", "t._pos");
	g_autofree char *is_insert = sql_format("t._op = 'insert' AND %s", is_erased);
	json_object *rows = search_targets(trace, "SUBSTR(t._pos, 1, 20) AS commit_pos", is_insert, false, error);

	JSON_ARRAY_EACH (row, rows)
		g_ptr_array_add(report->insert_commits, g_strdup(json_get_string(row, "commit_pos")));
	for (unsigned i = 0; i < trace->unproved_moves->len; i++)
	{
		Move move = g_array_index(trace->unproved_moves, Move, i);

		erase_report_add_warning(report,
		                         "it may have moved between partitions: a delete and an insert are adjacent in one "
		                         "transaction, and their values do not prove that they are one row. If they are, also "
		                         "erase the row that this finds: SELECT * FROM %s WHERE _pos IN ('%s', '%s')",
		                         move.log->table->label, move.delete_pos, move.insert_pos);
	}
	return rows != nullptr;
}

GPtrArray *
erase_trace_row(TableContext *context, const GPtrArray *targets, const AdminRequest *request, EraseReport *report,
                Error *error)
{
	Position end = watermark_to_position(request->below);
	g_auto(Trace) with_moves = new_trace(context, targets, true);
	g_auto(Trace) without_moves = new_trace(context, targets, false);
	bool are_moves_proved;

	if (!run_trace(&with_moves, request->key, end.digits, error) ||
	    !check_moved_values(&with_moves, &are_moves_proved, error) ||
	    (!are_moves_proved && !run_trace(&without_moves, request->key, end.digits, error)))
		return nullptr;

	Trace *trace = are_moves_proved ? &with_moves : &without_moves;

	return fill_report(trace, report, error) ? g_ptr_array_ref(trace->ranges) : nullptr;
}

bool
erase_trace_sibling(ChangesDataset *dataset, const TableRecord *record, EraseReport *report, Error *error)
{
	g_autoptr(TableContext) context = table_context_new(dataset, record, nullptr, nullptr);
	g_autoptr(json_object) rows = nullptr;
	g_auto(Buffer) sql = {};

	sql_add(&sql, "SELECT MAX(l._pos) AS pos FROM %s AS l WHERE l._op = 'delete' AND (FALSE", context->log_sql);
	ARRAY_EACH (const char, commit, report->insert_commits)
	{
		g_autofree char *from_commit = table_context_format_log_range(context, position_parse(commit));

		sql_add(&sql, " OR (%s AND l._pos < CONCAT(%Q, 'g'))", from_commit, commit);
	}
	buffer_add_char(&sql, ')');
	if (!table_context_run_query(context, "erase", buffer_text(&sql), &rows, error))
		return error->kind == ERROR_NOT_FOUND;

	const char *pos = json_get_string(json_get_item(rows, 0), "pos");

	if (pos != nullptr)
		erase_report_add_warning(report,
		                         "it may have moved from the partition %s, which has a delete at _pos %s, in the "
		                         "transaction that inserted it. If so, also erase that row",
		                         context->source_name, pos);
	return true;
}
