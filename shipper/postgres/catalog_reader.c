#include "postgres/catalog_reader.h"

#include "postgres/catalog_names.h"
#include "format/pattern.h"
#include "postgres/inheritance.h"
#include "postgres/object_names.h"
#include "postgres/publication_membership.h"
#include "postgres/partition_routing.h"
#include "postgres/rule_filter.h"
#include "postgres/table_analysis.h"
#include "postgres/table_version.h"
#include "postgres/timescaledb.h"

static const char relations_sql[] = {
#embed "postgres/relations.sql" suffix(, )
    0};
static const char publications_sql[] = {
#embed "postgres/publications.sql" suffix(, )
    0};
static const char members_sql[] = {
#embed "postgres/members.sql" suffix(, )
    0};
static const char columns_sql[] = {
#embed "postgres/columns.sql" suffix(, )
    0};
static const char types_sql[] = {
#embed "postgres/types.sql" suffix(, )
    0};
static const char source_types_sql[] = {
#embed "postgres/source_types.sql" suffix(, )
    0};
static const char dependencies_sql[] = {
#embed "postgres/dependencies.sql" suffix(, )
    0};

static const char action[] = "read the catalog";

/* Only type overrides need the column source_types. The caller frees the query. */
static char *
build_types_query(const Source *source)
{
	if (source->selection.described_columns == nullptr)
		return g_strdup(types_sql);
	return g_strdup_printf("SELECT *, (%s) AS source_types FROM (%s) AS listed ORDER BY type", source_types_sql,
	                       types_sql);
}

char *
catalog_format_oid_array(const OidSet *oids)
{
	Buffer array = {};

	buffer_add_char(&array, '{');
	OID_SET_EACH (oid, oids)
		buffer_printf(&array, "%s%u", array.len > 1 ? "," : "", oid);
	buffer_add_char(&array, '}');
	return buffer_text(&array);
}

/* The catalog owns the result. */
static PGresult *
fetch_rows(Catalog *catalog, Connection *connection, const char *sql, const char *const *parameters, Error *error)
{
	PGresult *result = connection_query(connection, action, sql, parameters, error);

	if (result != nullptr)
		g_ptr_array_add(catalog->results, result);
	else if (connection_has_sqlstate(connection, "22P05"))
		error_set_hint(error, "A name, a comment, a default or an enum label contains this character. Change it.");
	return result;
}

/* parent_oids is separated by spaces. */
static void
link_parents(const Catalog *catalog, Relation *relation, const char *parent_oids)
{
	for (char *rest; *parent_oids != '\0'; parent_oids = rest)
	{
		Relation *parent = catalog_find_relation(catalog, strtoul(parent_oids, &rest, 10));

		if (parent != nullptr)
			g_ptr_array_add(relation->parents, parent);
	}
}

static bool
read_relations(Catalog *catalog, Connection *connection, const OidSet *oids, Error *error)
{
	g_autofree char *array = catalog_format_oid_array(oids);
	PGresult *result = fetch_rows(catalog, connection, relations_sql, PARAMETERS(array), error);

	catalog->role = result_get_string(result, 0, "role");
	for (int row = 0; row < PQntuples(result); row++)
	{
		Relation *relation = g_new(Relation, 1);

		*relation = (Relation){.oid = result_get_integer(result, row, "oid"),
		                       .schema_oid = result_get_integer(result, row, "schema_oid"),
		                       .schema = result_get_string(result, row, "schema"),
		                       .name = result_get_string(result, row, "name"),
		                       .qualified_name = result_get_string(result, row, "qualified_name"),
		                       .quoted_schema = result_get_string(result, row, "quoted_schema"),
		                       .kind = result_get_string(result, row, "kind")[0],
		                       .identity = result_get_string(result, row, "identity")[0],
		                       .filenode = result_get_integer(result, row, "filenode"),
		                       .toast_oid = result_get_integer(result, row, "toast_oid"),
		                       .natts = result_get_integer(result, row, "natts"),
		                       .row_count = result_get_integer(result, row, "row_count"),
		                       .byte_count = result_get_integer(result, row, "byte_count"),
		                       .is_logged = result_get_boolean(result, row, "is_logged"),
		                       .has_schema_usage = result_get_boolean(result, row, "has_schema_usage"),
		                       .is_readable = result_get_boolean(result, row, "is_readable"),
		                       .has_row_security = result_get_boolean(result, row, "has_row_security"),
		                       .is_owned = result_get_boolean(result, row, "is_owned"),
		                       .is_extension_table = result_get_boolean(result, row, "is_in_extension"),
		                       .attach_xid = result_get_integer(result, row, "attach_xid"),
		                       .is_created_as_partition = result_get_boolean(result, row, "is_created_as_partition"),
		                       .schema_xid = result_get_integer(result, row, "schema_xid"),
		                       .min_column_xid = result_get_integer(result, row, "min_column_xid"),
		                       .parents = g_ptr_array_new(),
		                       .children = g_ptr_array_new()};
		relation->only_keyword = relation->kind == 'p' ? "" : "ONLY ";
		g_ptr_array_add(catalog->relations, relation);
		g_hash_table_insert(catalog->relations_by_oid, GUINT_TO_POINTER(relation->oid), relation);
	}
	for (int row = 0; row < PQntuples(result); row++)
	{
		Relation *relation = catalog->relations->pdata[row];

		relation->parent = catalog_find_relation(catalog, result_get_integer(result, row, "parent"));
		link_parents(catalog, relation, result_get_string(result, row, "parents"));
		if (relation->parent != nullptr)
			g_ptr_array_add(relation->parent->children, relation);
	}
	return result != nullptr && (!result_get_boolean(result, 0, "has_timescaledb") ||
	                             timescaledb_mark_compressed(catalog, connection, error));
}

