#include "destination/row_replacement.h"

#include "destination/compaction.h"
#include "destination/sql.h"

bool
row_replacement_get_prefix(Position copy_prefix, Position *committed_prefix, Error *error)
{
	g_autofree char *digits =
	    g_strconcat(watermark_to_position(position_to_watermark(copy_prefix)).digits, "ffffffff", nullptr);

	*committed_prefix = position_parse(digits);
	return position_is_below(copy_prefix, *committed_prefix) ||
	       error_set(error, ERROR_RETRY, "the random prefix of the copy is a reserved one");
}

/* 'g' sorts above every hex digit. */
char *
row_replacement_format_range(const TableContext *context, Position first, Position last)
{
	g_autofree char *from_first = table_context_format_log_range(context, first);
	g_autofree char *end = g_strconcat(last.digits, "g", nullptr);

	return sql_format("%s AND l._pos < %Q", from_first, end);
}

/* An adopted table keeps its rows with no _key, as it does in a copy. */
const char *
row_replacement_get_foreign_condition(const TableContext *context)
{
	if (context->is_adopted && !context->settings->replace_existing_rows)
		return "(t._key IS NOT NULL AND IFNULL(t._pos, '') = '')";
	return "(t._key IS NULL OR IFNULL(t._pos, '') = '')";
}

bool
row_replacement_delete_foreign_rows(TableContext *context, Error *error)
{
	g_autofree char *sql = sql_format("DELETE FROM %s AS t WHERE %s AND %s", context->replica_sql,
	                                  row_replacement_get_foreign_condition(context), context->all_partitions_sql);

	return table_context_run_query(context, "repair", sql, nullptr, error);
}

SelectLists
select_lists_create(const TableContext *context)
{
	SelectLists lists = {};

	for (int i = 0; i < context->column_count; i++)
	{
		const Column *column = context->columns[i].column;

		sql_add(&lists.names, ", %N", column->log_name);
		sql_add(&lists.copied_values, ", l.%N", column->log_name);
		sql_add(&lists.key_values, column->is_key ? ", s.c%d" : ", NULL", i);
		buffer_add_text(&lists.nulls, ", NULL");
	}
	return lists;
}

void
select_lists_clear(SelectLists *lists)
{
	buffer_free(&lists->names);
	buffer_free(&lists->copied_values);
	buffer_free(&lists->key_values);
	buffer_free(&lists->nulls);
}

void
row_replacement_add_key_columns(Buffer *out, const TableContext *context)
{
	for (int i = 0; i < context->column_count; i++)
		if (context->columns[i].column->is_key)
		{
			buffer_add_text(out, ", ");
			compaction_add_value(out, context, i);
			sql_add(out, " AS c%d", i);
		}
}
