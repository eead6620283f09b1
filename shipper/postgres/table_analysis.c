#include "postgres/table_analysis.h"

#include <inttypes.h>

#include "format/pattern.h"
#include "postgres/inheritance.h"
#include "postgres/partition_key.h"
#include "postgres/publication_membership.h"
#include "postgres/rule_filter.h"
#include "postgres/timescaledb.h"

#define INSERT_ONLY_HINT "Or, if its rows never change, give it the rule \"insert_only\": true."

static void
check_persistence(SelectedTable *table)
{
	const char *leaf_noun = table->relation->kind == 'p' ? "partition" : "child";

	if (!table->relation->is_logged && table->relation->kind == 'p')
		skip_table(table, SKIP_UNLOGGED, g_strdup("it is declared unlogged"),
		           g_strdup("Select its partitions by name instead."));
	ARRAY_EACH (const Relation, leaf, table->leaves)
		if (leaf->kind == 'f')
			skip_table(
			    table, SKIP_UNLOGGED, g_strdup_printf("its %s %s is a foreign table", leaf_noun, leaf->qualified_name),
			    g_strdup_printf("Select its other %s by name instead.", leaf->child ? "children" : "partitions"));
		else if (!leaf->is_logged)
			skip_table(table, SKIP_UNLOGGED,
			           leaf == table->relation
			               ? g_strdup("it is unlogged, so its changes never reach the WAL")
			               : g_strdup_printf("its %s %s is unlogged", leaf_noun, leaf->qualified_name),
			           g_strdup_printf("ALTER TABLE %s SET LOGGED;", leaf->qualified_name));
}

static void
check_restricted_columns_exist(const Catalog *catalog, SelectedTable *table)
{
	char *message =
	    column_policy_find_missing_column(catalog->source->column_policy, catalog->names, table->relation->oid);

	if (message != nullptr)
		skip_table(table, SKIP_SETTINGS, message, g_strdup("Correct the rule's exclude_columns or hash_columns."));
}

static bool
is_in_column_list(const char *column_list, int attnum)
{
	for (char *rest; *column_list != '\0'; column_list = rest)
		if (strtol(column_list, &rest, 10) == attnum)
			return true;
	return false;
}

static bool
is_sent_by_pgoutput(const Catalog *catalog, const SelectedTable *table, const Attribute *attribute)
{
	const Publication *publication = table->publication ?: &catalog->publications[PUBLICATION_MAIN];

	if (table->entry.column_list != nullptr)
		return is_in_column_list(table->entry.column_list, attribute->attnum);
	if (attribute->generated == 's')
		return publication->oid != 0 ? publication->publishes_generated : catalog->server_version >= 180000;
	return attribute->generated == 0;
}

static bool
is_sent_by_decoder(const Catalog *catalog, const SelectedTable *table, const Attribute *attribute)
{
	const char *column_list = table->entry.column_list;

	if (catalog->source->decoder == DECODER_PGOUTPUT)
		return is_sent_by_pgoutput(catalog, table, attribute);
	return attribute->generated != 'v' && (column_list == nullptr || is_in_column_list(column_list, attribute->attnum));
}

void
table_set_column_type(const Catalog *catalog, const SelectedTable *table, RelationColumn *column, const PGresult *types,
                      Oid oid, int32_t typmod)
{
	bool is_described =
	    !column->hashed && pattern_matches_column(catalog->source->selection.described_columns, table->relation->schema,
	                                              table->relation->name, column->name);
	int row = result_find_row(types, "type", oid);
	CatalogType type = {.oid = result_get_integer(types, row, "base"),
	                    .typmod = typmod != -1 ? typmod : result_get_integer(types, row, "typmod"),
	                    .length = result_get_integer(types, row, "length"),
	                    .output = result_get_string(types, row, "output"),
	                    .element_oid = result_get_integer(types, row, "element"),
	                    .element_output = result_get_string(types, row, "element_output"),
	                    .delimiter = *(result_get_string(types, row, "delimiter") ?: "")};

	column->type = map_column_type(&type, column->hashed || is_described);
	column->source_types = is_described ? result_get_string(types, row, "source_types") : nullptr;
}

static void
add_type_dependencies(const Catalog *catalog, SelectedTable *table, const Attribute *attribute)
{
	const PGresult *dependencies = catalog->dependencies;

	for (int row = result_find_row(dependencies, "type", attribute->type);
	     result_get_integer(dependencies, row, "type") == attribute->type; row++)
	{
		if (result_get_integer(dependencies, row, "name_type") != 0)
			continue;
		g_ptr_array_add(table->dependencies, g_strdup(result_get_string(dependencies, row, "dependency")));
		if (catalog->source->decoder == DECODER_PGOUTPUT)
			g_ptr_array_add(table->dependencies, g_strdup(result_get_string(dependencies, row, "version")));
	}
}

