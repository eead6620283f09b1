/* Reads the table that has a replica's name, and decides whether wal2bq may write to it. */
#include "destination/replica.h"
#include "destination/sql.h"
#include "format/names.h"

#define RENAME_HINT "Give this table another \"dataset\" or \"name\" in a rule"

/* The message ends with cause and then detail. */
static bool
reject_table(const TableContext *context, const char *cause, const char *detail, const char *hint, Error *error)
{
	error_set(error, ERROR_REPAIR, "could not use the table %s.%s for %s: %s%s", context->replica_dataset,
	          context->replica_name, context->source_name, cause, detail);
	return error_set_hint(error, "%s", hint);
}

static bool
is_lossless_cast(ValueKind from, ValueKind to)
{
	bool is_decimal = from == KIND_INT64 || from == KIND_NUMERIC || from == KIND_BIGNUMERIC;

	return to == from || (to == KIND_STRING && (is_decimal || from == KIND_JSON)) ||
	       (to == KIND_BIGNUMERIC && is_decimal) || (to == KIND_NUMERIC && from == KIND_INT64) ||
	       (to == KIND_TIMESTAMP && from == KIND_DATETIME);
}

/* Sets the column's replica_kind from its field. */
static bool
adopt_column(TableContext *context, int index, json_object *field, Error *error)
{
	const Column *column = context->columns[index].column;
	ValueKind *replica_kind = &context->columns[index].replica_kind;
	bool has_limit = json_get_member(field, "precision") != nullptr || json_get_member(field, "maxLength") != nullptr;
	bool is_array;
	g_auto(Buffer) expected_type = {};

	if (field_get_type(field, replica_kind, &is_array) && !has_limit && is_array == column->is_array &&
	    (is_array ? *replica_kind == column->kind : is_lossless_cast(column->kind, *replica_kind)))
		return true;
	sql_add_type(&expected_type, column->kind, column->is_array);
	error_set(error, ERROR_REPAIR,
	          "could not adopt the table %s.%s: its column \"%s\" is %s%s%s, which would lose data",
	          context->replica_dataset, context->replica_name, column->target_name, is_array ? "an array of " : "",
	          json_get_string(field, "type"), has_limit ? " with a limit" : "");
	return error_set_hint(error, "Declare it as %s.", buffer_text(&expected_type));
}

static bool
is_source_column(const TableContext *context, const char *name)
{
	ARRAY_EACH (const Column, column, context->schema->columns)
		if (name_columns_collide(column->target_name, name))
			return true;
	return false;
}

static bool
adopt_columns(TableContext *context, Error *error)
{
	for (int i = 0; i < context->column_count; i++)
	{
		json_object *field = resource_find_field(context->resource, context->columns[i].column->target_name);

		if (field != nullptr && !adopt_column(context, i, field, error))
			return false;
	}
	JSON_ARRAY_EACH (field, resource_get_fields(context->resource))
	{
		const char *name = json_get_string(field, "name");

		if (string_equal(json_get_string(field, "mode"), "REQUIRED") &&
		    json_get_member(field, "defaultValueExpression") == nullptr && !is_source_column(context, name))
			return reject_table(context, "the source has no value for its NOT NULL column ", name,
			                    "Drop its NOT NULL constraint, or the column.", error);
	}
	return true;
}

/* BigQuery matches upserts on the declared key, and a CDC table's key cannot be changed. */
static bool
check_primary_key(const TableContext *context, Error *error)
{
	json_object *key = json_get_member(json_get_member(context->resource, "tableConstraints"), "primaryKey");
	json_object *columns = json_get_member(key, "columns");
	int match_count = 0;

	JSON_ARRAY_EACH (name, columns)
		ARRAY_EACH (const Column, column, context->schema->key)
			match_count += name_columns_collide(column->target_name, json_object_get_string(name));
	return (match_count == json_get_length(columns) && match_count == (int) context->schema->key->len) ||
	       reject_table(context, "upsert mode needs its primary key to be the source's", "",
	                    "Delete the table, and it is recreated and copied again; or use merge mode.", error);
}

/* context->resource may be NULL. */
static void
parse_partitions(TableContext *context)
{
	json_object *by_time = json_get_member(context->resource, "timePartitioning");
	json_object *by_range = json_get_member(context->resource, "rangePartitioning");
	json_object *range = json_get_member(by_range, "range");
	Partitions *partitions = &context->partitions;
	bool is_array;

	*partitions = (Partitions){.column = json_get_string(by_time ?: by_range, "field"),
	                           .unit = json_get_string(by_time, "type"),
	                           .start = json_get_integer(range, "start"),
	                           .end = json_get_integer(range, "end"),
	                           .interval = json_get_integer(range, "interval"),
	                           .expiry_ms = json_get_integer(by_time, "expirationMs")};
	context->all_partitions_sql = context->own_rows_sql ?: "TRUE";
	if (partitions->column == nullptr)
		return;
	partitions->has_segments = string_equal(partitions->column, SEGMENT_COLUMN);
	field_get_type(resource_find_field(context->resource, partitions->column), &partitions->kind, &is_array);
	partitions->requires_filter = json_get_boolean(context->resource, "requirePartitionFilter") ||
	                              json_get_boolean(by_time, "requirePartitionFilter");

	g_autofree char *filter = sql_format("(t.%N IS NULL OR t.%N >= %s)%s%s", partitions->column, partitions->column,
	                                     partitions->unit ? "'0001-01-01'" : "-9223372036854775808",
	                                     context->own_rows_sql ? " AND " : "", context->own_rows_sql ?: "");

	if (partitions->requires_filter)
		context->all_partitions_sql = g_string_chunk_insert_const(context->strings, filter);
}

