#include "destination/compaction.h"

#include "destination/sql.h"
#include "model/copy_progress.h"

static const char tail_sql[] = {
#embed "bigquery/tail.sql" suffix(, )
    0};
static const char replica_rows_sql[] = {
#embed "bigquery/replica_rows.sql" suffix(, )
    0};
static const char modified_keys_sql[] = {
#embed "bigquery/modified_keys.sql" suffix(, )
    0};
static const char key_intervals_sql[] = {
#embed "bigquery/key_intervals.sql" suffix(, )
    0};
static const char chains_sql[] = {
#embed "bigquery/chains.sql" suffix(, )
    0};
static const char resolve_toast_sql[] = {
#embed "bigquery/resolve_toast.sql" suffix(, )
    0};
static const char is_truncated_sql[] = {
#embed "bigquery/is_truncated.sql" suffix(, )
    0};
static const char truncations_sql[] = {
#embed "bigquery/truncations.sql" suffix(, )
    0};
static const char latest_sql[] = {
#embed "bigquery/latest.sql" suffix(, )
    0};
static const char latest_multiset_sql[] = {
#embed "bigquery/latest_multiset.sql" suffix(, )
    0};
static const char latest_soft_sql[] = {
#embed "bigquery/latest_soft.sql" suffix(, )
    0};
static const char history_sql[] = {
#embed "bigquery/history.sql" suffix(, )
    0};

void
compaction_add_all_partitions_filter(Buffer *out, const TableContext *context)
{
	buffer_add_text(out, context->all_partitions_sql);
}

/*
 * A column with unchanged TOAST values is one struct, so that its exact text is resolved with its value. The struct is
 * NULL where the condition is_unchanged holds; that argument is NULL if it never does.
 */
static void
add_column(Buffer *out, const TableContext *context, int index, const char *value, const char *exact,
           const char *is_unchanged)
{
	const ContextColumn *column = &context->columns[index];
	g_autofree char *fields = sql_format(column->has_inexact_values ? "%s AS v, %s AS x" : "%s AS v", value, exact);

	if (!column->has_unchanged_toast)
		sql_add(out, column->has_inexact_values ? ",\n%s AS c%d, %s AS x%d" : ",\n%s AS c%d", value, index, exact,
		        index);
	else if (is_unchanged != nullptr)
		sql_add(out, ",\nIF(%s, NULL, STRUCT(%s)) AS c%d", is_unchanged, fields, index);
	else
		sql_add(out, ",\nSTRUCT(%s) AS c%d", fields, index);
}

void
compaction_add_value(Buffer *out, const TableContext *context, int index)
{
	sql_add(out, context->columns[index].has_unchanged_toast ? "e.c%d.v" : "e.c%d", index);
}

void
compaction_add_exact(Buffer *out, const TableContext *context, int index)
{
	const ContextColumn *column = &context->columns[index];

	if (column->has_inexact_values)
		sql_add(out, column->has_unchanged_toast ? "e.c%d.x" : "e.x%d", index);
	else
		buffer_add_text(out, "CAST(NULL AS STRING)");
}

void
compaction_add_exact_object(Buffer *out, const TableContext *context, bool for_log)
{
	g_auto(Buffer) values = {};
	g_auto(Buffer) pairs = {};

	for (int i = 0; i < context->column_count; i++)
	{
		if (!context->columns[i].has_inexact_values)
			continue;
		compaction_add_exact(&values, context, i);
		buffer_add_text(&values, ", ");
		sql_add(&pairs, "%s%Q, ", pairs.len ? ", " : "",
		        for_log ? context->columns[i].column->log_name : context->columns[i].column->name);
		compaction_add_exact(&pairs, context, i);
	}
	if (pairs.len == 0)
		buffer_add_text(out, "CAST(NULL AS JSON)");
	else
		sql_add(out, "IF(COALESCE(%sNULL) IS NULL, NULL, JSON_STRIP_NULLS(JSON_OBJECT(%s)))", buffer_text(&values),
		        buffer_text(&pairs));
}

