#include "postgres/inheritance.h"

#define SELECT_CHILD_HINT "Select %s too, which makes it a table of its own."

static void
add_unique(GPtrArray *relations, const GPtrArray *additions)
{
	ARRAY_EACH (Relation, relation, additions)
		if (!g_ptr_array_find(relations, relation, nullptr))
			g_ptr_array_add(relations, relation);
}

GPtrArray *
inheritance_find_owners(const Relation *relation)
{
	g_autoptr(GPtrArray) queue = g_ptr_array_new();
	GPtrArray *owners = g_ptr_array_new();

	add_unique(queue, relation->parents);
	for (unsigned i = 0; i < queue->len; i++)
	{
		Relation *ancestor = queue->pdata[i];

		if (ancestor->is_selected)
			g_ptr_array_add(owners, ancestor);
		else
			add_unique(queue, ancestor->parents);
	}
	return owners;
}

/* A child inherits no index, so the table's key is unique in it only if it contains the child's own key. */
static bool
is_key_unique(const SelectedTable *table, const Relation *child)
{
	bool has_key = false;

	for (int i = 0; i < child->attribute_count; i++)
	{
		if (!child->attributes[i].is_key)
			continue;

		const Attribute *inherited = relation_find_attribute(table->relation, child->attributes[i].name, i);

		if (inherited == nullptr || !inherited->is_key)
			return false;
		has_key = true;
	}
	return has_key;
}

static char *
build_key_statement(const RelationSchema *schema, const Relation *child)
{
	g_auto(Buffer) columns = {};

	for (int i = 0; i < schema->column_count; i++)
	{
		g_autofree char *name = schema->columns[i].key ? quote_identifier(schema->columns[i].name) : nullptr;

		if (name != nullptr)
			buffer_printf(&columns, "%s%s", columns.len > 0 ? ", " : "", name);
	}
	return g_strdup_printf("ALTER TABLE %s ADD PRIMARY KEY (%s);", child->qualified_name, buffer_text(&columns));
}

void
inheritance_check_children(const Catalog *catalog, SelectedTable *table)
{
	ARRAY_EACH (const Relation, relation, table->children)
	{
		InheritanceChild *child = relation->child;
		const char *name = relation->qualified_name;

		ARRAY_EACH (const Relation, owner, child->owners)
			if (owner != table->relation)
				skip_table(table, SKIP_SETTINGS,
				           g_strdup_printf("its child %s also inherits from the selected table %s", name,
				                           owner->qualified_name),
				           g_strdup_printf(SELECT_CHILD_HINT, name));

		/* Reading a child through its parent needs tableoid, which a grant on columns does not cover. */
		if (!relation_is_accessible(relation) && !table->relation->is_readable)
			skip_table(table, SKIP_UNREADABLE,
			           g_strdup_printf("role %s may not read its child %s", catalog->role, name),
			           g_strdup_printf("GRANT SELECT ON %s TO %s;", table->relation->qualified_name, catalog->role));
	}
	ARRAY_EACH (Relation, leaf, table->schema.has_leaf_keys ? table->leaves : table->children)
		if (leaf->missing_key_sql == nullptr && table->schema.key_count > 0 && !is_key_unique(table, leaf))
			leaf->missing_key_sql = build_key_statement(&table->schema, leaf);
}

static const char *
get_attribute_name(const Relation *relation, int attnum)
{
	for (int i = 0; i < relation->attribute_count; i++)
		if (relation->attributes[i].attnum == attnum)
			return relation->attributes[i].name;
	return "";
}

/* A node tree with column names for attribute numbers, and no source locations. pg_get_expr would take a lock. */
static char *
normalize_row_filter(const Relation *relation, const char *node_tree)
{
	g_auto(GStrv) tokens = g_strsplit_set(node_tree ?: "", " }", 0);

	for (char **token = tokens; token[0] != nullptr && token[1] != nullptr; token++)
		if (string_equal(token[0], ":varattno"))
			string_assign(&token[1], get_attribute_name(relation, (int) strtol(token[1], nullptr, 10)));
		else if (string_equal(token[0], ":varattnosyn") || string_equal(token[0], ":location") ||
		         string_equal(token[0], ":list_start") || string_equal(token[0], ":list_end"))
			token[1][0] = '\0';
	return g_strjoinv(" ", tokens);
}

static void
check_published_rows(SelectedTable *table, const Relation *relation)
{
	const char *name = relation->qualified_name;
	g_autofree char *table_filter = normalize_row_filter(table->relation, table->entry.row_filter);
	g_autofree char *child_filter = normalize_row_filter(relation, relation->child->entry.row_filter);

	if (!string_equal(table_filter, child_filter))
		skip_table(table, SKIP_SETTINGS, g_strdup_printf("its child %s is published with another row filter", name),
		           g_strdup_printf("Give both the same row filter. Or: " SELECT_CHILD_HINT, name));
	for (int i = 0; i < table->schema.column_count; i++)
		if (attributes_find_index(relation->child->published_attributes, table->schema.columns[i].name, i) < 0)
			skip_table(table, SKIP_SETTINGS,
			           g_strdup_printf("the column \"%s\" of its child %s is not published",
			                           table->schema.columns[i].name, name),
			           g_strdup_printf("Publish that column, or exclude it with a rule. Or: " SELECT_CHILD_HINT, name));
}

static void
skip_for_unpublished_child(const Catalog *catalog, SelectedTable *table, const Relation *child)
{
	bool is_managed = catalog->source->manages_publications;
	const Publication *publication = is_managed ? table->target_publication : table->publication;

	/* A table that is in no publication has been skipped already. */
	g_assert(publication != nullptr);

	g_autofree char *quoted_name = quote_identifier(publication->name);
	g_autofree char *identity_hint =
	    !child->has_identity && publication->publishes_all_operations ? relation_get_identity_hint(child) : nullptr;

	/* Publishing a child without a replica identity would make its UPDATEs and DELETEs fail. */
	skip_table(table, is_managed ? SKIP_UNPUBLISHED : SKIP_SETTINGS,
	           g_strdup_printf("its child %s is not in publication %s", child->qualified_name, publication->name),
	           g_strdup_printf("%s%sALTER PUBLICATION %s ADD TABLE ONLY %s;", identity_hint ?: "",
	                           identity_hint ? " " : "", quoted_name, child->qualified_name));
}

void
inheritance_check_publication(const Catalog *catalog, SelectedTable *table)
{
	if (catalog->source->publication_names[PUBLICATION_MAIN] == nullptr)
		return;

	/* First, because SKIP_UNPUBLISHED makes a managed publication add the children. */
	ARRAY_EACH (const Relation, child, table->children)
		if (child->child->publication != nullptr || catalog->source->manages_publications)
			check_published_rows(table, child);
	ARRAY_EACH (const Relation, child, table->children)
		if (child->child->publication != table->publication && table->skip_reason == SKIP_NONE)
			skip_for_unpublished_child(catalog, table, child);
}

bool
inheritance_owns_unpublished(const SelectedTable *table)
{
	ARRAY_EACH (const Relation, child, table->children)
		if (!child->is_owned && child->child->publication != table->target_publication)
			return false;
	return table->relation->is_owned || table->publication == table->target_publication;
}
