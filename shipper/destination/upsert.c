#include "destination/upsert.h"

#include "common/clock.h"
#include "destination/batch_writer.h"
#include "destination/sql.h"
#include "format/json.h"
#include "model/freshness.h"

/* The keys that one query returns. BigQuery limits a result to 10 GB. */
constexpr int MAX_DELETED_KEYS = 200'000'000;

const char *
upsert_get_declared_staleness(const TableContext *context)
{
	return context->saved_staleness ?: json_get_string(context->resource, "maxStaleness");
}

bool
upsert_set_staleness(TableContext *context, bool zero, Error *error)
{
	const char *declared = upsert_get_declared_staleness(context);
	g_auto(Buffer) sql = {};

	/* An adopted table keeps the user's value, and one without a value is never stale. */
	if (context->is_adopted && declared == nullptr)
		return true;
	sql_add(&sql, "ALTER TABLE %s SET OPTIONS (max_staleness = ", context->replica_sql);
	if (context->is_adopted && !zero)
		sql_add(&sql, "INTERVAL %Q YEAR TO SECOND)", declared);
	else
		sql_add(&sql, "INTERVAL %d SECOND)", zero ? 0 : freshness_get_seconds(context->settings, 0));
	return table_context_run_query(context, "staleness", buffer_text(&sql), nullptr, error);
}

ValueKind *
upsert_get_column_kinds(const TableContext *context)
{
	ValueKind *kinds = g_new(ValueKind, context->column_count);

	for (int i = 0; i < context->column_count; i++)
		kinds[i] = context->columns[i].replica_kind;
	return kinds;
}

/* Runs the query with max_staleness at zero. */
static bool
query_current_rows(TableContext *context, Query *query, Error *error)
{
	const char *staleness = json_get_string(context->resource, "maxStaleness");

	if (staleness == nullptr)
		return table_context_execute(context, query, error);

	g_autofree char *clear_sql =
	    sql_format("ALTER TABLE %s SET OPTIONS (max_staleness = INTERVAL 0 SECOND)", context->replica_sql);
	g_autofree char *restore_sql = sql_format("ALTER TABLE %s SET OPTIONS (max_staleness = INTERVAL %Q YEAR TO SECOND)",
	                                          context->replica_sql, staleness);

	/* A script's result cannot have a key. */
	if (context->dataset->config->kms_key != nullptr)
	{
		bool is_read = table_context_run_query(context, "staleness", clear_sql, nullptr, error) &&
		               table_context_execute(context, query, error);

		return table_context_run_query(context, "staleness", restore_sql, nullptr, is_read ? error : &(Error){}) &&
		       is_read;
	}

	/* One script, so that a crash cannot leave max_staleness at zero. */
	const char *sql = query->sql;
	g_autofree char *script = sql_format("%s;\nCREATE TEMP TABLE current_rows AS %s;\n%s;\nSELECT * FROM current_rows",
	                                     clear_sql, sql, restore_sql);

	query->sql = script;

	bool is_read = table_context_execute(context, query, error);

	query->sql = sql;
	return is_read;
}

bool
upsert_query_current_rows(TableContext *context, const char *query, json_object **rows, Error *error)
{
	Query sweep = {query, "sweep", .fetch_rows = true};
	bool is_read = query_current_rows(context, &sweep, error);

	*rows = sweep.rows;
	return is_read;
}

static bool
is_timestamp(const Column *column)
{
	return column->kind == KIND_DATETIME || column->kind == KIND_TIMESTAMP;
}

static void
add_key_expression(Buffer *sql, const TableContext *context, int index)
{
	const Column *column = context->columns[index].column;
	bool is_datetime = context->columns[index].replica_kind == KIND_DATETIME;

	if (is_timestamp(column))
		sql_add(sql, is_datetime ? ", UNIX_MICROS(TIMESTAMP(t.%N, 'UTC'))" : ", UNIX_MICROS(t.%N)",
		        column->target_name);
	else
		sql_add(sql, column->kind == KIND_BYTES ? ", TO_BASE64(t.%N)" : ", CAST(t.%N AS STRING)", column->target_name);
	sql_add(sql, " AS c%d", index);
}

static void
add_key_member(Buffer *line, const TableContext *context, int index, json_object *row)
{
	const Column *column = context->columns[index].column;
	g_autofree char *alias = g_strdup_printf("c%d", index);
	json_object *cell = json_get_member(row, alias);

	buffer_add_char(line, ',');
	json_add_string(line, column->field, strlen(column->field));
	buffer_add_char(line, ':');
	if (is_timestamp(column))
		line_add_time(line, json_object_get_int64(cell));
	else if (column->kind == KIND_BOOL)
		buffer_add_text(line, json_object_get_string(cell) ?: "");
	else
		json_add_string(line, json_object_get_string(cell), json_object_get_string_len(cell));

	/* A DATETIME has no zone, so the closing quote replaces the Z. */
	if (column->kind == KIND_DATETIME)
		line->data[--line->len - 1] = '"';
}

typedef struct DeletionRun
{
	const TableContext *context;
	UpsertDeletion *deletion;
	WriteTarget *target;
	bool has_found_rows;
} DeletionRun;

static bool
delete_page(json_object *rows, void *argument, Error *error)
{
	DeletionRun *run = argument;
	const TableContext *context = run->context;
	g_auto(Buffer) lines = {};

	JSON_ARRAY_EACH (row, rows)
	{
		line_start_synthetic(&lines, "delete", run->deletion->position.digits + EPOCH_DIGITS, clock_get_wall_time(), 0);
		buffer_add_text(&lines, ",\"_key\":\"\"");
		for (int i = 0; i < context->column_count; i++)
			if (context->columns[i].column->is_key)
				add_key_member(&lines, context, i, row);
		buffer_add_text(&lines, "}\n");
	}

	BatchWrite write = {.target = run->target, .schema = context->schema, .lines = {lines.data, lines.len}};

	run->has_found_rows = true;
	batch_write_all(context->dataset, (BatchWrite *[]){&write}, 1);
	g_free(write.summary.columns);
	if (write.error.kind != ERROR_NONE)
	{
		*error = write.error;
		return false;
	}

	/* The next query would return the same rows. */
	run->deletion->dead_letter_count = write.summary.dead_letter_count;
	return write.summary.dead_letter_count == 0 ||
	       error_set(error, ERROR_INVALID, "BigQuery rejected the deletion of a row; see wal2bq_dead_letters");
}

/* Each query reads the whole table, so one finds the keys and a second shows that none is left. */
bool
upsert_delete_rows(TableContext *context, const TableRecord *record, UpsertDeletion *deletion, Error *error)
{
	g_autofree ValueKind *kinds = upsert_get_column_kinds(context);
	g_autoptr(WriteTarget) target = write_target_new(context->dataset, record, deletion->epoch, context->schema, kinds);
	g_auto(Buffer) keys = {};

	buffer_add_text(&keys, "SELECT 0 AS c");
	for (int i = 0; i < context->column_count; i++)
		if (context->columns[i].column->is_key)
			add_key_expression(&keys, context, i);
	sql_add(&keys, " FROM %s AS t WHERE %s LIMIT %d", context->replica_sql, deletion->condition, MAX_DELETED_KEYS);
	for (;;)
	{
		DeletionRun run = {context, deletion, target};
		Query query = {buffer_text(&keys), "sweep", .handle_page = delete_page, .argument = &run};
		bool is_deleted = (deletion->is_stale ? query_current_rows : table_context_execute)(context, &query, error);

		if (!is_deleted || !run.has_found_rows)
			return is_deleted;
	}
}