static void
add_log_column(Buffer *out, const TableContext *context, int index)
{
	const Column *column = context->columns[index].column;
	const RetypedColumn *retyped = &context->columns[index].retyped;
	const Position *added_at = &column->added_at;
	g_autofree char *is_unchanged = sql_format("%Q IN UNNEST(l._unchanged)", column->log_name);
	g_auto(Buffer) value = {};
	g_auto(Buffer) exact = {};

	if (retyped->value_sql != nullptr)
	{
		add_column(out, context, index, retyped->value_sql, retyped->exact_sql, retyped->is_unchanged_sql);
		return;
	}
	if (added_at->is_set)
	{
		sql_add(&value, "IF(l._pos < %Q, ", added_at->digits);
		sql_add_value(&value, column->kind, column->is_array, column->missing_value);
		buffer_add_text(&value, ", ");
		sql_add(&exact, column->missing_value_exact ? "IF(l._pos < %Q, %Q, " : "IF(l._pos < %Q, NULL, ",
		        added_at->digits, column->missing_value_exact);
	}
	sql_add(&value, "l.%N%s", column->log_name, added_at->is_set ? ")" : "");
	sql_add(&exact, "JSON_VALUE(l._exact[%Q])%s", column->log_name, added_at->is_set ? ")" : "");
	add_column(out, context, index, buffer_text(&value), buffer_text(&exact), is_unchanged);
}

static void
add_replica_column(Buffer *out, const TableContext *context, int index)
{
	const Column *column = context->columns[index].column;
	g_autofree char *reference = sql_format("t.%N", column->target_name);
	g_autofree char *exact = sql_format("JSON_VALUE(t._exact[%Q])", column->name);
	g_auto(Buffer) value = {};

	sql_add_cast(&value, reference, context->columns[index].replica_kind, column->kind);
	add_column(out, context, index, buffer_text(&value), exact, nullptr);
}

static bool
keeps_deleted_rows(const TableContext *context, const Compaction *compaction)
{
	return context->has_soft_deletes && compaction->includes_deleted_rows;
}

/* The part of the range that is made of literals, and so prunes. */
static char *
format_constant_range(const TableContext *context, const Compaction *compaction)
{
	g_autofree char *from_low = table_context_format_log_range(context, compaction->low);
	g_autofree char *bounded =
	    sql_format(compaction->log_filter ? "%s AND %s" : "%s", from_low, compaction->log_filter);

	return sql_format(compaction->is_high_subquery ? "%s" : "%s AND l._pos < %s", bounded, compaction->high);
}

/* The constant range, from the exact lower bound. */
static char *
format_range_from_low(const TableContext *context, const Compaction *compaction)
{
	g_autofree char *range = format_constant_range(context, compaction);

	return sql_format(compaction->low_subquery ? "%s AND l._pos >= %s" : "%s", range, compaction->low_subquery);
}

static char *
format_is_truncated(const char *alias)
{
	Buffer sql = {};

	sql_add_template(&sql, is_truncated_sql, "row", alias, nullptr);
	return buffer_text(&sql);
}

/*
 * The only valid copy of the whole table is base_copy; a later one applies by replacing it. comparison, which is "=" or
 * "<=", can admit the earlier ones too. NULL admits every copy. base_rows, which may be NULL, is a query for
 * rows of the replica that are compacted with the log's.
 */
