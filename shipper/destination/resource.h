/* BigQuery's table resource, as JSON. */
#pragma once

#include "common/json.h"
#include "format/kind.h"

/* The label on every log and replica that wal2bq created. Its value is the owner tag. */
#define OWNER_LABEL "wal2bq_owner"

/* An adopted table gets no label, so the description of this column holds the owner tag. */
#define OWNER_COLUMN "_pos"

/* Only the replica and the live view of a table with soft deletes have it. */
#define IS_DELETED_COLUMN "_is_deleted"
#define IS_DELETED_DESCRIPTION "Whether the row was deleted in PostgreSQL, at _commit_time."

typedef struct FieldSpec
{
	const char *name; /* NULL ends a list */
	ValueKind kind;
	bool is_array;
} FieldSpec;

/* A table resource with no columns. Either argument may be NULL. */
json_object *resource_new(const char *description, const char *owner_tag);

json_object *resource_get_fields(json_object *resource);
json_object *resource_find_field(json_object *resource, const char *name); /* ignores case, as BigQuery does */
json_object *resource_add_field(json_object *resource, const char *name, ValueKind kind, bool is_array);
void resource_add_fields(json_object *resource, const FieldSpec *fields);
void resource_partition_by_ingestion_day(json_object *resource);

/* The owner tag in OWNER_LABEL, and the one in OWNER_COLUMN. Each may be NULL. */
const char *resource_get_label_owner(json_object *resource);
const char *resource_get_column_owner(json_object *resource);
void resource_set_column_owner(json_object *resource, const char *owner_tag);

/* Returns false if the type is not a ValueKind. */
bool field_get_type(json_object *field, ValueKind *kind, bool *is_array);
bool field_types_equal(json_object *a, json_object *b);

/* Makes the patch set the resource's schema. It fails with ERROR_RETRY rather than undo a change since the read. */
void resource_put_schema_patch(json_object *patch, json_object *resource);
