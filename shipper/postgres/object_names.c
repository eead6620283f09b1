#include "postgres/object_names.h"

/*
 * An object that appears may have been stored under another name since the last poll. A larger table is not copied for
 * that, unless its rows could be mismatched.
 */
constexpr int64_t MAX_REFRESHED_TABLE_BYTES = 16 << 20;

static const char object_names_sql[] = {
#embed "postgres/object_names.sql" suffix(, )
    0};

static const char action[] = "read the catalog";

bool
object_names_read(Catalog *catalog, Connection *connection, Error *error)
{
	for (int row = 0; row < PQntuples(catalog->dependencies); row++)
		if (result_get_integer(catalog->dependencies, row, "name_type") != 0)
		{
			catalog->source->has_object_names = true;
			catalog->object_names = connection_query(connection, action, object_names_sql, PARAMETERS("true"), error);
			g_ptr_array_add(catalog->results, catalog->object_names);
			return catalog->object_names != nullptr;
		}
	return true;
}

/* digests[i] is without the i newest objects. Each type has as many recent_digests. */
static void
add_type_digests(GArray *digests, const PGresult *names, Oid name_type)
{
	int row = result_find_row(names, "type", name_type);
	int64_t digest = name_type + result_get_integer(names, row, "digest");
	g_auto(GStrv) recent_digests = g_strsplit(result_get_string(names, row, "recent_digests") ?: "", " ", 0);

	g_array_set_size(digests, MAX(digests->len, g_strv_length(recent_digests) + 1));
	g_array_index(digests, int64_t, 0) += digest;
	for (unsigned i = 0; recent_digests[i] != nullptr; i++)
	{
		digest -= g_ascii_strtoll(recent_digests[i], nullptr, 10);
		g_array_index(digests, int64_t, i + 1) += digest;
	}
}

/* Returns whether the type prints a name. */
static bool
add_column_digests(GArray *digests, const Catalog *catalog, Oid type)
{
	const PGresult *dependencies = catalog->dependencies;
	bool prints_name = false;

	for (int row = result_find_row(dependencies, "type", type); result_get_integer(dependencies, row, "type") == type;
	     row++)
	{
		Oid name_type = result_get_integer(dependencies, row, "name_type");

		if (name_type != 0)
			add_type_digests(digests, catalog->object_names, name_type);
		prints_name |= name_type != 0;
	}
	return prints_name;
}

void
object_names_describe_table(const Catalog *catalog, SelectedTable *table)
{
	const RelationSchema *schema = &table->schema;
	g_autoptr(GArray) digests = g_array_new(false, true, sizeof(int64_t));
	int64_t byte_count = 0;

	for (int i = 0; catalog->object_names != nullptr && i < schema->column_count; i++)
	{
		Oid type = relation_find_attribute(table->relation, schema->columns[i].name, i)->type;

		table->has_object_name_key |= add_column_digests(digests, catalog, type) && schema->columns[i].key;
	}
	if (digests->len == 0)
		return;
	table->object_names_digest = g_array_index(digests, int64_t, 0);
	ARRAY_EACH (const Relation, leaf, table->leaves)
		byte_count += leaf->byte_count;

	/* Without a key, a full identity matches an UPDATE or DELETE to its row by every column. */
	if (byte_count > MAX_REFRESHED_TABLE_BYTES && !table->has_object_name_key &&
	    !(schema->key_count == 0 && schema->has_full_identity))
		table->earlier_names_digests = g_steal_pointer(&digests);
}

bool
object_names_add_to_fingerprint(Session *session, uint64_t *fingerprint, Error *error)
{
	if (!session->has_object_names)
		return true;

	g_autoptr(PGresult) result =
	    connection_query(session->connection, action, object_names_sql, PARAMETERS("false"), error);

	for (int row = 0; row < PQntuples(result); row++)
		*fingerprint += result_get_integer(result, row, "digest");
	return result != nullptr;
}