static void
add_tail(Buffer *out, const TableContext *context, const Compaction *bounds, const char *comparison,
         const char *base_rows)
{
	g_autofree char *copy_filter =
	    comparison == nullptr
	        ? g_strdup("TRUE")
	        : sql_format("IF(_leaf = 0, SUBSTR(_pos, 1, 28) %s %Q, _leaf != %L OR SUBSTR(_pos, 1, 20) <= %W)",
	                     comparison, context->base_copy.digits, (int64_t) BASE_COPY_NO_LEAF, context->base_watermark);
	g_autofree char *constant_range = format_constant_range(context, bounds);
	g_autofree char *range = format_range_from_low(context, bounds);
	g_autofree char *is_truncated = format_is_truncated("l");
	g_autofree char *base_union = base_rows != nullptr ? sql_format("\nUNION ALL\n%s", base_rows) : g_strdup("");
	g_auto(Buffer) columns = {};

	static_assert(EPOCH_DIGITS + COPY_DIGITS == 28, "the SQL templates assume this length of a copy's prefix");
	for (int i = 0; i < context->column_count; i++)
		add_log_column(&columns, context, i);
	buffer_add_text(out, context->has_toast_key_changes ? "WITH RECURSIVE\n" : "WITH\n");
	sql_add_template(out, tail_sql, "log", context->log_sql, "constant_range", constant_range, "range", range, "high",
	                 bounds->high, "is_truncated", is_truncated, "columns", buffer_text(&columns),
	                 "has_unchanged_toast",
	                 context->has_toast_key_changes ? "IFNULL(ARRAY_LENGTH(l._unchanged), 0) > 0" : "FALSE",
	                 "copy_filter", copy_filter, "base_rows", base_union, "is_base",
	                 keeps_deleted_rows(context, bounds) ? "l._op IN ('base', 'deleted')" : "l._op = 'base'", nullptr);
}

static void
add_modified_keys(Buffer *out, const TableContext *context, const Compaction *compaction, const char *range)
{
	g_auto(Buffer) is_modification = {};

	/* A merge reads the keys in several statements, and the rows of an aborted copy may arrive between them. */
	if (!keeps_deleted_rows(context, compaction))
		buffer_add_text(&is_modification, "l._op IN ('update', 'delete', 'refused')");
	else if (compaction->kind != COMPACTION_DELTA)
		buffer_add_text(&is_modification, "l._key IS NOT NULL");
	else
		sql_add(&is_modification,
		        "l._key IS NOT NULL AND (l._op != 'copy' OR SUBSTR(l._pos, 1, 28) IN "
		        "(SELECT SUBSTR(l._pos, 1, 28) FROM %s AS l WHERE %s AND l._op = 'replace'))",
		        context->log_sql, range);
	sql_add_template(out, modified_keys_sql, "log", context->log_sql, "range", range, "is_modification",
	                 buffer_text(&is_modification), nullptr);
}

void
compaction_add_modified_keys_query(Buffer *out, const TableContext *context, const Compaction *compaction)
{
	g_autofree char *from_low = format_range_from_low(context, compaction);
	g_autofree char *range =
	    sql_format(compaction->is_high_subquery ? "%s AND l._pos < %s" : "%s", from_low, compaction->high);

	add_modified_keys(out, context, compaction, range);
}

/*
 * A candidate is a row whose key the constant range modifies. That set includes the modified rows, and takes one table
 * scan to find. With no key, or with deleted rows, all candidates are compacted, and ROWS_UNMODIFIED is their
 * complement.
 */
typedef enum ReplicaRows
{
	ROWS_UNMODIFIED,
	ROWS_TO_COMPACT, /* the candidates, for tail.sql to apply truncations to */
	ROWS_FOR_TOAST   /* the candidates, marked as truncated: they supply values, and are never a result */
} ReplicaRows;

