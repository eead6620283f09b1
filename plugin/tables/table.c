#include "compat.h"

#include "access/htup_details.h"
#include "common/hashfn.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "format/pattern.h"
#include "tables/catalog.h"
#include "tables/inheritance.h"
#include "tables/partition_key.h"
#include "tables/table.h"
#include "tables/type_description.h"
#include "values/encoding.h"

/* Decoding checks no privileges, so readable-only does. Returns the skip reason, or nullptr if SELECT is allowed. */
static const char *
check_privileges(const SelectedTable *table, Relation relation)
{
	Oid oid = RelationGetRelid(relation);
	Oid role = GetUserId();
	bool readable = pg_class_aclcheck(oid, role, ACL_SELECT) == ACLCHECK_OK;
	int granted_count = 0;

	if (schema_aclcheck(RelationGetNamespace(relation), role, ACL_USAGE) != ACLCHECK_OK)
		return "the role has no USAGE on its schema";
	for (int i = 0; !readable && i < table->schema.column_count; i++)
		granted_count += pg_attribute_aclcheck(oid, table->schema.columns[i].attnum, role, ACL_SELECT) == ACLCHECK_OK;
	if (!readable && (granted_count == 0 || granted_count < table->schema.column_count))
		return "the role may not SELECT from it";
	if (check_enable_rls(oid, InvalidOid, true) == RLS_ENABLED)
		return "row-level security applies to the role";
	return nullptr;
}

static void
add_column(SelectedTable *table, const Selection *selection, Form_pg_attribute attribute, const char *name, bool key,
           bool is_hashed)
{
	bool is_described = !is_hashed && pattern_matches_column(selection->described_columns, table->schema.namespace_name,
	                                                         table->schema.name, name);
	bool as_text = is_hashed || is_described;
	int i = table->schema.column_count++;

	table->attribute_names[i] = pstrdup(NameStr(attribute->attname));
	table->attribute_types[i] = attribute->atttypid;
	table->schema.columns[i] = (RelationColumn){
	    .attnum = attribute->attnum,
	    .name = name,
	    .type = encoder_prepare(&table->encoders[i], attribute->atttypid, attribute->atttypmod, as_text),
	    .key = key,
	    .hashed = is_hashed,
	    .source_types = is_described ? describe_type(attribute->atttypid, &table->composite_relations) : nullptr,
	};
}

static void
select_columns(SelectedTable *table, const Options *options, const PartitionAncestry *ancestry, Relation relation,
               const Bitmapset *published)
{
	TupleDesc descriptor = RelationGetDescr(relation);
	Bitmapset *key = catalog_get_key(relation);
	const char **names = palloc(sizeof(char *) * descriptor->natts);
	int depth = list_length(ancestry->oids);
	int name_count = 0;
	struct Buffer reason = {};

	table->can_have_leaf_keys = options->include_children && table->schema.partitioned && key == nullptr;
	table->column_selections = memset(palloc0(descriptor->natts + 1), COLUMN_SELECTION_UNKNOWN, descriptor->natts);
	table->schema.columns = palloc(sizeof(RelationColumn) * descriptor->natts);
	table->encoders = palloc(sizeof(Encoder) * descriptor->natts);
	table->attribute_names = palloc(sizeof(char *) * descriptor->natts);
	table->attribute_types = palloc(sizeof(Oid) * descriptor->natts);
	for (int i = 0; i < descriptor->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(descriptor, i);
		bool in_key = bms_is_member(attribute->attnum, key);
		const char *name;
		ColumnSelection column_selection;

		if (attribute->attisdropped)
			continue;
		name = names[name_count++] = encoding_convert_name(NameStr(attribute->attname));
		column_selection = overrides_get_selection(options->column_overrides, ancestry->table, attribute->attnum);
		if (column_selection == COLUMN_SELECTION_UNKNOWN)
			column_selection = selection_classify_column(&options->selection, ancestry->names, depth, name);
		table->column_selections[i] = column_selection;
		if (is_virtual_column(attribute) || (published && !bms_is_member(attribute->attnum, published)))
			column_selection = COLUMN_SELECTION_EXCLUDED;
		if (column_selection != COLUMN_SELECTION_EXCLUDED)
			add_column(table, &options->selection, attribute, name, in_key,
			           column_selection == COLUMN_SELECTION_AS_TEXT);
		else if (in_key)
			table->skip_reason = "a column of its key is not selected";
	}

	/* A consumer that receives the names can tell a renamed column from a misspelled pattern. */
	if (!options->report_names &&
	    selection_find_missing_column(&options->selection, ancestry->names, depth, names, name_count, &reason))
		table->skip_reason = buffer_text(&reason);
}

