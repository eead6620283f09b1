#include "state/table_index.h"

#include "model/naming.h"

void
table_index_init(TableIndex *index)
{
	index->all = g_ptr_array_new_with_free_func((GDestroyNotify) table_state_free);
	index->by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
	index->by_oid = g_hash_table_new_full(nullptr, nullptr, nullptr, (GDestroyNotify) g_ptr_array_unref);
}

void
table_index_clear(TableIndex *index)
{
	g_hash_table_unref(index->by_oid);
	g_hash_table_unref(index->by_name);
	g_ptr_array_unref(index->all);
}

static void
add_oid(TableIndex *index, TableState *table, Oid oid)
{
	GPtrArray *tables = g_hash_table_lookup(index->by_oid, GUINT_TO_POINTER(oid));

	if (tables == nullptr)
		g_hash_table_insert(index->by_oid, GUINT_TO_POINTER(oid), tables = g_ptr_array_new());
	if (!g_ptr_array_find(tables, table, nullptr))
		g_ptr_array_add(tables, table);
}

void
table_index_add_schema(TableIndex *index, TableState *table, const TableSchema *schema)
{
	add_oid(index, table, schema->oid);
	OID_SET_EACH (leaf, schema->leaves)
		add_oid(index, table, leaf);
}

void
table_index_add(TableIndex *index, TableState *table)
{
	const TableRecord *record = table->record;

	g_assert(table->id == index->all->len);
	g_ptr_array_add(index->all, table);
	g_hash_table_insert(index->by_name, table_name_to_key(record->schema, record->name), table);

	/* Events for a relation go to its member. */
	if (table_record_is_union(record))
		return;
	if (record->source_schema != nullptr)
		table_index_add_schema(index, table, record->source_schema);
	ARRAY_EACH (const LogColumn, column, record->log_columns)
		for (unsigned i = 0; i < column->bindings->len; i++)
			add_oid(index, table, g_array_index(column->bindings, ColumnId, i).table);
}

TableState *
table_index_find_name(const TableIndex *index, const char *schema, const char *name)
{
	g_autofree char *key = table_name_to_key(schema, name);

	return g_hash_table_lookup(index->by_name, key);
}

const GPtrArray *
table_index_find_oid(const TableIndex *index, Oid oid)
{
	return g_hash_table_lookup(index->by_oid, GUINT_TO_POINTER(oid));
}
