#include "destination/metadata_rows.h"

#include <inttypes.h>

#include "format/json.h"
#include "rows/spool.h"

constexpr size_t APPEND_REQUEST_BYTES = 4 << 20;

/* Encodes lines from *cursor on and advances it: as protobuf, as many as one request takes; as JSON, all of them. */
static bool
encode_lines(const MetadataTable *table, const char **cursor, const char *end, bool as_proto, Buffer *out, Error *error)
{
	g_auto(Line) line = {};

	for (; *cursor < end && (!as_proto || out->len < APPEND_REQUEST_BYTES); *cursor = line.head.next)
	{
		if (!line_scan(table->layout, *cursor, end, &line))
			return error_set(error, ERROR_INVALID, "could not encode a row for %s", table->name);
		if (as_proto)
			row_add_proto(table->layout, &line, out);
		else
			row_add_json(table->layout, &line, out);
	}
	return true;
}

static bool
load_lines(ChangesDataset *dataset, const MetadataTable *table, const char *start, const char *end, Error *error)
{
	g_autoptr(json_object) resource = resource_new(nullptr, nullptr);
	g_autoptr(Spool) spool = spool_new_reserved();
	g_auto(Buffer) rows = {};

	if (!encode_lines(table, &start, end, false, &rows, error) || !spool_add(spool, rows.data, rows.len, error))
		return false;

	int descriptor = spool_finish(spool, error);

	resource_add_fields(resource, table->fields);
	return descriptor >= 0 &&
	       bigquery_load(dataset->bq, changes_dataset_get_table_id(dataset, table->name),
	                     json_dump(resource_get_fields(resource)), descriptor, spool_get_size(spool), error);
}

bool
metadata_append_lines(ChangesDataset *dataset, const MetadataTable *table, const Buffer *lines, bool *used_load_job,
                      Error *error)
{
	const char *end = lines->data + lines->len;
	const char *start = lines->data;

	*used_load_job = dataset->config->load_only;
	while (start < end && !*used_load_job)
	{
		g_auto(Buffer) rows = {};
		Append append = {changes_dataset_get_table_id(dataset, table->name), layout_get_descriptor(table->layout),
		                 &rows};
		const char *next = start;

		if (!encode_lines(table, &next, end, true, &rows, error))
			return false;
		bigquery_append(dataset->bq, &append, 1);
		append_clear_errors(&append);
		if (append.error.kind == ERROR_NONE)
			start = next;
		else if (append_should_fall_back(&append))
			*used_load_job = true;
		else
		{
			*error = append.error;
			return false;
		}
	}
	return !*used_load_job || load_lines(dataset, table, start, end, error);
}

static void
add_member_name(Buffer *lines, const char *name)
{
	buffer_printf(lines, "%s\"%s\":", lines->len == 0 || lines->data[lines->len - 1] == '\n' ? "{" : ",", name);
}

void
metadata_add_string(Buffer *lines, const char *name, const char *value)
{
	if (value == nullptr)
		return;
	add_member_name(lines, name);
	json_add_string(lines, value, strlen(value));
}

void
metadata_add_integer(Buffer *lines, const char *name, int64_t value)
{
	add_member_name(lines, name);
	buffer_printf(lines, "\"%" PRId64 "\"", value);
}

void
metadata_add_time(Buffer *lines, const char *name, int64_t time)
{
	if (time == 0)
		return;
	add_member_name(lines, name);
	line_add_time(lines, time);
}
