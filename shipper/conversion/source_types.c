#include "conversion/source_types.h"

#include "common/digest.h"
#include "format/json.h"

static void
free_attribute(void *attribute)
{
	g_free(((SourceAttribute *) attribute)->member_name);
	g_free(attribute);
}

static void
free_type(void *item)
{
	SourceType *type = item;

	g_free(type->output);
	g_clear_pointer(&type->attributes, g_ptr_array_unref);
	g_free(type);
}

static int
compare_oids(const void *a, const void *b)
{
	uint32_t x = (*(SourceType *const *) a)->oid;
	uint32_t y = (*(SourceType *const *) b)->oid;

	return (x > y) - (x < y);
}

const SourceType *
source_types_find(const GPtrArray *types, uint32_t oid)
{
	ARRAY_EACH (const SourceType, type, types)
		if (type->oid == oid)
			return type;
	return nullptr;
}

/* Follows domains. The bound on the steps ends a cycle in malformed input. */
static const SourceType *
resolve_type(const GPtrArray *types, json_object *json, int64_t oid)
{
	for (int step = 0; step < json_get_length(json); step++)
	{
		int64_t base = 0;

		JSON_ARRAY_EACH (entry, json)
			if (json_get_integer(entry, "oid") == oid)
				base = json_get_integer(entry, "base");
		if (base == 0)
			break;
		oid = base;
	}
	return source_types_find(types, (uint32_t) oid);
}

static bool
link_type(SourceType *type, json_object *entry, const GPtrArray *types, json_object *json)
{
	json_object *attributes = json_get_member(entry, "attributes");
	CatalogType catalog_type = {.oid = type->oid, .typmod = -1, .output = type->output};

	if (string_equal(type->output, "array_out"))
	{
		if ((type->element = resolve_type(types, json, json_get_integer(entry, "element"))) == nullptr)
			return false;
		type->delimiter = catalog_type.delimiter = *(json_get_string(entry, "delimiter") ?: ",");
		catalog_type.element_oid = type->element->oid;
		catalog_type.element_output = type->element->output;
	}
	type->default_mapping = map_column_type(&catalog_type, false);
	if (attributes != nullptr && type->attributes == nullptr)
		type->attributes = g_ptr_array_new_with_free_func(free_attribute);
	JSON_ARRAY_EACH (item, attributes)
	{
		SourceAttribute attribute = {.type = resolve_type(types, json, json_get_integer(item, "typid"))};
		Buffer name = {};

		if (attribute.type == nullptr)
			return false;
		json_add_name(&name, json_get_string(item, "name") ?: "");
		attribute.member_name = buffer_text(&name);
		g_ptr_array_add(type->attributes, g_memdup2(&attribute, sizeof(attribute)));
	}
	return true;
}

GPtrArray *
source_types_parse(json_object *json)
{
	g_autoptr(GPtrArray) types = g_ptr_array_new_with_free_func(free_type);

	JSON_ARRAY_EACH (entry, json)
		if (json_get_integer(entry, "base") == 0)
		{
			SourceType type = {(uint32_t) json_get_integer(entry, "oid"),
			                   g_strdup(json_get_string(entry, "output") ?: "")};

			g_ptr_array_add(types, g_memdup2(&type, sizeof(type)));
		}

	unsigned index = 0;

	JSON_ARRAY_EACH (entry, json)
		if (json_get_integer(entry, "base") == 0 && !link_type(types->pdata[index++], entry, types, json))
			return nullptr;
	g_ptr_array_sort(types, compare_oids);
	return g_steal_pointer(&types);
}

char *
source_types_digest_names(const GPtrArray *types)
{
	g_auto(Buffer) input = {};

	ARRAY_EACH (const SourceType, type, types)
	{
		ARRAY_EACH (const SourceAttribute, attribute, type->attributes)
			buffer_add_text(&input, attribute->member_name);
		if (type->attributes != nullptr)
			buffer_add_char(&input, ';');
	}
	return digest_compute(&input);
}
