#include "bigquery/client.h"

#include <stdarg.h>

static const char append_method[] = "/google.cloud.bigquery.storage.v1.BigQueryWrite/AppendRows";

BigQuery *
bigquery_open(const Config *config, Error *error)
{
	g_autoptr(BigQuery) bq = g_new0(BigQuery, 1);

	bq->config = config;
	bq->location = g_strdup(config->location);
	if (config->grpc_endpoint != nullptr)
	{
		g_autofree char *url = g_strconcat(config->grpc_endpoint, append_method, nullptr);

		bq->append_calls = grpc_pool_new(url, config->ca_file);
	}
	return api_open(&bq->api, config, config->endpoint, error) ? g_steal_pointer(&bq) : nullptr;
}

void
bigquery_close(BigQuery *bq)
{
	if (bq == nullptr)
		return;
	grpc_pool_free(bq->append_calls);
	api_close(&bq->api);
	g_free(bq->location);
	g_free(bq);
}

void
bigquery_set_location(BigQuery *bq, const char *location)
{
	string_assign(&bq->location, location);
}

int64_t
bigquery_get_retry_count(BigQuery *bq)
{
	return bq->api.retry_count;
}

Buffer
bigquery_build_url(const BigQuery *bq, const char *root, const char *path, ...)
{
	Buffer url = {};
	va_list names;

	buffer_printf(&url, "%s%s/bigquery/v2/projects/", bq->api.endpoint, root);
	url_add_escaped(&url, bq->config->project);
	va_start(names, path);
	for (; *path != '\0'; path++)
		if (*path == '*')
			url_add_escaped(&url, va_arg(names, const char *));
		else
			buffer_add_char(&url, *path);
	va_end(names);
	buffer_text(&url);
	return url;
}

void
bigquery_put_reference(const BigQuery *bq, json_object *object, const char *member, TableId table)
{
	json_object *reference = json_put(object, member, json_object_new_object());

	json_put_string(reference, "projectId", bq->config->project);
	json_put_string(reference, "datasetId", table.dataset);
	json_put_string(reference, "tableId", table.name);
}

bool
bigquery_fetch_pages(BigQuery *bq, ApiCall call, const char *page_token, const char *member, json_object *items,
                     Error *error)
{
	const char *base_url = call.url;
	g_autoptr(json_object) page = nullptr;

	do
	{
		g_auto(Buffer) url = {};

		buffer_add_text(&url, base_url);
		url_add_field(&url, "pageToken", page_token);
		call.url = buffer_text(&url);
		json_object_put(page);
		page = api_call(&bq->api, &call, error);
		JSON_ARRAY_EACH (item, json_get_member(page, member))
			json_push(items, json_object_get(item));

		/* Listings of rows have pageToken, and listings of resources nextPageToken. */
		page_token = json_get_string(page, "pageToken") ?: json_get_string(page, "nextPageToken");
	} while (page_token != nullptr && *page_token != '\0');
	return page != nullptr;
}

json_object *
bigquery_ref_cell(json_object *row, int column)
{
	return json_object_get(json_get_member(json_get_item(json_get_member(row, "f"), column), "v"));
}
