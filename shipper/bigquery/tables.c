/* Datasets and tables. */
#include "bigquery/client.h"

/* A TableId with no name is a dataset. */
static char *
describe_action(const BigQuery *bq, const char *verb, TableId id)
{
	if (id.name == nullptr)
		return g_strdup_printf("%s dataset %s.%s", verb, bq->config->project, id.dataset);
	return g_strdup_printf("%s table %s.%s.%s", verb, bq->config->project, id.dataset, id.name);
}

/* Each '*' in path is replaced: the first by the dataset, the second by the table. */
static json_object *
call_resource(BigQuery *bq, const char *verb, TableId id, const char *path, ApiCall call, Error *error)
{
	g_auto(Buffer) url = bigquery_build_url(bq, "", path, id.dataset, id.name);
	g_autofree char *action = describe_action(bq, verb, id);

	call.url = url.data;
	call.action = action;
	call.denied_hint = call.denied_hint ?: DATA_ROLE_HINT;
	return api_call(&bq->api, &call, error);
}

json_object *
bigquery_get_dataset(BigQuery *bq, const char *dataset, Error *error)
{
	ApiCall call = {.method = "GET", .required_member = "datasetReference"};

	return call_resource(bq, "read", (TableId){dataset, nullptr}, "/datasets/*", call, error);
}

json_object *
bigquery_create_dataset(BigQuery *bq, const char *dataset, json_object *resource, Error *error)
{
	ApiCall call = {.method = "POST", .json = resource, .required_member = "datasetReference"};
	TableId id = {dataset, nullptr};

	call.denied_hint = "Grant roles/bigquery.user on the project; or create the dataset yourself, and grant "
	                   "roles/bigquery.dataEditor on it.";
	bigquery_put_reference(bq, resource, "datasetReference", id);
	return call_resource(bq, "create", id, "/datasets", call, error);
}

json_object *
bigquery_get_table(BigQuery *bq, TableId table, Error *error)
{
	ApiCall call = {.method = "GET", .required_member = "tableReference"};

	return call_resource(bq, "read", table, "/datasets/*/tables/*", call, error);
}

json_object *
bigquery_create_table(BigQuery *bq, TableId table, json_object *resource, Error *error)
{
	ApiCall call = {.method = "POST", .json = resource, .required_member = "tableReference"};

	bigquery_put_reference(bq, resource, "tableReference", table);
	return call_resource(bq, "create", table, "/datasets/*/tables", call, error);
}

json_object *
bigquery_patch_table(BigQuery *bq, TableId table, json_object *changes, Error *error)
{
	ApiCall call = {.method = "PATCH", .json = changes, .required_member = "tableReference"};

	call.etag = json_get_string(changes, "etag");
	return call_resource(bq, "change", table, "/datasets/*/tables/*", call, error);
}

bool
bigquery_delete_table(BigQuery *bq, TableId table, Error *error)
{
	g_autoptr(json_object) reply =
	    call_resource(bq, "delete", table, "/datasets/*/tables/*", (ApiCall){.method = "DELETE"}, error);

	return reply != nullptr || error->kind == ERROR_NOT_FOUND;
}

/* The caller frees the array. */
static json_object *
fetch_list(BigQuery *bq, TableId id, const char *path, const char *member, Error *error)
{
	g_auto(Buffer) url = bigquery_build_url(bq, "", path, id.dataset, id.name);
	g_autofree char *action = describe_action(bq, "list", id);
	ApiCall call = {.method = "GET", .url = url.data, .action = action, .denied_hint = DATA_ROLE_HINT};
	g_autoptr(json_object) items = json_object_new_array();

	return bigquery_fetch_pages(bq, call, nullptr, member, items, error) ? g_steal_pointer(&items) : nullptr;
}

json_object *
bigquery_list_table_resources(BigQuery *bq, const char *dataset, Error *error)
{
	return fetch_list(bq, (TableId){dataset, nullptr}, "/datasets/*/tables?maxResults=1000", "tables", error);
}

GPtrArray *
bigquery_list_tables(BigQuery *bq, const char *dataset, Error *error)
{
	g_autoptr(json_object) tables = bigquery_list_table_resources(bq, dataset, error);
	GPtrArray *names = tables ? g_ptr_array_new_with_free_func(g_free) : nullptr;

	JSON_ARRAY_EACH (table, tables)
	{
		const char *name = json_get_string(json_get_member(table, "tableReference"), "tableId");

		if (name != nullptr)
			g_ptr_array_add(names, g_strdup(name));
	}
	return names;
}

json_object *
bigquery_list_rows(BigQuery *bq, TableId table, Error *error)
{
	json_object *rows =
	    fetch_list(bq, table, "/datasets/*/tables/*/data?formatOptions.useInt64Timestamp=true", "rows", error);

	for (int i = 0; i < json_get_length(rows); i++)
	{
		json_object *row = json_get_item(rows, i);
		json_object *cells = json_object_new_array();

		for (int column = 0; column < json_get_length(json_get_member(row, "f")); column++)
			json_push(cells, bigquery_ref_cell(row, column));
		json_object_array_put_idx(rows, i, cells);
	}
	return rows;
}