static bool
read_members(Catalog *catalog, Connection *connection, PublicationIndex index, const char *relation_oids, Error *error)
{
	g_autofree char *oid = g_strdup_printf("%u", catalog->publications[index].oid);
	PGresult *members = fetch_rows(catalog, connection, members_sql, PARAMETERS(oid, relation_oids), error);

	for (int row = 0; row < PQntuples(members); row++)
	{
		Relation *relation = catalog_find_relation(catalog, result_get_integer(members, row, "relation"));

		if (relation == nullptr || (relation->is_excepted |= result_get_boolean(members, row, "is_excepted")))
			continue;
		relation->is_extension_table &= catalog->source->manages_publications;
		relation->entries[index] =
		    (PublicationEntry){result_get_integer(members, row, "oid"), result_get_string(members, row, "row_filter"),
		                       result_get_string(members, row, "column_list")};
	}
	catalog->publications[index].members = members;
	return members != nullptr;
}

static PublicationVersion
parse_publication_version(const Catalog *catalog, const PGresult *result, int row)
{
	return (PublicationVersion){.oid = result_get_integer(result, row, "oid"),
	                            .xmin = result_get_integer(result, row, "xmin"),
	                            .operations = result_get_integer(result, row, "operations"),
	                            .options_digest = result_get_integer(result, row, "options_digest"),
	                            .page_digest = result_get_integer(result, row, "page_digest"),
	                            .offset = result_get_integer(result, row, "line"),
	                            .run_offset = result_get_integer(result, row, "run_line"),
	                            .last_offset = result_get_integer(result, row, "last_line"),
	                            .is_page_dense = result_get_boolean(result, row, "is_page_dense"),
	                            .is_page_unpruned = result_get_boolean(result, row, "is_page_unpruned"),
	                            .is_managed_by_leaf = catalog->source->manages_publications &&
	                                                  !result_get_boolean(result, row, "is_via_root")};
}

