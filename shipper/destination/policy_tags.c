#include "destination/policy_tags.h"

#include "bigquery/read_access.h"
#include "format/names.h"
#include "model/record_history.h"

typedef struct TaggedTable
{
	TableId id;
	json_object *resource;     /* NULL if the table is missing or has another owner */
	const TableSchema *schema; /* NULL for the log */
	bool is_changed;
} TaggedTable;

static bool
has_tag(json_object *field)
{
	return json_get_length(json_get_member(json_get_member(field, "policyTags"), "names")) > 0;
}

bool
policy_tags_copy(json_object *source, json_object *target)
{
	json_object *tags = json_get_member(source, "policyTags");

	if (target == nullptr || !has_tag(source) || json_object_equal(tags, json_get_member(target, "policyTags")))
		return false;
	json_put(target, "policyTags", json_object_get(tags));
	return true;
}

/* An adopted replica has no owner until it is first prepared. */
static bool
read_table(const TableContext *context, TaggedTable *table, bool may_be_unowned, Error *error)
{
	table->resource = bigquery_get_table(context->dataset->bq, table->id, error);
	if (table->resource == nullptr)
		return error->kind == ERROR_NOT_FOUND;

	const char *owner = resource_get_label_owner(table->resource) ?: resource_get_column_owner(table->resource);

	if (owner != nullptr ? !table_context_is_owner(context, owner) : !may_be_unowned)
		g_clear_pointer(&table->resource, json_object_put);
	return true;
}

/* A column takes one tag, so one that holds the values of several columns keeps its first. */
static void
tag_metadata_column(TaggedTable *table, const char *name, json_object *source)
{
	json_object *field = resource_find_field(table->resource, name);

	table->is_changed |= !has_tag(field) && policy_tags_copy(source, field);
}

/* A column gets a new log column when its type changes. */
static bool
is_same_column(const LogColumn *a, const LogColumn *b)
{
	for (unsigned i = 0; i < a->bindings->len; i++)
		for (unsigned j = 0; j < b->bindings->len; j++)
			if (memcmp(&g_array_index(a->bindings, ColumnId, i), &g_array_index(b->bindings, ColumnId, j),
			           sizeof(ColumnId)) == 0)
				return true;
	return a == b;
}

static void
tag_log_column(TaggedTable *table, const TableRecord *record, const LogColumn *log_column, json_object *source)
{
	if (table->schema == nullptr)
		table->is_changed |= policy_tags_copy(source, resource_find_field(table->resource, log_column->name));
	ARRAY_EACH (const Column, column, table->schema != nullptr ? table->schema->columns : nullptr)
		if (table_record_get_log_column(record, column) == log_column)
			table->is_changed |= policy_tags_copy(source, resource_find_field(table->resource, column->target_name));
	if (log_column->has_inexact_values)
		tag_metadata_column(table, "_exact", source);
}

static void
tag_column(TaggedTable *table, const TableRecord *record, const Column *column, json_object *source)
{
	ARRAY_EACH (const LogColumn, log_column, record->log_columns)
		if (is_same_column(log_column, table_record_get_log_column(record, column)))
			tag_log_column(table, record, log_column, source);
	if (column->is_key)
	{
		tag_metadata_column(table, "_key", source);
		tag_metadata_column(table, "_old_key", source);
	}
}

static bool
save_tags(ChangesDataset *dataset, const TaggedTable *table, Error *error)
{
	g_autoptr(json_object) patch = json_object_new_object();

	resource_put_schema_patch(patch, table->resource);
	if (!table->is_changed || changes_dataset_patch_table(dataset, table->id, patch, error))
		return true;
	return error->kind == ERROR_DENIED &&
	       error_set_hint(error,
	                      "To carry policy tags to %s.%s, grant bigquery.tables.setCategory on the dataset, and "
	                      "datacatalog.taxonomies.get on the taxonomy.",
	                      table->id.dataset, table->id.name);
}

void
row_tags_clear(RowTags *tags)
{
	json_object_put(tags->key_field);
	json_object_put(tags->any_field);
}

static bool
is_key_field(const TableContext *context, const TaggedTable *table, const char *name)
{
	ARRAY_EACH (const Column, column, context->schema != nullptr ? context->schema->key : nullptr)
		if (name_columns_collide(name, table->schema != nullptr ? column->target_name : column->log_name))
			return true;
	return string_equal(name, "_key");
}

static bool
add_row_tags(TableContext *context, TaggedTable table, RowTags *tags, Error *error)
{
	if (!read_table(context, &table, false, error))
		return false;

	g_autoptr(json_object) resource = table.resource;

	JSON_ARRAY_EACH (field, resource_get_fields(resource))
	{
		json_object **first =
		    is_key_field(context, &table, json_get_string(field, "name")) ? &tags->key_field : &tags->any_field;

		if (*first == nullptr && has_tag(field))
			*first = json_object_get(field);
	}

	/* A tag that wal2bq cannot read would lock it out of the tables that get that tag. */
	return !read_access_has_protected_columns(resource) ||
	       read_access_check(context->dataset->bq, table.id, resource, error);
}

