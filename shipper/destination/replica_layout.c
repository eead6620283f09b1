/* The columns, partitioning, clustering and labels that a replica should have. */
#include "destination/replica.h"

#include <inttypes.h>

#include "model/replica_rules.h"

/* BigQuery's limits. */
constexpr int MAX_CLUSTER_COLUMNS = 4;
constexpr size_t MAX_DESCRIPTION_BYTES = 1024;

/* These follow the source's columns. */
static const FieldSpec metadata_fields[] = {
    {"_key", KIND_STRING}, {"_pos", KIND_STRING}, {"_commit_time", KIND_TIMESTAMP},
    {"_leaf", KIND_INT64}, {"_exact", KIND_JSON}, {}};

/* No rule applies to a compacted table: the live view must not lose expired rows, nor need a partition filter. */
static const TableSettings *
get_layout(const TableContext *context)
{
	static const TableSettings default_settings = {};

	return context->settings->mode == MODE_APPEND ? &default_settings : context->settings;
}

/* Truncates a long comment at a UTF-8 character boundary. */
static void
set_field_description(json_object *field, const char *comment)
{
	size_t length = comment ? strnlen(comment, MAX_DESCRIPTION_BYTES) : 0;

	while (length > 0 && (comment[length] & 0xC0) == 0x80)
		length--;
	if (length > 0)
		json_put(field, "description", json_object_new_string_len(comment, (int) length));
}

/* The REST API takes a 64-bit integer as a string. */
static void
put_int64(json_object *object, const char *name, int64_t value)
{
	g_autofree char *digits = g_strdup_printf("%" PRId64, value);

	json_put_string(object, name, digits);
}

static void
add_range_partitioning(json_object *resource, const char *field, int64_t start, int64_t end, int64_t interval)
{
	json_object *partitioning = json_put(resource, "rangePartitioning", json_object_new_object());
	json_object *range = json_put(partitioning, "range", json_object_new_object());

	json_put_string(partitioning, "field", field);
	put_int64(range, "start", start);
	put_int64(range, "end", end);
	put_int64(range, "interval", interval);
}

static void
add_partitioning(json_object *resource, const TableContext *context)
{
	const Partitioning *setting = &get_layout(context)->partitioning;
	const Column *column = setting->column ? table_schema_find_name(context->schema, setting->column) : nullptr;

	if (setting->by == PARTITION_TIME && column != nullptr)
	{
		json_object *partitioning = json_put(resource, "timePartitioning", json_object_new_object());

		json_put_string(partitioning, "type", setting->unit);
		json_put_string(partitioning, "field", column->target_name);
		if (setting->expiry_days > 0)
			put_int64(partitioning, "expirationMs", (int64_t) setting->expiry_days * 86'400'000);
	}
	else if (setting->by == PARTITION_RANGE && column != nullptr)
		add_range_partitioning(resource, column->target_name, setting->start, setting->end, setting->interval);
	if (setting->require_filter)
		json_put_boolean(resource, "requirePartitionFilter", true);
}

/* BigQuery cannot change a table's partitioning, so only a new table gets segments. */
static void
add_segments(json_object *resource, const TableContext *context)
{
	bool is_default = get_layout(context)->partitioning.by == PARTITION_AUTO && context->settings->mode != MODE_UPSERT;

	if (context->resource != nullptr ? !context->partitions.has_segments : !is_default)
		return;
	set_field_description(resource_add_field(resource, SEGMENT_COLUMN, KIND_INT64, false),
	                      "The partition that wal2bq chose for the row when it was inserted.");
	if (is_default)
		add_range_partitioning(resource, SEGMENT_COLUMN, 0, SEGMENT_COUNT, 1);
}

/* By the columns that the settings name, or else by the key. */
static void
add_clustering(json_object *resource, const TableContext *context)
{
	const GPtrArray *names = get_layout(context)->cluster;
	const GPtrArray *key = context->schema->key;
	g_autoptr(json_object) fields = json_object_new_array();

	for (unsigned i = 0; i < (names ?: key)->len && json_get_length(fields) < MAX_CLUSTER_COLUMNS; i++)
	{
		const Column *column = names ? table_schema_find_name(context->schema, names->pdata[i]) : key->pdata[i];

		if (column != nullptr && replica_can_cluster_by(column))
			json_push(fields, json_object_new_string(column->target_name));
	}
	if (json_get_length(fields) > 0)
		json_put(json_put(resource, "clustering", json_object_new_object()), "fields", json_object_get(fields));
}

static void
add_primary_key(json_object *resource, const TableSchema *schema)
{
	json_object *constraints = json_put(resource, "tableConstraints", json_object_new_object());
	json_object *key = json_put(constraints, "primaryKey", json_object_new_object());
	json_object *columns = json_put(key, "columns", json_object_new_array());

	ARRAY_EACH (const Column, column, schema->key)
		json_push(columns, json_object_new_string(column->target_name));
}

json_object *
replica_new_resource(const TableContext *context)
{
	g_autofree char *description =
	    g_strdup_printf("A replica of the PostgreSQL table %s, kept by wal2bq.", context->source_name);
	json_object *resource = resource_new(description, table_context_get_replica_owner(context));

	ARRAY_EACH (const Column, column, context->schema->columns)
		set_field_description(resource_add_field(resource, column->target_name, column->kind, column->is_array),
		                      column->comment);
	resource_add_fields(resource, metadata_fields);
	if (context->has_soft_deletes)
		set_field_description(resource_add_field(resource, IS_DELETED_COLUMN, KIND_BOOL, false),
		                      IS_DELETED_DESCRIPTION);
	resource_set_column_owner(resource, table_context_get_replica_owner(context));
	if (context->shard_label != nullptr)
		json_put_string(json_get_member(resource, "labels"), context->shard_label, context->owner_tag);
	add_partitioning(resource, context);
	add_segments(resource, context);
	add_clustering(resource, context);
	ARRAY_EACH (const Label, label, context->settings->labels)
		json_put_string(json_get_member(resource, "labels"), label->key, label->value);
	if (context->settings->mode == MODE_UPSERT)
		add_primary_key(resource, context->schema);
	return resource;
}