static bool
read_publications(Catalog *catalog, Connection *connection, bool all_tables, Error *error)
{
	char *const *names = catalog->source->publication_names;

	if (names[PUBLICATION_MAIN] == nullptr)
		return true;

	PGresult *result = fetch_rows(catalog, connection, publications_sql,
	                              PARAMETERS(names[PUBLICATION_MAIN], names[PUBLICATION_INSERT_ONLY] ?: ""), error);
	g_autoptr(OidSet) oids = oid_set_new();

	if (result == nullptr)
		return false;
	ARRAY_EACH (const Relation, relation, all_tables ? nullptr : catalog->relations)
		oid_set_add(oids, relation->oid);

	g_autofree char *array = catalog_format_oid_array(oids);

	if (!publication_read_removed_members(catalog->source, connection, array, &catalog->removed_members, error))
		return false;
	if (catalog->removed_members != nullptr)
		g_ptr_array_add(catalog->results, catalog->removed_members);
	for (PublicationIndex i = 0; i < PUBLICATION_COUNT; i++)
	{
		catalog->publications[i] =
		    (Publication){.name = names[i],
		                  .oid = result_get_integer(result, i, "oid"),
		                  .version = parse_publication_version(catalog, result, i),
		                  .is_for_all_tables = result_get_boolean(result, i, "is_for_all_tables"),
		                  .is_via_root = result_get_boolean(result, i, "is_via_root"),
		                  .publishes_inserts = result_get_boolean(result, i, "publishes_inserts"),
		                  .publishes_truncates = result_get_boolean(result, i, "publishes_truncates"),
		                  .publishes_all_operations = result_get_boolean(result, i, "publishes_all_operations"),
		                  .publishes_generated = result_get_boolean(result, i, "publishes_generated"),
		                  .is_alterable = result_get_boolean(result, i, "is_alterable") &&
		                                  (connection->is_copy_source || !result_get_boolean(result, i, "is_standby"))};
		if (catalog->publications[i].oid != 0 && !read_members(catalog, connection, i, array, error))
			return false;
	}
	return true;
}

/*
 * Whether the publication sends changes under this table's name; if so, records how. As in pgoutput, they go under the
 * topmost published ancestor with publish_via_partition_root, and otherwise under the leaf. A user's publication then
 * makes each leaf a table, whereas the decoder gives the leaves of a managed one to their selected table.
 */
static bool
resolve_publication(const Catalog *catalog, PublicationIndex index, SelectedTable *table)
{
	const Publication *publication = &catalog->publications[index];
	const Relation *relation = table->relation;
	const Relation *topmost = nullptr;

	for (const Relation *ancestor = relation; ancestor != nullptr; ancestor = ancestor->parent)
		if (publication_find_schema_member(publication, ancestor) != 0 || ancestor->entries[index].oid != 0)
			topmost = ancestor;
	if (topmost == nullptr ||
	    (publication->is_via_root ? topmost != relation
	                              : relation->kind == 'p' && !catalog->source->manages_publications))
		return false;
	table->publication = publication;
	table->member_oid = publication_find_schema_member(publication, topmost) ?: topmost->entries[index].oid;
	if (publication_find_schema_member(publication, relation) == 0)
		table->entry = relation->entries[index];
	return true;
}

static void
add_leaves(GPtrArray *leaves, Relation *relation)
{
	if (relation->kind != 'p')
		g_ptr_array_add(leaves, relation);
	ARRAY_EACH (Relation, child, relation->children)
		add_leaves(leaves, child);
}

/* Without publish_via_partition_root, a partitioned table is replicated under the names of its leaves. */
static bool
has_only_unpublished_leaves(const Catalog *catalog, Relation *relation)
{
	g_autoptr(GPtrArray) leaves = g_ptr_array_new();

	add_leaves(leaves, relation);
	ARRAY_EACH (Relation, leaf, leaves)
		if (resolve_publication(catalog, PUBLICATION_MAIN, &(SelectedTable){.relation = leaf}))
			return false;
	return leaves->len > 0;
}

/* A wildcard only narrows the user's publication, but a table that a pattern names is expected to be in it. */
static bool
is_missing_from_publication(const Catalog *catalog, Relation *relation)
{
	ARRAY_EACH (const char, pattern, catalog->source->config->tables)
		if (pattern_is_literal(pattern) && pattern_matches_table(pattern, relation->schema, relation->name))
			return has_only_unpublished_leaves(catalog, relation);
	return false;
}

/* Returns a table with only its relation and the members that describe its publication. */
static SelectedTable
find_publication(const Catalog *catalog, Relation *relation)
{
	SelectedTable table = {.relation = relation};

	if (!resolve_publication(catalog, PUBLICATION_MAIN, &table))
		resolve_publication(catalog, PUBLICATION_INSERT_ONLY, &table);
	return table;
}

static bool
is_selected(const Catalog *catalog, Relation *relation)
{
	int depth;
	g_autofree TableName *ancestry = relation_get_ancestry(relation, &depth);
	int selected_index = selection_find_table(&catalog->source->selection, ancestry, depth);

	if (catalog->source->config->publication == nullptr)
		return selected_index == 0;
	if (find_publication(catalog, relation).publication != nullptr)
		return selected_index >= 0;
	return selected_index == 0 && is_missing_from_publication(catalog, relation);
}