bool
policy_tags_read(TableContext *context, RowTags *tags, Error *error)
{
	if ((context->replica_name != nullptr &&
	     !add_row_tags(context, (TaggedTable){context->replica_id, .schema = context->schema}, tags, error)) ||
	    !add_row_tags(context, (TaggedTable){table_context_get_object_id(context, "log")}, tags, error))
		return false;
	if (tags->any_field == nullptr)
		tags->any_field = json_object_get(tags->key_field);
	return true;
}

bool
policy_tags_apply(ChangesDataset *dataset, const RowTags *tags, const char *table_name, const char *key_column,
                  const char *row_column, Error *error)
{
	TaggedTable table = {changes_dataset_get_table_id(dataset, table_name)};
	g_autoptr(json_object) resource = table.resource = bigquery_get_table(dataset->bq, table.id, error);

	if (resource == nullptr)
		return error->kind == ERROR_NOT_FOUND;
	tag_metadata_column(&table, key_column, tags->key_field);
	if (row_column != nullptr)
		tag_metadata_column(&table, row_column, tags->any_field);
	return save_tags(dataset, &table, error);
}

/* BigQuery's reason for rejecting a row may quote any of its values. */
bool
policy_tags_apply_to_metadata(TableContext *context, Error *error)
{
	ChangesDataset *dataset = context->dataset;
	g_auto(RowTags) tags = {};

	return policy_tags_read(context, &tags, error) &&
	       (tags.any_field == nullptr ||
	        policy_tags_apply(dataset, &tags, dataset->dead_letters.name, "key", "reason", error)) &&
	       (tags.key_field == nullptr ||
	        policy_tags_apply(dataset, &tags, dataset->requests.name, "key", nullptr, error));
}

/* origin is the table that the user tags. */
static bool
tag_table(TableContext *context, const TableRecord *record, const TaggedTable *origin, TaggedTable table, Error *error)
{
	if (!read_table(context, &table, false, error))
		return false;

	g_autoptr(json_object) resource = table.resource;

	ARRAY_EACH (const Column, column, origin->schema->columns)
	{
		json_object *source =
		    resource_find_field(origin->resource, record->mode == MODE_APPEND ? column->log_name : column->target_name);

		if (has_tag(source))
			tag_column(&table, record, column, source);
	}
	return save_tags(context->dataset, &table, error);
}

/* In append mode the user tags the log. */
static bool
propagate_from_log(TableContext *context, const TableRecord *record, const TableSchema *schema, Error *error)
{
	TaggedTable log = {table_context_get_object_id(context, "log"), .schema = schema};

	if (!read_table(context, &log, false, error))
		return false;

	g_autoptr(json_object) resource = log.resource;

	TaggedTable compacted = {context->replica_id, .schema = schema};

	return !read_access_has_protected_columns(resource) ||
	       ((!table_record_is_merged(record) || tag_table(context, record, &log, compacted, error)) &&
	        policy_tags_apply_to_metadata(context, error));
}

bool
policy_tags_propagate(TableContext *context, const TableRecord *record, Error *error)
{
	TaggedTable replica = {context->replica_id, .schema = record->replica_schema ?: context->schema};

	if (replica.schema == nullptr)
		return true;
	if (record->mode == MODE_APPEND)
		return propagate_from_log(context, record, replica.schema, error);
	if (!read_table(context, &replica, true, error))
		return false;

	g_autoptr(json_object) resource = replica.resource;

	if (!read_access_has_protected_columns(resource))
		return true;
	if (!tag_table(context, record, &replica, (TaggedTable){table_context_get_object_id(context, "log")}, error))
		return false;

	g_autoptr(GPtrArray) replicas = record_list_replicas(record);

	ARRAY_EACH (const ReplicaInfo, other, replicas)
	{
		bool is_current =
		    string_equal(other->dataset, replica.id.dataset) && string_equal(other->name, replica.id.name);
		TaggedTable table = {{other->dataset, other->name}, .schema = is_current ? replica.schema : other->schema};

		if (table.schema != nullptr && !tag_table(context, record, &replica, table, error))
			return false;
	}
	return policy_tags_apply_to_metadata(context, error);
}

bool
policy_tags_add_from_log(TableContext *context, json_object *expected, Error *error)
{
	TaggedTable log = {table_context_get_object_id(context, "log")};

	if (!read_table(context, &log, false, error))
		return false;

	g_autoptr(json_object) resource = log.resource;

	ARRAY_EACH (const Column, column, context->schema->columns)
		policy_tags_copy(resource_find_field(resource, column->log_name),
		                 resource_find_field(expected, column->target_name));
	policy_tags_copy(resource_find_field(resource, "_key"), resource_find_field(expected, "_key"));
	policy_tags_copy(resource_find_field(resource, "_exact"), resource_find_field(expected, "_exact"));
	return true;
}
