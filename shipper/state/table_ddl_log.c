#include "state/table_ddl_log.h"

static void
add_change(Buffer *changes, const char *verb, const Column *column)
{
	buffer_printf(changes, "%s%s \"%s\"", changes->len > 0 ? ", " : "", verb, column->name);
}

static void
add_column_changes(Buffer *changes, const TableSchema *old, const TableSchema *new)
{
	ARRAY_EACH (const Column, column, old->columns)
		if (table_schema_find_attnum(new, column->attnum) == nullptr)
			add_change(changes, "removed column", column);
	ARRAY_EACH (const Column, column, new->columns)
	{
		const Column *previous = table_schema_find_attnum(old, column->attnum);

		if (previous == nullptr)
		{
			add_change(changes, "added column", column);
			continue;
		}
		if (!string_equal(previous->name, column->name))
		{
			add_change(changes, "renamed column", previous);
			buffer_printf(changes, " to \"%s\"", column->name);
		}
		if (previous->type != column->type || previous->kind != column->kind)
			add_change(changes, "changed the type of", column);
		if (previous->is_key != column->is_key)
			add_change(changes, column->is_key ? "added key column" : "removed key column", column);
	}
}

static const char *
get_cost(const TableRecord *record, const TableSchema *old, const TableSchema *new, bool needs_copy)
{
	if (needs_copy)
		return "a new copy of the table";
	if (record->needs_copy)
		return "nothing beyond the copy that is pending";
	if (table_record_is_merged(record) && table_record_requires_rebuild(record, old, new))
		return "a rebuild from the log in BigQuery, with no copy";
	return "a schema update in BigQuery, with no rebuild or copy";
}

void
ddl_log_schema_change(Transition *t, const TableSchema *old, const TableSchema *new, bool needs_copy)
{
	g_auto(Buffer) changes = {};

	if (old != nullptr && old->oid == new->oid)
		add_column_changes(&changes, old, new);
	if (changes.len > 0)
		transition_log(t, LOG_LEVEL_INFO, "%s has a new schema: %s; it costs %s", t->table->label,
		               buffer_text(&changes), get_cost(t->record, old, new, needs_copy));
}