static void
add_table(Catalog *catalog, Relation *relation)
{
	SelectedTable table = find_publication(catalog, relation);

	table.children = g_ptr_array_new();
	table.leaves = g_ptr_array_new();
	table.dependencies = g_ptr_array_new_with_free_func(g_free);
	table.omitted_columns = g_ptr_array_new();
	table.published_attributes = g_ptr_array_new();
	add_leaves(table.leaves, relation);
	relation->table = g_memdup2(&table, sizeof(table));
	g_ptr_array_add(catalog->tables, relation->table);
}

static void
add_child_if_owned(const Catalog *catalog, Relation *relation)
{
	g_autoptr(GPtrArray) owners = inheritance_find_owners(relation);

	if (owners->len == 0)
		return;

	SelectedTable published = find_publication(catalog, relation);

	relation->child = g_new(InheritanceChild, 1);
	*relation->child = (InheritanceChild){g_ptr_array_ref(owners), published.publication, published.entry,
	                                      published.member_oid, g_ptr_array_new()};
	ARRAY_EACH (const Relation, owner, owners)
		if (owner->table != nullptr)
		{
			g_ptr_array_add(owner->table->leaves, relation);
			g_ptr_array_add(owner->table->children, relation);
		}
}

static Relation *
find_selected_ancestor(const Relation *partition)
{
	Relation *ancestor = partition->parent;

	while (ancestor != nullptr && !ancestor->is_selected)
		ancestor = ancestor->parent;
	return ancestor;
}

static void
select_tables(Catalog *catalog, const OidSet *oids)
{
	ARRAY_EACH (Relation, relation, catalog->relations)
	{
		relation->is_selected = relation->kind != 'f' && is_selected(catalog, relation);
		if (relation->is_selected && (oids == nullptr || oid_set_contains(oids, relation->oid)))
			add_table(catalog, relation);
	}
	ARRAY_EACH (Relation, relation, catalog->relations)
		if (!relation->is_selected && relation->parent == nullptr)
			add_child_if_owned(catalog, relation);
		else if (!relation->is_selected && relation->kind == 'r')
			relation->partitioned_table = find_selected_ancestor(relation);
}

static bool
read_attributes(Catalog *catalog, Connection *connection, Error *error)
{
	ColumnPolicy *policy = catalog->source->column_policy;
	g_autoptr(OidSet) oids = oid_set_new();

	ARRAY_EACH (const SelectedTable, table, catalog->tables)
	{
		oid_set_add(oids, table->relation->oid);
		ARRAY_EACH (const Relation, leaf, table->leaves)
			oid_set_add(oids, leaf->oid);
	}
	ARRAY_EACH (const Relation, relation, column_policy_is_enabled(policy) ? catalog->relations : nullptr)
		if (relation_is_covered_by_policy(policy, relation))
			oid_set_add(oids, relation->oid);

	g_autofree char *array = catalog_format_oid_array(oids);
	PGresult *result = fetch_rows(catalog, connection, columns_sql, PARAMETERS(array), error);

	for (int row = 0; row < PQntuples(result); row++)
	{
		Relation *relation = catalog_find_relation(catalog, result_get_integer(result, row, "relation"));

		/* Both queries ran under one snapshot. */
		g_assert(relation != nullptr && relation->attribute_count < relation->natts);
		relation->attributes = relation->attributes ?: g_new(Attribute, relation->natts);
		relation->attributes[relation->attribute_count++] =
		    (Attribute){.attnum = result_get_integer(result, row, "attnum"),
		                .name = result_get_string(result, row, "name"),
		                .type = result_get_integer(result, row, "type"),
		                .typmod = result_get_integer(result, row, "typmod"),
		                .collation = result_get_integer(result, row, "collation"),
		                .length = result_get_integer(result, row, "length"),
		                .xmin = result_get_integer(result, row, "xmin"),
		                .key_oid = result_get_integer(result, row, "key_oid"),
		                .generated = result_get_string(result, row, "generated")[0],
		                .is_key = result_get_boolean(result, row, "is_key"),
		                .is_identity = result_get_boolean(result, row, "is_identity"),
		                .is_granted = result_get_boolean(result, row, "is_granted"),
		                .missing_value = result_get_string(result, row, "missing_value"),
		                .comment = result_get_string(result, row, "comment")};
	}
	return result != nullptr;
}

