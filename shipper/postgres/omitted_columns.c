#include "postgres/omitted_columns.h"

#include "common/log.h"

Error
omitted_column_describe(const SelectedTable *table, const char *name)
{
	bool is_virtual = relation_find_attribute(table->relation, name, 0)->generated == 'v';
	g_autofree char *column_name = string_escape_invalid(name);
	g_autofree char *table_name = string_escape_invalid(table->relation->qualified_name);
	Error warning;

	error_set(&warning, ERROR_INVALID, "column \"%s\" of table %s is left out: %s", column_name, table_name,
	          is_virtual ? "it is a virtual generated column, which has no stored value"
	                     : "it is generated, and pgoutput does not send it");
	error_set_hint(&warning, "Compute it in BigQuery%s",
	               is_virtual ? ", or replace it with a STORED column."
	                          : ". The wal2bq plugin sends stored generated columns, as does pgoutput from PostgreSQL "
	                            "18 on.");
	return warning;
}

void
omitted_columns_log_new(const Catalog *catalog, bool has_all_tables)
{
	Source *source = catalog->source;

	pthread_mutex_lock(&source->lock);

	g_autoptr(GHashTable) previous = source->omitted_column_warnings;
	GHashTable *current =
	    has_all_tables ? g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr) : g_hash_table_ref(previous);

	ARRAY_EACH (const SelectedTable, table, catalog->tables)
		ARRAY_EACH (const char, name, table->omitted_columns)
		{
			Error warning = omitted_column_describe(table, name);

			if (previous != nullptr && !g_hash_table_contains(previous, warning.message))
				log_error_value(LOG_LEVEL_WARNING, &warning);
			g_hash_table_add(current, g_strdup(warning.message));
		}
	source->omitted_column_warnings = current;
	pthread_mutex_unlock(&source->lock);
}