static void
add_column(const Catalog *catalog, SelectedTable *table, const Attribute *attribute, bool is_hashed)
{
	RelationColumn *column = &table->schema.columns[table->schema.column_count++];

	*column = (RelationColumn){.attnum = attribute->attnum,
	                           .name = attribute->name,
	                           .key = attribute->is_key,
	                           .hashed = is_hashed,
	                           .comment = attribute->comment};
	table_set_column_type(catalog, table, column, catalog->types, attribute->type, attribute->typmod);
	table->has_denied_column |= !attribute->is_granted;
	for (unsigned i = 0; i < table->leaves->len; i++)
	{
		const Attribute *in_leaf =
		    relation_find_attribute(table->leaves->pdata[i], column->name, attribute - table->relation->attributes);
		const char *missing_value = in_leaf != nullptr ? in_leaf->missing_value : nullptr;

		if (i == 0)
			column->missing_value = missing_value;
		column->missing_value_unknown |= !string_equal(column->missing_value, missing_value);
	}
	add_type_dependencies(catalog, table, attribute);
}

static void
skip_for_missing_key(SelectedTable *table, const char *column, Restriction restriction)
{
	if (restriction == RESTRICTION_EXCLUDE)
		skip_table(
		    table, SKIP_SETTINGS, g_strdup_printf("its key column \"%s\" is left out by a rule", column),
		    g_strdup("Rows are matched by their key, so keep the column; to hide it, put it in hash_columns instead."));
	else if (table->entry.column_list != nullptr)
		skip_table(table, SKIP_SETTINGS,
		           g_strdup_printf("its key column \"%s\" is not in the publication's column list", column),
		           g_strdup("Add the column to that list; to hide it, put it in hash_columns."));
	else
		skip_table(table, SKIP_SETTINGS,
		           g_strdup_printf("its key column \"%s\" is generated, and pgoutput does not send it", column),
		           g_strdup("Use the wal2bq plugin; or, on PostgreSQL 18, set publish_generated_columns = stored in "
		                    "the publication."));
}

static void
select_columns(const Catalog *catalog, SelectedTable *table)
{
	const Relation *relation = table->relation;
	const char *column_list = table->entry.column_list;

	table->schema.columns = g_new0(RelationColumn, relation->attribute_count);
	for (int i = 0; i < relation->attribute_count; i++)
	{
		Attribute *attribute = &relation->attributes[i];
		Restriction restriction =
		    column_policy_get_restriction(catalog->source->column_policy, (ColumnId){relation->oid, attribute->attnum});
		bool is_listed = column_list == nullptr || is_in_column_list(column_list, attribute->attnum);
		bool is_sent = is_sent_by_decoder(catalog, table, attribute);

		if (is_sent)
			g_ptr_array_add(table->published_attributes, attribute);
		if (is_sent && restriction != RESTRICTION_EXCLUDE)
			add_column(catalog, table, attribute, restriction == RESTRICTION_HASH);
		else if (attribute->is_key)
			skip_for_missing_key(table, attribute->name, restriction);
		else if (is_listed && restriction != RESTRICTION_EXCLUDE)
			g_ptr_array_add(table->omitted_columns, (void *) attribute->name);
	}
}

static void
check_privileges(const char *role, SelectedTable *table)
{
	const Relation *relation = table->relation;

	if (!relation->has_schema_usage)
		skip_table(table, SKIP_UNREADABLE, g_strdup_printf("role %s may not use its schema", role),
		           g_strdup_printf("GRANT USAGE ON SCHEMA %s TO %s; GRANT SELECT ON %s TO %s;", relation->quoted_schema,
		                           role, relation->qualified_name, role));
	else if (!relation->is_readable && (table->has_denied_column || table->schema.column_count == 0))
		skip_table(table, SKIP_UNREADABLE, g_strdup_printf("role %s may not read it", role),
		           g_strdup_printf("GRANT SELECT ON %s TO %s;", relation->qualified_name, role));
	else if (relation->has_row_security)
		skip_table(table, SKIP_ROW_SECURITY, g_strdup_printf("row-level security hides its rows from role %s", role),
		           g_strdup_printf("ALTER ROLE %s BYPASSRLS;", role));
}

static bool
logs_key(const SelectedTable *table, const Relation *leaf)
{
	bool has_key = table->schema.key_count > 0;

	for (int i = 0; i < table->schema.column_count; i++)
		if (table->schema.columns[i].key)
		{
			const Attribute *attribute = relation_find_attribute(leaf, table->schema.columns[i].name, i);

			has_key &= attribute != nullptr && attribute->is_identity;
		}
	return (has_key || leaf->identity == 'f') && !relation_is_keyless_child(leaf);
}

