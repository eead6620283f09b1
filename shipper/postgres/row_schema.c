#include "postgres/row_schema.h"

#include "postgres/catalog_names.h"
#include "postgres/catalog_reader.h"
#include "postgres/table_analysis.h"

static const char key_reason[] = "its key changed after these rows were written";

static const MessageColumn *
get_column(const MessageLayout *layout, int index)
{
	return &g_array_index(layout->columns, MessageColumn, index);
}

void
message_layout_parse(MessageLayout *layout)
{
	char *cursor = buffer_text(&layout->text);
	const char *end = cursor + layout->text.len;

	g_clear_pointer(&layout->attnums, g_free);
	layout->columns = layout->columns ?: g_array_new(false, false, sizeof(MessageColumn));
	g_array_set_size(layout->columns, 0);
	layout->identity = *cursor++;
	while (cursor < end)
	{
		MessageColumn column = {.name = cursor};

		column.type = strtoul(cursor + strlen(cursor) + 1, &cursor, 10);
		column.typmod = (int32_t) strtol(cursor + 1, &cursor, 10);
		column.is_identity = *cursor++ == '+';
		g_array_append_val(layout->columns, column);
	}
}

void
message_layout_clear(MessageLayout *layout)
{
	buffer_free(&layout->text);
	g_clear_pointer(&layout->columns, g_array_unref);
	g_free(layout->attnums);
}

bool
message_layout_equals(const MessageLayout *layout, const Relation *relation, const GPtrArray *attributes)
{
	if (layout->identity != relation->identity || layout->columns->len != attributes->len)
		return false;
	for (int i = 0; i < (int) attributes->len; i++)
	{
		const MessageColumn *column = get_column(layout, i);
		const Attribute *attribute = attributes->pdata[i];

		if (strcmp(column->name, attribute->name) != 0 || column->type != attribute->type ||
		    column->is_identity != (layout->identity == 'f' || attribute->is_identity))
			return false;
	}
	return true;
}

/* NULL if it has been dropped. */
static const Attribute *
find_attribute(const SelectedTable *table, int attnum)
{
	const AttributeVersion *found = catalog_version_find_attribute(table->version, attnum);

	return found != nullptr
	           ? &table->relation->attributes[found - (const AttributeVersion *) table->version->attributes->data]
	           : nullptr;
}

/* A key that was dropped for a while allowed duplicates. Only an index's columns in the message show that it existed.
 */
static bool
had_present_key(const MessageLayout *layout, const int *attnums, const SelectedTable *table,
                const CatalogVersion *earlier)
{
	if (table->schema.key_count == 0 || earlier->attributes->len == 0 || earlier->key_oid == table->version->key_oid)
		return true;
	for (int i = 0; i < (int) layout->columns->len; i++)
	{
		const Attribute *attribute = find_attribute(table, attnums[i]);

		if (get_column(layout, i)->is_identity != (attribute != nullptr && attribute->is_key))
			return false;
	}
	return layout->identity != 'f';
}

/* Takes ownership of attnums. Returns NULL, or why it rejects them. */
static const char *
set_attnums(MessageLayout *layout, int *attnums, const SelectedTable *table, const CatalogVersion *earlier)
{
	if (!had_present_key(layout, attnums, table, earlier))
	{
		g_free(attnums);
		return key_reason;
	}
	layout->natts = MAX(layout->natts, earlier->natts);
	for (int i = 0; i < (int) layout->columns->len; i++)
		layout->natts = MAX(layout->natts, attnums[i]);
	layout->attnums = attnums;
	return nullptr;
}

