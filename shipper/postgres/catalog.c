#include "postgres/catalog.h"

#include "format/pattern.h"

static void
free_rule_filter(RuleFilter *filter)
{
	g_free(filter->condition);
	g_ptr_array_unref(filter->attributes);
	g_free(filter->description);
	g_free(filter->statement);
	g_free(filter->rejection);
	g_free(filter);
}

static void
free_table(SelectedTable *table)
{
	g_clear_pointer(&table->rule_filter, free_rule_filter);
	g_ptr_array_unref(table->leaves);
	g_ptr_array_unref(table->children);
	g_ptr_array_unref(table->dependencies);
	g_ptr_array_unref(table->omitted_columns);
	g_ptr_array_unref(table->published_attributes);
	catalog_version_unref(table->version);
	g_clear_pointer(&table->earlier_names_digests, g_array_unref);
	partition_router_free(table->router);
	g_free(table->skip_message);
	g_free(table->skip_hint);
	g_free(table->schema.columns);
	buffer_free(&table->schema.prepared);
	g_free(table);
}

static void
free_child(InheritanceChild *child)
{
	g_ptr_array_unref(child->owners);
	g_ptr_array_unref(child->published_attributes);
	g_free(child);
}

static void
free_relation(Relation *relation)
{

	g_clear_pointer(&relation->table, free_table);
	g_clear_pointer(&relation->child, free_child);
	g_ptr_array_unref(relation->parents);
	g_ptr_array_unref(relation->children);
	g_free(relation->attributes);
	g_free(relation->missing_key_sql);
	g_free(relation);
}

Catalog *
catalog_new(Source *source, int server_version)
{
	Catalog catalog = {.source = source,
	                   .server_version = server_version,
	                   .relations = g_ptr_array_new_with_free_func((GDestroyNotify) free_relation),
	                   .relations_by_oid = g_hash_table_new(nullptr, nullptr),
	                   .tables = g_ptr_array_new(),
	                   .results = g_ptr_array_new_with_free_func((GDestroyNotify) PQclear)};

	return g_rc_box_dup(sizeof(catalog), &catalog);
}

static void
clear_catalog(Catalog *catalog)
{

	g_ptr_array_unref(catalog->tables);
	g_hash_table_unref(catalog->relations_by_oid);
	g_ptr_array_unref(catalog->relations);
	g_ptr_array_unref(catalog->results);
	json_object_put(catalog->names);
}

void
catalog_unref(Catalog *catalog)
{
	g_rc_box_release_full(catalog, (GDestroyNotify) clear_catalog);
}

Relation *
catalog_find_relation(const Catalog *catalog, Oid oid)
{
	return g_hash_table_lookup(catalog->relations_by_oid, GUINT_TO_POINTER(oid));
}

const SelectedTable *
catalog_find_table(const Catalog *catalog, Oid oid)
{
	const Relation *relation = catalog_find_relation(catalog, oid);

	return relation != nullptr ? relation->table : nullptr;
}

const Attribute *
relation_find_attribute(const Relation *relation, const char *name, int likely_index)
{
	for (int i = 0; i < relation->attribute_count; i++)
	{
		const Attribute *attribute = &relation->attributes[(likely_index + i) % relation->attribute_count];

		if (strcmp(attribute->name, name) == 0)
			return attribute;
	}
	return nullptr;
}

int
attributes_find_index(const GPtrArray *attributes, const char *name, int likely_index)
{
	for (unsigned i = 0; i < attributes->len; i++)
	{
		unsigned index = (likely_index + i) % attributes->len;

		if (strcmp(((const Attribute *) attributes->pdata[index])->name, name) == 0)
			return (int) index;
	}
	return -1;
}

const SelectedTable *
relation_get_table(const Relation *relation)
{
	return relation->child != nullptr ? ((const Relation *) relation->child->owners->pdata[0])->table : relation->table;
}

void
skip_table(SelectedTable *table, SkipReason reason, char *message, char *hint)
{
	if (table->skip_reason == SKIP_NONE)
	{
		table->skip_reason = reason;
		table->skip_message = string_escape_invalid(message);
		table->skip_hint = string_escape_invalid(hint);
	}
	g_free(message);
	g_free(hint);
}

TableName *
relation_get_ancestry(const Relation *relation, int *count)
{
	TableName *ancestry = nullptr;

	for (*count = 0; relation != nullptr; relation = relation->parent)
	{
		ancestry = g_renew(TableName, ancestry, *count + 1);
		ancestry[(*count)++] = (TableName){relation->schema, relation->name, relation->is_extension_table};
	}
	return ancestry;
}

bool
relation_matches_ancestry(const Relation *relation, const char *pattern)
{
	while (relation != nullptr && !pattern_matches_table(pattern, relation->schema, relation->name))
		relation = relation->parent;
	return relation != nullptr;
}

char *
relation_get_identity_hint(const Relation *leaf)
{
	if (relation_is_keyless_child(leaf))
		return string_escape_invalid(leaf->missing_key_sql);

	g_autofree char *name = string_escape_invalid(leaf->qualified_name);

	return g_strdup_printf("ALTER TABLE %s REPLICA IDENTITY FULL;", name);
}
