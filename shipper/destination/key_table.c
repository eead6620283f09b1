#include "destination/key_table.h"

#include "destination/policy_tags.h"
#include "destination/sql.h"

static bool
apply_tags(ChangesDataset *dataset, const RowTags *tags, KeyTable table, Error *error)
{
	ARRAY_EACH (const char, column, table.key_value_columns)
		if (!policy_tags_apply(dataset, tags, table.name, column, nullptr, error))
			return false;
	return policy_tags_apply(dataset, tags, table.name, "k", "h", error);
}

bool
key_table_replace(TableContext *context, KeyTable table, const char *query, Error *error)
{
	TableId id = changes_dataset_get_table_id(context->dataset, table.name);
	g_autofree char *name_sql = changes_dataset_quote_table(context->dataset, id);
	g_autofree char *options = sql_format(
	    "OPTIONS (expiration_timestamp = TIMESTAMP_ADD(CURRENT_TIMESTAMP(), INTERVAL %d DAY))", table.expiry_days ?: 1);
	g_auto(RowTags) tags = {};

	if (!policy_tags_read(context, &tags, error))
		return false;
	if (tags.any_field == nullptr)
	{
		g_autofree char *sql = sql_format("CREATE OR REPLACE TABLE %s\n%s AS\n%s", name_sql, options, query);

		return table_context_run_query(context, table.purpose, sql, nullptr, error);
	}

	/* DDL cannot set a policy tag, and CREATE OR REPLACE removes it. Only the job's account can read a TEMP table. */
	g_autofree char *creation = sql_format("CREATE TABLE IF NOT EXISTS %s (%s) %s", name_sql, table.columns, options);
	g_autofree char *script = sql_format(
	    "CREATE TEMP TABLE new_rows AS\n%s;\nDELETE FROM %s WHERE TRUE;\nINSERT INTO %s SELECT * FROM new_rows", query,
	    name_sql, name_sql);

	return table_context_run_query(context, table.purpose, creation, nullptr, error) &&
	       apply_tags(context->dataset, &tags, table, error) &&
	       table_context_run_query(context, table.purpose, script, nullptr, error);
}