static const char *
match_in_table_order(MessageLayout *layout, const Catalog *catalog, const SelectedTable *table,
                     const CatalogVersion *earlier)
{
	const Relation *relation = table->relation;
	int column_count = (int) layout->columns->len;
	g_autofree const char **names = g_new(const char *, relation->attribute_count + 1);
	g_autofree int *attnums = g_new(int, column_count + 1);
	g_autoptr(CatalogVersion) unknown = catalog_version_new(0);

	/* A table that was not replicated yet has no stored rows that a wrong number could contradict. */
	if (earlier == nullptr && !relation_is_covered_by_policy(catalog->source->column_policy, relation) &&
	    message_layout_equals(layout, relation, table->published_attributes))
		earlier = table->version;
	for (int i = 0; i < relation->attribute_count; i++)
		names[i] = relation->attributes[i].name;

	MatchBounds bounds = {earlier ?: unknown, table->version, names, layout->natts};
	MatchResult result = column_match_find(&bounds, get_column(layout, 0), column_count, attnums);

	layout->is_natts_assumed = false;
	if (result == MATCH_AMBIGUOUS && layout->may_assume_natts && bounds.earlier->attributes->len > 0 &&
	    !relation_is_covered_by_policy(catalog->source->column_policy, relation))
	{
		bounds.max_natts = MAX(bounds.earlier->natts, layout->natts);
		layout->is_natts_assumed =
		    column_match_find(&bounds, get_column(layout, 0), column_count, attnums) == MATCH_UNIQUE;
	}
	if (result == MATCH_AMBIGUOUS && !layout->is_natts_assumed)
		return "columns were dropped and added, and pgoutput does not show which of them some rows hold";
	if (result == MATCH_NONE)
		return "some rows were published with columns that the catalog cannot account for";
	return set_attnums(layout, g_steal_pointer(&attnums), table, bounds.earlier);
}

const char *
message_layout_match(MessageLayout *layout, const Catalog *catalog, const SelectedTable *table,
                     const CatalogVersion *earlier)
{
	if (table->schema.has_leaf_keys)
		return "some rows were published via the root, and so without the partition that their key needs";
	return match_in_table_order(layout, catalog, table, earlier);
}

/* Whether a column that existed at earlier, or was added after it, has been dropped. */
static bool
has_dropped_column(const CatalogVersion *earlier, const CatalogVersion *later)
{
	return later->natts - (int) later->attributes->len != earlier->natts - (int) earlier->attributes->len;
}

/* A dropped column may have had another index in the leaf, unless the two agree on every attribute number. */
static bool
has_table_order(const SelectedTable *table, const Relation *leaf, const CatalogVersion *earlier)
{
	const Relation *root = table->relation;
	bool has_same_attnums = leaf->natts == root->natts;

	for (int i = 0; i < leaf->attribute_count; i++)
	{
		if (i >= root->attribute_count || strcmp(leaf->attributes[i].name, root->attributes[i].name) != 0)
			return false;
		has_same_attnums &= leaf->attributes[i].attnum == root->attributes[i].attnum;
	}
	return has_same_attnums || (earlier != nullptr && !has_dropped_column(earlier, table->version));
}

/* The leaf may then have had other columns than the table since earlier. */
static bool
was_attached_since(const SelectedTable *table, const Relation *leaf, const CatalogVersion *earlier)
{
	const LeafVersion *present = catalog_version_find_leaf(table->version, leaf->oid);
	const LeafVersion *previous = catalog_version_find_leaf(earlier, leaf->oid);

	return !leaf->is_created_as_partition &&
	       (present == nullptr || previous == nullptr || previous->membership != present->membership);
}

const char *
message_layout_match_partition(MessageLayout *layout, const Catalog *catalog, const SelectedTable *table,
                               const Relation *leaf, const CatalogVersion *earlier)
{
	static const char reason[] = "a partition orders its columns unlike its table, and one was dropped";
	int column_count = (int) layout->columns->len;
	g_autofree int *attnums = g_new(int, column_count + 1);
	g_autoptr(GPtrArray) attributes = g_ptr_array_new();

	if (has_table_order(table, leaf, earlier))
		return match_in_table_order(layout, catalog, table, earlier);
	for (int i = 0; i < leaf->attribute_count; i++)
		if (attributes_find_index(table->published_attributes, leaf->attributes[i].name, i) >= 0)
			g_ptr_array_add(attributes, &leaf->attributes[i]);
	if (earlier != nullptr && earlier->attributes->len > 0 && was_attached_since(table, leaf, earlier) &&
	    !message_layout_equals(layout, leaf, attributes))
		return "a partition was attached, and its columns changed after these rows were written";
	if (has_table_order(table, leaf, earlier))
		return message_layout_match(layout, catalog, table, earlier);

	/* If no column has been dropped, the message lists the first of the present ones, perhaps by former names. */
	if (column_count > (int) attributes->len ||
	    (earlier != nullptr && earlier->attributes->len > 0
	         ? has_dropped_column(earlier, table->version)
	         : !message_layout_equals(layout, leaf, attributes) ||
	               (earlier != nullptr && earlier->natts != table->schema.natts)))
		return reason;
	for (int i = 0; i < column_count; i++)
		attnums[i] =
		    relation_find_attribute(table->relation, ((const Attribute *) attributes->pdata[i])->name, i)->attnum;
	return set_attnums(layout, g_steal_pointer(&attnums), table, earlier ?: table->version);
}