static bool
read_types(Catalog *catalog, Connection *connection, Error *error)
{
	g_autoptr(OidSet) types = oid_set_new();

	ARRAY_EACH (const SelectedTable, table, catalog->tables)
		for (int i = 0; i < table->relation->attribute_count; i++)
			oid_set_add(types, table->relation->attributes[i].type);

	g_autofree char *array = catalog_format_oid_array(types);
	g_autofree char *query = build_types_query(catalog->source);

	catalog->types = fetch_rows(catalog, connection, query, PARAMETERS(array), error);
	if (catalog->types != nullptr)
		catalog->dependencies = fetch_rows(catalog, connection, dependencies_sql, PARAMETERS(array), error);
	return catalog->dependencies != nullptr && object_names_read(catalog, connection, error);
}

static bool
observe_names(Catalog *catalog, Connection *connection, bool all_tables, Error *error)
{
	if (!column_policy_is_enabled(catalog->source->column_policy))
		return true;

	PGresult *result = fetch_rows(catalog, connection, CURRENT_LSN_SQL, nullptr, error);
	Lsn lsn = result_get_lsn(result, 0, "lsn");

	if (result == nullptr || !catalog_observe_former_parents(catalog, connection, lsn, error))
		return false;
	catalog_observe_names(catalog, lsn);
	if (all_tables)
		column_policy_finish_reconfiguration(catalog->source->column_policy);
	return true;
}

Catalog *
catalog_read(Source *source, Connection *connection, const OidSet *oids, Error *error)
{
	g_autoptr(Catalog) catalog = catalog_new(source, PQserverVersion(connection->pg));

	if (!read_relations(catalog, connection, oids, error) ||
	    !read_publications(catalog, connection, oids == nullptr, error))
		return nullptr;
	select_tables(catalog, oids);
	if (!read_attributes(catalog, connection, error) || !read_types(catalog, connection, error) ||
	    !observe_names(catalog, connection, oids == nullptr, error) ||
	    !rule_filter_read_all(catalog, connection, error))
		return nullptr;
	ARRAY_EACH (SelectedTable, table, catalog->tables)
		table_analyze(catalog, table);
	if (!partition_routing_read(catalog, connection, error))
		return nullptr;
	ARRAY_EACH (SelectedTable, table, catalog->tables)
	{
		table_version_describe(catalog, table);
		object_names_describe_table(catalog, table);
	}
	return g_steal_pointer(&catalog);
}

static Catalog *
read_in_transaction(Source *source, const OidSet *oids, Error *error)
{
	g_autoptr(Session) session = session_begin(source, error);

	if (session == nullptr ||
	    !connection_execute(session->connection, action, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", error))
		return nullptr;

	g_autoptr(Catalog) catalog = catalog_read(source, session->connection, oids, error);

	if (catalog == nullptr || !connection_execute(session->connection, action, "COMMIT", error) ||
	    !table_version_record_all(catalog, session->connection, oids == nullptr, error))
		return nullptr;
	return g_steal_pointer(&catalog);
}

Catalog *
catalog_read_current(Source *source, Oid oid, Error *error)
{
	g_autoptr(OidSet) oids = oid_set_new();

	oid_set_add(oids, oid);
	return read_in_transaction(source, oid != 0 ? oids : nullptr, error);
}

Catalog *
catalog_read_trees(Source *source, OidSet **oids, Error *error)
{
	g_autoptr(Catalog) catalog = read_in_transaction(source, *oids, error);

	ARRAY_EACH (const Relation, relation, catalog != nullptr && *oids != nullptr ? catalog->relations : nullptr)
		if (!oid_set_contains(*oids, relation->oid))
		{
			g_clear_pointer(oids, g_array_unref);
			return read_in_transaction(source, nullptr, error);
		}
	return g_steal_pointer(&catalog);
}

PGresult *
catalog_read_types(Source *source, const OidSet *oids, Error *error)
{
	g_autofree char *array = catalog_format_oid_array(oids);
	g_autofree char *query = build_types_query(source);

	return session_query(source, action, query, PARAMETERS(array), error);
}