/* From version 18 on, a replica identity must not contain a generated column that the publication omits. */
static bool
has_publishable_identity(const Catalog *catalog, const SelectedTable *table, const Relation *leaf)
{
	bool has_identity = leaf->identity == 'f';

	for (int i = 0; i < leaf->attribute_count; i++)
	{
		const Attribute *attribute = &leaf->attributes[i];

		if (leaf->identity != 'f' && !attribute->is_identity)
			continue;
		if (catalog->server_version >= 180000 && attribute->generated != 0 &&
		    !is_sent_by_pgoutput(catalog, table, attribute))
			return false;
		has_identity = true;
	}
	return has_identity;
}

static void
skip_for_identity(SelectedTable *table, const Relation *leaf)
{
	const char *name = leaf->qualified_name;
	g_autofree char *hint = relation_get_identity_hint(leaf);

	if (leaf->identity == 'f')
		skip_table(
		    table, SKIP_SETTINGS,
		    g_strdup_printf("the replica identity of %s holds a generated column that cannot be published, so "
		                    "publishing it would make UPDATE and DELETE fail",
		                    name),
		    g_strdup_printf("Give it a primary key and run: ALTER TABLE %s REPLICA IDENTITY DEFAULT; " INSERT_ONLY_HINT,
		                    name));
	else
		skip_table(
		    table, SKIP_SETTINGS,
		    g_strdup_printf("%s has no replica identity, so publishing it would make UPDATE and DELETE fail", name),
		    g_strdup_printf("Give it a primary key, or run: %s " INSERT_ONLY_HINT, hint));
}

static void
check_identity(const Catalog *catalog, SelectedTable *table)
{
	table->has_identity = true;
	ARRAY_EACH (Relation, leaf, table->leaves)
	{
		leaf->logs_key = logs_key(table, leaf);
		leaf->has_identity = has_publishable_identity(catalog, table, leaf);
		if (table->leaf_without_key == nullptr && !leaf->logs_key)
			table->leaf_without_key = leaf;
		if (leaf->has_identity)
			continue;
		table->has_identity = false;
		if (catalog->source->manages_publications && !table->is_insert_only)
			skip_for_identity(table, leaf);
	}

	/* A new partition inherits a primary key, but not REPLICA IDENTITY FULL. */
	if (table->relation->kind != 'p' || table->schema.key_count > 0 || !catalog->source->manages_publications)
		return;
	table->has_identity = false;
	if (!table->is_insert_only)
		skip_table(
		    table, SKIP_SETTINGS,
		    g_strdup("it is partitioned and has no primary key, so publishing it would make UPDATE and DELETE fail "
		             "on each new partition"),
		    g_strdup("Give it a primary key. " INSERT_ONLY_HINT));
}

static void
skip_for_user_publication(SelectedTable *table, const char *publication)
{
	g_autofree char *quoted_name = quote_identifier(publication);

	if (publication_excepts_relation(table->relation))
		skip_table(table, SKIP_SETTINGS, g_strdup_printf("publication %s excepts it", publication),
		           g_strdup_printf("Leave it out of the list: ALTER PUBLICATION %s SET ALL TABLES EXCEPT (TABLE ...);",
		                           quoted_name));

	/* Publishing a table without a replica identity makes its UPDATE and DELETE fail. */
	skip_table(table, SKIP_SETTINGS, g_strdup_printf("it is not in publication %s", publication),
	           g_strdup_printf("%sALTER PUBLICATION %s ADD TABLE ONLY %s;",
	                           table->has_identity ? "" : "Give it a primary key, then run: ", quoted_name,
	                           table->relation->qualified_name));
}

