#include "postgres/partition_key.h"

static int
count_key_columns(const Relation *relation)
{
	int count = 0;

	for (int i = 0; i < relation->attribute_count; i++)
		count += relation->attributes[i].is_key;
	return count;
}

static bool
is_key_column(const Relation *relation, const char *name, int likely_index)
{
	const Attribute *attribute = relation_find_attribute(relation, name, likely_index);

	return attribute != nullptr && attribute->is_key;
}

static bool
has_same_key(const Relation *a, const Relation *b)
{
	for (int i = 0; i < a->attribute_count; i++)
		if (a->attributes[i].is_key && !is_key_column(b, a->attributes[i].name, i))
			return false;
	return count_key_columns(a) == count_key_columns(b);
}

/* NULL if the keys differ, or if a leaf with no key has REPLICA IDENTITY FULL, which only a multiset can use. */
static const Relation *
find_leaf_with_shared_key(const SelectedTable *table)
{
	const Relation *found = nullptr;

	ARRAY_EACH (const Relation, leaf, table->leaves)
	{
		bool has_key = count_key_columns(leaf) > 0;

		if (has_key ? found != nullptr && !has_same_key(found, leaf) : leaf->identity == 'f')
			return nullptr;
		if (has_key)
			found = leaf;
	}
	return found;
}

/* _key needs the leaf, which pgoutput omits if it publishes via the root. Inserts alone need no key. */
static bool
can_have_leaf_keys(const Source *source, const SelectedTable *table)
{
	if (!table->schema.partitioned || count_key_columns(table->relation) > 0)
		return false;
	return source->decoder == DECODER_PLUGIN || (source->manages_publications && !table->is_insert_only &&
	                                             (table->publication == nullptr || !table->publication->is_via_root));
}

void
partition_key_derive(const Catalog *catalog, SelectedTable *table)
{
	RelationSchema *schema = &table->schema;
	Relation *root = table->relation;
	const Relation *leaf = can_have_leaf_keys(catalog->source, table) ? find_leaf_with_shared_key(table) : nullptr;
	int selected_count = 0;

	if (leaf == nullptr)
		return;
	for (int i = 0; i < schema->column_count; i++)
		selected_count += is_key_column(leaf, schema->columns[i].name, i);
	if (selected_count < count_key_columns(leaf))
		return;
	schema->has_leaf_keys = true;
	for (int i = 0; i < schema->column_count; i++)
		schema->columns[i].key = is_key_column(leaf, schema->columns[i].name, i);
	for (int i = 0; i < root->attribute_count; i++)
		root->attributes[i].is_key = is_key_column(leaf, root->attributes[i].name, i);
}

void
partition_key_list_partitions(const Catalog *catalog, SelectedTable *table)
{
	const Publication *main_publication = &catalog->publications[PUBLICATION_MAIN];

	if (!table->schema.has_leaf_keys || !catalog->source->manages_publications)
		return;
	ARRAY_EACH (Relation, leaf, table->leaves)
	{
		Oid member_oid = leaf->entries[PUBLICATION_MAIN].oid;
		InheritanceChild child = {g_ptr_array_new(), member_oid != 0 ? main_publication : table->publication,
		                          leaf->entries[PUBLICATION_MAIN], member_oid ?: table->member_oid, g_ptr_array_new()};

		g_ptr_array_add(child.owners, table->relation);
		leaf->child = g_memdup2(&child, sizeof(child));
		g_ptr_array_add(table->children, leaf);
	}
	if (table->publication == nullptr && main_publication->oid != 0)
		table->publication = main_publication;
}