static void
add_replica_rows_query(Buffer *out, const TableContext *context, const Compaction *compaction, ReplicaRows rows)
{
	bool is_unmodified = rows == ROWS_UNMODIFIED;
	bool has_deleted_rows = keeps_deleted_rows(context, compaction);
	const char *partitions = is_unmodified && compaction->kind == COMPACTION_DELTA ? nullptr : compaction->filter;
	g_autofree char *filter =
	    sql_format(context->has_soft_deletes && !has_deleted_rows ? "%s AND t." IS_DELETED_COLUMN " IS NOT TRUE" : "%s",
	               partitions ?: context->all_partitions_sql);
	g_autofree char *is_truncated =
	    is_unmodified ? format_is_truncated("t") : g_strdup(rows == ROWS_FOR_TOAST ? "TRUE" : "FALSE");
	g_autofree char *constant_range = format_constant_range(context, compaction);
	g_auto(Buffer) columns = {};
	g_auto(Buffer) modified_keys = {};

	for (int i = 0; i < context->column_count; i++)
		add_replica_column(&columns, context, i);
	if (is_unmodified && context->schema->key->len > 0 && !has_deleted_rows)
		compaction_add_modified_keys_query(&modified_keys, context, compaction);
	else
		add_modified_keys(&modified_keys, context, compaction, constant_range);
	sql_add_template(out, replica_rows_sql, "replica", context->replica_sql, "is_truncated", is_truncated, "bounds",
	                 is_unmodified ? " CROSS JOIN bounds AS b" : "", "columns", buffer_text(&columns), "filter", filter,
	                 "operation", has_deleted_rows ? "IF(t." IS_DELETED_COLUMN ", 'deleted', 'base')" : "'base'",
	                 "operator", is_unmodified ? "NOT IN" : "IN", "modified_keys", buffer_text(&modified_keys),
	                 nullptr);
}

static void
add_chains(Buffer *out, const char *events)
{
	g_auto(Buffer) log_intervals = {};
	g_auto(Buffer) intervals = {};

	sql_add_template(&log_intervals, key_intervals_sql, "from", "log_events", nullptr);
	sql_add_template(&intervals, key_intervals_sql, "from", events, nullptr);
	sql_add_template(out, chains_sql, "log_intervals", buffer_text(&log_intervals), "intervals",
	                 buffer_text(&intervals), nullptr);
}

/* Returns the name of the CTE in which each of the events has all its values. */
static const char *
add_resolved_events(Buffer *out, const TableContext *context, const char *events)
{
	bool has_chains = context->has_toast_key_changes;
	g_auto(Buffer) columns = {};

	if (!context->has_unchanged_toast)
		return events;
	if (has_chains)
		add_chains(out, events);
	for (int i = 0; i < context->column_count; i++)
		if (context->columns[i].has_unchanged_toast)
			sql_add(&columns, ", LAST_VALUE(c%d IGNORE NULLS) OVER w AS c%d", i, i);
		else
			sql_add(&columns, context->columns[i].has_inexact_values ? ", c%d, x%d" : ", c%d", i, i);
	sql_add_template(out, resolve_toast_sql, "columns", buffer_text(&columns), "from",
	                 has_chains ? "traced_events" : events, "row_id", has_chains ? "_row" : "_key", nullptr);
	return "resolved_events";
}

/*
 * A row whose partition has expired is no longer in the replica, so its unchanged TOAST values come from the log.
 * A table with no key sends every value, though its log column may have omitted some under an earlier key.
 */
bool
compaction_resolves_toast_from_log(const TableContext *context)
{
	return context->has_unchanged_toast && context->partitions.expiry_ms > 0 && context->schema->key->len > 0;
}

bool
compaction_check_log(const TableContext *context, Error *error)
{
	if (!context->has_trimmed_toast || !compaction_resolves_toast_from_log(context))
		return true;
	error_set(error, ERROR_NOT_FOUND,
	          "its partitions expire and its log is incomplete, so a copy must supply the unchanged TOAST values "
	          "that updates omit");
	return error_set_hint(error, "To avoid such copies, set REPLICA IDENTITY FULL, or remove the expiry.");
}