bool
replica_read_resource(TableContext *context, Error *error)
{
	json_object_put(context->resource);
	context->resource = bigquery_get_table(context->dataset->bq, context->replica_id, error);
	parse_partitions(context);
	return context->resource != nullptr;
}

/* Another source may need any of the columns, so none is retyped. */
static bool
check_shared_replica(const TableContext *context, Error *error)
{
	const char *shard_owner = json_get_string(json_get_member(context->resource, "labels"), context->shard_label);

	if (context->is_adopted)
		return reject_table(context, "with --source-name, a union cannot adopt a table", "", RENAME_HINT ".", error);
	if (shard_owner != nullptr && !string_equal(shard_owner, context->owner_tag))
		return reject_table(
		    context, "another shipper has this --source-name, according to the label ", context->shard_label,
		    "Give each database its own --source-name, or remove that label if its shipper is gone.", error);
	ARRAY_EACH (const Column, column, context->schema->columns)
	{
		json_object *field = resource_find_field(context->resource, column->target_name);
		ValueKind kind;
		bool is_array;

		if (field != nullptr &&
		    (!field_get_type(field, &kind, &is_array) || kind != column->kind || is_array != column->is_array))
			return reject_table(context, "the sources that share it have given another type to the column ",
			                    column->target_name,
			                    "Give the column one type in every database. If it has that now, drop it in BigQuery, "
			                    "and resync the union in each.",
			                    error);
	}
	return true;
}

bool
replica_inspect(TableContext *context, Error *error)
{
	if (!replica_read_resource(context, error))
		return false;

	const char *type = json_get_string(context->resource, "type") ?: "TABLE";
	const char *label_owner = resource_get_label_owner(context->resource);
	const char *column_owner = resource_get_column_owner(context->resource);

	context->is_adopted = label_owner == nullptr;
	if (!string_equal(type, "TABLE"))
		return reject_table(context, "it is not a table but a ", type, RENAME_HINT ".", error);
	if (context->shard_label != nullptr && !check_shared_replica(context, error))
		return false;
	if (label_owner != nullptr && !table_context_is_owner(context, label_owner))
		return reject_table(context, "another source or slot writes to it, according to its label ", OWNER_LABEL,
		                    RENAME_HINT ", or delete that table if nothing writes to it any more.", error);
	if (context->is_adopted && column_owner != nullptr && !string_equal(column_owner, context->owner_tag))
		return reject_table(context, "another source or slot writes to it, according to the description of ",
		                    OWNER_COLUMN, RENAME_HINT ", or clear that description if nothing writes to it any more.",
		                    error);
	if (context->partitions.expiry_ms > 0 && context->partitions.column == nullptr)
		return reject_table(context, "its rows would expire by when they were merged, not by their age", "",
		                    "Partition it by a column, or remove the expiry.", error);
	if (context->partitions.expiry_ms > 0 && context->settings->deletes == DELETES_SOFT)
		return reject_table(context, "its partitions expire, and soft deletes keep every row", "",
		                    "Run ALTER TABLE ... SET OPTIONS (partition_expiration_days = NULL) on it, or set "
		                    "\"deletes\" to \"hard\".",
		                    error);
	return (!context->is_adopted || adopt_columns(context, error)) &&
	       (context->settings->mode != MODE_UPSERT || check_primary_key(context, error));
}

bool
replica_check_adoption(TableContext *context, Error *error)
{
	g_auto(Buffer) sql = {};
	g_autoptr(json_object) rows = nullptr;

	if (!replica_inspect(context, error))
		return error->kind == ERROR_NOT_FOUND;
	if (!context->is_adopted || context->settings->replace_existing_rows ||
	    resource_get_column_owner(context->resource) != nullptr)
		return true;
	sql_add(&sql, "SELECT COUNT(*) AS row_count FROM %s AS t WHERE %s", context->replica_sql,
	        context->all_partitions_sql);
	if (!table_context_run_query(context, "adopt", buffer_text(&sql), &rows, error))
		return false;
	return json_get_integer(json_get_item(rows, 0), "row_count") == 0 ||
	       reject_table(context, "it holds rows that wal2bq did not write", "",
	                    "Empty it, give this table another \"name\" in a rule, or set "
	                    "\"replace_existing_rows\": true to have those rows removed.",
	                    error);
}
