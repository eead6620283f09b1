#include "destination/replica_partitions.h"

#include "destination/sql.h"
#include "format/names.h"

static const char partitions_sql[] = {
#embed "bigquery/partitions.sql" suffix(, )
    0};
static const char partition_splits_sql[] = {
#embed "bigquery/partition_splits.sql" suffix(, )
    0};
static const char recent_segments_sql[] = {
#embed "bigquery/recent_segments.sql" suffix(, )
    0};

/* BigQuery's limit. */
constexpr int MAX_MODIFIED_PARTITIONS = 4000;

/* Above this many, a statement does not list the partitions. */
constexpr int MAX_LISTED_PARTITIONS = 1000;

/* It leaves room for the listed partitions, and for those of NULL, of a column's default and of out-of-range values. */
constexpr int RANGE_PARTITIONS = MAX_MODIFIED_PARTITIONS - MAX_LISTED_PARTITIONS - 10;

/* Rewriting a replica of this size bills no more than the minimums of a lookup and of a pruned statement. */
constexpr int64_t SMALL_REPLICA_BYTES = 32 << 20;

/* About an eighth of the table. */
constexpr int RECENT_SEGMENT_COUNT = 8;

/* An expression of v that is the same for the values of one partition. */
static char *
format_partition(const Partitions *partitions)
{
	if (partitions->unit != nullptr)
		return sql_format("TIMESTAMP_TRUNC(LEAST(GREATEST(CAST(v AS TIMESTAMP), TIMESTAMP '1959-12-31'), "
		                  "TIMESTAMP '2160-01-01'), %s)",
		                  partitions->unit);
	return sql_format("DIV(LEAST(GREATEST(v, %L), %L) - %L, %L)", partitions->start, partitions->end,
	                  partitions->start % partitions->interval, partitions->interval);
}

/* values is a query for values of the partitioning column, as v. */
static bool
list_partitions(TableContext *context, Buffer *values, json_object **rows, Error *error)
{
	g_autofree char *partition = format_partition(&context->partitions);
	g_autofree char *limit = sql_format("%d", MAX_LISTED_PARTITIONS + 1);
	g_auto(Buffer) sql = {};

	sql_add_template(&sql, partitions_sql, "values", buffer_text(values), "partition", partition, "limit", limit,
	                 nullptr);
	return table_context_run_query(context, "merge", buffer_text(&sql), rows, error);
}

/* A key has one row, so the older segments are not read if the recent ones have every key. Else *rows stays NULL. */
static bool
search_recent_segments(TableContext *context, const char *log_range, json_object **rows, Error *error)
{
	g_autoptr(json_object) found = nullptr;
	g_auto(Buffer) segments = {};
	g_auto(Buffer) values = {};

	for (int age = 0; age < RECENT_SEGMENT_COUNT; age++)
		sql_add(&segments, "%s%L", age > 0 ? ", " : "",
		        (context->segment_cursor.index + SEGMENT_COUNT - age) % SEGMENT_COUNT);
	sql_add_template(&values, recent_segments_sql, "log", context->log_sql, "range", log_range, "replica",
	                 context->replica_sql, "segments", buffer_text(&segments), nullptr);
	if (!list_partitions(context, &values, &found, error))
		return false;
	JSON_ARRAY_EACH (row, found)
		if (json_get_string(row, "low") == nullptr)
			return true;
	*rows = g_steal_pointer(&found);
	return true;
}

static bool
find_modified_partitions(TableContext *context, const char *log_range, const char *modified_keys, json_object **rows,
                         Error *error)
{
	const Partitions *partitions = &context->partitions;
	const Column *key = context->schema->key->len == 1 ? context->schema->key->pdata[0] : nullptr;
	g_auto(Buffer) values = {};

	/* With soft deletes, even an inserted key may have a row, in any segment. */
	if (partitions->has_segments && context->schema->key->len > 0 && !context->has_soft_deletes &&
	    !search_recent_segments(context, log_range, rows, error))
		return false;
	if (*rows != nullptr)
		return true;

	/*
	 * Selects the partitioning column of each modified row. Where that column is the key, the replica is not read. The
	 * _key of an inheritance child's row has a second part.
	 */
	if (key != nullptr && key->kind == KIND_INT64 && name_columns_collide(key->target_name, partitions->column))
		sql_add(&values, "SELECT CAST(SPLIT(_key, ',')[OFFSET(0)] AS INT64) AS v FROM (%s)", modified_keys);
	else
		sql_add(&values, "SELECT t.%N AS v FROM %s AS t WHERE %s AND t._key IN (%s)", partitions->column,
		        context->replica_sql, context->all_partitions_sql, modified_keys);
	return list_partitions(context, &values, rows, error);
}

