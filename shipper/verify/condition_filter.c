#include "verify/condition_filter.h"

#include "destination/canonical.h"
#include "destination/compaction.h"
#include "destination/sql.h"
#include "postgres/row_condition.h"

typedef struct StoredRowFilter
{
	RowCondition *condition;
	SourceChecksum *matching_rows;
} StoredRowFilter;

/* An expression over a row e of a compaction's result: text that PostgreSQL reads as the column's value. */
static void
add_input_text(Buffer *out, const TableContext *context, int index)
{
	ValueKind kind = context->columns[index].column->kind;
	g_auto(Buffer) value = {};

	compaction_add_value(&value, context, index);
	buffer_add_text(out, "COALESCE(");
	compaction_add_exact(out, context, index);
	if (kind == KIND_BYTES)
		sql_add(out, ", CONCAT(%Q, TO_HEX(%s)))", "\\x", buffer_text(&value));
	else if (kind == KIND_JSON)
		sql_add(out, ", IF(%s IS NULL, NULL, TO_JSON_STRING(%s)))", buffer_text(&value), buffer_text(&value));
	else if (kind == KIND_GEOGRAPHY) /* BigQuery cannot cast it, and _exact always has its EWKB */
		buffer_add_char(out, ')');
	else
		sql_add(out, ", CAST(%s AS STRING))", buffer_text(&value));
}

static bool
add_matching_keys(json_object *rows, void *argument, Error *error)
{
	const StoredRowFilter *filter = argument;
	g_autoptr(json_object) selected = row_condition_select_rows(filter->condition, rows, error);

	JSON_ARRAY_EACH (row, selected)
		if (!source_checksum_add_entry(filter->matching_rows, json_get_member(row, "k"), json_get_integer(row, "h"),
		                               error))
			return false;
	return selected != nullptr;
}

/* A hash of 0 marks a row that wal2bq did not write. */
static bool
find_matching_stored_rows(const ChecksumTable *table, const char *condition_sql, SourceChecksum *matching_rows,
                          const char *difference_table, Error *error)
{
	const TableContext *context = table->context;
	g_autoptr(RowCondition) condition =
	    row_condition_open(context->dataset->config, context->schema, condition_sql, error);
	g_autofree char *key = canonical_key_get_sql(context, "e._key");
	g_auto(Buffer) select = {};

	if (condition == nullptr)
		return false;
	buffer_add_text(&select, "SELECT d.k, d.h");
	for (int i = 0; i < context->column_count; i++)
		if (row_condition_needs_column(condition, context->columns[i].column->attnum))
		{
			buffer_add_text(&select, ", ");
			add_input_text(&select, context, i);
			sql_add(&select, " AS a%d", context->columns[i].column->attnum);
		}
	sql_add(&select, " FROM result AS e JOIN %s AS d ON d.k = %s WHERE d.net < 0 AND d.h != 0", difference_table, key);
	return checksum_table_query_stored_rows(table, buffer_text(&select), add_matching_keys,
	                                        &(StoredRowFilter){condition, matching_rows}, error);
}

bool
condition_filter_apply(const ChecksumTable *table, const char *condition_sql, SourceChecksum *matching_rows,
                       const bool differs[BUCKET_COUNT], const char *difference_table, Error *error)
{
	ChangesDataset *dataset = table->context->dataset;
	g_autofree char *key = canonical_key_get_sql(table->context, "s.k");
	g_autofree char *sql = sql_format("DELETE FROM %s AS d WHERE d.h = 0 OR d.k IS NULL OR "
	                                  "d.k NOT IN (SELECT %s FROM %s AS s WHERE s.side = 'matching')",
	                                  difference_table, key, table->sql);

	return find_matching_stored_rows(table, condition_sql, matching_rows, difference_table, error) &&
	       source_checksum_load(matching_rows, "matching", differs, dataset->bq,
	                            changes_dataset_get_table_id(dataset, table->name), error) &&
	       table_context_run_query(table->context, "verify", sql, nullptr, error);
}
