/* The tables and views that must exist in BigQuery for a table's record to be true. */
#pragma once

#include "common/json.h"
#include "model/table_record.h"

typedef enum RequiredKind
{
	REQUIRED_LOG,
	REQUIRED_REPLICA,
	REQUIRED_MARK,
	REQUIRED_VIEW,
	REQUIRED_KIND_COUNT
} RequiredKind;

typedef struct RequiredObject
{
	RequiredKind kind;
	char *dataset;
	char *name;
	int64_t created_at; /* its creationTime; 0 for a view, or if the record lacks it */
} RequiredObject;

/* A new array of RequiredObject. It omits those that a pending task creates anyway. */
GPtrArray *required_objects_list(const TableRecord *record, const Config *config);

/* Whether that array has a replica that only merges write to. */
bool required_objects_include_merged_replica(const TableRecord *record);

/* resource is from tables.get or tables.list, or is NULL. A table that was deleted and created again does not match. */
bool required_object_matches(const RequiredObject *object, json_object *resource);

/* The resource's creationTime, in milliseconds since 1970; 0 for NULL. */
int64_t required_object_get_creation_time(json_object *resource);

/* Of a view with another product's schema. views is config->datastream_views or config->fivetran_views. */
void compatibility_view_get_name(const Config *config, const char *views, const TableSchema *schema, Buffer *dataset,
                                 Buffer *name);
