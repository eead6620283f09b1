#include "decoder.h"

#include "names.h"

typedef enum SchemaKind
{
	SCHEMA_AS_OF_ROW,
	SCHEMA_COMMIT_TIME,
	SCHEMA_WITH_CREATED_LEAF,
	SCHEMA_BLOCKED,
	SCHEMA_KIND_COUNT
} SchemaKind;

/* A Restriction for each attnum. */
typedef struct Restrictions
{
	char by_attnum[MAX_ATTNUM + 1];
} Restrictions;

/* By a string of Relation.version, Layout.change_count, the kind and the restrictions. */
static GHashTable *schemas;

static Restrictions
get_restrictions(ColumnPolicy *policy, const Relation *table)
{
	Restrictions restrictions = {};

	for (int attnum = ATTNUM_SECRET; attnum <= ATTNUM_NOTE; attnum++)
		restrictions.by_attnum[attnum] = column_policy_get_restriction(policy, (ColumnId){table->oid, attnum});
	return restrictions;
}

static void
add_column(json_object *columns, const Relation *table, int attnum, Restriction restriction)
{
	const Attribute *attribute = &table->layout.attributes[attnum];
	bool is_integer = attnum == ATTNUM_ID || attribute->is_integer;

	if (attribute->is_dropped || restriction == RESTRICTION_EXCLUDE)
		return;

	g_autofree char *name = relation_get_column_name(table, attnum);
	json_object *column = json_push(columns, json_object_new_object());

	json_put_integer(column, "attnum", attnum);
	json_put_string(column, "name", name);
	json_put_string(column, "field", name);
	json_put_string(column, "kind", is_integer ? "INT64" : "STRING");
	json_put_string(column, "fill", attribute->has_default ? "\"default\"" : nullptr);
	if (restriction == RESTRICTION_HASH)
		json_put_boolean(column, "hashed", true);
}

/* What a read of the catalog adds for pgoutput. A table with an even OID has a TOAST table. */
static void
add_version(TableSchema *schema, const Catalog *catalog, const Relation *table)
{
	CatalogVersion *version = schema->version = catalog_version_new(table->layout.natts);
	Oid toast_oid = table->oid % 2 == 0 ? 1 + table->layout.attributes[ATTNUM_NOTE].rewrite_count : 0;

	version->is_truncate_published = true;
	for (int attnum = 1; attnum <= table->layout.natts; attnum++)
	{
		const Attribute *attribute = &table->layout.attributes[attnum];
		AttributeVersion item = {attnum, attribute->rename_count + attribute->rewrite_count, .is_published = true};

		g_array_append_vals(version->attributes, &item, !attribute->is_dropped);
	}
	g_array_append_vals(version->leaves, &(LeafVersion){table->oid, table->storage, toast_oid}, !table->is_partitioned);
	version->is_via_root = version->is_routable = table->is_partitioned;
	RELATION_EACH (leaf, catalog)
		g_array_append_vals(version->leaves, &(LeafVersion){leaf->oid, leaf->storage}, leaf->parent == table->oid);
	g_ptr_array_add(schema->dependencies, g_strdup_printf("m%d", table->membership));
}

static TableSchema *
create_schema(const Catalog *catalog, const Relation *table, SchemaKind kind, Restrictions restrictions)
{
	g_autoptr(json_object) json = json_object_new_object();
	g_autofree char *storage = g_strdup_printf("%d", table->storage);
	json_object *columns = json_put(json, "columns", json_object_new_array());
	Error error;

	json_put_integer(json, "oid", table->oid);
	json_put_string(json, "schema", "public");
	json_put_string(json, "name", table_names[table->name]);
	json_put_string(json, "storage", storage);
	json_push(json_put(json, "key", json_object_new_array()), json_object_new_int(ATTNUM_ID));
	for (int attnum = 1; attnum <= table->layout.natts; attnum++)
		add_column(columns, table, attnum, restrictions.by_attnum[attnum]);

	TableSchema *schema = table_schema_from_json(json, &error);

	g_assert(schema != nullptr);
	schema->natts = table->layout.natts;
	schema->byte_count = 1;
	schema->is_partitioned = table->is_partitioned;
	schema->is_commit_time = kind != SCHEMA_AS_OF_ROW;
	RELATION_EACH (leaf, catalog)
		if (schema->is_commit_time && leaf->parent == table->oid)
			oid_set_add(schema->leaves, leaf->oid);
	if (schema->is_commit_time && simulation.needs_catalog_polling)
		add_version(schema, catalog, table);
	if (kind == SCHEMA_WITH_CREATED_LEAF)
		oid_set_add(schema->created_leaves, catalog->relations[catalog->relation_count - 1].oid);
	return schema;
}

