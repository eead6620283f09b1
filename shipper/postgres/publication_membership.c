#include "postgres/publication_membership.h"

static const char removed_members_sql[] = {
#embed "postgres/removed_members.sql" suffix(, )
    0};

bool
publication_read_removed_members(Source *source, Connection *connection, const char *oid_array, PGresult **result,
                                 Error *error)
{
	*result = nullptr;
	if (source->decoder != DECODER_PGOUTPUT || source->config->publication == nullptr)
		return true;

	g_autofree char *oids = quote_literal(oid_array);
	g_autofree char *name = quote_literal(source->config->publication);
	g_autoptr(GString) sql = g_string_new(removed_members_sql);

	g_string_replace(sql, ":missing_catalogs",
	                 PQserverVersion(connection->pg) < 150000
	                     ? "WITH pg_publication_namespace(pnnspid, pnpubid) AS (VALUES (0::oid, 0::oid))"
	                     : "",
	                 0);
	g_string_replace(sql, ":oids", oids, 0);
	g_string_replace(sql, ":name", name, 0);

	/* A standby also counts the index entries that the primary has marked as dead, so only the primary agrees with a
	 * poll. */
	*result = connection->is_copy_source
	              ? session_query(source, "read the publications", sql->str, nullptr, error)
	              : connection_query(connection, "read the publications", sql->str, nullptr, error);
	if (!string_equal(result_get_string(*result, 0, "track_counts"), "off"))
		return *result != nullptr;

	g_autofree char *role = quote_identifier(PQuser(connection->pg));

	g_clear_pointer(result, PQclear);
	error_set(error, ERROR_REPAIR, "could not detect changes to publication %s: track_counts is off",
	          source->config->publication);
	return error_set_hint(error, "Turn it on for the server, or run: ALTER ROLE %s SET track_counts = on;", role);
}

RemovedMembers
publication_get_removed_members(const PGresult *result, Oid oid)
{
	int row = result_find_row(result, "oid", oid);

	if (result_get_integer(result, row, "oid") != oid)
		return (RemovedMembers){};
	return (RemovedMembers){result_get_integer(result, row, "table_count"),
	                        result_get_integer(result, row, "schema_count")};
}

Oid
publication_find_schema_member(const Publication *publication, const Relation *relation)
{
	const PGresult *members = publication->members;
	int row = result_find_row(members, "schema", relation->schema_oid);

	if (publication->is_for_all_tables)
		return publication_excepts_relation(relation) ? 0 : publication->oid;
	return result_get_integer(members, row, "schema") == relation->schema_oid ? result_get_integer(members, row, "oid")
	                                                                          : 0;
}

bool
publication_excepts_relation(const Relation *relation)
{
	while (relation->parent != nullptr)
		relation = relation->parent;
	return relation->is_excepted;
}

static void
add_membership(GArray *memberships, Oid oid, uint64_t digest)
{
	if (oid != 0)
		g_array_append_vals(memberships, &(PublicationMembership){oid, (uint32_t) digest}, 1);
}

/*
 * Such a row can have excepted the table, filtered its rows, or sent them under an ancestor's name. That of its own
 * schema can only have overridden its row filter.
 */
static uint32_t
count_removed_members(const Catalog *catalog, const Relation *relation, bool has_row_filter)
{
	uint32_t count = 0;

	for (const Relation *ancestor = relation; ancestor != nullptr; ancestor = ancestor->parent)
	{
		RemovedMembers removed = publication_get_removed_members(catalog->removed_members, ancestor->oid);

		count += removed.table_count + (ancestor != relation || has_row_filter ? removed.schema_count : 0);
	}
	return count;
}

char *
publication_describe_table(const Catalog *catalog, const SelectedTable *table)
{
	const Publication *publication = table->publication;
	g_autoptr(GArray) memberships = g_array_new(false, false, sizeof(PublicationMembership));
	const Relation *relation = table->relation;
	const PublicationEntry *entry = &relation->entries[publication - catalog->publications];
	uint64_t attach_digest = 0;

	/* Whichever row publishes the table, its own row filter applies, unless its schema is published. */
	if (entry->row_filter != nullptr)
		attach_digest = hash_leaf_storage(entry->oid, publication_find_schema_member(publication, relation)) +
		                hash_leaf_storage(relation->oid, relation->schema_xid);

	/* The memberships of listed partitions are in their LeafVersion. */
	if (publication->is_for_all_tables || (table->schema.partitioned && table->children->len > 0))
		add_membership(memberships, publication->oid, 0);
	for (const Relation *ancestor = relation; ancestor != nullptr && !publication->is_for_all_tables;
	     ancestor = ancestor->parent)
	{
		add_membership(memberships, ancestor->entries[publication - catalog->publications].oid, attach_digest);
		add_membership(memberships, publication_find_schema_member(publication, ancestor),
		               attach_digest + hash_leaf_storage(ancestor->schema_oid, ancestor->schema_xid));
		attach_digest += hash_leaf_storage(ancestor->oid, ancestor->attach_xid);
	}
	return publication_state_format(&publication->version, memberships,
	                                count_removed_members(catalog, relation, entry->row_filter != nullptr));
}
