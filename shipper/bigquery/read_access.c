#include "bigquery/read_access.h"

#include "bigquery/client.h"

static json_object *
get_fields(json_object *resource)
{
	return json_get_member(json_get_member(resource, "schema"), "fields");
}

static bool
is_protected(json_object *field)
{
	return json_get_length(json_get_member(json_get_member(field, "policyTags"), "names")) > 0 ||
	       json_get_length(json_get_member(field, "dataPolicies")) > 0 ||
	       json_get_member(field, "dataPolicyList") != nullptr ||
	       json_get_member(field, "dataGovernanceTagsInfo") != nullptr;
}

bool
read_access_has_protected_columns(json_object *resource)
{
	JSON_ARRAY_EACH (field, get_fields(resource))
		if (is_protected(field))
			return true;
	return false;
}

/* tabledata.list neither masks nor filters: it requires Fine-Grained Reader and a TRUE row filter. */
bool
read_access_check(BigQuery *bq, TableId table, json_object *resource, Error *error)
{
	g_auto(Buffer) url =
	    bigquery_build_url(bq, "", "/datasets/*/tables/*/data?maxResults=1", table.dataset, table.name);
	g_autofree char *action = g_strdup_printf("read every row and column of %s.%s", table.dataset, table.name);
	g_auto(Buffer) names = {};

	/* Only these columns, since a whole row may be large. */
	JSON_ARRAY_EACH (field, get_fields(resource))
		if (is_protected(field) || string_equal(json_get_string(field, "name"), "_pos"))
			buffer_printf(&names, "%s%s", names.len > 0 ? "," : "", json_get_string(field, "name"));
	url_add_field(&url, "selectedFields", names.len > 0 ? buffer_text(&names) : nullptr);

	ApiCall call = {"GET", buffer_text(&url), .action = action,
	                .denied_hint = "Grant wal2bq's account roles/datacatalog.categoryFineGrainedReader on each policy "
	                               "tag (Masked Reader is not enough), and a row access policy with FILTER USING "
	                               "(TRUE) if the table has any such policy."};
	g_autoptr(json_object) reply = api_call(&bq->api, &call, error);

	/* BigQuery may be unable to list a CDC table that has unapplied changes. */
	return reply != nullptr || error->kind == ERROR_NOT_FOUND ||
	       (error->kind == ERROR_INVALID && !read_access_has_protected_columns(resource));
}
