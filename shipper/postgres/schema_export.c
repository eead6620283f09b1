#include "postgres/schema_export.h"

#include "conversion/type_converter.h"

/* For a table that was never analyzed. */
constexpr int DEFAULT_ROW_BYTES = 100;

json_object *
schema_export_json(const SelectedTable *table)
{
	/* relation_schema_add_object sorts both arrays in place, and copy workers share the table. */
	g_autofree uint32_t *leaves = g_new(uint32_t, table->leaves->len);
	g_autofree const char **dependencies =
	    g_memdup2(table->dependencies->pdata, table->dependencies->len * sizeof(char *));
	CommitTimeSchema fields = {
	    .leaves = leaves, .dependencies = dependencies, .dependency_count = (int) table->dependencies->len};
	g_auto(Buffer) json = {};

	ARRAY_EACH (const Relation, leaf, table->schema.partitioned ? table->leaves : table->children)
		leaves[fields.leaf_count++] = leaf->oid;
	relation_schema_add_object(&json, &table->schema, &fields);
	return json_tokener_parse(buffer_text(&json));
}

TableSchema *
schema_export(const Config *config, const SelectedTable *table, ColumnHasher *hasher, Error *error)
{
	g_autoptr(json_object) json = schema_export_json(table);

	if (hasher != nullptr)
		column_hasher_hash_schema(hasher, json);
	type_converter_convert_schema(config, json);
	catalog_version_to_json(json, "version", table->version);
	json_put_integer(json, "object_names", table->object_names_digest);
	json_put_boolean(json, "object_name_key", table->has_object_name_key);

	TableSchema *schema = table_schema_from_json(json, error);

	if (schema != nullptr && table->earlier_names_digests != nullptr)
		schema->earlier_names_digests = g_array_ref(table->earlier_names_digests);
	return schema;
}

static TableSchema *
export_skipped(const SelectedTable *table, Error *error)
{
	g_autoptr(json_object) json = json_object_new_object();
	g_autofree char *schema = string_escape_invalid(table->relation->schema);
	g_autofree char *name = string_escape_invalid(table->relation->name);

	json_put_integer(json, "oid", table->relation->oid);
	json_put_string(json, "schema", schema);
	json_put_string(json, "name", name);
	json_put_string(json, "skipped", table->skip_message);
	json_put_string(json, "mend", table->skip_hint);
	return table_schema_from_json(json, error);
}

TableSchema *
schema_export_listed(const Config *config, const SelectedTable *table, ColumnHasher *hasher, Error *error)
{
	bool is_skipped = table->skip_reason != SKIP_NONE && !table->is_pending_publication;

	return is_skipped ? export_skipped(table, error) : schema_export(config, table, hasher, error);
}

PGresult *
schema_measure_table(Connection *connection, const SelectedTable *table, const char *lock_timeout, TableSchema *schema,
                     Error *error)
{
	g_auto(Buffer) sql = {};

	buffer_printf(&sql,
	              "SET LOCAL lock_timeout = '%s'; SELECT *, heap_bytes / current_setting('block_size')::int AS "
	              "page_count, pg_table_size(leaf) AS byte_count",
	              lock_timeout);
	if (table->entry.row_filter != nullptr)
		buffer_printf(&sql,
		              ", (SELECT pg_get_expr(prqual, prrelid) FROM pg_publication_rel WHERE oid = %u) AS row_filter",
		              table->entry.oid);
	buffer_add_text(&sql, " FROM unnest('{");
	for (unsigned i = 0; i < table->leaves->len; i++)
		buffer_printf(&sql, "%s%u", i > 0 ? "," : "", ((Relation *) table->leaves->pdata[i])->oid);
	buffer_add_text(
	    &sql, "}'::oid[]) WITH ORDINALITY AS leaves(leaf, ordinal) CROSS JOIN pg_relation_size(leaf) AS heap_bytes");
	buffer_add_text(&sql, " ORDER BY ordinal");

	PGresult *sizes = connection_query(connection, "measure the table", buffer_text(&sql), nullptr, error);

	for (int i = 0; i < (int) table->leaves->len; i++)
	{
		const Relation *leaf = table->leaves->pdata[i];
		int64_t heap_bytes = sizes != nullptr ? result_get_integer(sizes, i, "heap_bytes") : leaf->byte_count;

		schema->row_count += leaf->row_count > 0 && leaf->byte_count > 0
		                         ? (int64_t) ((double) leaf->row_count * heap_bytes / leaf->byte_count)
		                         : heap_bytes / DEFAULT_ROW_BYTES;
		schema->byte_count += sizes != nullptr ? result_get_integer(sizes, i, "byte_count") : heap_bytes;
	}
	return sizes;
}
