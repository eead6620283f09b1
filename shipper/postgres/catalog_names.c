#include "postgres/catalog_names.h"

static const char former_parents_sql[] = {
#embed "postgres/former_parents.sql" suffix(, )
    0};

static bool
is_covered(ColumnPolicy *policy, Oid oid, TableName name)
{
	g_autofree char *escaped_schema = string_escape_invalid(name.schema);
	g_autofree char *escaped_name = string_escape_invalid(name.name);

	return column_policy_covers_relation(policy, oid, escaped_schema, escaped_name);
}

bool
relation_is_covered_by_policy(ColumnPolicy *policy, const Relation *relation)
{
	ARRAY_EACH (const Relation, parent, relation->parents)
		if (relation_is_covered_by_policy(policy, parent))
			return true;
	return is_covered(policy, relation->oid, (TableName){relation->schema, relation->name});
}

/* Names are escaped as they are in the plugin's lines, since the journal holds only valid UTF-8. */
static json_object *
add_relation(json_object *relations, Oid oid, TableName name)
{
	g_autofree char *key = g_strdup_printf("%u", oid);
	g_autofree char *escaped_schema = string_escape_invalid(name.schema);
	g_autofree char *escaped_name = string_escape_invalid(name.name);
	json_object *json = json_put(relations, key, json_object_new_object());

	json_put_integer(json, "oid", oid);
	json_put_string(json, "schema", escaped_schema);
	json_put_string(json, "name", escaped_name);
	json_put(json, "columns", json_object_new_object());
	json_put(json, "parents", json_object_new_array());
	return json;
}

/* Returns the array for the column's attribute numbers. */
static json_object *
add_column(json_object *relation, const char *name)
{
	g_autofree char *escaped_name = string_escape_invalid(name);

	return json_put(json_get_member(relation, "columns"), escaped_name, json_object_new_array());
}

/* Observes the rows of former_parents.sql for one child and parent, which start at row. Returns the row after them. */
static int
observe_former_parent(ColumnPolicy *policy, const Catalog *catalog, const PGresult *result, int row, Lsn lsn)
{
	const Relation *child = catalog_find_relation(catalog, result_get_integer(result, row, "child"));
	Oid parent_oid = result_get_integer(result, row, "parent");
	TableName parent_name = {result_get_string(result, row, "schema"), result_get_string(result, row, "table_name")};
	g_autoptr(json_object) relations = json_object_new_object();
	json_object *parent_json = add_relation(relations, parent_oid, parent_name);
	json_object *child_json = add_relation(relations, child->oid, (TableName){child->schema, child->name});

	json_push(json_get_member(child_json, "parents"), json_object_new_int64(parent_oid));
	for (; result_get_integer(result, row, "child") == child->oid &&
	       result_get_integer(result, row, "parent") == parent_oid;
	     row++)
	{
		const char *name = result_get_string(result, row, "name");
		json_object *attnums = add_column(child_json, name);

		json_push(add_column(parent_json, name), json_object_new_int64(result_get_integer(result, row, "attnum")));
		for (char *rest = (char *) result_get_string(result, row, "child_attnums"); *rest != '\0';)
			json_push(attnums, json_object_new_int64(strtol(rest, &rest, 10)));
	}
	if (is_covered(policy, parent_oid, parent_name))
		column_policy_observe(policy, relations, lsn);
	return row;
}

bool
catalog_observe_former_parents(const Catalog *catalog, Connection *connection, Lsn lsn, Error *error)
{
	const Source *source = catalog->source;
	g_auto(Buffer) oids = {};

	if (source->decoder != DECODER_PGOUTPUT)
		return true;
	ARRAY_EACH (const Relation, relation, catalog->relations)
		buffer_printf(&oids, "%s%u", oids.len > 0 ? "," : "", relation->oid);

	const char *is_via_root = catalog->publications[PUBLICATION_MAIN].is_via_root ? "true" : "false";
	g_autoptr(PGresult) result =
	    connection_query(connection, "read the catalog", former_parents_sql,
	                     PARAMETERS(buffer_text(&oids), source->config->slot, is_via_root), error);

	for (int row = 0; row < PQntuples(result);)
		row = observe_former_parent(source->column_policy, catalog, result, row, lsn);
	return result != nullptr;
}

