#include "postgres/partition_routing.h"

static const char partition_bounds_sql[] = {
#embed "postgres/partition_bounds.sql" suffix(, )
    0};

static void
add_tree_oids(Buffer *oids, const Relation *relation)
{
	buffer_printf(oids, "%s%u", oids->len > 0 ? "," : "", relation->oid);
	ARRAY_EACH (const Relation, partition, relation->children)
		add_tree_oids(oids, partition);
}

static const char *
get_value(const PGresult *bounds, const Relation *relation, const char *column)
{
	return result_get_string(bounds, result_find_row(bounds, "oid", relation->oid), column) ?: "";
}

/* The table's attribute number for a column of one of its partitions; 0 if that column is not published. */
static int
find_published_attnum(const SelectedTable *table, const char *name)
{
	int index = attributes_find_index(table->published_attributes, name, 0);

	return index >= 0 ? ((const Attribute *) table->published_attributes->pdata[index])->attnum : 0;
}

static bool
add_key_columns(PartitionRouter *router, const SelectedTable *table, const char *key_json)
{
	g_autoptr(json_object) key = json_tokener_parse(key_json);

	JSON_ARRAY_EACH (column, key)
	{
		int attnum = find_published_attnum(table, json_get_string(column, "name") ?: "");

		if (attnum == 0 || !partition_router_add_column(router, attnum, (Oid) json_get_integer(column, "type")))
			return false;
	}
	return key != nullptr;
}

/* Returns NULL if a partition key in the tree is not supported. */
static PartitionRouter *
build_router(const PGresult *bounds, const SelectedTable *table, const Relation *relation)
{
	g_autoptr(PartitionRouter) router = partition_router_new(get_value(bounds, relation, "strategy")[0]);

	if (router == nullptr || !add_key_columns(router, table, get_value(bounds, relation, "key")))
		return nullptr;
	ARRAY_EACH (Relation, partition, relation->children)
	{
		const char *bound = get_value(bounds, partition, "bound");
		PartitionRouter *subrouter = nullptr;

		partition->is_default = string_equal(bound, "DEFAULT") || (relation != table->relation && relation->is_default);
		if ((partition->kind == 'p' && (subrouter = build_router(bounds, table, partition)) == nullptr) ||
		    !partition_router_add_partition(router, partition->oid, bound, subrouter))
			return nullptr;
	}
	partition_router_sort(router);
	return g_steal_pointer(&router);
}

bool
partition_routing_read(const Catalog *catalog, Connection *connection, Error *error)
{
	g_auto(Buffer) oids = {};

	ARRAY_EACH (const SelectedTable, table, catalog->source->decoder == DECODER_PGOUTPUT ? catalog->tables : nullptr)
		if (table->schema.partitioned)
			add_tree_oids(&oids, table->relation);
	if (oids.len == 0)
		return true;

	g_autoptr(PGresult) bounds =
	    connection_query(connection, "read the catalog", partition_bounds_sql, PARAMETERS(buffer_text(&oids)), error);

	/* The key of such a table need not contain the partition key, so a DELETE could not be routed. */
	ARRAY_EACH (SelectedTable, table, bounds != nullptr ? catalog->tables : nullptr)
		if (table->schema.partitioned && !table->schema.has_leaf_keys)
			table->router = build_router(bounds, table, table->relation);
	return bounds != nullptr;
}
