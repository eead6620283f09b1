/* The batch encoder: the summary of a batch, and the handling of rejected and oversized rows. */
#include <assert.h>

#include "bigquery/bigquery.h"
#include "destination/batch_encoder.h"

static const LayoutColumn columns[] = {{"id", "id", "id", KIND_INT64, false, KIND_INT64},
                                       {"note", "note", "note", KIND_STRING, false, KIND_STRING}};

static TableSchema *
make_schema()
{
	g_autoptr(json_object) json = json_tokener_parse(
	    "{'schema':'public','name':'item','key':[1],'columns':[{'attnum':1,'name':'id','field':'id','kind':'INT64'},"
	    "{'attnum':2,'name':'note','field':'note','kind':'STRING'}]}");

	return table_schema_from_json(json, &(Error){});
}

static void
add_line(Buffer *lines, const char *op, unsigned commit_lsn, const char *members)
{
	g_autofree char *pos = g_strdup_printf("%016x%024x", commit_lsn, 0);

	line_start_synthetic(lines, op, pos, 0, 0);
	buffer_printf(lines, "%s}\n", members);
}

static BatchEncoder
make_encoder(const TableSchema *schema, RowFormat format, const Buffer *lines)
{
	return (BatchEncoder){
	    .layout = layout_new(format == ROWS_UPSERT_PROTO ? LAYOUT_UPSERT : LAYOUT_LOG, 3, columns, COUNT_OF(columns)),
	    .schema = schema,
	    .format = format,
	    .lines = {lines->data, lines->len},
	    .epoch = 3,
	    .source_name = "public.item",
	    .slot = "shop"};
}

static void
test_summary(const TableSchema *schema)
{
	g_auto(Buffer) lines = {};
	Error error = {};

	add_line(&lines, "update", 0x10, ",\"_key\":\"2\",\"_old_key\":\"1\",\"id\":\"2\",\"_unchanged\":[\"note\"]");
	add_line(&lines, "truncate", 0x20, "");
	add_line(&lines, "insert", 0x30, ",\"_key\":\"3\",\"id\":\"3\",\"note\":\"c\"");

	BatchEncoder log = make_encoder(schema, ROWS_LOG_PROTO, &lines);
	BatchEncoder upsert = make_encoder(schema, ROWS_UPSERT_PROTO, &lines);
	const BatchSummary *summary = &log.summary;

	assert(batch_encode(&log, &error));
	assert(summary->change_count == 3 && summary->toast_key_change_count == 1 && summary->dead_letter_count == 0);
	assert(summary->last_commit_lsn[CHANGE_REMOVAL] == 0x10 && summary->last_commit_lsn[CHANGE_TRUNCATION] == 0x20);
	assert(summary->last_commit_lsn[CHANGE_ANY] == 0x30);
	assert(!summary->columns[0].has_unchanged_toast && summary->columns[1].has_unchanged_toast);
	assert(!batch_encode(&upsert, &error) && error.kind == ERROR_REPAIR && strstr(error.message, "\"note\""));
	batch_encoder_clear(&log);
	batch_encoder_clear(&upsert);
}

static void
test_rejected_row(const TableSchema *schema)
{
	g_auto(Buffer) lines = {};
	g_autoptr(GPtrArray) row_errors = g_ptr_array_new();

	add_line(&lines, "insert", 0x10, ",\"_key\":\"1\",\"id\":\"1\",\"note\":\"a\"");
	add_line(&lines, "insert", 0x20, ",\"_key\":\"2\",\"id\":\"2\",\"note\":\"b\"");
	g_ptr_array_add(row_errors, &(RowError){0, "invalid value"});

	g_autofree char *original = g_strdup(buffer_text(&lines));
	BatchEncoder encoder = make_encoder(schema, ROWS_LOG_PROTO, &lines);

	assert(batch_encode(&encoder, &(Error){}) && batch_reject_rows(&encoder, row_errors));
	assert(batch_encode(&encoder, &(Error){}) && string_equal(lines.data, original));
	assert(encoder.summary.dead_letter_count == 1 && encoder.summary.last_commit_lsn[CHANGE_REMOVAL] == 0x10);
	assert(g_str_has_prefix(buffer_text(&encoder.dead_letters),
	                        "{\"source_table\":\"public.item\",\"key\":\"1\",\"pos\":"
	                        "\"00030000000000000010000000000000000000000000\",\"reason\":\"invalid value\","));

	/* The rejection of the replacement is an error, and not another replacement. */
	assert(!batch_reject_rows(&encoder, row_errors));
	batch_encoder_clear(&encoder);
}

static void
test_large_row(const TableSchema *schema)
{
	g_autofree char *note = g_strnfill(19'000'000, 'x');
	g_autofree char *members = g_strdup_printf(",\"_key\":\"1\",\"id\":\"1\",\"note\":\"%s\"", note);
	g_auto(Buffer) lines = {};
	g_auto(Buffer) rejected_line = {};

	add_line(&lines, "insert", 0x10, members);

	BatchEncoder proto = make_encoder(schema, ROWS_LOG_PROTO, &lines);
	BatchEncoder json = make_encoder(schema, ROWS_LOG_JSON, &lines);
	BatchEncoder upsert = make_encoder(schema, ROWS_UPSERT_PROTO, &lines);

	assert(batch_encode(&proto, &(Error){}) && proto.needs_json);
	assert(batch_encode(&upsert, &(Error){}) && !upsert.needs_json);
	assert(upsert.rows.len == 0 && upsert.summary.dead_letter_count == 1);
	assert(batch_encode(&json, &(Error){}) && !json.needs_json && json.summary.dead_letter_count == 0);

	/* A load job's rejection of that row gives a line that can be written in its place, once. */
	assert(batch_reject_json_row(&rejected_line, &json.rows, "invalid value"));
	json.lines = (Span){rejected_line.data, rejected_line.len};
	assert(batch_encode(&json, &(Error){}) && json.summary.dead_letter_count == 1);
	assert(!batch_reject_json_row(&rejected_line, &json.rows, "invalid value"));
	batch_encoder_clear(&proto);
	batch_encoder_clear(&json);
	batch_encoder_clear(&upsert);
}

int
main()
{
	g_autoptr(TableSchema) schema = make_schema();

	test_summary(schema);
	test_rejected_row(schema);
	test_large_row(schema);
	return 0;
}
