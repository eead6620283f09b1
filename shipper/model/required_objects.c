#include "model/required_objects.h"

#include "format/names.h"
#include "model/naming.h"

static void
free_object(void *data)
{
	RequiredObject *object = data;

	g_free(object->dataset);
	g_free(object->name);
	g_free(object);
}

/* Takes name. */
static void
add_object(GPtrArray *objects, RequiredKind kind, const char *dataset, char *name, int64_t created_at)
{
	g_ptr_array_add(objects,
	                g_memdup2(&(RequiredObject){kind, g_strdup(dataset), name, created_at}, sizeof(RequiredObject)));
}

/* views may be NULL. */
static void
add_compatibility_view(GPtrArray *objects, const TableRecord *record, const Config *config, const char *views)
{
	g_auto(Buffer) dataset = {};
	g_auto(Buffer) name = {};

	if (views == nullptr)
		return;
	compatibility_view_get_name(config, views, record->target_schema, &dataset, &name);
	add_object(objects, REQUIRED_VIEW, buffer_text(&dataset), g_strdup(buffer_text(&name)), 0);
}

static void
add_views(GPtrArray *objects, const TableRecord *record, const Config *config)
{
	if (record->mode != MODE_UPSERT)
	{
		add_object(objects, REQUIRED_VIEW, config->changes_dataset, table_get_object_name(record->base_name, "live"),
		           0);
		add_object(objects, REQUIRED_VIEW, config->changes_dataset, table_get_object_name(record->base_name, "history"),
		           0);
	}
	add_compatibility_view(objects, record, config, config->datastream_views);
	add_compatibility_view(objects, record, config, config->fivetran_views);
}

bool
required_objects_include_merged_replica(const TableRecord *record)
{
	return record->is_active && record->target_schema != nullptr && table_record_reads_replica(record);
}

GPtrArray *
required_objects_list(const TableRecord *record, const Config *config)
{
	GPtrArray *objects = g_ptr_array_new_with_free_func(free_object);
	bool has_merged_replica = required_objects_include_merged_replica(record);

	if (!record->is_active || record->target_schema == nullptr || table_record_is_member(record))
		return objects;
	if (record->mode != MODE_UPSERT && record->has_destination)
		add_object(objects, REQUIRED_LOG, config->changes_dataset, table_get_object_name(record->base_name, "log"),
		           record->log_created_at);
	if (has_merged_replica || (record->mode == MODE_UPSERT && record->has_destination))
		add_object(objects, REQUIRED_REPLICA, table_record_get_target_dataset(record),
		           g_strdup(table_record_get_target_name(record)), record->replica_created_at);
	if (has_merged_replica)
		add_object(objects, REQUIRED_MARK, config->changes_dataset, table_get_object_name(record->base_name, "mark"),
		           record->mark_created_at);
	if (watermark_is_none(record->view_limit))
		add_views(objects, record, config);
	return objects;
}

bool
required_object_matches(const RequiredObject *object, json_object *resource)
{
	bool is_view = string_equal(json_get_string(resource, "type"), "VIEW");

	return resource != nullptr && is_view == (object->kind == REQUIRED_VIEW) &&
	       (object->created_at == 0 || object->created_at == required_object_get_creation_time(resource));
}

int64_t
required_object_get_creation_time(json_object *resource)
{
	return json_get_integer(resource, "creationTime");
}

/* Datastream's two layouts: VIEWS.<schema>_<table> with --dataset, and otherwise VIEWS_<schema>.<table>, as Fivetran's.
 */
void
compatibility_view_get_name(const Config *config, const char *views, const TableSchema *schema, Buffer *dataset,
                            Buffer *name)
{
	/* A shard's view has only its own rows, so it must not replace another shard's. */
	bool is_shard = config->source_name != nullptr && string_equal(schema->schema, UNION_SCHEMA);
	g_autofree char *table =
	    is_shard ? g_strdup_printf("%s_%s", config->source_name, schema->name) : g_strdup(schema->name);
	g_autofree char *joined_name = config->dataset != nullptr ? g_strdup_printf("%s_%s", schema->schema, table)
	                                                          : g_strdup_printf("%s_%s", views, schema->schema);

	name_for_dataset(dataset, config->dataset != nullptr ? views : joined_name);
	name_for_table(name, config->dataset != nullptr ? joined_name : table);
}
