#include "state/table_ddl_reports.h"

#include "state/table_ddl.h"
#include "state/table_polled_schemas.h"

/* Takes ownership of version. The rest of the new schema is that of columns and of the record's schema. */
static TableSchema *
build_schema(const Transition *t, const TableSchema *columns, CatalogVersion *version)
{
	const TableSchema *known = t->record->source_schema;
	TableSchema *schema = table_schema_copy(columns);

	table_schema_copy_commit_time_fields(schema, known);
	table_schema_add_dependencies(schema, columns);
	g_array_set_size(schema->created_leaves, 0);
	string_assign(&schema->storage, known->storage);
	catalog_version_unref(schema->version);
	schema->version = version;
	return schema;
}

/* Takes ownership of schema. */
static void
apply_schema(Transition *t, TableSchema *schema, const TableEvent *event)
{
	table_schema_unref(ddl_apply_schema(t, schema, event->position, event->time));
	table_schema_unref(schema);
}

/* What preceded the statement, such as VACUUM FULL, is compared first: together with it, that would look like a
 * rewrite. */
static void
apply_columns(Transition *t, const TableEvent *event)
{
	TableRecord *record = t->record;
	const DdlReport *report = event->report;
	const TableSchema *known = record->source_schema;
	g_autoptr(CatalogVersion) previous = ddl_report_get_previous_version(report, known->version);

	if (previous == nullptr || previous->has_column_list || !string_equal(known->schema, event->schema->schema) ||
	    !string_equal(known->name, event->schema->name))
		return;

	/* A poll checks every report, even if the catalog has not changed. */
	if (t->table->polled_schemas.length == 0)
		transition_emit(t, (Action){ACTION_CHECK_CATALOG});
	apply_schema(t, build_schema(t, known, g_steal_pointer(&previous)), event);
	if (report->version->natts > record->assumed_natts)
		record->assumed_natts = 0;
	apply_schema(t, build_schema(t, event->schema, ddl_report_apply_attributes(report, record->source_schema->version)),
	             event);
}

static void
apply_removals(Transition *t, const TableEvent *event)
{
	const TableSchema *known = t->record->source_schema;
	g_autoptr(TableSchema) schema = build_schema(t, known, ddl_report_apply_removals(event->report, known->version));

	OID_SET_EACH (leaf, event->report->removed_leaves)
		oid_set_remove(schema->leaves, leaf);
	if (schema->leaves->len == known->leaves->len)
		return;

	/* The decoder follows the present catalog, so it may have omitted the last changes of those leaves. */
	polled_schemas_limit_until_poll(t);
	apply_schema(t, g_steal_pointer(&schema), event);
}

/* The report of the next new column proves the assumption; any other schema with a new column is a gap. */
static void
record_assumption(Transition *t, const TableEvent *event)
{
	TableRecord *record = t->record;
	int natts = event->report->assumed_natts;

	if (record->source_schema->natts > natts)
		transition_record_gap(t, position_to_watermark(event->position).lsn, UNREPORTED_COLUMN_REASON);
	else if (record->assumed_natts != natts)
	{
		record->assumed_natts = natts;
		transition_save_record(t);
	}
}

static void
note_created_leaves(TableState *table, const DdlReport *report)
{
	if (report->created_leaf != 0)
	{
		table->created_leaves = table->created_leaves ?: g_hash_table_new(nullptr, nullptr);
		g_hash_table_insert(table->created_leaves, GUINT_TO_POINTER(report->created_leaf),
		                    GUINT_TO_POINTER(report->membership));
	}
	OID_SET_EACH (leaf, table->created_leaves != nullptr ? report->removed_leaves : nullptr)
		g_hash_table_remove(table->created_leaves, GUINT_TO_POINTER(leaf));
}

void
ddl_reports_apply(Transition *t, const TableEvent *event)
{
	const TableRecord *record = t->record;

	polled_schemas_apply(t, position_to_watermark(event->position).lsn);

	const TableSchema *known = record->source_schema;

	if (!record->is_active || known == nullptr || known->oid != event->oid)
		return;
	note_created_leaves(t->table, event->report);
	if (event->report->assumed_natts != 0)
		record_assumption(t, event);
	else if (known->version == nullptr || !known->is_commit_time ||
	         position_is_below(event->position, record->schema_position))
		return;
	else if (event->schema != nullptr && event->report->version != nullptr)
		apply_columns(t, event);
	else if (event->report->removed_leaves->len > 0)
		apply_removals(t, event);
}
