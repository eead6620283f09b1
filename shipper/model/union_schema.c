#include "model/union_schema.h"

#include "model/naming.h"

/* Its pg_type.oid, which is the same in every PostgreSQL release. */
constexpr Oid TEXT_TYPE_OID = 25;

static const Column source_column = {.name = SOURCE_COLUMN,
                                     .field = SOURCE_COLUMN,
                                     .type = TEXT_TYPE_OID,
                                     .kind = KIND_STRING,
                                     .is_key = true,
                                     .comment = "The PostgreSQL table that has this row."};

/* One type of a column name, and how many schemas have it. */
typedef struct TypeVote
{
	const Column *column;
	int count;
} TypeVote;

/* Quoted as in a pattern where necessary, so that no two tables get one source. */
static void
add_identifier(Buffer *out, const char *name)
{
	bool needs_quotes = strpbrk(name, ".\"") != nullptr;

	buffer_add_text(out, needs_quotes ? "\"" : "");
	for (const char *c = name; *c != '\0'; c++)
		buffer_add(out, *c == '"' ? "\"\"" : c, *c == '"' ? 2 : 1);
	buffer_add_text(out, needs_quotes ? "\"" : "");
}

char *
union_format_source(const Config *config, const char *schema, const char *name)
{
	Buffer source = {};

	if (config->source_name != nullptr)
		buffer_printf(&source, "%s.", config->source_name);
	add_identifier(&source, schema);
	buffer_add_char(&source, '.');
	add_identifier(&source, name);
	return buffer_text(&source);
}

char *
union_format_key(const char *source, const char *key)
{
	GString *text = g_string_new(source);

	g_string_replace(text, "\\", "\\\\", 0);
	g_string_replace(text, ",", "\\,", 0);
	g_string_append_printf(text, ",%s", key);
	return g_string_free(text, false);
}

static bool
has_same_type(const Column *a, const Column *b)
{
	return a->kind == b->kind && a->is_array == b->is_array && a->is_hashed == b->is_hashed;
}

/* Returns its index. Log column 0 is SOURCE_COLUMN, which no member's column is bound to. */
static int
ensure_log_column(TableRecord *record, const Column *column, bool is_restricted)
{
	if (record->log_columns->len == 0)
		table_record_create_log_column(record, &source_column)->is_in_key = true;
	if (column == &source_column)
		return 0;
	for (unsigned i = 1; i < record->log_columns->len; i++)
	{
		const LogColumn *log_column = record->log_columns->pdata[i];

		/* Restricted values that are still in flight must not get a new column for each batch. */
		if ((is_restricted || !log_column->is_restricted) && log_column->kind == column->kind &&
		    log_column->is_array == column->is_array && log_column->is_hashed == column->is_hashed &&
		    string_equal(log_column->source_name, column->name))
			return (int) i;
	}
	table_record_create_log_column(record, column);
	return (int) record->log_columns->len - 1;
}

static void
add_binding(LogColumn *log_column, ColumnId id)
{
	for (unsigned i = 0; i < log_column->bindings->len; i++)
		if (memcmp(&g_array_index(log_column->bindings, ColumnId, i), &id, sizeof(id)) == 0)
			return;
	g_array_append_val(log_column->bindings, id);
}

TableSchema *
union_bind_member_schema(TableRecord *union_record, const TableRecord *member, const TableSchema *schema)
{
	TableSchema *bound = table_schema_copy(schema);

	g_ptr_array_insert(bound->columns, 0, column_copy(&source_column));
	ARRAY_EACH (Column, column, bound->columns)
	{
		bool is_source = column == bound->columns->pdata[0];

		column->log_index = ensure_log_column(union_record, is_source ? &source_column : column,
		                                      !is_source && table_record_get_log_column(member, column)->is_restricted);

		LogColumn *log_column = table_record_get_log_column(union_record, column);

		string_assign(&column->log_name, log_column->name);
		log_column->is_in_key |= column->is_key || schema->key->len == 0;

		/* The column policy finds the log column by this. */
		if (!is_source)
			add_binding(log_column, (ColumnId){schema->oid, column->attnum});
	}
	return bound;
}

TableSchema *
union_project_schema(const TableRecord *union_record, const TableSchema *schema)
{
	g_autoptr(TableSchema) projected = table_schema_copy(schema);

	ARRAY_EACH (Column, column, projected->columns)
	{
		const Column *union_column = table_schema_find_name(union_record->target_schema, column->name);

		if (union_column == nullptr || !has_same_type(union_column, column))
			return nullptr;
		column_clear_missing_value(column);
		column->log_index = union_column->log_index;
		string_assign(&column->log_name, union_column->log_name);
		string_assign(&column->target_name, union_column->target_name);
	}
	return g_steal_pointer(&projected);
}

bool
union_has_held_relation(const TableRecord *union_record, Oid oid)
{
	ARRAY_EACH (const LogColumn, column, union_record->log_columns)
		for (unsigned i = 0; i < column->bindings->len; i++)
			if (g_array_index(column->bindings, ColumnId, i).table == oid)
				return true;
	return false;
}

/* votes maps a column name to an array of TypeVote, in the order of first appearance. */
static void
add_votes(GHashTable *votes, const TableSchema *schema, int weight)
{
	ARRAY_EACH (const Column, column, schema != nullptr ? schema->columns : nullptr)
	{
		GArray *types = g_hash_table_lookup(votes, column->name);
		unsigned index = 0;

		if (types == nullptr)
			g_hash_table_insert(votes, column->name, types = g_array_new(false, false, sizeof(TypeVote)));
		while (index < types->len && !has_same_type(g_array_index(types, TypeVote, index).column, column))
			index++;
		if (index == types->len)
			g_array_append_vals(types, &(TypeVote){column}, 1);
		g_array_index(types, TypeVote, index).count += weight;
	}
}

