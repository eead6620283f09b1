#include "destination/resource.h"

#include "format/names.h"

/* Stored in users' tables, so it never changes. */
#define OWNER_DESCRIPTION_PREFIX "Keep this description. " OWNER_LABEL ": "

json_object *
resource_new(const char *description, const char *owner_tag)
{
	json_object *resource = json_object_new_object();

	json_put_string(resource, "description", description);
	if (owner_tag != nullptr)
		json_put_string(json_put(resource, "labels", json_object_new_object()), OWNER_LABEL, owner_tag);
	json_put(json_put(resource, "schema", json_object_new_object()), "fields", json_object_new_array());
	return resource;
}

json_object *
resource_get_fields(json_object *resource)
{
	return json_get_member(json_get_member(resource, "schema"), "fields");
}

json_object *
resource_find_field(json_object *resource, const char *name)
{
	JSON_ARRAY_EACH (field, resource_get_fields(resource))
		if (name != nullptr && name_columns_collide(json_get_string(field, "name"), name))
			return field;
	return nullptr;
}

json_object *
resource_add_field(json_object *resource, const char *name, ValueKind kind, bool is_array)
{
	json_object *field = json_push(resource_get_fields(resource), json_object_new_object());

	json_put_string(field, "name", name);
	json_put_string(field, "type", kind_is_range(kind) ? "RANGE" : kind_get_name(kind));
	if (kind_is_range(kind))
		json_put_string(json_put(field, "rangeElementType", json_object_new_object()), "type",
		                kind_get_name(kind_get_range_element(kind)));
	json_put_string(field, "mode", is_array ? "REPEATED" : "NULLABLE");
	return field;
}

void
resource_add_fields(json_object *resource, const FieldSpec *fields)
{
	for (; fields->name != nullptr; fields++)
		resource_add_field(resource, fields->name, fields->kind, fields->is_array);
}

void
resource_put_schema_patch(json_object *patch, json_object *resource)
{
	json_put(patch, "schema", json_object_get(json_get_member(resource, "schema")));
	json_put_string(patch, "etag", json_get_string(resource, "etag"));
}

void
resource_partition_by_ingestion_day(json_object *resource)
{
	json_put_string(json_put(resource, "timePartitioning", json_object_new_object()), "type", "DAY");
}

const char *
resource_get_label_owner(json_object *resource)
{
	return json_get_string(json_get_member(resource, "labels"), OWNER_LABEL);
}

const char *
resource_get_column_owner(json_object *resource)
{
	const char *description = json_get_string(resource_find_field(resource, OWNER_COLUMN), "description") ?: "";

	return g_str_has_prefix(description, OWNER_DESCRIPTION_PREFIX) ? description + strlen(OWNER_DESCRIPTION_PREFIX)
	                                                               : nullptr;
}

void
resource_set_column_owner(json_object *resource, const char *owner_tag)
{
	g_autofree char *description = g_strconcat(OWNER_DESCRIPTION_PREFIX, owner_tag, nullptr);

	json_put_string(resource_find_field(resource, OWNER_COLUMN), "description", description);
}

bool
field_get_type(json_object *field, ValueKind *kind, bool *is_array)
{
	const char *element = json_get_string(json_get_member(field, "rangeElementType"), "type");
	g_autofree char *range = element != nullptr ? g_strdup_printf("RANGE<%s>", element) : nullptr;

	*is_array = string_equal(json_get_string(field, "mode"), "REPEATED");
	return kind_from_name(range ?: json_get_string(field, "type") ?: "", kind);
}

bool
field_types_equal(json_object *a, json_object *b)
{
	ValueKind kinds[2];
	bool is_array[2];

	return field_get_type(a, &kinds[0], &is_array[0]) && field_get_type(b, &kinds[1], &is_array[1]) &&
	       kinds[0] == kinds[1] && is_array[0] == is_array[1];
}
