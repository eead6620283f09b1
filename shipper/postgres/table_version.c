#include "postgres/table_version.h"

#include "postgres/version_history.h"

static const char server_sql[] = {
#embed "postgres/server.sql" suffix(, )
    0};

static void
add_attributes(CatalogVersion *version, const SelectedTable *table)
{
	const Relation *relation = table->relation;
	const GPtrArray *published = table->published_attributes;
	unsigned published_count = 0;

	for (const Attribute *attribute = relation->attributes;
	     attribute < relation->attributes + relation->attribute_count; attribute++)
	{
		bool is_published = published_count < published->len && published->pdata[published_count] == attribute;
		AttributeVersion item = {attribute->attnum, attribute->xmin, attribute->type, attribute->length, is_published};

		published_count += is_published;
		version->key_oid = attribute->key_oid;
		g_array_append_val(version->attributes, item);
	}
}

static uint32_t
hash_membership(const SelectedTable *table, const Relation *leaf)
{
	uint64_t hash = 0;

	if (leaf->child != nullptr)
		hash = hash_leaf_storage(leaf->attach_xid, leaf->child->member_oid) +
		       hash_leaf_storage(relation_is_keyless_child(leaf),
		                         leaf->attribute_count > 0 ? leaf->attributes[0].key_oid : 0);
	if (leaf->child != nullptr && leaf->child->entry.oid == 0)
		hash += hash_leaf_storage(leaf->schema_oid, leaf->schema_xid);
	for (const Relation *partition = leaf; table->schema.partitioned && partition != table->relation;
	     partition = partition->parent)
		hash += hash_leaf_storage(partition->oid, partition->attach_xid);
	return hash >> 32;
}

static bool
is_created_as_partition(const SelectedTable *table, const Relation *leaf)
{
	const Relation *partition = leaf;

	if (!table->schema.partitioned || leaf->child != nullptr)
		return false;
	while (partition != table->relation && partition->is_created_as_partition)
		partition = partition->parent;
	return partition == table->relation;
}

static bool
has_published_generated_column(const SelectedTable *table, const Relation *leaf)
{
	if (table->publication == nullptr || !table->publication->publishes_generated)
		return false;
	for (int i = 0; i < leaf->attribute_count; i++)
		if (leaf->attributes[i].generated == 's')
			return true;
	return false;
}

static void
describe_ancestry(CatalogVersion *version, const Catalog *catalog, const Relation *relation)
{
	uint64_t hash = 0;

	for (const Relation *ancestor = relation->parent; ancestor != nullptr; ancestor = ancestor->parent)
		hash += hash_leaf_storage(ancestor->oid, ancestor->min_column_xid);
	version->ancestry_digest = hash >> 32;
	for (PublicationIndex i = 0; i < PUBLICATION_COUNT; i++)
		version->has_via_root_option |= catalog->publications[i].is_via_root;
}

static void
describe_partitioning(CatalogVersion *version, const SelectedTable *table)
{
	version->is_routable = table->router != nullptr;

	/* A publication that lists the partitions and not their table cannot publish them via the root. */
	if (table->publication == nullptr || table->schema.has_leaf_keys)
		return;
	version->is_via_root = table->publication->is_via_root;
	version->publication_xmin = table->publication->version.xmin;
}

void
table_version_describe(const Catalog *catalog, SelectedTable *table)
{
	if (catalog->source->decoder != DECODER_PGOUTPUT)
		return;

	CatalogVersion *version = table->version = catalog_version_new(table->relation->natts);

	version->has_column_list = table->entry.column_list != nullptr;
	version->is_truncate_published = table->publication == nullptr || table->publication->publishes_truncates;
	add_attributes(version, table);
	describe_ancestry(version, catalog, table->relation);
	if (table->schema.partitioned)
		describe_partitioning(version, table);
	ARRAY_EACH (const Relation, leaf, table->leaves)
	{
		bool is_listed = leaf->entries[PUBLICATION_MAIN].oid != 0 || leaf->entries[PUBLICATION_INSERT_ONLY].oid != 0;
		LeafVersion item = {leaf->oid,
		                    leaf->filenode,
		                    leaf->toast_oid,
		                    !is_listed,
		                    hash_membership(table, leaf),
		                    leaf->is_default,
		                    is_created_as_partition(table, leaf),
		                    leaf != table->relation && has_published_generated_column(table, leaf)};

		g_array_append_val(version->leaves, item);
	}
	catalog_version_sort(version);
}

bool
table_version_record_all(const Catalog *catalog, Connection *connection, bool has_all_tables, Error *error)
{
	VersionHistory *history = catalog->source->version_history;

	if (catalog->source->decoder != DECODER_PGOUTPUT)
		return true;

	/* A commit with synchronous_commit off is visible before it is written, so only the insert position is above it. */
	g_autoptr(PGresult) result = connection_query(connection, "read the WAL position", server_sql, nullptr, error);
	Lsn lsn = result_get_lsn(result, 0, "insert_lsn");

	if (result == nullptr)
		return false;
	if (has_all_tables)
		version_history_retain(history, catalog->relations_by_oid);
	ARRAY_EACH (const SelectedTable, table, catalog->tables)
		version_history_add(history, table->relation->oid, lsn, table->version);
	return true;
}