void
row_schema_clear(RowSchema *row_schema)
{
	g_free(row_schema->schema.columns);
	buffer_free(&row_schema->schema.prepared);
	g_free(row_schema->tuple_indexes);
	PQclear(row_schema->types);
	g_free(row_schema->filter_indexes);
	enum_labels_clear(&row_schema->enum_labels);
	*row_schema = (RowSchema){};
}

static void
start_schema(RowSchema *row_schema, const SelectedTable *table, int tuple_column_count)
{
	RelationSchema *schema = &row_schema->schema;

	row_schema_clear(row_schema);
	*schema = table->schema;
	schema->prepared = (Buffer){};
	schema->columns = g_new(RelationColumn, tuple_column_count + 1);
	schema->column_count = 0;
	row_schema->tuple_indexes = g_new(int, tuple_column_count + 1);
}

static void
add_column(RowSchema *row_schema, RelationColumn column, int tuple_index)
{
	int index = row_schema->schema.column_count++;

	row_schema->schema.columns[index] = column;
	row_schema->tuple_indexes[index] = tuple_index;
	row_schema->needs_projection |= tuple_index != index;
}

static void
finish_schema(RowSchema *row_schema, int tuple_column_count)
{
	row_schema->needs_projection |= row_schema->schema.column_count != tuple_column_count;
	relation_schema_prepare(&row_schema->schema);
}

void
row_schema_build_current(RowSchema *row_schema, const Catalog *catalog, const SelectedTable *table,
                         const GPtrArray *attributes)
{
	start_schema(row_schema, table, (int) attributes->len);
	for (int i = 0, index = 0; i < table->schema.column_count; i++)
	{
		index = attributes_find_index(attributes, table->schema.columns[i].name, index);
		g_assert(index >= 0); /* or the table would be skipped */
		add_column(row_schema, table->schema.columns[i], index);
		enum_labels_add_column(&row_schema->enum_labels, catalog, ((const Attribute *) attributes->pdata[index])->type,
		                       index);
	}
	finish_schema(row_schema, (int) attributes->len);
}

/* The catalog has only the types of the present columns. */
static bool
read_missing_types(const Catalog *catalog, const MessageLayout *layout, PGresult **types, Error *error)
{
	g_autoptr(OidSet) oids = oid_set_new();
	bool is_missing = false;

	for (int i = 0; i < (int) layout->columns->len; i++)
	{
		Oid type = get_column(layout, i)->type;

		oid_set_add(oids, type);
		is_missing |= result_get_integer(catalog->types, result_find_row(catalog->types, "type", type), "type") != type;
	}
	return !is_missing || (*types = catalog_read_types(catalog->source, oids, error)) != nullptr;
}

static int
compare_attnums(const void *a, const void *b)
{
	return ((const RelationColumn *) a)->attnum - ((const RelationColumn *) b)->attnum;
}

/* A column that has been dropped has lost its missing value. */
static RelationColumn
get_present_column(const SelectedTable *table, int attnum)
{
	RelationColumn dropped = {.attnum = attnum, .missing_value_unknown = true};
	const RelationSchema *schema = &table->schema;
	const RelationColumn *present = schema->column_count > 0 ? bsearch(&dropped, schema->columns, schema->column_count,
	                                                                   sizeof(RelationColumn), compare_attnums)
	                                                         : nullptr;

	return present != nullptr ? *present : dropped;
}

static int
compare_indexes_by_attnum(const void *a, const void *b, void *attnums)
{
	return ((const int *) attnums)[*(const int *) a] - ((const int *) attnums)[*(const int *) b];
}

