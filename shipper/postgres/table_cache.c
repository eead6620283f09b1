#include "postgres/table_cache.h"

#include "postgres/catalog_reader.h"
#include "postgres/catalog_tracker.h"
#include "postgres/omitted_columns.h"
#include "postgres/schema_export.h"

struct TableCache
{
	GPtrArray *schemas;
	uint64_t generation; /* of the catalog tracker */
	unsigned policy_revision;
};

static GPtrArray *
new_schema_array()
{
	return g_ptr_array_new_with_free_func((GDestroyNotify) table_schema_unref);
}

TableCache *
table_cache_new()
{
	return g_memdup2(&(TableCache){new_schema_array()}, sizeof(TableCache));
}

void
table_cache_free(TableCache *cache)
{
	g_ptr_array_unref(cache->schemas);
	g_free(cache);
}

static int
compare_oids(const void *a, const void *b)
{
	Oid x = (*(TableSchema *const *) a)->oid;
	Oid y = (*(TableSchema *const *) b)->oid;

	return (x > y) - (x < y);
}

/* Replaces the schemas of the relations in oids, or all if it is NULL, with those of catalog. */
static bool
replace_schemas(TableCache *cache, const Catalog *catalog, const OidSet *oids, ColumnHasher *hasher, Error *error)
{
	g_autoptr(GPtrArray) schemas = new_schema_array();

	ARRAY_EACH (const TableSchema, schema, oids != nullptr ? cache->schemas : nullptr)
		if (!oid_set_contains(oids, schema->oid))
			g_ptr_array_add(schemas, table_schema_ref(schema));
	ARRAY_EACH (const SelectedTable, table, catalog->tables)
	{
		TableSchema *schema = schema_export_listed(catalog->source->config, table, hasher, error);

		if (schema == nullptr)
			return false;
		g_ptr_array_add(schemas, schema);
	}
	g_ptr_array_sort(schemas, compare_oids);
	g_ptr_array_unref(cache->schemas);
	cache->schemas = g_steal_pointer(&schemas);
	cache->policy_revision = catalog->policy_revision;
	return true;
}

/* A change of the column policy can restrict a column of a table whose catalog rows are unchanged. */
static bool
read_changes(Source *source, ColumnHasher *hasher, const OidSet *changes, Error *error)
{
	TableCache *cache = source->table_cache;
	g_autoptr(OidSet) oids = changes != nullptr ? oid_set_copy(changes) : nullptr;
	g_autoptr(Catalog) catalog = catalog_read_trees(source, &oids, error);

	if (catalog == nullptr)
		return false;
	if (oids != nullptr && catalog->policy_revision != cache->policy_revision)
		return read_changes(source, hasher, nullptr, error);
	omitted_columns_log_new(catalog, oids == nullptr);
	return replace_schemas(cache, catalog, oids, hasher, error);
}

GPtrArray *
table_cache_refresh(Source *source, ColumnHasher *hasher, bool reads_all, Error *error)
{
	TableCache *cache = source->table_cache;
	uint64_t generation = reads_all ? 0 : cache->generation;

	/* The result must be no older than this call, and an earlier poll is. */
	if (!catalog_tracker_poll(source, &(uint64_t){}, error))
		return nullptr;

	g_autoptr(OidSet) changes = catalog_tracker_list_changes(source, &generation);

	if ((changes == nullptr || changes->len > 0) && !read_changes(source, hasher, changes, error))
		return nullptr;
	cache->generation = generation;

	GPtrArray *schemas = new_schema_array();

	ARRAY_EACH (const TableSchema, schema, cache->schemas)
		g_ptr_array_add(schemas, table_schema_ref(schema));
	return schemas;
}
