/*
 * Creates a replica and changes its columns. It is altered in place, so that it keeps its grants and policy tags. Each
 * step starts from the table's actual state, so an interrupted one can be repeated.
 */
#include "common/log.h"
#include "destination/policy_tags.h"
#include "destination/replica.h"
#include "destination/sql.h"
#include "format/names.h"

static bool
is_partition_column(const TableContext *context, const char *name)
{
	return context->partitions.column != nullptr && name_columns_collide(context->partitions.column, name);
}

/* Adds a RENAME COLUMN to the statement or, if new_name is NULL, a DROP COLUMN. */
static bool
add_alter_action(TableContext *context, Buffer *sql, const char *name, const char *new_name, Error *error)
{
	/* The resource that the actions come from may hold a successor's new columns. */
	if (sql->len == 0 && !table_context_check_generation(context, "alter the columns of", error))
		return false;
	sql_add(sql, sql->len == 0 ? "ALTER TABLE %s " : ", ", context->replica_sql);
	sql_add(sql, new_name ? "RENAME COLUMN IF EXISTS %N TO %N" : "DROP COLUMN IF EXISTS %N", name, new_name);

	/* BigQuery neither renames nor drops a clustering column. add_option_changes restores the clustering later. */
	JSON_ARRAY_EACH (field, json_get_member(json_get_member(context->resource, "clustering"), "fields"))
		if (name_columns_collide(json_object_get_string(field), name))
		{
			g_autoptr(json_object) patch = json_object_new_object();

			json_put(patch, "clustering", nullptr);
			json_object_object_del(context->resource, "clustering");
			return changes_dataset_patch_table(context->dataset, context->replica_id, patch, error);
		}
	return true;
}

static bool
run_alter_actions(TableContext *context, Buffer *sql, Error *error)
{
	return sql->len == 0 || (table_context_run_query(context, "alter", buffer_text(sql), nullptr, error) &&
	                         replica_inspect(context, error));
}

/* Columns that exchange names are not renamed: the rebuild moves their values. */
static bool
rename_columns(TableContext *context, const TableSchema *old_schema, json_object *expected, Error *error)
{
	g_auto(Buffer) sql = {};

	if (old_schema == nullptr || old_schema->oid != context->schema->oid)
		return true;
	ARRAY_EACH (const Column, column, context->schema->columns)
	{
		const Column *old = table_schema_find_attnum(old_schema, column->attnum);

		if (old == nullptr || !resource_find_field(context->resource, old->target_name) ||
		    is_partition_column(context, old->target_name) || resource_find_field(expected, old->target_name) ||
		    resource_find_field(context->resource, column->target_name))
			continue;
		if (!add_alter_action(context, &sql, old->target_name, column->target_name, error))
			return false;
	}
	return run_alter_actions(context, &sql, error);
}

/* Drops the columns whose type, or the case of whose name, has changed. replica_prepare adds them again. */
static bool
drop_changed_columns(TableContext *context, json_object *expected, Error *error)
{
	g_auto(Buffer) sql = {};

	JSON_ARRAY_EACH (field, resource_get_fields(context->resource))
	{
		const char *name = json_get_string(field, "name");
		json_object *expected_field = resource_find_field(expected, name);

		if (expected_field == nullptr ||
		    (field_types_equal(expected_field, field) && string_equal(json_get_string(expected_field, "name"), name)))
			continue;
		if (is_partition_column(context, name))
		{
			error_set(error, ERROR_REPAIR,
			          "could not change the type of \"%s\" in %s.%s: it is the partitioning column", name,
			          context->replica_dataset, context->replica_name);
			return error_set_hint(error, "Delete the table in BigQuery, and it is recreated and rebuilt.");
		}
		policy_tags_copy(field, expected_field);
		if (!add_alter_action(context, &sql, name, nullptr, error))
			return false;
	}
	return run_alter_actions(context, &sql, error);
}

bool
replica_drop_extra_columns(TableContext *context, Error *error)
{
	g_autoptr(json_object) expected = replica_new_resource(context);
	g_auto(Buffer) sql = {};

	JSON_ARRAY_EACH (field, context->is_adopted || context->shard_label != nullptr
	                            ? nullptr
	                            : resource_get_fields(context->resource))
	{
		const char *name = json_get_string(field, "name");

		if (resource_find_field(expected, name) == nullptr && !is_partition_column(context, name) &&
		    !add_alter_action(context, &sql, name, nullptr, error))
			return false;
	}
	return run_alter_actions(context, &sql, error);
}