void
catalog_observe_names(Catalog *catalog, Lsn lsn)
{
	ColumnPolicy *policy = catalog->source->column_policy;
	g_autoptr(GHashTable) tables_by_leaf = g_hash_table_new(nullptr, nullptr);

	ARRAY_EACH (const SelectedTable, table, catalog->tables)
		ARRAY_EACH (Relation, leaf, table->leaves)
			g_hash_table_insert(tables_by_leaf, leaf, table->relation);
	catalog->names = json_object_new_object();
	ARRAY_EACH (const Relation, relation, catalog->relations)
	{
		if (relation->attribute_count == 0)
			continue;

		json_object *json = add_relation(catalog->names, relation->oid, (TableName){relation->schema, relation->name});
		const Relation *table = g_hash_table_lookup(tables_by_leaf, relation);

		for (int i = 0; i < relation->attribute_count; i++)
			json_push(add_column(json, relation->attributes[i].name),
			          json_object_new_int(relation->attributes[i].attnum));
		ARRAY_EACH (const Relation, parent, relation->parents)
			json_push(json_get_member(json, "parents"), json_object_new_int64(parent->oid));
		if (table != nullptr)
			json_put_integer(json, "table", table->oid);
	}
	column_policy_observe(policy, catalog->names, lsn);
	catalog->policy_revision = column_policy_get_revision(policy);
}

/*
 * A message lists columns by ascending number, and omits dropped and unpublished ones. So an attribute's index in it
 * is below its number, and at least the count of the earlier attributes that are sure to be listed.
 */
static bool
can_have_index(const Relation *relation, int attnum, int index)
{
	int min_index = 0;

	for (int i = 0; i < relation->attribute_count && relation->attributes[i].attnum < attnum; i++)
		min_index +=
		    relation->attributes[i].generated == 0 && relation->entries[PUBLICATION_MAIN].column_list == nullptr;
	return index >= min_index && index < attnum;
}

/* Whether the column exists, and the message lists it under its present name. */
static bool
has_kept_name(const Relation *relation, int attnum, const GPtrArray *column_names)
{
	unsigned index;

	for (int i = 0; i < relation->attribute_count; i++)
		if (relation->attributes[i].attnum == attnum)
			return g_ptr_array_find_with_equal_func((GPtrArray *) column_names, relation->attributes[i].name,
			                                        g_str_equal, &index) &&
			       can_have_index(relation, attnum, (int) index);
	return false;
}

/*
 * Appends the numbers, dropped ones included, that the message's column at index may have. It is the column that has
 * its name now, or else one that is known to have had it, or else any whose own name is not in the message.
 */
static void
add_possible_attnums(json_object *attnums, ColumnPolicy *policy, const Relation *relation,
                     const GPtrArray *column_names, int index)
{
	const char *name = column_names->pdata[index];
	const Attribute *namesake = relation_find_attribute(relation, name, index);

	if (namesake != nullptr && can_have_index(relation, namesake->attnum, index))
	{
		json_push(attnums, json_object_new_int(namesake->attnum));
		return;
	}

	int end = index + 1;

	for (; end <= relation->natts && can_have_index(relation, end, index); end++)
		if (column_policy_is_name_of(policy, (ColumnId){relation->oid, end}, name))
			return;
	for (int attnum = index + 1; attnum < end; attnum++)
		if (!has_kept_name(relation, attnum, column_names))
			json_push(attnums, json_object_new_int(attnum));
}

static const char *
skip_name(const char *name)
{
	return name + strlen(name) + 1;
}

static TableName
get_table_name(const PublishedRelation *relation)
{
	return (TableName){relation->names->data, skip_name(relation->names->data)};
}

bool
published_relation_is_covered_by_policy(ColumnPolicy *policy, const PublishedRelation *relation)
{
	return is_covered(policy, relation->oid, get_table_name(relation));
}

static json_object *
add_published_relation(json_object *relations, ColumnPolicy *policy, const PublishedRelation *relation)
{
	const char *end = relation->names->data + relation->names->len;
	json_object *json = add_relation(relations, relation->oid, get_table_name(relation));
	g_autoptr(GPtrArray) column_names = g_ptr_array_new();

	for (const char *name = skip_name(get_table_name(relation).name); name < end; name = skip_name(name))
		g_ptr_array_add(column_names, (void *) name);
	for (int i = 0; i < (int) column_names->len; i++)
	{
		json_object *attnums = add_column(json, column_names->pdata[i]);

		if (relation->attnums != nullptr && relation->attnums[i] != 0)
			json_push(attnums, json_object_new_int(relation->attnums[i]));
		else if (relation->attnums == nullptr && relation->current != nullptr)
			add_possible_attnums(attnums, policy, relation->current, column_names, i);
	}
	return json;
}

void
published_relation_observe_names(ColumnPolicy *policy, const PublishedRelation *table, const PublishedRelation *leaf,
                                 Lsn lsn)
{
	g_autoptr(json_object) relations = json_object_new_object();

	add_published_relation(relations, policy, table);
	if (leaf != nullptr)
	{
		json_object *json = add_published_relation(relations, policy, leaf);

		json_push(json_get_member(json, "parents"), json_object_new_int64(table->oid));
		json_put_integer(json, "table", table->oid);
	}
	column_policy_observe(policy, relations, lsn);
}
