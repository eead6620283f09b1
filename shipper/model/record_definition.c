#include "model/record_definition.h"

/* A schema that is the same as the previous one is stored as true. */
static const char *const scalar_keys[] = {"format", "wanted", "shown", nullptr};

static void
copy_members(json_object *to, json_object *from, bool is_definition)
{
	json_object_object_foreach (from, key, value)
	{
		bool is_nested = json_object_is_type(value, json_type_array) || json_object_is_type(value, json_type_object);

		if ((is_nested || g_strv_contains(scalar_keys, key)) == is_definition)
			json_put(to, key, json_object_get(value));
	}
}

json_object *
record_definition_select(json_object *record, bool is_definition)
{
	json_object *members = json_object_new_object();

	copy_members(members, record, is_definition);
	return members;
}

void
record_definition_restore(json_object *record, json_object *complete_record)
{
	if (json_object_is_type(record, json_type_object) && json_object_is_type(complete_record, json_type_object))
		copy_members(record, complete_record, true);
}