/* An adopted table keeps the user's descriptions, except for that of OWNER_COLUMN. */
static void
add_field_changes(const TableContext *context, json_object *expected, bool replaces_rows, json_object *patch)
{
	json_object *owner_field = resource_find_field(expected, OWNER_COLUMN);
	bool is_changed = false;

	JSON_ARRAY_EACH (field, resource_get_fields(expected))
	{
		json_object *actual = resource_find_field(context->resource, json_get_string(field, "name"));
		const char *description = json_get_string(field, "description");

		/* A rebuild may move a tagged column's values to a field that had another column's. */
		is_changed |= replaces_rows && policy_tags_copy(field, actual);
		if (actual == nullptr)
			json_push(resource_get_fields(context->resource), json_object_get(field));
		else if ((!context->is_adopted || field == owner_field) && description != nullptr &&
		         !string_equal(description, json_get_string(actual, "description")))
			json_put_string(actual, "description", description);
		else
			continue;
		is_changed = true;
	}
	if (is_changed)
		resource_put_schema_patch(patch, context->resource);
}

static void
add_option_changes(const TableContext *context, json_object *expected, json_object *patch)
{
	const Partitions *actual = &context->partitions;
	json_object *time_partitioning = json_get_member(expected, "timePartitioning");
	json_object *clustering = json_get_member(expected, "clustering");
	json_object *labels = json_get_member(expected, "labels");
	const char *column = json_get_string(time_partitioning ?: json_get_member(expected, "rangePartitioning"), "field");
	bool requires_filter = json_get_boolean(expected, "requirePartitionFilter") && actual->column != nullptr;

	if (!json_object_equal(clustering, json_get_member(context->resource, "clustering")))
		json_put(patch, "clustering", json_object_get(clustering));
	json_object_object_foreach (labels, key, value)
		if (!json_object_equal(value, json_get_member(json_get_member(context->resource, "labels"), key)))
			json_put(patch, "labels", json_object_get(labels));
	if (requires_filter != actual->requires_filter)
		json_put_boolean(patch, "requirePartitionFilter", requires_filter);
	if (context->settings->partitioning.by == PARTITION_AUTO || context->settings->mode == MODE_APPEND)
		return;
	if (!string_equal(column, actual->column) ||
	    !string_equal(json_get_string(time_partitioning, "type"), actual->unit))
		log_warning("%s.%s keeps its partitioning, which BigQuery cannot change; delete the table to have it recreated",
		            context->replica_dataset, context->replica_name);
	else if (time_partitioning != nullptr && json_get_integer(time_partitioning, "expirationMs") != actual->expiry_ms)
	{
		/* A patch removes only what it sets to null. */
		json_put(time_partitioning, "expirationMs",
		         json_object_get(json_get_member(time_partitioning, "expirationMs")));
		json_put(patch, "timePartitioning", json_object_get(time_partitioning));
	}
}

static bool
ensure_table(TableContext *context, Error *error)
{
	g_clear_pointer(&context->resource, json_object_put);

	g_autoptr(json_object) resource = replica_new_resource(context);

	return policy_tags_add_from_log(context, resource, error) &&
	       changes_dataset_ensure_table(context->dataset, context->replica_id, resource, nullptr, error);
}

bool
replica_prepare(TableContext *context, const TableSchema *old_schema, bool replaces_rows, Error *error)
{
	g_autoptr(json_object) patch = json_object_new_object();

	/* Unless its rows are being replaced, a deleted table must not be recreated empty. */
	if (replaces_rows && !ensure_table(context, error))
		return false;

	/* A missing table passes the check, but leaves no resource and ERROR_NOT_FOUND. */
	if (!replica_check_adoption(context, error) || context->resource == nullptr)
		return false;

	g_autoptr(json_object) expected = replica_new_resource(context);

	if (!policy_tags_add_from_log(context, expected, error))
		return false;
	if (replaces_rows && !context->is_adopted && context->shard_label == nullptr &&
	    (!rename_columns(context, old_schema, expected, error) || !drop_changed_columns(context, expected, error)))
		return false;
	add_field_changes(context, expected, replaces_rows, patch);
	if (!context->is_adopted)
		add_option_changes(context, expected, patch);
	return json_object_object_length(patch) == 0 ||
	       (changes_dataset_patch_table(context->dataset, context->replica_id, patch, error) &&
	        replica_inspect(context, error));
}