static void
free_cached_schema(TableSchema **schema)
{
	table_schema_unref(*schema);
	g_free(schema);
}

/* The cache's slot for that schema, which is NULL until the caller fills it. */
static TableSchema **
find_cached_schema(const Relation *table, SchemaKind kind, Restrictions restrictions)
{
	g_autofree char *key = g_strdup_printf("%d %d %d %s", table->version, table->layout.change_count, kind,
	                                       &restrictions.by_attnum[ATTNUM_SECRET]);

	schemas = schemas ?: g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify) free_cached_schema);
	if (!g_hash_table_contains(schemas, key))
		g_hash_table_insert(schemas, g_strdup(key), g_new0(TableSchema *, 1));
	return g_hash_table_lookup(schemas, key);
}

static const TableSchema *
get_schema(ColumnPolicy *policy, const Catalog *catalog, const Relation *table, SchemaKind kind)
{
	Restrictions restrictions = get_restrictions(policy, table);
	TableSchema **schema = find_cached_schema(table, kind, restrictions);

	return *schema ?: (*schema = create_schema(catalog, table, kind, restrictions));
}

const TableSchema *
schema_cache_get(ColumnPolicy *policy, const Catalog *catalog, const Relation *table)
{
	return get_schema(policy, catalog, table, SCHEMA_COMMIT_TIME);
}

const TableSchema *
schema_cache_get_blocked(const Relation *table)
{
	TableSchema **schema = find_cached_schema(table, SCHEMA_BLOCKED, (Restrictions){});
	g_autoptr(json_object) json = json_object_new_object();

	json_put_integer(json, "oid", table->oid);
	json_put_string(json, "schema", "public");
	json_put_string(json, "name", table_names[table->blocked_name]);
	json_put_string(json, "skipped", "the role may not read it");
	return *schema ?: (*schema = table_schema_from_json(json, &(Error){}));
}

void
schema_cache_clear()
{
	g_clear_pointer(&schemas, g_hash_table_unref);
}

void
decoder_reset(LineDecoder *decoder, Lsn lsn, ColumnPolicy *policy)
{
	g_queue_clear_full(&decoder->lines, g_free);
	*decoder = (LineDecoder){lsn, policy};
}

static void
add_line(LineDecoder *decoder, Line line)
{
	g_queue_push_tail(&decoder->lines, g_memdup2(&line, sizeof(line)));
}

/* A change of the policy restarts the plugin, and makes pgoutput's decoder read the catalog again. */
static void
forget_changed_relations(LineDecoder *decoder)
{
	g_autoptr(OidSet) oids = column_policy_list_changes(decoder->policy, &decoder->policy_revision);

	OID_SET_EACH (oid, oids)
		decoder->sent_versions[oid - FIRST_OID] = 0;
}

