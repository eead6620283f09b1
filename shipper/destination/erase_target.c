#include "destination/erase_target.h"

#include "destination/sql.h"

char *
key_ranges_format_condition(const GPtrArray *ranges, const char *key_sql, const char *pos_sql)
{
	Buffer sql = {};

	buffer_add_text(&sql, "(FALSE");
	ARRAY_EACH (const KeyRange, range, ranges)
		sql_add(&sql, "\n  OR (%s = %Q AND %s >= %Q AND %s < %Q)", key_sql, range->key, pos_sql, range->start, pos_sql,
		        range->end);
	buffer_add_char(&sql, ')');
	return buffer_text(&sql);
}

char *
erase_targets_format_union(const GPtrArray *targets, const char *columns, const char *condition, bool includes_replicas)
{
	Buffer sql = {};

	ARRAY_EACH (const EraseTarget, target, targets)
		if (target->table->replica == nullptr || (includes_replicas && !target->table->is_cdc))
			sql_add(&sql, "%sSELECT %s FROM %s AS t WHERE %s AND (%s) AND %s", sql.len > 0 ? "\nUNION ALL " : "",
			        columns, target->table->context->replica_sql, target->filter, condition,
			        target->table->context->all_partitions_sql);
	return sql.len > 0 ? buffer_text(&sql) : nullptr;
}

bool
table_record_has_log_column(const TableRecord *record, const LogColumn *expected)
{
	ARRAY_EACH (const LogColumn, column, record->log_columns)
		if (string_equal(column->name, expected->name) || string_equal(column->source_name, expected->source_name) ||
		    string_equal(column->name, expected->source_name) || string_equal(column->source_name, expected->name))
			return true;
	return false;
}

static void
add_value_digest(Buffer *sql, json_object *field, const char *name)
{
	g_autofree char *value = stored_table_format_value_json(field);

	buffer_add_text(sql, ", IF(");
	stored_table_add_value_test(sql, field);
	sql_add(sql, ", MD5(CONCAT(%Q, ':', %s)), NULL)", name, value);
}

char *
erase_format_value_digests(const StoredTable *log, const TableRecord *other)
{
	Buffer sql = {};

	buffer_add_text(&sql, "[b''");
	ARRAY_EACH (const LogColumn, column, log->record->log_columns)
	{
		json_object *field = resource_find_field(log->context->resource, column->name);

		/* An update that changes the key may omit an unchanged TOAST value, which would seem to move in the next copy.
		 */
		if (field == nullptr || column->is_in_key ||
		    (column->has_unchanged_toast && log->record->has_toast_key_changes) ||
		    (other != nullptr && !table_record_has_log_column(other, column)))
			continue;
		add_value_digest(&sql, field, column->source_name);
		if (!string_equal(column->name, column->source_name))
			add_value_digest(&sql, field, column->name);
	}
	buffer_add_char(&sql, ']');
	return buffer_text(&sql);
}

char *
erase_targets_format_values(const GPtrArray *targets, const char *condition, const TableRecord *other)
{
	Buffer sql = {};

	ARRAY_EACH (const EraseTarget, target, targets)
	{
		if (target->table->replica != nullptr)
			continue;

		g_autofree char *digests = erase_format_value_digests(target->table, other);

		sql_add(&sql,
		        "%sSELECT t._key, t._pos, t._op, t._leaf, _value_digest FROM %s AS t CROSS JOIN UNNEST(%s) AS "
		        "_value_digest\n"
		        "WHERE t._key IS NOT NULL AND _value_digest IS NOT NULL AND %s AND (%s)",
		        sql.len > 0 ? "\nUNION ALL " : "", target->table->context->replica_sql, digests, target->filter,
		        condition);
	}
	return sql.len > 0 ? buffer_text(&sql) : nullptr;
}
