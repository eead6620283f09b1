#include "destination/requests.h"

#include "destination/sql.h"

/* The values of the command column. */
static const char *const command_names[] = {[REQUEST_RESYNC] = "resync",     [REQUEST_ERASE] = "erase",
                                            [REQUEST_REPAIR] = "repair",     [REQUEST_RESYNC_LEAF] = "resync_leaf",
                                            [REQUEST_ADD_BILL] = "add_bill", [REQUEST_REPLACE_SLOT] = "replace_slot"};

bool
requests_post(ChangesDataset *dataset, const GPtrArray *requests, Error *error)
{
	g_auto(Buffer) sql = {};

	g_assert(requests->len > 0);
	sql_add(&sql, "INSERT INTO %s (id, command, stem, key, below) VALUES", dataset->requests.sql);
	ARRAY_EACH (const AdminRequest, request, requests)
	{
		g_assert(request->kind != REQUEST_UNKNOWN);
		sql_add(&sql, "%s(%Q, %Q, ", request == requests->pdata[0] ? " " : ", ", request->id,
		        command_names[request->kind]);
		sql_add(&sql, request->base_name ? "%Q, " : "CAST(NULL AS STRING), ", request->base_name);
		sql_add(&sql, request->key ? "%Q, " : "CAST(NULL AS STRING), ", request->key);
		sql_add(&sql, "%W)", request->kind == REQUEST_RESYNC ? (Watermark){} : request->below);
	}
	return changes_dataset_run_query(dataset, "request", buffer_text(&sql), nullptr, nullptr, error);
}

static const char *
get_cell(json_object *row, int index)
{
	return json_object_get_string(json_get_item(row, index));
}

static AdminRequest *
parse_request(json_object *row)
{
	const char *command = get_cell(row, 1);
	const char *base_name = get_cell(row, 2);
	const char *key = get_cell(row, 3);
	RequestKind kind = REQUEST_UNKNOWN;

	if (string_equal(command, command_names[REQUEST_RESYNC]))
		kind = REQUEST_RESYNC;
	else if (string_equal(command, command_names[REQUEST_REPLACE_SLOT]))
		kind = REQUEST_REPLACE_SLOT;
	else if (base_name != nullptr && key != nullptr)
		for (RequestKind candidate = REQUEST_ERASE; candidate < REQUEST_REPLACE_SLOT; candidate++)
			kind = string_equal(command, command_names[candidate]) ? candidate : kind;

	AdminRequest *request = admin_request_new(get_cell(row, 0), kind, base_name, key);

	request->below = watermark_parse(get_cell(row, 4) ?: "");
	return request;
}

GPtrArray *
requests_list(ChangesDataset *dataset, Error *error)
{
	g_autoptr(json_object) rows =
	    bigquery_list_rows(dataset->bq, changes_dataset_get_table_id(dataset, dataset->requests.name), error);

	if (rows == nullptr)
		return nullptr;

	GPtrArray *requests = g_ptr_array_new_with_free_func((GDestroyNotify) admin_request_free);

	JSON_ARRAY_EACH (row, rows)
		if (get_cell(row, 0) != nullptr)
			g_ptr_array_add(requests, parse_request(row));
	return requests;
}

bool
requests_remove(ChangesDataset *dataset, const GPtrArray *ids, Error *error)
{
	g_auto(Buffer) sql = {};

	sql_add(&sql, "DELETE FROM %s WHERE id IN (", dataset->requests.sql);
	ARRAY_EACH (const char, id, ids)
		sql_add(&sql, "%Q, ", id);
	buffer_add_text(&sql, "'')");
	return changes_dataset_run_query(dataset, "request", buffer_text(&sql), nullptr, nullptr, error);
}