/* Returns the text of the column's attmissingval in leaf, or nullptr if it has none. */
static const char *
read_missing_value(SelectedTable *table, int column, Relation leaf)
{
	TupleDesc descriptor = RelationGetDescr(leaf);
	char text_buffer[ENCODER_TEXT_CAPACITY];
	Cell cell;
	Datum value;
	bool is_null;

	if (descriptor->constr == nullptr || descriptor->constr->missing == nullptr)
		return nullptr;
	value = getmissingattr(descriptor, get_attnum(RelationGetRelid(leaf), table->attribute_names[column]), &is_null);
	if (is_null)
		return nullptr;
	if (encoder_get_text(&table->encoders[column], value, &cell, text_buffer) != 0)
		table->schema.columns[column].missing_value_unknown = true;
	return pnstrdup(cell.text, cell.len);
}

static void
read_leaf(SelectedTable *table, Relation leaf, bool first)
{
	RelationSchema *schema = &table->schema;

	schema->storage_hash += hash_leaf_storage(RelationGetRelid(leaf), leaf->rd_rel->relfilenode);
	schema->has_full_identity &= leaf->rd_rel->relreplident == REPLICA_IDENTITY_FULL;
	for (int i = 0; i < schema->column_count; i++)
	{
		RelationColumn *column = &schema->columns[i];
		const char *missing_value = column->missing_value_unknown ? nullptr : read_missing_value(table, i, leaf);

		if (first)
			column->missing_value = missing_value;
		else if (missing_value && column->missing_value ? strcmp(missing_value, column->missing_value) != 0
		                                                : missing_value != column->missing_value)
			column->missing_value_unknown = true;
	}
}

static void
skip_for_leaf(SelectedTable *table, const char *reason)
{
	table->is_skipped_for_leaf |= table->skip_reason == nullptr;
	table->skip_reason = table->skip_reason ? table->skip_reason : reason;
}

/* If a column of the key is not selected, the table stays a multiset. */
static void
apply_leaf_key(RelationSchema *schema, const Bitmapset *key)
{
	int selected_count = 0;

	for (int i = 0; i < schema->column_count; i++)
		selected_count += bms_is_member(schema->columns[i].attnum, key);
	schema->has_leaf_keys = selected_count > 0 && selected_count == bms_num_members(key);
	for (int i = 0; schema->has_leaf_keys && i < schema->column_count; i++)
		schema->columns[i].key = bms_is_member(schema->columns[i].attnum, key);
}

static void
read_leaves(SelectedTable *table)
{
	List *descendants = catalog_list_descendants(table->schema.oid);

	for (int i = 0; i < list_length(descendants); i++)
	{
		Relation partition = catalog_open_relation(list_nth_oid(descendants, i));

		if (partition->rd_rel->relkind == RELKIND_RELATION && catalog_is_logged_table(partition->rd_rel))
		{
			read_leaf(table, partition, table->leaves == NIL);
			table->leaves = lappend_oid(table->leaves, RelationGetRelid(partition));
		}
		else if (partition->rd_rel->relkind != RELKIND_PARTITIONED_TABLE)
			skip_for_leaf(table,
			              psprintf("its partition %s is unlogged or foreign", catalog_get_qualified_name(partition)));
		RelationClose(partition);
	}
	if (table->can_have_leaf_keys)
		apply_leaf_key(&table->schema, partition_key_read(table->schema.oid, table->leaves));
}

/* ADD COLUMN merges with a child's column of the same name, whose rows keep their values. */
static void
mark_merged_columns(SelectedTable *table, Relation child)
{
	for (int i = 0; i < table->schema.column_count; i++)
	{
		int attnum = get_attnum(RelationGetRelid(child), table->attribute_names[i]);
		Form_pg_attribute attribute = attnum > 0 ? TupleDescAttr(RelationGetDescr(child), attnum - 1) : nullptr;

		if (attribute == nullptr || attribute->attislocal || attribute->attinhcount > 1)
			table->schema.columns[i].missing_value_unknown = true;
	}
}

/* The child's attribute numbers can differ from the table's, so the columns are matched by name. */
static bool
has_same_filter(const SelectedTable *table, Oid child, const char *child_filter)
{
	if (table->filter == nullptr || child_filter == nullptr)
		return table->filter == child_filter;

	Node *expression = stringToNode(child_filter);
	List *variables = pull_var_clause(expression, 0);

	for (int i = 0; i < list_length(variables); i++)
	{
		Var *variable = list_nth(variables, i);
		const char *name = get_attname(child, variable->varattno, true);

		variable->varattno = name ? get_attnum(table->schema.oid, name) : InvalidAttrNumber;
	}
	return equal(expression, stringToNode(table->filter));
}

const char *
table_check_child_publication(const SelectedTable *table, Oid child)
{
	PublicationRule rule = ancestry_read_publication_rule(table->publication, child);

	if (!rule.is_published)
		return "is not in the publication";
	for (int i = 0; rule.columns && i < table->schema.column_count; i++)
		if (!bms_is_member(get_attnum(child, table->attribute_names[i]), rule.columns))
			return "is published without one of the table's columns";
	return has_same_filter(table, child, rule.filter) ? nullptr : "is published with another row filter";
}