/* A deleted row may be older than the base copy, so without the replica its version is searched in the whole log. */
static void
add_ctes_with_deleted_rows(Buffer *out, const TableContext *context, const Compaction *compaction)
{
	Compaction from_start = {.high = compaction->high,
	                         .is_high_subquery = compaction->is_high_subquery,
	                         .log_filter = compaction->log_filter};
	g_auto(Buffer) candidates = {};
	g_auto(Buffer) unmodified = {};

	if (compaction->kind == COMPACTION_LOG || compaction->kind == COMPACTION_PAST)
		add_tail(out, context, &from_start, "<=", nullptr);
	else
	{
		add_replica_rows_query(&candidates, context, compaction, ROWS_TO_COMPACT);
		add_tail(out, context, compaction, "=", buffer_text(&candidates));
	}
	if (compaction->kind == COMPACTION_PAST)
		sql_add_template(out, truncations_sql, "high", compaction->high, nullptr);
	if (compaction->kind == COMPACTION_REPLICA || compaction->has_truncations)
	{
		buffer_add_text(&unmodified, "\nUNION ALL SELECT *, NULL, NULL FROM (\n");
		add_replica_rows_query(&unmodified, context, compaction, ROWS_UNMODIFIED);
		buffer_add_text(&unmodified, compaction->has_truncations ? ") WHERE _is_truncated AND _op = 'base'" : ")");
	}

	const char *events = add_resolved_events(out, context, "log_events");

	sql_add_template(out, latest_soft_sql, "from", events, "unmodified_rows", buffer_text(&unmodified), nullptr);
}

static void
add_ctes_for_live_rows(Buffer *out, const TableContext *context, const Compaction *compaction)
{
	bool has_key = context->schema->key->len > 0;
	bool is_past = compaction->kind == COMPACTION_PAST;
	bool is_incremental = compaction->kind != COMPACTION_LOG && !is_past;
	bool includes_unmodified = compaction->kind == COMPACTION_REPLICA;

	/* The earlier versions of modified rows supply unchanged TOAST values, and a multiset's duplicates. */
	bool needs_old_rows = is_incremental && !compaction->skip_replica && (context->has_unchanged_toast || !has_key);
	bool old_rows_from_log = needs_old_rows && compaction_resolves_toast_from_log(context);
	bool old_rows_from_replica = needs_old_rows && !old_rows_from_log;
	bool has_toast_rows = old_rows_from_replica && has_key;

	g_autofree char *low = sql_format("%Q", compaction->low.digits);
	g_autofree char *is_unmerged =
	    sql_format(old_rows_from_log ? "_pos >= %s" : "TRUE", compaction->low_subquery ?: low);
	Compaction from_start = {.high = compaction->high,
	                         .is_high_subquery = compaction->is_high_subquery,
	                         .log_filter = compaction->log_filter,
	                         .low = is_past ? (Position){} : context->base_copy};
	g_auto(Buffer) old_rows = {};

	if (old_rows_from_replica)
		add_replica_rows_query(&old_rows, context, compaction, has_key ? ROWS_FOR_TOAST : ROWS_TO_COMPACT);
	add_tail(out, context, is_incremental && !old_rows_from_log ? compaction : &from_start, is_past ? "<=" : "=",
	         old_rows_from_replica && !has_key ? buffer_text(&old_rows) : nullptr);
	if (is_past)
		sql_add_template(out, truncations_sql, "high", compaction->high, nullptr);
	if (has_toast_rows)
		sql_add(out, ", events AS (SELECT * FROM log_events UNION ALL\n%s)\n", buffer_text(&old_rows));

	const char *events = add_resolved_events(out, context, has_toast_rows ? "events" : "log_events");

	sql_add_template(out, has_key ? latest_sql : latest_multiset_sql, "from", events, "is_unmerged", is_unmerged,
	                 nullptr);
	buffer_add_text(out, ", result AS (SELECT * FROM latest");
	if (includes_unmodified)
	{
		buffer_add_text(out, " UNION ALL SELECT * FROM (\n");
		add_replica_rows_query(out, context, compaction, ROWS_UNMODIFIED);
		buffer_add_text(out, ") WHERE NOT _is_truncated");
	}
	buffer_add_text(out, ")\n");
}

void
compaction_add_ctes(Buffer *out, const TableContext *context, const Compaction *compaction)
{
	if (keeps_deleted_rows(context, compaction))
		add_ctes_with_deleted_rows(out, context, compaction);
	else
		add_ctes_for_live_rows(out, context, compaction);
}