/* The plugin reads the catalog as of the commit, and reports DDL. */
static void
decode_with_plugin(LineDecoder *decoder, const Commit *commit)
{
	const Catalog *catalog = &commit->catalog;
	const Catalog *previous = &commit[-1].catalog;
	const Relation *table = catalog_find_oid(catalog, commit->table);
	int *sent_version = &decoder->sent_versions[table->oid - FIRST_OID];

	if (commit->kind <= COMMIT_REWRITE && table->name != NAME_UNSELECTED)
	{
		names_observe_relation(decoder->policy, catalog, catalog_find_oid(catalog, commit->leaf), commit->lsn);
		forget_changed_relations(decoder);

		/* The stale line of a rewrite needs no schema before it. */
		if (*sent_version != table->version && commit->kind != COMMIT_REWRITE)
		{
			add_line(decoder, (Line){LINE_SCHEMA, commit->lsn, commit, table->oid,
			                         .schema = get_schema(decoder->policy, catalog, table, SCHEMA_AS_OF_ROW)});
			*sent_version = table->version;
		}
		add_line(decoder,
		         (Line){commit->kind < COMMIT_STALE ? LINE_ROWS : LINE_STALE, commit->lsn, commit, table->oid});
	}

	RELATION_EACH (relation, catalog)
		if (relation->version > previous->last_version && (relation->name != NAME_UNSELECTED || relation->parent != 0))
			names_observe_relation(decoder->policy, catalog, relation, commit->lsn);
	RELATION_EACH (relation, catalog)
	{
		const Relation *old = catalog_find_oid(previous, relation->oid);
		SchemaKind kind = commit->kind == COMMIT_CREATE_LEAF ? SCHEMA_WITH_CREATED_LEAF : SCHEMA_COMMIT_TIME;

		if (relation->version <= previous->last_version)
			continue;
		decoder->sent_versions[relation->oid - FIRST_OID] = relation->version;
		if (relation->name != NAME_UNSELECTED)
			add_line(decoder, (Line){LINE_SCHEMA, commit->lsn, commit, relation->oid, true,
			                         get_schema(decoder->policy, catalog, relation, kind)});
		else if (old != nullptr && old->name != NAME_UNSELECTED)
			add_line(decoder, (Line){LINE_GONE, commit->lsn, commit, relation->oid, true});
	}
}

/*
 * pgoutput sends only rows and the truncation of a whole table. They have their own columns, unless those cannot be
 * matched to attribute numbers, and everything else from the present catalog.
 */
static void
decode_with_pgoutput(LineDecoder *decoder, const Commit *commit)
{
	const Catalog *catalog = source_get_catalog(LSN_MAX);
	const Relation *written = catalog_find_oid(&commit->catalog, commit->table);
	const Relation *current = catalog_find_oid(catalog, commit->table);
	Oid index = commit->table - FIRST_OID;
	Oid leaf = written->is_partitioned ? commit->leaf : 0;

	if (commit->kind > COMMIT_STALE || commit->kind == COMMIT_TRUNCATE_LEAF || written->name == NAME_UNSELECTED)
		return;

	names_observe_relation(decoder->policy, catalog, current, source.lsn);
	names_observe_relation(decoder->policy, &commit->catalog, catalog_find_oid(&commit->catalog, commit->leaf),
	                       commit->lsn);
	forget_changed_relations(decoder);

	/* A change to any table can make the decoder read the catalog again. */
	if (decoder->sent_versions[index] != written->version || decoder->is_outdated[index] ||
	    (leaf != 0 && !decoder->is_reported_leaf[leaf - FIRST_OID]) || random_test_percent(10))
	{
		Relation described = *current;

		described.layout = written->layout;
		decoder->sent_versions[index] = written->version;
		decoder->is_reported_leaf[commit->leaf - FIRST_OID] = leaf != 0;
		decoder->is_gone[index] = current->name == NAME_UNSELECTED;
		decoder->is_outdated[index] =
		    current->layout.change_count != written->layout.change_count && random_test_percent(10);
		if (decoder->is_gone[index])
			add_line(decoder, (Line){LINE_GONE, commit->lsn, commit, commit->table});
		else if (!decoder->is_outdated[index])
			add_line(decoder, (Line){LINE_SCHEMA, commit->lsn, commit, commit->table,
			                         .schema = get_schema(decoder->policy, catalog, &described, SCHEMA_AS_OF_ROW),
			                         .row_leaf = leaf});
	}
	if (!decoder->is_gone[index])
		add_line(decoder, (Line){decoder->is_outdated[index] || commit->kind == COMMIT_STALE ? LINE_STALE : LINE_ROWS,
		                         commit->lsn, commit, commit->table});
}

bool
decoder_advance(LineDecoder *decoder)
{
	const Commit *commit = source.commits + 1;
	const Commit *end = source.commits + source.commit_count;

	if (decoder->lsn == source.lsn)
		return false;
	while (commit < end && commit->lsn < decoder->lsn)
		commit++;
	if (commit < end && simulation.needs_catalog_polling)
		decode_with_pgoutput(decoder, commit);
	else if (commit < end)
		decode_with_plugin(decoder, commit);

	decoder->lsn = commit < end ? commit->lsn + RECORD_BYTES : source.lsn;
	add_line(decoder, (Line){LINE_PROGRESS, decoder->lsn});
	return true;
}