/* Why the table cannot send the rows of the child; nullptr if it can. */
static const char *
check_child(const SelectedTable *table, const Options *options, Relation child)
{
	List *parents = inheritance_list_parents(RelationGetRelid(child));

	if (!catalog_is_logged_table(child->rd_rel))
		return "is unlogged or foreign";
	if (list_length(parents) > 1 && list_length(inheritance_find_owners(options, parents)) > 1)
		return "also inherits from another selected table";
	return table_check_child_publication(table, RelationGetRelid(child));
}

static void
read_child(SelectedTable *table, const Options *options, Oid oid)
{
	Relation child = catalog_open_relation(oid);
	const char *reason = check_child(table, options, child);

	if (reason)
		skip_for_leaf(table, psprintf("its child %s %s", catalog_get_qualified_name(child), reason));
	else
	{
		mark_merged_columns(table, child);
		read_leaf(table, child, false);
		table->leaves = lappend_oid(table->leaves, oid);
	}
	RelationClose(child);
}

static void
read_children(SelectedTable *table, const Options *options)
{
	List *children = options->include_children ? inheritance_list_children(options, table->schema.oid) : NIL;

	for (int i = 0; i < list_length(children); i++)
		if (catalog_can_open_relation(list_nth_oid(children, i)))
			read_child(table, options, list_nth_oid(children, i));
	table->has_children = children != NIL;
}

static bool
reuse_leaf_properties(SelectedTable *table, const SelectedTable *previous)
{
	RelationSchema *schema = &table->schema;

	if (previous == nullptr || previous->is_skipped_for_leaf || previous->schema.column_count != schema->column_count ||
	    previous->can_have_leaf_keys != table->can_have_leaf_keys)
		return false;
	for (int i = 0; i < schema->column_count; i++)
		if (schema->columns[i].attnum != previous->schema.columns[i].attnum ||
		    schema->columns[i].type.oid != previous->schema.columns[i].type.oid)
			return false;

	schema->storage_hash = previous->schema.storage_hash;
	schema->has_full_identity = previous->schema.has_full_identity;
	schema->has_leaf_keys = previous->schema.has_leaf_keys;
	for (int i = 0; i < schema->column_count; i++)
	{
		const RelationColumn *column = &previous->schema.columns[i];

		schema->columns[i].key |= schema->has_leaf_keys && column->key;
		schema->columns[i].missing_value = column->missing_value ? pstrdup(column->missing_value) : nullptr;
		schema->columns[i].missing_value_unknown = column->missing_value_unknown;
	}
	return true;
}

SelectedTable *
table_build(const Options *options, const PartitionAncestry *ancestry, const SelectedTable *previous)
{
	SelectedTable *table = palloc0(sizeof(SelectedTable));
	Relation relation = catalog_open_relation(ancestry->table);
	PublicationRule published = ancestry_read_publication_rule(ancestry->publication, ancestry->table);

	Assert(ancestry->table == linitial_oid(ancestry->oids));
	table->schema = (RelationSchema){
	    .oid = ancestry->table,
	    .namespace_name = ancestry->names[0].schema,
	    .name = ancestry->names[0].name,
	    .natts = RelationGetNumberOfAttributes(relation),
	    .partitioned = relation->rd_rel->relkind == RELKIND_PARTITIONED_TABLE,
	    .has_full_identity = true,
	};
	table->publication = ancestry->publication;
	table->filter = published.filter;
	table->condition = conditions_resolve(options->row_filters, relation);
	table->schema.filter_columns = table->condition.description;
	table->actions =
	    ancestry->publication ? ancestry->publication->pubactions : (PublicationActions){true, true, true, true};
	select_columns(table, options, ancestry, relation, published.columns);
	if (table->skip_reason == nullptr && options->readable_only)
		table->skip_reason = check_privileges(table, relation);
	table->has_children = previous && previous->has_children && reuse_leaf_properties(table, previous);
	if (!table->schema.partitioned && !table->has_children)
	{
		read_leaf(table, relation, true);
		read_children(table, options);
	}
	else if (table->schema.partitioned && !reuse_leaf_properties(table, previous))
		read_leaves(table);
	RelationClose(relation);

	relation_schema_prepare(&table->schema);
	table->schema_hash = table_hash_schema(table, nullptr);
	return table;
}

uint64
table_hash_schema(const SelectedTable *table, CommitTimeSchema *commit_schema)
{
	struct Buffer object = {};
	uint64 hash;

	relation_schema_add_object(&object, &table->schema, commit_schema);
	hash = hash_bytes_extended((const unsigned char *) object.data, object.len, 0);
	buffer_free(&object);
	return hash;
}
