#include "model/ddl_report.h"

DdlReport *
ddl_report_from_json(json_object *json)
{
	if (json == nullptr)
		return nullptr;

	DdlReport report = {.version = catalog_version_from_json(json, "version"),
	                    .previous_attributes = g_strdup(json_get_string(json, "previous")),
	                    .removed_leaves = oid_set_from_json(json, "removed"),
	                    .created_leaf = (Oid) json_get_integer(json, "created"),
	                    .membership = (uint32_t) json_get_integer(json, "membership"),
	                    .assumed_natts = (int) json_get_integer(json, "assumed_natts")};

	return g_memdup2(&report, sizeof(report));
}

void
ddl_report_free(DdlReport *report)
{
	if (report == nullptr)
		return;
	catalog_version_unref(report->version);
	g_free(report->previous_attributes);
	g_array_unref(report->removed_leaves);
	g_free(report);
}

/* Takes the attributes of attribute_source. */
static CatalogVersion *
copy_version(const CatalogVersion *version, const CatalogVersion *attribute_source)
{
	g_autoptr(json_object) json = json_object_new_object();

	/* Through JSON, since another thread may be changing the reference count. */
	catalog_version_to_json(json, "version", version);

	CatalogVersion *copy = catalog_version_from_json(json, "version");

	copy->natts = attribute_source->natts;
	g_array_set_size(copy->attributes, 0);
	g_array_append_vals(copy->attributes, attribute_source->attributes->data, attribute_source->attributes->len);
	return copy;
}

CatalogVersion *
ddl_report_apply_files(const DdlReport *report, const CatalogVersion *version)
{
	CatalogVersion *copy = copy_version(version, version);

	for (unsigned i = 0; i < copy->leaves->len; i++)
	{
		LeafVersion *leaf = &g_array_index(copy->leaves, LeafVersion, i);
		const LeafVersion *reported = catalog_version_find_leaf(report->version, leaf->oid);

		if (reported == nullptr)
			continue;
		leaf->filenode = reported->filenode;
		leaf->toast_oid = reported->toast_oid;
	}
	return copy;
}

/* previous_attributes is natts, then " attnum:xmin" for each attribute. */
CatalogVersion *
ddl_report_get_previous_version(const DdlReport *report, const CatalogVersion *version)
{
	char *cursor = report->previous_attributes;

	if (cursor == nullptr || strtol(cursor, &cursor, 10) != version->natts)
		return nullptr;

	g_autoptr(CatalogVersion) previous = ddl_report_apply_files(report, version);

	for (unsigned i = 0; i < previous->attributes->len; i++)
	{
		AttributeVersion *attribute = &g_array_index(previous->attributes, AttributeVersion, i);

		if (strtol(cursor, &cursor, 10) != attribute->attnum || *cursor != ':')
			return nullptr;
		attribute->xmin = (uint32_t) strtoul(cursor + 1, &cursor, 10);
	}
	return *cursor == '\0' ? g_steal_pointer(&previous) : nullptr;
}

CatalogVersion *
ddl_report_apply_attributes(const DdlReport *report, const CatalogVersion *version)
{
	return copy_version(version, report->version);
}

CatalogVersion *
ddl_report_apply_removals(const DdlReport *report, const CatalogVersion *version)
{
	CatalogVersion *copy = copy_version(version, version);

	for (unsigned i = copy->leaves->len; i > 0; i--)
		if (oid_set_contains(report->removed_leaves, g_array_index(copy->leaves, LeafVersion, i - 1).oid))
			g_array_remove_index(copy->leaves, i - 1);
	return copy;
}
