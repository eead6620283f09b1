/* Whether verify compares a table, in states that are hard to reproduce in a running shipper. */
#include <assert.h>

#include "verify/verify_context.h"

static const Watermark before = {1, 100}, snapshot = {1, 200}, after = {1, 300};

static TableSchema *
create_schema(const char *column_name)
{
	g_autofree char *text =
	    g_strdup_printf("{\"format\":1,\"oid\":7,\"schema\":\"s\",\"name\":\"t\",\"natts\":1,\"key\":[],\"columns\":"
	                    "[{\"attnum\":1,\"name\":\"%s\",\"field\":\"%s\",\"typid\":23,\"kind\":\"INT64\"}]}",
	                    column_name, column_name);
	g_autoptr(json_object) json = json_tokener_parse(text);
	TableSchema *schema = table_schema_from_json(json, &(Error){});

	assert(schema != nullptr);
	return schema;
}

static TableRecord *
create_current_record()
{
	TableRecord *record = table_record_new("s", "t");

	record->is_active = true;
	record->source_schema = create_schema("a");
	record->target_schema = table_schema_ref(record->source_schema);
	record->replica_schema = table_schema_ref(record->source_schema);
	record->base_copy = watermark_to_position(before);
	return record;
}

static bool
is_skipped_for(const TableRecord *record, const char *fragment)
{
	g_autoptr(TableSchema) schema = create_schema("a");

	return strstr(verify_get_skip_reason(record, schema, snapshot) ?: "", fragment) != nullptr;
}

static bool
is_compared(const TableRecord *record)
{
	return verify_get_skip_reason(record, record->source_schema, snapshot) == nullptr;
}

static void
test_unhealthy_tables_are_skipped()
{
	g_autoptr(TableRecord) record = create_current_record();

	assert(is_compared(record));
	assert(is_skipped_for(nullptr, "has not been replicated"));
	record->needs_rebuild = true;
	assert(is_skipped_for(record, "yet to be rebuilt"));
	record->needs_copy = true;
	assert(is_skipped_for(record, "copy is not finished"));
	record->gap_limit = after;
	assert(is_skipped_for(record, "copy is not finished"));
	record->is_active = false;
	assert(is_skipped_for(record, "it is not replicated"));
	record->reason = g_strdup("it was dropped");
	assert(is_skipped_for(record, "it was dropped"));
}

static void
test_healthy_tables_are_skipped_at_other_positions()
{
	g_autoptr(TableRecord) record = create_current_record();

	record->view_limit = before;
	assert(is_skipped_for(record, "read limit"));
	record->view_limit = snapshot;
	assert(is_compared(record));
	record->base_copy = watermark_to_position(snapshot);
	assert(is_skipped_for(record, "copied again"));
	record->base_copy = position_parse("");
	assert(is_compared(record));
}

static void
test_healthy_tables_are_skipped_with_other_schemas()
{
	g_autoptr(TableRecord) record = create_current_record();
	g_autoptr(TableSchema) renamed = create_schema("b");

	table_schema_assign(&record->replica_schema, renamed);
	assert(is_skipped_for(record, "yet to be rebuilt"));
	record->mode = MODE_APPEND;
	assert(is_compared(record));
	table_schema_assign(&record->source_schema, renamed);
	assert(is_skipped_for(record, "schema in the source differs"));
}

int
main()
{
	test_unhealthy_tables_are_skipped();
	test_healthy_tables_are_skipped_at_other_positions();
	test_healthy_tables_are_skipped_with_other_schemas();
	return 0;
}