void
compaction_add_raw_cte(Buffer *out, const TableContext *context, const char *condition)
{
	buffer_add_text(out, "WITH result AS (SELECT l._pos, l._key, l._leaf");
	for (int i = 0; i < context->column_count; i++)
		add_log_column(out, context, i);
	sql_add(out, "\nFROM %s AS l WHERE %s QUALIFY ROW_NUMBER() OVER (PARTITION BY l._pos ORDER BY l._leaf) = 1)\n",
	        context->log_sql, condition);
}

/* Each is followed by a comma. for_replica is as for compaction_add_query. */
static void
add_values(Buffer *out, const TableContext *context, bool for_replica)
{
	for (int i = 0; i < context->column_count; i++)
	{
		const Column *column = context->columns[i].column;
		g_auto(Buffer) value = {};

		compaction_add_value(&value, context, i);
		sql_add_cast(out, buffer_text(&value), column->kind,
		             for_replica ? context->columns[i].replica_kind : column->kind);
		if (for_replica)
			sql_add(out, " AS c%d, ", i);
		else
			sql_add(out, " AS %N, ", column->target_name);
	}
}

void
compaction_add_query(Buffer *out, const TableContext *context, const Compaction *compaction, bool for_replica)
{
	compaction_add_ctes(out, context, compaction);
	buffer_add_text(out, "SELECT ");
	add_values(out, context, for_replica);
	buffer_add_text(out, "e._key, e._pos, e._commit_time, e._leaf, ");
	compaction_add_exact_object(out, context, false);
	sql_add(out, " AS _exact%s\nFROM result AS e",
	        keeps_deleted_rows(context, compaction) ? ", e._op = 'deleted' AS " IS_DELETED_COLUMN : "");
}

void
compaction_add_history_query(Buffer *out, const TableContext *context, const char *high)
{
	/* Without a key, an update that leaves _key as it was changes nothing. */
	const char *multiset_filter = "e._op != 'refused' AND (e._op != 'update' OR e._old_key IS NOT NULL)";
	const char *multiset_index = "ROW_NUMBER() OVER (PARTITION BY _key, _truncation_pos, _is_end ORDER BY _pos)";
	bool has_key = context->schema->key->len > 0;
	g_auto(Buffer) columns = {};
	g_auto(Buffer) exact = {};
	g_auto(Buffer) resolved = {};

	for (int i = 0; i < context->column_count; i++)
		if (context->columns[i].has_unchanged_toast)
			sql_add(&resolved, "%sv.c%d AS c%d", resolved.len > 0 ? ", " : " REPLACE (", i, i);
	buffer_add_text(&resolved, resolved.len > 0 ? ")" : "");
	add_values(&columns, context, false);
	compaction_add_exact_object(&exact, context, false);
	add_tail(out, context, &(Compaction){.high = high, .is_high_subquery = true}, nullptr, nullptr);
	sql_add_template(out, truncations_sql, "high", high, nullptr);

	const char *events = add_resolved_events(out, context, "log_events");

	sql_add_template(out, history_sql, "from", events, "columns", buffer_text(&columns), "exact", buffer_text(&exact),
	                 "event_filter", has_key ? "TRUE" : multiset_filter, "duplicate_index",
	                 has_key ? "0" : multiset_index, "resolved_columns", buffer_text(&resolved), nullptr);
}

void
compaction_add_chain_length_query(Buffer *out, const TableContext *context, Watermark high)
{
	TableContext keys_only = table_context_omit_columns(context);
	g_autofree char *high_sql = sql_format("%W", high);

	keys_only.has_toast_key_changes = true;
	add_tail(out, &keys_only, &(Compaction){.high = high_sql, .low = context->base_copy}, "=", nullptr);
	add_chains(out, "log_events");
	buffer_add_text(out, "SELECT IFNULL(MAX(depth), 0) AS depth FROM chains");
}
