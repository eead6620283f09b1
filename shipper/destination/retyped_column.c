#include "destination/retyped_column.h"

#include "destination/sql.h"
#include "rows/rows.h"

/* A log column of a table that this one has replaced matches by name, as it does when it is reused. */
static bool
has_values_of(const LogColumn *log_column, Oid table, const Column *column)
{
	for (unsigned i = 0; i < log_column->bindings->len; i++)
		if (g_array_index(log_column->bindings, ColumnId, i).table == table)
			return g_array_index(log_column->bindings, ColumnId, i).attnum == column->attnum;
	return string_equal(log_column->source_name, column->name);
}

/* The array borrows its items. */
static GPtrArray *
list_former_columns(const TableRecord *record, const TableSchema *schema, const Column *column)
{
	GPtrArray *former_columns = g_ptr_array_new();

	ARRAY_EACH (LogColumn, log_column, record->log_columns)
		if (log_column != table_record_get_log_column(record, column) && !log_column->is_restricted &&
		    log_column->is_hashed == column->is_hashed && has_values_of(log_column, schema->oid, column))
			g_ptr_array_add(former_columns, log_column);
	return former_columns;
}

/* The kinds whose text BigQuery both prints and parses with CAST. */
static bool
can_cast_text(ValueKind kind)
{
	return kind == KIND_BOOL || kind == KIND_INT64 || kind == KIND_FLOAT64 || kind == KIND_NUMERIC ||
	       kind == KIND_BIGNUMERIC || kind == KIND_STRING || kind == KIND_DATE || kind == KIND_TIME ||
	       kind == KIND_DATETIME || kind == KIND_TIMESTAMP;
}

/* Two arguments of a COALESCE, each followed by a comma. */
static void
add_former_text(Buffer *out, const LogColumn *former)
{
	const char *name = former->name;

	/* The exact text of a NULL array is NULL in capitals. */
	sql_add(out, former->is_array ? "NULLIF(JSON_VALUE(l._exact[%Q]), 'NULL'), " : "JSON_VALUE(l._exact[%Q]), ", name);
	if (former->is_array)
		sql_add(out, "IF(ARRAY_LENGTH(l.%N) > 0, TO_JSON_STRING(l.%N), NULL), ", name, name);
	else if (former->kind == KIND_BYTES)
		sql_add(out, "CONCAT(%Q, TO_HEX(l.%N)), ", "\\x", name);
	else if (former->kind == KIND_GEOGRAPHY)
		sql_add(out, "ST_ASTEXT(l.%N), ", name);
	else if (can_cast_text(former->kind))
		sql_add(out, "CAST(l.%N AS STRING), ", name);
	else
		sql_add(out, "IF(l.%N IS NULL, NULL, TO_JSON_STRING(l.%N)), ", name, name);
}

/* The missing value has the type that the column had when it was added, so it is converted too. */
static void
add_missing_text(Buffer *out, const Column *column)
{
	const char *json = column->missing_value;
	g_auto(Buffer) text = {};

	if (column->missing_value_exact == nullptr && json != nullptr && json[0] == '"')
		line_unescape(&text, (Span){json, strlen(json)});
	else
		buffer_add_text(&text, column->missing_value_exact ?: json ?: "");
	sql_add(out, json != nullptr || column->missing_value_exact != nullptr ? "%Q" : "NULL", buffer_text(&text));
}

/* The text of the value of a row that was logged before the column had its present type; NULL for any other row. */
static char *
format_former_text(const Column *column, const GPtrArray *former_columns)
{
	Buffer sql = {};

	sql_add(&sql, column->is_array ? "CASE WHEN ARRAY_LENGTH(l.%N) > 0" : "CASE WHEN l.%N IS NOT NULL",
	        column->log_name);
	buffer_add_text(&sql, " THEN NULL");
	if (column->added_at.is_set)
	{
		sql_add(&sql, " WHEN l._pos < %Q THEN ", column->added_at.digits);
		add_missing_text(&sql, column);
	}
	buffer_add_text(&sql, " ELSE COALESCE(");
	ARRAY_EACH (const LogColumn, former, former_columns)
		add_former_text(&sql, former);
	buffer_add_text(&sql, "NULL) END");
	return buffer_text(&sql);
}

static void
add_value(Buffer *value, Buffer *exact, const Column *column, const GPtrArray *former_columns)
{
	g_autofree char *text = format_former_text(column, former_columns);
	g_auto(Buffer) converted = {};

	if (!column->is_array && can_cast_text(column->kind))
		sql_add(&converted, "SAFE_CAST(%s AS %s)", text, kind_get_name(column->kind));
	else if (!column->is_array && column->kind == KIND_JSON)
		sql_add(&converted, "SAFE.PARSE_JSON(%s)", text);
	else
		sql_add_value(&converted, column->kind, column->is_array, nullptr);

	/* It ends as the choice of a missing value does, by which a scrub recognizes a view that may hold one. */
	sql_add(value, "COALESCE(%s, l.%N)", buffer_text(&converted), column->log_name);
	sql_add(exact, "COALESCE(JSON_VALUE(l._exact[%Q]), IF(%s IS NULL, %s, NULL))", column->log_name,
	        buffer_text(&converted), text);
}

RetypedColumn
retyped_column_describe(const TableRecord *record, const TableSchema *schema, const Column *column,
                        GStringChunk *strings)
{
	g_autoptr(GPtrArray) former_columns = list_former_columns(record, schema, column);
	bool has_unchanged_toast = false;
	g_auto(Buffer) value = {};
	g_auto(Buffer) exact = {};
	g_auto(Buffer) is_unchanged = {};

	if (former_columns->len == 0)
		return (RetypedColumn){};
	add_value(&value, &exact, column, former_columns);
	sql_add(&is_unchanged, "%Q IN UNNEST(l._unchanged)", column->log_name);
	ARRAY_EACH (const LogColumn, former, former_columns)
	{
		sql_add(&is_unchanged, " OR %Q IN UNNEST(l._unchanged)", former->name);
		has_unchanged_toast |= former->has_unchanged_toast;
	}
	return (RetypedColumn){g_string_chunk_insert(strings, buffer_text(&value)),
	                       g_string_chunk_insert(strings, buffer_text(&exact)),
	                       g_string_chunk_insert(strings, buffer_text(&is_unchanged)), has_unchanged_toast};
}
