#include "model/replica_rules.h"

constexpr unsigned MAX_UPSERT_KEY_COLUMNS = 16;

static bool
can_be_primary_key(const Column *column)
{
	return !column->is_array && column->kind != KIND_FLOAT64 && column->kind != KIND_TIME &&
	       column->kind != KIND_JSON && column->kind != KIND_INTERVAL && column->kind != KIND_GEOGRAPHY &&
	       !kind_is_range(column->kind);
}

bool
replica_can_cluster_by(const Column *column)
{
	if (column->kind == KIND_GEOGRAPHY || kind_is_range(column->kind))
		return !column->is_array;
	return can_be_primary_key(column) && column->kind != KIND_BYTES;
}

/* Returns false. column_name, which may be NULL, ends the message. */
static bool
reject_settings(Error *error, const TableSchema *schema, const char *cause, const char *column_name, const char *hint)
{
	error_set(error, ERROR_REPAIR, "could not replicate %s.%s: %s", schema->schema, schema->name, cause);
	if (column_name != nullptr)
		error_set(error, ERROR_REPAIR, "%s \"%s\"", error->message, column_name);
	return error_set_hint(error, "%s", hint);
}

static char *
escape_identifier(const char *name)
{
	GString *escaped = g_string_new(name);

	g_string_replace(escaped, "\"", "\"\"", 0);
	return g_string_free(escaped, false);
}

/* Rejects a schema under which an update can omit an unchanged TOAST value. */
static bool
check_complete_rows(const TableSchema *schema, const char *cause, const char *alternative, Error *error)
{
	ARRAY_EACH (const Column, column, schema->columns)
	{
		if (!column->is_toastable || column->is_key || schema->has_full_identity)
			continue;

		g_autofree char *schema_name = escape_identifier(schema->schema);
		g_autofree char *name = escape_identifier(schema->name);
		g_autofree char *hint =
		    g_strdup_printf("Run ALTER TABLE \"%s\".\"%s\" REPLICA IDENTITY FULL%s; or %s.", schema_name, name,
		                    schema->is_partitioned              ? ", and the same for each partition"
		                    : table_schema_has_children(schema) ? ", and the same for each child"
		                                                        : "",
		                    alternative);

		return reject_settings(error, schema, cause, column->name, hint);
	}
	return true;
}

static bool
check_upsert(const TableSettings *settings, const TableSchema *schema, Error *error)
{
	const char *hint = "Use merge mode for this table.";

	if (schema->key->len == 0 || schema->has_leaf_keys)
		return reject_settings(error, schema, "upsert mode needs a primary key that is not deferrable", nullptr, hint);
	if (table_schema_has_children(schema))
		return reject_settings(error, schema,
		                       "upsert mode needs a unique key, and its inheritance children can repeat one", nullptr,
		                       "Use merge mode for this table, or select its children too.");
	if (schema->key->len > MAX_UPSERT_KEY_COLUMNS)
		return reject_settings(error, schema, "upsert mode allows a key of at most 16 columns", nullptr, hint);
	ARRAY_EACH (const Column, column, schema->key)
		if (!can_be_primary_key(column))
			return reject_settings(error, schema,
			                       "in upsert mode, BigQuery allows no primary key of the type of the column",
			                       column->name, hint);
	return settings->insert_only ||
	       check_complete_rows(schema, "upsert mode needs complete rows, and an update may omit the column",
	                           "use merge mode for this table", error);
}

static bool
check_partitioning(const TableSettings *settings, const TableSchema *schema, Error *error)
{
	const Partitioning *partitioning = &settings->partitioning;

	if (partitioning->by != PARTITION_TIME && partitioning->by != PARTITION_RANGE)
		return true;

	const Column *column = table_schema_find_name(schema, partitioning->column);

	if (column == nullptr)
		return reject_settings(error, schema, "it has no selected column to partition by named", partitioning->column,
		                       "Correct \"partition\" in the table's rule.");
	if (partitioning->by == PARTITION_RANGE)
		return (column->kind == KIND_INT64 && !column->is_array) ||
		       reject_settings(error, schema, "only an integer can be partitioned by range, not the column",
		                       column->name, "Name a smallint, integer or bigint column.");
	if (column->is_array ||
	    (column->kind != KIND_DATE && column->kind != KIND_DATETIME && column->kind != KIND_TIMESTAMP))
		return reject_settings(error, schema, "only a date or timestamp can be partitioned by time, not the column",
		                       column->name, "Name a date or timestamp column.");
	if (column->kind == KIND_DATE && string_equal(partitioning->unit, "HOUR"))
		return reject_settings(error, schema, "a date cannot be partitioned by hour, as configured for the column",
		                       column->name, "Partition by day, month or year.");
	return true;
}

/* A column whose type has no such conversion arrives as a STRING. "RANGE" is the start of each range kind's name. */
bool
replica_check_type_overrides(const TableSettings *settings, const TableSchema *schema, Error *error)
{
	ARRAY_EACH (const Label, override, settings->types)
	{
		const Column *column = table_schema_find_name(schema, override->key);

		if (column == nullptr || column->conversion == nullptr ||
		    g_str_has_prefix(kind_get_name(column->kind), override->value))
			continue;

		g_autofree char *cause =
		    g_strdup_printf("there is no conversion to %s for the type of the column", override->value);

		return reject_settings(
		    error, schema, cause, column->name,
		    "Correct \"types\" in the table's rule. NUMERIC, BIGNUMERIC and FLOAT64 are for numeric, "
		    "TIMESTAMP for timestamp, INTERVAL for interval, RANGE for daterange, tsrange and "
		    "tstzrange, JSON for a composite, and GEOGRAPHY for one PostGIS value.");
	}
	return true;
}

bool
replica_check_settings(const TableSettings *settings, const TableSchema *schema, Error *error)
{
	bool is_union = string_equal(schema->schema, UNION_SCHEMA);
	Error cause = {};

	/* The start has not checked the rules of a table that was created or renamed since. */
	if (!table_settings_check_deletes(settings, &cause))
		return reject_settings(error, schema, cause.message, nullptr, cause.hint);
	if (settings->deletes == DELETES_SOFT && schema->key->len == 0)
		return reject_settings(error, schema, "soft deletes keep one row for each key, and it has no key", nullptr,
		                       "Give it a primary key that is not deferrable, or a rule with \"deletes\": \"hard\".");

	/* Type overrides apply to a union's members, and the layout to the union, which has columns that they lack. */
	if (!is_union && !replica_check_type_overrides(settings, schema, error))
		return false;
	if (settings->mode == MODE_APPEND || (settings->is_union && !is_union))
		return true;
	ARRAY_EACH (const char, name, settings->cluster)
	{
		const Column *column = table_schema_find_name(schema, name);

		if (column == nullptr || !replica_can_cluster_by(column))
			return reject_settings(error, schema,
			                       column != nullptr ? "BigQuery cannot cluster by the type of the column"
			                                         : "it has no selected column to cluster by named",
			                       name, "Correct \"cluster\" in the table's rule.");
	}
	return check_partitioning(settings, schema, error) &&
	       (settings->mode != MODE_UPSERT || check_upsert(settings, schema, error));
}