static const char *
add_matched_columns(RowSchema *row_schema, const Catalog *catalog, const SelectedTable *table,
                    const MessageLayout *layout, const PGresult *types)
{
	int column_count = (int) layout->columns->len;
	g_autofree int *indexes = g_new(int, column_count + 1);

	for (int i = 0; i < column_count; i++)
		indexes[i] = i;
	qsort_r(indexes, column_count, sizeof(int), compare_indexes_by_attnum, layout->attnums);
	for (int rank = 0; rank < column_count; rank++)
	{
		int i = indexes[rank];
		const MessageColumn *sent = get_column(layout, i);
		RelationColumn column = get_present_column(table, layout->attnums[i]);
		Restriction restriction =
		    column_policy_get_restriction(catalog->source->column_policy, (ColumnId){table->schema.oid, column.attnum});

		if (column.attnum == 0 || restriction == RESTRICTION_EXCLUDE)
			continue;
		if (result_get_integer(types, result_find_row(types, "type", sent->type), "type") != sent->type)
			return "the type of a column was dropped after these rows were written";
		column.name = sent->name;
		column.hashed = restriction == RESTRICTION_HASH;
		table_set_column_type(catalog, table, &column, types, sent->type, sent->typmod);
		row_schema->logs_key &= !column.key || sent->is_identity;
		add_column(row_schema, column, i);
		enum_labels_add_column(&row_schema->enum_labels, catalog, sent->type, i);
	}
	return nullptr;
}

bool
row_schema_build(RowSchema *row_schema, const Catalog *catalog, const SelectedTable *table, const MessageLayout *layout,
                 const char **reason, Error *error)
{
	g_autoptr(PGresult) types = nullptr;

	if (!read_missing_types(catalog, layout, &types, error))
		return false;
	start_schema(row_schema, table, (int) layout->columns->len);
	row_schema->schema.natts = layout->natts;
	row_schema->logs_key = table->schema.key_count > 0 || layout->identity == 'f';
	row_schema->types = g_steal_pointer(&types);
	*reason = add_matched_columns(row_schema, catalog, table, layout, row_schema->types ?: catalog->types);
	finish_schema(row_schema, (int) layout->columns->len);
	if (*reason == nullptr && row_schema->schema.key_count != table->schema.key_count)
		*reason = key_reason;
	return true;
}

/* The index of the column with that name, or -1. */
static int
find_column_index(const MessageLayout *layout, const char *name)
{
	for (int i = 0; i < (int) layout->columns->len; i++)
		if (strcmp(get_column(layout, i)->name, name) == 0)
			return i;
	return -1;
}

static int
find_attnum_index(const MessageLayout *layout, int attnum)
{
	for (int i = 0; i < (int) layout->columns->len; i++)
		if (layout->attnums[i] == attnum)
			return i;
	return -1;
}

const char *
row_schema_bind_filter(RowSchema *row_schema, const RuleFilter *filter, const MessageLayout *layout, bool is_current)
{
	row_schema->filter_indexes = g_new(int, filter->attributes->len);
	ARRAY_EACH (const Attribute, attribute, filter->attributes)
	{
		int index =
		    is_current ? find_column_index(layout, attribute->name) : find_attnum_index(layout, attribute->attnum);

		if (index < 0 || get_column(layout, index)->type != attribute->type)
			return "a column of its row filter was added or altered after these rows were written";
		row_schema->filter_indexes[row_schema->filter_column_count++] = index;
	}
	return nullptr;
}

bool
row_schema_is_filter_in_identity(const RowSchema *row_schema, const MessageLayout *layout,
                                 const MessageLayout *leaf_layout)
{
	for (int i = 0; leaf_layout->identity != 'f' && i < row_schema->filter_column_count; i++)
	{
		int index = find_column_index(leaf_layout, get_column(layout, row_schema->filter_indexes[i])->name);

		if (index < 0 || !get_column(leaf_layout, index)->is_identity)
			return false;
	}
	return true;
}

/* Its rows can have labels that no poll has seen yet, so the line lists them as dependencies. */
static CommitTimeSchema
get_dependency_members(const RowSchema *row_schema)
{
	const GPtrArray *labels = row_schema->enum_labels.dependencies;
	CommitTimeSchema members = {.is_as_of_row = true};

	if (labels != nullptr)
	{
		members.dependencies = (const char **) labels->pdata;
		members.dependency_count = (int) labels->len;
	}
	return members;
}

void
row_schema_add_object(const RowSchema *row_schema, Buffer *out)
{
	CommitTimeSchema members = get_dependency_members(row_schema);

	relation_schema_add_object(out, &row_schema->schema, &members);
}

void
row_schema_add_line(const RowSchema *row_schema, Buffer *out, const LinePosition *position)
{
	CommitTimeSchema members = get_dependency_members(row_schema);

	line_add_schema(out, &row_schema->schema, position, members.dependency_count > 0 ? &members : nullptr);
}