static void
check_publication(const Catalog *catalog, SelectedTable *table)
{
	const Publication *publication = table->publication;
	bool is_managed = catalog->source->manages_publications;

	table->target_publication =
	    &catalog->publications[table->has_identity ? PUBLICATION_MAIN : PUBLICATION_INSERT_ONLY];
	if (publication == nullptr && catalog->source->config->publication != nullptr)
		skip_for_user_publication(table, catalog->source->config->publication);
	if (publication == nullptr
	        ? !is_managed
	        : publication->publishes_all_operations || (publication->publishes_inserts && table->is_insert_only))
		return;

	bool is_unpublished = is_managed && publication != &catalog->publications[PUBLICATION_MAIN];
	const char *name = (is_unpublished ? table->target_publication : publication)->name;
	g_autofree char *quoted_name = quote_identifier(name);

	if (is_unpublished && table->target_publication->is_alterable && !table->relation->is_owned)
		skip_table(
		    table, SKIP_UNPUBLISHED,
		    g_strdup_printf("role %s does not own it, and so cannot add it to publication %s", catalog->role, name),
		    g_strdup_printf(
		        "As a member of that role and of the table's owner, run: ALTER PUBLICATION %s ADD TABLE ONLY %s;",
		        quoted_name, table->relation->qualified_name));
	else if (is_unpublished)
		skip_table(
		    table, SKIP_UNPUBLISHED, g_strdup_printf("it is not in publication %s", name),
		    g_strdup_printf("ALTER PUBLICATION %s ADD TABLE ONLY %s;", quoted_name, table->relation->qualified_name));
	else
		skip_table(table, SKIP_SETTINGS, g_strdup_printf("publication %s leaves out some kinds of change", name),
		           g_strdup_printf(
		               "ALTER PUBLICATION %s SET (publish = 'insert, update, delete, truncate'); Or, if the table's "
		               "rows never change, give it the rule \"insert_only\": true.",
		               quoted_name));
}

static void
list_published_attributes(const Catalog *catalog, const Relation *relation)
{
	InheritanceChild *child = relation->child;
	SelectedTable as_table = {.publication = child->publication, .entry = child->entry};

	g_ptr_array_set_size(child->published_attributes, 0);
	for (int i = 0; i < relation->attribute_count; i++)
		if (is_sent_by_decoder(catalog, &as_table, &relation->attributes[i]))
			g_ptr_array_add(child->published_attributes, &relation->attributes[i]);
}

static bool
is_insert_only(const Config *config, const Relation *relation)
{
	g_auto(TableSettings) settings = {};

	config_get_table_settings(config, relation->schema, relation->name, &settings);
	return settings.insert_only || (relation->parent != nullptr && is_insert_only(config, relation->parent));
}

void
table_analyze(const Catalog *catalog, SelectedTable *table)
{
	const Relation *relation = table->relation;
	bool is_partial = table->publication != nullptr && !table->publication->publishes_all_operations;

	table->schema = (RelationSchema){.oid = relation->oid,
	                                 .namespace_name = relation->schema,
	                                 .name = relation->name,
	                                 .natts = relation->natts,
	                                 .partitioned = relation->kind == 'p',
	                                 .has_full_identity = true};
	ARRAY_EACH (const Relation, leaf, table->leaves)
	{
		table->schema.has_full_identity &= leaf->identity == 'f';
		table->schema.storage_hash += hash_leaf_storage(leaf->oid, leaf->filenode);
	}
	table->is_insert_only = is_insert_only(catalog->source->config, relation);
	check_persistence(table);
	timescaledb_check_compression(table);
	check_restricted_columns_exist(catalog, table);
	select_columns(catalog, table);
	partition_key_derive(catalog, table);
	partition_key_list_partitions(catalog, table);
	check_privileges(catalog->role, table);
	relation_schema_prepare(&table->schema);
	ARRAY_EACH (const Relation, child, table->children)
		list_published_attributes(catalog, child);
	inheritance_check_children(catalog, table);
	rule_filter_check(catalog, table);
	ARRAY_EACH (const Attribute, attribute, table->rule_filter != nullptr ? table->rule_filter->attributes : nullptr)
		add_type_dependencies(catalog, table, attribute);
	check_identity(catalog, table);
	check_publication(catalog, table);
	inheritance_check_publication(catalog, table);
	table->is_pending_publication = table->skip_reason == SKIP_UNPUBLISHED && inheritance_owns_unpublished(table) &&
	                                table->target_publication->is_alterable;
	g_ptr_array_add(table->dependencies,
	                g_strdup_printf("f:%s%s", is_partial ? "partial " : "", table->entry.row_filter ?: ""));
	if (catalog->source->decoder != DECODER_PGOUTPUT)
		return;

	/* A record with no CatalogVersion has only this digest to compare its leaves with. */
	uint64_t digest = table->schema.storage_hash;

	ARRAY_EACH (const Relation, child, table->children)
		digest += hash_leaf_storage(child->oid, child->attach_xid) +
		          hash_leaf_storage(child->child->member_oid, relation_is_keyless_child(child));
	ARRAY_EACH (const Relation, leaf, relation->kind == 'p' ? table->leaves : nullptr)
		for (const Relation *partition = leaf; partition != table->relation; partition = partition->parent)
			digest += hash_leaf_storage(partition->oid, partition->attach_xid);
	if (relation->kind == 'p' || table->children->len > 0)
		g_ptr_array_add(table->dependencies, g_strdup_printf("s:%016" PRIx64, digest));
	if (table->publication != nullptr)
		g_ptr_array_add(table->dependencies, publication_describe_table(catalog, table));
}