static const Column *
get_majority_type(const GArray *types)
{
	const TypeVote *best = &g_array_index(types, TypeVote, 0);

	for (unsigned i = 1; i < types->len; i++)
		if (g_array_index(types, TypeVote, i).count > best->count)
			best = &g_array_index(types, TypeVote, i);
	return best->column;
}

static char *
format_type(const Column *column)
{
	return g_strdup_printf(column->is_hashed  ? "a hashed %s"
	                       : column->is_array ? "ARRAY<%s>"
	                                          : "%s",
	                       kind_get_name(column->kind));
}

/* A conflict that no other member can resolve. */
static const char *
get_intrinsic_conflict(const TableSchema *schema)
{
	if (schema->key->len == 0)
		return "a member of a union needs a key. Add a primary key that is not deferrable, or give the table a rule "
		       "with \"union\": false";
	if (table_schema_find_name(schema, SOURCE_COLUMN) != nullptr)
		return "its column \"" SOURCE_COLUMN "\" has the name of the union's own. Rename or exclude the column";
	return nullptr;
}

static char *
find_conflict(GHashTable *votes, const TableSchema *schema)
{
	if (get_intrinsic_conflict(schema) != nullptr)
		return g_strdup(get_intrinsic_conflict(schema));
	ARRAY_EACH (const Column, column, schema->columns)
	{
		const Column *expected = get_majority_type(g_hash_table_lookup(votes, column->name));

		if (has_same_type(expected, column))
			continue;

		g_autofree char *actual_type = format_type(column);
		g_autofree char *expected_type = format_type(expected);

		return g_strdup_printf("its column \"%s\" is %s, but the union's is %s. Change the column's type, or rename or "
		                       "exclude it",
		                       column->name, actual_type, expected_type);
	}
	return nullptr;
}

void
union_find_conflicts(const GPtrArray *schemas, const TableSchema *current, char **conflicts)
{
	g_autoptr(GHashTable) votes =
	    g_hash_table_new_full(g_str_hash, g_str_equal, nullptr, (GDestroyNotify) g_array_unref);

	add_votes(votes, current, 0);
	ARRAY_EACH (const TableSchema, schema, schemas)
		add_votes(votes, get_intrinsic_conflict(schema) == nullptr ? schema : nullptr, 1);
	for (unsigned i = 0; i < schemas->len; i++)
		conflicts[i] = find_conflict(votes, schemas->pdata[i]);
}

/* A column's attribute number is that of its log column, so a new type is a new column. */
static Column *
add_union_column(TableRecord *record, TableSchema *schema, const Column *member_column)
{
	Column *column = column_copy(member_column);
	int index = ensure_log_column(record, member_column, false);

	column_clear_missing_value(column);
	column->attnum = index + 1;
	add_binding(record->log_columns->pdata[index], (ColumnId){schema->oid, column->attnum});
	g_ptr_array_add(schema->columns, column);
	return column;
}

static int
compare_attnums(const void *a, const void *b)
{
	return (*(Column *const *) a)->attnum - (*(Column *const *) b)->attnum;
}

TableSchema *
union_build_schema(TableRecord *union_record, const GPtrArray *schemas)
{
	g_autoptr(json_object) json = json_object_new_object();
	g_autoptr(GHashTable) columns_by_name = g_hash_table_new(g_str_hash, g_str_equal);

	json_put_string(json, "schema", union_record->schema);
	json_put_string(json, "name", union_record->name);

	TableSchema *schema = table_schema_from_json(json, &(Error){});

	add_union_column(union_record, schema, &source_column);
	ARRAY_EACH (const TableSchema, member_schema, schemas)
		ARRAY_EACH (const Column, member_column, member_schema->columns)
		{
			Column *column = g_hash_table_lookup(columns_by_name, member_column->name);

			if (column == nullptr)
				g_hash_table_insert(columns_by_name, member_column->name,
				                    column = add_union_column(union_record, schema, member_column));
			column->is_key |= member_column->is_key;
			column->is_toastable |= member_column->is_toastable;
			if (column->comment == nullptr)
				column->comment = g_strdup(member_column->comment);
		}
	g_ptr_array_sort(schema->columns, compare_attnums);
	ARRAY_EACH (Column, column, schema->columns)
		if (column->is_key)
			g_ptr_array_add(schema->key, column);

	/* Its log may hold a move between two partitions of one leaf. */
	schema->is_partitioned = union_record->source_schema != nullptr && union_record->source_schema->is_partitioned;
	ARRAY_EACH (const TableSchema, member_schema, schemas)
		schema->is_partitioned |= member_schema->is_partitioned;
	schema->natts = (int) union_record->log_columns->len;
	table_record_bind_schema(union_record, schema, union_record->source_schema);
	return schema;
}

const char *
union_get_incompatibility(const TableSchema *old, const TableSchema *new)
{
	ARRAY_EACH (const Column, old_column, old->columns)
	{
		const Column *column = table_schema_find_attnum(new, old_column->attnum);

		if (column == nullptr || !string_equal(column->name, old_column->name))
			return "a column was dropped or renamed, and a union matches columns by name";
	}
	ARRAY_EACH (const Column, column, new->columns)
		if (table_schema_find_attnum(old, column->attnum) == nullptr &&
		    (column->missing_value != nullptr || column->missing_value_exact != nullptr))
			return "it gained an array or a column with a default, which applies to no other member of its union";
	return nullptr;
}
