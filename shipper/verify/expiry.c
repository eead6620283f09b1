#include "verify/expiry.h"

#include "format/digits.h"
#include "format/names.h"
#include "destination/compaction.h"
#include "destination/sql.h"
#include "rows/decode.h"

constexpr int64_t MILLISECONDS_PER_HOUR = 3600000;

/* A partition's age counts from its start at the earliest, so the newest one that can expire is covered entirely. */
bool
expiry_find(TableContext *context, int hours, Expiry *expiry, Error *error)
{
	const Partitions *partitions = &context->partitions;

	*expiry = (Expiry){};
	if (partitions->expiry_ms == 0)
		return true;
	ARRAY_EACH (const Column, column, context->schema->columns)
		if (expiry->attnum == 0 && name_columns_collide(column->target_name, partitions->column))
			expiry->attnum = column->attnum;
	if (expiry->attnum == 0)
		return error_set(error, ERROR_REPAIR, "its rows expire by the column %s, which the source does not have",
		                 partitions->column);

	g_autoptr(json_object) rows = nullptr;
	g_autofree char *sql =
	    sql_format("SELECT UNIX_MICROS(TIMESTAMP(DATETIME_ADD(DATETIME_TRUNC(DATETIME("
	               "TIMESTAMP_SUB(CURRENT_TIMESTAMP(), INTERVAL %L MILLISECOND), 'UTC'), %s), "
	               "INTERVAL 1 %s), 'UTC')) AS below",
	               partitions->expiry_ms - hours * MILLISECONDS_PER_HOUR, partitions->unit, partitions->unit);

	if (!table_context_run_query(context, "verify", sql, &rows, error))
		return false;
	expiry->below = json_get_integer(json_get_item(rows, 0), "below");
	return true;
}

bool
expiry_covers(const Expiry *expiry, ValueKind kind, Span value)
{
	if (value.len == 0)
		return false;
	return (kind == KIND_DATE ? decode_date(value) * MICROSECONDS_PER_DAY : line_parse_time(span_unquote(value))) <
	       expiry->below;
}

void
expiry_add_filter(Buffer *out, const TableContext *context, const Expiry *expiry)
{
	for (int i = 0; i < context->column_count; i++)
	{
		const Column *column = context->columns[i].column;

		if (column->attnum != expiry->attnum)
			continue;
		buffer_add_text(out, column->kind == KIND_TIMESTAMP ? "IFNULL(UNIX_MICROS(" : "IFNULL(UNIX_MICROS(TIMESTAMP(");
		compaction_add_value(out, context, i);
		sql_add(out, "%s) >= %L, TRUE)", column->kind == KIND_TIMESTAMP ? "" : ", 'UTC')", expiry->below);
		return;
	}
	buffer_add_text(out, "TRUE");
}