bool
replica_partitions_add_key_filter(TableContext *context, const char *log_range, const char *modified_keys,
                                  Buffer *filter, bool *is_listed, Error *error)
{
	const Partitions *partitions = &context->partitions;
	const char *type = kind_get_name(partitions->kind);
	g_autoptr(json_object) rows = nullptr;

	if (partitions->column != nullptr && json_get_integer(context->resource, "numBytes") > SMALL_REPLICA_BYTES &&
	    !find_modified_partitions(context, log_range, modified_keys, &rows, error))
		return false;
	*is_listed = rows != nullptr && json_get_length(rows) <= MAX_LISTED_PARTITIONS;
	if (!*is_listed)
	{
		buffer_add_text(filter, context->all_partitions_sql);
		return true;
	}
	JSON_ARRAY_EACH (row, rows)
	{
		sql_add(filter, "%st.%N ", filter->len > 0 ? " OR " : "(", partitions->column);
		sql_add(filter, json_get_string(row, "low") ? "BETWEEN CAST(%Q AS %s) AND CAST(%Q AS %s)" : "IS NULL",
		        json_get_string(row, "low"), type, json_get_string(row, "high"), type);
	}
	buffer_add_text(filter, filter->len > 0 ? ")" : "");
	return true;
}

int
replica_partitions_find_column(const TableContext *context)
{
	for (int i = 0; i < context->column_count && context->partitions.column != nullptr; i++)
		if (name_columns_collide(context->columns[i].column->target_name, context->partitions.column))
			return i;
	return -1;
}

/* Time partitions span 200 years, which is 2,400 months. NULL and out-of-range values have a partition each. */
static bool
can_exceed_limit(const Partitions *partitions)
{
	if (partitions->column == nullptr)
		return false;
	if (partitions->unit != nullptr)
		return string_equal(partitions->unit, "HOUR") || string_equal(partitions->unit, "DAY");
	return ((uint64_t) partitions->end - partitions->start) / partitions->interval + 3 > MAX_MODIFIED_PARTITIONS;
}

/* A query for a superset of the partitioning column's values in the changed rows, as v. It may be empty. */
static void
add_changed_values(Buffer *out, const TableContext *context, const PartitionChanges *changes)
{
	int index = replica_partitions_find_column(context);

	if (changes->log_range != nullptr && index >= 0)
	{
		const ContextColumn *column = &context->columns[index];
		g_autofree char *value = sql_format("l.%N", column->column->log_name);

		buffer_add_text(out, "SELECT ");
		sql_add_cast(out, value, column->column->kind, column->replica_kind);
		sql_add(out, " AS v FROM %s AS l WHERE %s", context->log_sql, changes->log_range);
	}
	if (changes->changes_any_row)
		sql_add(out, "%sSELECT t.%N AS v FROM %s AS t WHERE %s", out->len > 0 ? " UNION ALL " : "",
		        context->partitions.column, context->replica_sql, context->all_partitions_sql);
}

GPtrArray *
replica_partitions_find_splits(TableContext *context, const char *purpose, const PartitionChanges *changes,
                               Error *error)
{
	g_autoptr(GPtrArray) splits = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(json_object) rows = nullptr;
	g_auto(Buffer) values = {};
	g_auto(Buffer) sql = {};

	if (changes->max_row_count > MAX_MODIFIED_PARTITIONS / 2 && can_exceed_limit(&context->partitions))
		add_changed_values(&values, context, changes);
	if (values.len == 0)
		return g_steal_pointer(&splits);

	g_autofree char *partition = format_partition(&context->partitions);
	g_autofree char *partition_count = sql_format("%d", RANGE_PARTITIONS);

	sql_add_template(&sql, partition_splits_sql, "values", buffer_text(&values), "partition", partition,
	                 "partition_count", partition_count, nullptr);
	if (!table_context_run_query(context, purpose, buffer_text(&sql), &rows, error))
		return nullptr;
	JSON_ARRAY_EACH (row, rows)
		g_ptr_array_add(splits, sql_format("CAST(%Q AS %s)", json_get_string(row, "split"),
		                                   kind_get_name(context->partitions.kind)));
	return g_steal_pointer(&splits);
}

char *
replica_partitions_format_range(const GPtrArray *splits, unsigned index, const char *value)
{
	if (splits->len == 0)
		return g_strdup("TRUE");
	if (index == 0)
		return sql_format("(%s IS NULL OR %s < %s)", value, value, splits->pdata[0]);
	if (index == splits->len)
		return sql_format("%s >= %s", value, splits->pdata[index - 1]);
	return sql_format("%s >= %s AND %s < %s", value, splits->pdata[index - 1], value, splits->pdata[index]);
}

void
replica_partitions_add_statements(Buffer *out, const TableContext *context, const GPtrArray *splits,
                                  const char *statement)
{
	g_autofree char *column = sql_format("t.%N", context->partitions.column ?: "");

	for (unsigned i = 0; i <= splits->len; i++)
	{
		g_autofree char *range = replica_partitions_format_range(splits, i, column);

		sql_add(out, "%s AND %s;\n", statement, range);
	}
}

bool
replica_partitions_run_statement(TableContext *context, const char *purpose, const char *statement, Error *error)
{
	PartitionChanges changes = {.changes_any_row = true,
	                            .max_row_count = json_get_integer(context->resource, "numRows")};
	g_autoptr(GPtrArray) splits = replica_partitions_find_splits(context, purpose, &changes, error);
	g_auto(Buffer) sql = {};

	if (splits == nullptr)
		return false;
	if (splits->len == 0)
		return table_context_run_query(context, purpose, statement, nullptr, error);
	buffer_add_text(&sql, "BEGIN TRANSACTION;\n");
	replica_partitions_add_statements(&sql, context, splits, statement);
	buffer_add_text(&sql, "COMMIT TRANSACTION");
	return table_context_run_query(context, purpose, buffer_text(&sql), nullptr, error);
}
