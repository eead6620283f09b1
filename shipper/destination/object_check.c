#include "destination/object_check.h"

#include "destination/merge.h"
#include "destination/replica.h"
#include "destination/replica_row_count.h"
#include "destination/views.h"

struct ObjectListing
{
	ChangesDataset *dataset;
	json_object *resources; /* by dataset, and then by name */
	bool is_partial;
};

ObjectListing *
object_listing_new(ChangesDataset *dataset)
{
	return g_memdup2(&(ObjectListing){dataset, json_object_new_object()}, sizeof(ObjectListing));
}

void
object_listing_free(ObjectListing *listing)
{
	json_object_put(listing->resources);
	g_free(listing);
}

static json_object *
list_dataset(ObjectListing *listing, const char *dataset)
{
	Error error = {};
	g_autoptr(json_object) resources =
	    listing->is_partial ? nullptr : bigquery_list_table_resources(listing->dataset->bq, dataset, &error);
	json_object *by_name = json_put(listing->resources, dataset, json_object_new_object());

	listing->is_partial |= resources == nullptr && error_is_transient(&error);
	JSON_ARRAY_EACH (resource, resources)
		json_put(by_name, json_get_string(json_get_member(resource, "tableReference"), "tableId") ?: "",
		         json_object_get(resource));
	return by_name;
}

static json_object *
find_resource(ObjectListing *listing, const char *dataset, const char *name)
{
	return json_get_member(json_get_member(listing->resources, dataset) ?: list_dataset(listing, dataset), name);
}

bool
object_listing_has_all(ObjectListing *listing, const GPtrArray *objects)
{
	ARRAY_EACH (const RequiredObject, object, objects)
	{
		/* The check records it. */
		bool lacks_creation_time = object->kind != REQUIRED_VIEW && object->created_at == 0;
		json_object *resource = find_resource(listing, object->dataset, object->name);

		if (!required_object_matches(object, resource) ||
		    (lacks_creation_time && required_object_get_creation_time(resource) != 0))
			return false;
	}
	return true;
}

/* An empty journal would pass for a new installation, so nothing is created once it is gone. */
bool
object_listing_restore_metadata(ObjectListing *listing, Error *error)
{
	ChangesDataset *dataset = listing->dataset;
	const char *dataset_name = dataset->config->changes_dataset;
	const MetadataTable *tables[] = {&dataset->requests, &dataset->dead_letters};

	if (find_resource(listing, dataset_name, dataset->journal.name) == nullptr)
		return true;
	for (int i = 0; i < COUNT_OF(tables); i++)
		if (find_resource(listing, dataset_name, tables[i]->name) == nullptr &&
		    !changes_dataset_ensure_metadata_table(dataset, tables[i], error))
			return false;
	return find_resource(listing, dataset_name, TABLES_VIEW_NAME) != nullptr || views_put_tables(dataset, error);
}

bool
object_listing_is_partial(const ObjectListing *listing)
{
	return listing->is_partial;
}

/* After a merge that the record does not know of, the next merge checks the count. */
static bool
check_replica_rows(TableContext *context, Task *task, Error *error)
{
	Watermark merged;

	task->result.replica_row_count = task->record->replica_row_count;
	if (!required_objects_include_merged_replica(task->record))
		return true;
	if (!replica_read_resource(context, error) || !merge_read_watermark(context, &merged, error))
		return error->kind == ERROR_NOT_FOUND;
	if (!watermark_equal(merged, task->record->merged) || replica_row_count_check(context, task, error))
		return true;
	task->result.has_deleted_rows = error->kind == ERROR_NOT_FOUND;
	return task->result.has_deleted_rows;
}

bool
object_check_run(TableContext *context, Task *task, Error *error)
{
	g_autoptr(GPtrArray) objects = required_objects_list(task->record, context->dataset->config);
	TaskResult *result = &task->result;

	ARRAY_EACH (const RequiredObject, object, objects)
	{
		g_autoptr(json_object) resource =
		    bigquery_get_table(context->dataset->bq, (TableId){object->dataset, object->name}, error);

		if (resource == nullptr && error->kind != ERROR_NOT_FOUND)
			return false;
		result->is_deleted[object->kind] |= !required_object_matches(object, resource);
		result->created_at[object->kind] = required_object_get_creation_time(resource);
	}
	return check_replica_rows(context, task, error);
}
