#include "destination/scrub.h"

#include "destination/journal.h"
#include "destination/replica_partitions.h"
#include "destination/sql.h"
#include "destination/stored_table.h"
#include "destination/upsert.h"
#include "format/names.h"
#include "model/record_history.h"

/* Where one table has restricted values. The arrays borrow their items. */
typedef struct RestrictedParts
{
	GPtrArray *fields;           /* of the table's resource */
	GPtrArray *exact_names;      /* members of _exact */
	GPtrArray *kept_exact_names; /* its other members */
	bool has_key_column;
} RestrictedParts;

static void
clear_parts(RestrictedParts *parts)
{
	g_ptr_array_unref(parts->fields);
	g_ptr_array_unref(parts->exact_names);
	g_ptr_array_unref(parts->kept_exact_names);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(RestrictedParts, clear_parts)

static void
add_name(GPtrArray *names, const char *name)
{
	if (name != nullptr && !array_contains_string(names, name))
		g_ptr_array_add(names, (char *) name);
}

/* The names that the log column may have in the table: as a column or, with is_exact, as a member of _exact. */
static GPtrArray *
list_names(const StoredTable *table, const LogColumn *log_column, bool is_exact)
{
	const TableRecord *record = table->record;
	const TableSchema *schemas[] = {table->context->schema, record->target_schema, record->source_schema};
	GPtrArray *names = g_ptr_array_new();

	add_name(names, log_column->name);
	if (table->replica == nullptr)
		return names;
	add_name(names, is_exact ? log_column->source_name : nullptr);
	ARRAY_EACH (const char, name, log_column->target_names)
		add_name(names, name);
	for (int i = 0; i < COUNT_OF(schemas); i++)
		ARRAY_EACH (const Column, column, schemas[i] != nullptr ? schemas[i]->columns : nullptr)
			if (table_record_get_log_column(record, column) == log_column)
				add_name(names, is_exact ? column->name : column->target_name);
	return names;
}

/* Whether a replica certainly has an unrestricted column under the name, as after a swap or a change to hashing. */
static bool
is_name_reassigned(const StoredTable *table, const char *name, bool is_exact)
{
	const TableSchema *schema = table->context->schema;

	if (schema == nullptr || table->replica->has_other_schema)
		return false;

	const Column *column = is_exact ? table_schema_find_name(schema, name) : table_schema_find_target(schema, name);

	return column != nullptr && !table_record_get_log_column(table->record, column)->is_restricted;
}

static void
add_restricted_column(RestrictedParts *parts, const StoredTable *table, const LogColumn *column)
{
	g_autoptr(GPtrArray) field_names = list_names(table, column, false);
	g_autoptr(GPtrArray) exact_names = list_names(table, column, true);

	ARRAY_EACH (const char, name, field_names)
	{
		json_object *field = resource_find_field(table->context->resource, name);

		if (field == nullptr || is_name_reassigned(table, json_get_string(field, "name"), false))
			continue;
		parts->has_key_column |= column->is_in_key;
		if (!g_ptr_array_find(parts->fields, field, nullptr))
			g_ptr_array_add(parts->fields, field);
	}
	ARRAY_EACH (const char, name, exact_names)
		if (!is_name_reassigned(table, name, true))
			add_name(parts->exact_names, name);
}

static RestrictedParts
find_restricted_parts(const StoredTable *table)
{
	RestrictedParts parts = {g_ptr_array_new(), g_ptr_array_new(), g_ptr_array_new()};

	ARRAY_EACH (const LogColumn, column, table->record->log_columns)
		if (column->is_restricted)
			add_restricted_column(&parts, table, column);
	ARRAY_EACH (const LogColumn, column, table->record->log_columns)
	{
		g_autoptr(GPtrArray) names =
		    column->has_inexact_values && !column->is_restricted ? list_names(table, column, true) : nullptr;

		ARRAY_EACH (const char, name, names)
			add_name(parts.kept_exact_names, array_contains_string(parts.exact_names, name) ? nullptr : name);
	}
	return parts;
}

/* The condition on t that one of the fields or of the members of _exact holds a value. Either array may be NULL. */
static char *
format_value_test(const GPtrArray *fields, const GPtrArray *exact_names)
{
	Buffer sql = {};

	buffer_add_text(&sql, "FALSE");
	ARRAY_EACH (json_object, field, fields)
	{
		buffer_add_text(&sql, " OR ");
		stored_table_add_value_test(&sql, field);
	}
	ARRAY_EACH (const char, name, exact_names)
		sql_add(&sql, " OR JSON_VALUE(t._exact[%Q]) IS NOT NULL", name);
	return buffer_text(&sql);
}

/* The columns stay, so that the views over the table keep working. */
static bool
set_values_to_null(StoredTable *table, const RestrictedParts *parts, Error *error)
{
	TableContext *context = table->context;
	g_autofree char *has_value = format_value_test(parts->fields, parts->exact_names);
	g_auto(Buffer) alterations = {};
	g_auto(Buffer) pairs = {};
	g_auto(Buffer) sql = {};

	if (parts->fields->len == 0 && parts->exact_names->len == 0)
		return true;
	ARRAY_EACH (json_object, field, parts->fields)
		if (string_equal(json_get_string(field, "mode"), "REQUIRED"))
			sql_add(&alterations, "ALTER TABLE %s ALTER COLUMN %N DROP NOT NULL;\n", context->replica_sql,
			        json_get_string(field, "name"));
	if (alterations.len > 0 && !table_context_run_query(context, "scrub", buffer_text(&alterations), nullptr, error))
		return false;
	sql_add(&sql, "UPDATE %s AS t SET ", context->replica_sql);
	ARRAY_EACH (json_object, field, parts->fields)
		sql_add(&sql, "t.%N = NULL, ", json_get_string(field, "name"));
	ARRAY_EACH (const char, name, parts->kept_exact_names)
		sql_add(&pairs, "%s%Q, JSON_VALUE(t._exact[%Q])", pairs.len ? ", " : "", name, name);
	sql_add(&sql,
	        pairs.len ? "t._exact = IF(t._exact IS NULL, NULL, JSON_STRIP_NULLS(JSON_OBJECT(%s)))" : "t._exact = NULL",
	        buffer_text(&pairs));
	sql_add(&sql, " WHERE t._key IS NOT NULL AND (%s) AND %s", has_value, context->all_partitions_sql);
	return replica_partitions_run_statement(context, "scrub", buffer_text(&sql), error);
}

/* Whether BigQuery refuses to drop the column. */
static bool
is_layout_column(const TableContext *context, const char *name)
{
	json_object *key = json_get_member(json_get_member(context->resource, "tableConstraints"), "primaryKey");

	JSON_ARRAY_EACH (column, json_get_member(key, "columns"))
		if (name_columns_collide(json_object_get_string(column), name))
			return true;
	return context->partitions.column != nullptr && name_columns_collide(context->partitions.column, name);
}

static bool
remove_clustering(TableContext *context, const GPtrArray *fields, Error *error)
{
	g_autoptr(json_object) patch = json_object_new_object();

	json_put(patch, "clustering", nullptr);
	JSON_ARRAY_EACH (name, json_get_member(json_get_member(context->resource, "clustering"), "fields"))
		if (g_ptr_array_find((GPtrArray *) fields, resource_find_field(context->resource, json_object_get_string(name)),
		                     nullptr))
			return changes_dataset_patch_table(context->dataset, context->replica_id, patch, error);
	return true;
}

/* Both statements are one job, so that a crash cannot leave the table without the columns that its views read. */
static bool
recreate_columns(TableContext *context, const GPtrArray *fields, Error *error)
{
	g_auto(Buffer) drops = {};
	g_auto(Buffer) additions = {};

	ARRAY_EACH (json_object, field, fields)
	{
		const char *name = json_get_string(field, "name");
		ValueKind kind = KIND_STRING;
		bool is_array = false;

		field_get_type(field, &kind, &is_array);
		sql_add(&drops, "%sDROP COLUMN IF EXISTS %N", drops.len > 0 ? ", " : "", name);
		sql_add(&additions, "%sADD COLUMN IF NOT EXISTS %N ", additions.len > 0 ? ", " : "", name);
		sql_add_type(&additions, kind, is_array);
	}

	g_autofree char *sql = sql_format("ALTER TABLE %s %s;\nALTER TABLE %s %s", context->replica_sql,
	                                  buffer_text(&drops), context->replica_sql, buffer_text(&additions));

	return table_context_check_generation(context, "scrub", error) && remove_clustering(context, fields, error) &&
	       table_context_run_query(context, "scrub", sql, nullptr, error);
}

static bool
count_values(StoredTable *table, const GPtrArray *fields, const GPtrArray *exact_names, int64_t *count, Error *error)
{
	g_autofree char *has_value = format_value_test(fields, exact_names);
	bool has_any_name = (fields != nullptr && fields->len > 0) || (exact_names != nullptr && exact_names->len > 0);

	*count = 0;
	return !has_any_name || stored_table_count(table, "*", has_value, count, error);
}

/* Whether a row that wal2bq has not written, as an adopted table may have, holds a value in one of the fields. */
static bool
find_other_writers_values(TableContext *context, const GPtrArray *fields, bool *is_found, Error *error)
{
	g_autofree char *has_value = format_value_test(fields, nullptr);
	g_autofree char *sql = sql_format("SELECT COUNT(*) AS row_count FROM %s AS t WHERE t._key IS NULL AND (%s) AND %s",
	                                  context->replica_sql, has_value, context->all_partitions_sql);
	g_autoptr(json_object) rows = nullptr;
	bool ok = upsert_query_current_rows(context, sql, &rows, error);

	*is_found = json_get_integer(json_get_item(rows, 0), "row_count") > 0;
	return ok;
}

/*
 * Without DML, a column is emptied by dropping it and adding it again. Where that is refused, or would lose another
 * writer's values, the rows are deleted.
 */
static bool
scrub_cdc_table(StoredTable *table, const RestrictedParts *parts, Watermark flushed, Error *error)
{
	g_autoptr(GPtrArray) fields = g_ptr_array_new();
	g_autofree char *has_value = format_value_test(parts->fields, parts->exact_names);
	int64_t value_count;
	int64_t exact_count;
	bool is_shared = false;

	if (!count_values(table, parts->fields, nullptr, &value_count, error) ||
	    !count_values(table, nullptr, parts->exact_names, &exact_count, error) ||
	    (value_count > 0 && !find_other_writers_values(table->context, parts->fields, &is_shared, error)))
		return false;
	ARRAY_EACH (json_object, field, value_count > 0 ? parts->fields : nullptr)
	{
		if (is_shared || is_layout_column(table->context, json_get_string(field, "name")))
			return stored_table_delete(table, has_value, flushed, error);
		g_ptr_array_add(fields, field);
	}
	if (exact_count > 0)
		g_ptr_array_add(fields, resource_find_field(table->context->resource, "_exact"));
	return fields->len == 0 || recreate_columns(table->context, fields, error);
}

/* A _key cannot be NULL, so the rows whose _key depends on a restricted value are deleted. */
static bool
delete_restricted_keys(StoredTable *table, const RestrictedParts *parts, const Task *task, Error *error)
{
	const TableRecord *record = task->record;
	const TableSchema *schema = table->context->schema;
	bool is_schema_known = schema != nullptr && !table->replica->has_other_schema;
	bool has_restricted_key = is_schema_known ? record_restricts_schema(record, schema, true) : parts->has_key_column;
	Position end = table->replica != nullptr && has_restricted_key ? record->scrub_below : record->key_scrub_below;

	/* Whatever a replica's schema is now, its deleted rows have the _key that they had in the log. */
	bool has_old_keys =
	    table->replica == nullptr || resource_find_field(table->context->resource, IS_DELETED_COLUMN) != nullptr;
	g_autofree char *condition = sql_format("t._pos < %Q", end.digits);

	return !end.is_set || (!has_old_keys && !has_restricted_key) ||
	       stored_table_delete(table, condition, task->flushed, error);
}

static bool
scrub_table(StoredTable *table, const Task *task, Error *error)
{
	g_auto(RestrictedParts) parts = find_restricted_parts(table);

	table->context->journal_version = task->journal_version;

	/* A deletion from a CDC table reads its resource again, which the parts point into. */
	g_autoptr(json_object) resource = json_object_get(table->context->resource);

	return resource != nullptr && delete_restricted_keys(table, &parts, task, error) &&
	       (table->is_cdc ? scrub_cdc_table(table, &parts, task->flushed, error)
	                      : set_values_to_null(table, &parts, error));
}

/*
 * A view's definition holds missing values. The state machine has updated every view that it still maintains, so one
 * that has such a value is left over, and no schema remains to generate it from. It is deleted.
 */
static bool
scrub_view(TableContext *context, const TableRecord *record, const char *suffix, bool is_obsolete, Error *error)
{
	TableId id = table_context_get_object_id(context, suffix);
	g_autoptr(json_object) resource = bigquery_get_table(context->dataset->bq, id, error);
	const char *query = json_get_string(json_get_member(resource, "view"), "query");

	if (query == nullptr)
		return resource != nullptr || error->kind == ERROR_NOT_FOUND;
	ARRAY_EACH (const LogColumn, column, record->log_columns)
	{
		/* The end of the IF in which compaction.c chooses between the missing value and the log column. */
		g_autofree char *choice_end = sql_format(", l.%N)", column->name);

		is_obsolete |= column->is_restricted && strstr(query, choice_end) != nullptr;
	}
	return !is_obsolete || (table_context_check_generation(context, "delete a view of", error) &&
	                        bigquery_delete_table(context->dataset->bq, id, error));
}

/* BigQuery's reason for rejecting a row may quote its values. */
static bool
delete_dead_letters(TableContext *context, const TableRecord *record, const char *condition, Error *error)
{
	const ChangesDataset *dataset = context->dataset;
	g_autofree char *is_own = stored_table_format_dead_letter_filter(dataset, record);
	g_autofree char *sql = sql_format("DELETE FROM %s WHERE %s AND %s", dataset->dead_letters.sql, is_own, condition);

	return table_context_run_query(context, "scrub", sql, nullptr, error);
}

static bool
scrub_columns(TableContext *context, const Task *task, const GPtrArray *tables, Error *error)
{
	const TableRecord *record = task->record;
	g_autofree char *is_earlier = sql_format("pos < %Q", record->scrub_below.digits);

	ARRAY_EACH (StoredTable, table, tables)
		if (!scrub_table(table, task, error))
			return false;

	/* A live view that upsert mode has left reads columns that the replica has lost. */
	return scrub_view(context, record, "live", record->mode == MODE_UPSERT, error) &&
	       scrub_view(context, record, "history", false, error) &&
	       delete_dead_letters(context, record, is_earlier, error) &&
	       journal_clear_superseded_records(context->dataset, record->base_name, &context->bytes_billed, error);
}

/*
 * A late append repeats a change under its _pos, or belongs to a copy that was never committed, so the erased key need
 * not be kept. A rebuild may have taken such a change to the replica. A CDC table ignores an outdated upsert.
 */
static bool
delete_late_versions(TableContext *context, const Task *task, const GPtrArray *tables, Error *error)
{
	const TableRecord *record = task->record;
	g_auto(Buffer) positions = {};

	for (unsigned i = 0; i < record->erased_versions->len; i++)
		sql_add(&positions, i > 0 ? ", %Q" : "%Q",
		        g_array_index(record->erased_versions, ErasedVersion, i).position.digits);

	g_autofree char *in_dead_letters = sql_format("pos IN (%s)", buffer_text(&positions));
	g_autofree char *in_replica = sql_format("t._pos IN (%s)", buffer_text(&positions));
	g_autofree char *in_log = sql_format("%s OR (t._op = 'copy' AND t._pos < %Q AND SUBSTR(t._pos, 1, 28) NOT IN "
	                                     "(SELECT SUBSTR(r._pos, 1, 28) FROM %s AS r WHERE r._op = 'replace'))",
	                                     in_replica, record->base_copy.digits, context->log_sql);

	ARRAY_EACH (StoredTable, table, tables)
		if (!table->is_cdc &&
		    !stored_table_delete(table, table->replica != nullptr ? in_replica : in_log, task->flushed, error))
			return false;
	return delete_dead_letters(context, record, in_dead_letters, error);
}

bool
scrub_run(TableContext *context, Task *task, Error *error)
{
	const TableRecord *record = task->record;
	g_autoptr(GPtrArray) tables = stored_table_list(context, record, error);

	return tables != nullptr &&
	       (record->erased_versions->len == 0 || delete_late_versions(context, task, tables, error)) &&
	       ((!record->needs_scrub && record->rescrub_at == 0) || scrub_columns(context, task, tables, error));
}
