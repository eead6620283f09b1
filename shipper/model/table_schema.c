#include "model/table_schema.h"

#include "model/publication_state.h"

constexpr Oid TEXT_OID = 25;
constexpr Oid VARCHAR_OID = 1043;

/* Every string that a column owns. */
static const size_t string_offsets[] = {offsetof(Column, name),          offsetof(Column, field),
                                        offsetof(Column, comment),       offsetof(Column, conversion),
                                        offsetof(Column, missing_value), offsetof(Column, missing_value_exact),
                                        offsetof(Column, log_name),      offsetof(Column, target_name)};

static void
free_column(void *column)
{
	for (int i = 0; i < COUNT_OF(string_offsets); i++)
		g_free(G_STRUCT_MEMBER(char *, column, string_offsets[i]));
	g_free(column);
}

static void *
copy_column(const void *column, void *)
{
	Column *copy = g_memdup2(column, sizeof(Column));

	for (int i = 0; i < COUNT_OF(string_offsets); i++)
		G_STRUCT_MEMBER(char *, copy, string_offsets[i]) = g_strdup(G_STRUCT_MEMBER(char *, column, string_offsets[i]));
	return copy;
}

Column *
column_copy(const Column *column)
{
	return copy_column(column, nullptr);
}

static void *
copy_string(const void *string, void *)
{
	return g_strdup(string);
}

static int
compare_strings(const void *a, const void *b)
{
	return g_strcmp0(*(char *const *) a, *(char *const *) b);
}

/* The columns are in the order of a line's members, so another order than by attnum is rejected and not sorted. */
static bool
parse_columns(TableSchema *schema, json_object *json)
{
	int previous_attnum = 0;

	JSON_ARRAY_EACH (item, json_get_member(json, "columns"))
	{
		Column *column = g_new(Column, 1);

		*column = (Column){.attnum = (int) json_get_integer(item, "attnum"),
		                   .name = g_strdup(json_get_string(item, "name")),
		                   .field = g_strdup(json_get_string(item, "field")),
		                   .type = (Oid) json_get_integer(item, "typid"),
		                   .is_array = json_get_boolean(item, "array"),
		                   .is_toastable = json_get_boolean(item, "toastable"),
		                   .is_hashed = json_get_boolean(item, "hashed"),
		                   .comment = g_strdup(json_get_string(item, "comment")),
		                   .conversion = g_strdup(json_get_string(item, "conversion")),
		                   .missing_value = g_strdup(json_get_string(item, "fill")),
		                   .missing_value_exact = g_strdup(json_get_string(item, "fill_exact")),
		                   .is_missing_value_unknown = json_get_boolean(item, "fill_unknown"),
		                   .log_name = g_strdup(json_get_string(item, "log")),
		                   .target_name = g_strdup(json_get_string(item, "target")),
		                   .added_at = position_parse(json_get_string(item, "since"))};
		g_ptr_array_add(schema->columns, column);
		if (column->name == nullptr || column->field == nullptr ||
		    !kind_from_name(json_get_string(item, "kind") ?: "", &column->kind) || column->attnum <= previous_attnum)
			return false;
		previous_attnum = column->attnum;
	}
	JSON_ARRAY_EACH (item, json_get_member(json, "key"))
	{
		Column *column = table_schema_find_attnum(schema, json_object_get_int(item));

		if (column == nullptr)
			return false;
		column->is_key = true;
		g_ptr_array_add(schema->key, column);
	}
	return true;
}

TableSchema *
table_schema_from_json(json_object *json, Error *error)
{
	g_autoptr(TableSchema) schema = g_new(TableSchema, 1);
	const char *skip_reason = json_get_string(json, "skipped");
	const char *hint = json_get_string(json, "mend") ?: "";

	*schema = (TableSchema){.oid = (Oid) json_get_integer(json, "oid"),
	                        .schema = g_strdup(json_get_string(json, "schema")),
	                        .name = g_strdup(json_get_string(json, "name")),
	                        .natts = (int) json_get_integer(json, "natts"),
	                        .is_partitioned = json_get_boolean(json, "partitioned"),
	                        .has_leaf_keys = json_get_boolean(json, "leaf_keys"),
	                        .has_full_identity = json_get_boolean(json, "whole_rows"),
	                        .columns = g_ptr_array_new_with_free_func(free_column),
	                        .key = g_ptr_array_new(),
	                        .storage = g_strdup(json_get_string(json, "storage")),
	                        .filter_columns = g_strdup(json_get_string(json, "filter_columns")),
	                        .is_commit_time = json_get_boolean(json, "settled"),
	                        .leaves = oid_set_from_json(json, "leaves"),
	                        .created_leaves = oid_set_from_json(json, "born"),
	                        .dependencies = json_get_strings(json, "facts"),
	                        .version = catalog_version_from_json(json, "version"),
	                        .object_names_digest = json_get_integer(json, "object_names"),
	                        .has_object_name_key = json_get_boolean(json, "object_name_key"),
	                        .row_leaf = (Oid) json_get_integer(json, "leaf"),
	                        .is_row_leaf_omitted = json_get_boolean(json, "leaf_omitted"),
	                        .row_count = json_get_integer(json, "rows"),
	                        .byte_count = json_get_integer(json, "bytes"),
	                        .reference_count = 1};
	g_ptr_array_sort(schema->dependencies, compare_strings);
	if (skip_reason != nullptr)
		schema->skip_reason = g_strconcat(skip_reason, hint[0] != '\0' ? ". " : "", hint, nullptr);
	if (schema->schema != nullptr && schema->name != nullptr && parse_columns(schema, json))
		return g_steal_pointer(&schema);

	error_set(error, ERROR_REPAIR, "could not read the schema of the table with OID %u", schema->oid);
	error_set_hint(error, "install the same release of the plugin and the shipper");
	return nullptr;
}

static json_object *
column_to_json(const Column *column)
{
	json_object *json = json_object_new_object();

	json_put_integer(json, "attnum", column->attnum);
	json_put_string(json, "name", column->name);
	json_put_string(json, "field", column->field);
	json_put_integer(json, "typid", column->type);
	json_put_string(json, "kind", kind_get_name(column->kind));
	json_put_boolean(json, "array", column->is_array);
	json_put_boolean(json, "toastable", column->is_toastable);
	json_put_boolean(json, "hashed", column->is_hashed);
	json_put_string(json, "comment", column->comment);
	json_put_string(json, "conversion", column->conversion);
	json_put_string(json, "log", column->log_name);
	json_put_string(json, "target", column->target_name);
	if (column->added_at.is_set)
	{
		json_put_string(json, "since", column->added_at.digits);
		json_put_string(json, "fill", column->missing_value);
		json_put_string(json, "fill_exact", column->missing_value_exact);
	}
	return json;
}

json_object *
table_schema_to_json(const TableSchema *schema)
{
	json_object *json = json_object_new_object();
	json_object *columns = json_put(json, "columns", json_object_new_array());
	json_object *key = json_put(json, "key", json_object_new_array());

	ARRAY_EACH (const Column, column, schema->columns)
		json_push(columns, column_to_json(column));
	ARRAY_EACH (const Column, column, schema->key)
		json_push(key, json_object_new_int(column->attnum));
	json_put_integer(json, "oid", schema->oid);
	json_put_string(json, "schema", schema->schema);
	json_put_string(json, "name", schema->name);
	json_put_integer(json, "natts", schema->natts);
	json_put_boolean(json, "partitioned", schema->is_partitioned);
	if (schema->has_leaf_keys)
		json_put_boolean(json, "leaf_keys", true);
	json_put_boolean(json, "whole_rows", schema->has_full_identity);
	json_put_string(json, "storage", schema->storage);
	if (schema->filter_columns != nullptr)
		json_put_string(json, "filter_columns", schema->filter_columns);
	json_put_boolean(json, "settled", schema->is_commit_time);
	oid_set_to_json(json, "leaves", schema->leaves);
	json_put_strings(json, "facts", schema->dependencies);
	catalog_version_to_json(json, "version", schema->version);
	return json;
}

TableSchema *
table_schema_ref(const TableSchema *schema)
{
	TableSchema *reference = (TableSchema *) schema;

	if (reference != nullptr)
		reference->reference_count++;
	return reference;
}

void
table_schema_unref(TableSchema *schema)
{
	if (schema == nullptr || --schema->reference_count > 0)
		return;
	g_free(schema->schema);
	g_free(schema->name);
	g_ptr_array_unref(schema->columns);
	g_ptr_array_unref(schema->key);
	g_free(schema->storage);
	g_free(schema->filter_columns);
	g_free(schema->skip_reason);
	g_clear_pointer(&schema->earlier_names_digests, g_array_unref);
	g_array_unref(schema->leaves);
	g_array_unref(schema->created_leaves);
	g_ptr_array_unref(schema->dependencies);
	catalog_version_unref(schema->version);
	g_free(schema);
}

void
table_schema_assign(TableSchema **target, const TableSchema *schema)
{
	TableSchema *previous = *target;

	*target = table_schema_ref(schema);
	table_schema_unref(previous);
}

TableSchema *
table_schema_copy(const TableSchema *schema)
{
	TableSchema *copy = g_new0(TableSchema, 1);

	/* Another thread may be changing reference_count, which is the last member. */
	memcpy(copy, schema, offsetof(TableSchema, reference_count));
	copy->reference_count = 1;
	copy->schema = g_strdup(schema->schema);
	copy->name = g_strdup(schema->name);
	copy->columns = g_ptr_array_copy(schema->columns, copy_column, nullptr);
	copy->key = g_ptr_array_new();
	copy->storage = g_strdup(schema->storage);
	copy->filter_columns = g_strdup(schema->filter_columns);
	copy->skip_reason = g_strdup(schema->skip_reason);
	copy->earlier_names_digests = nullptr;
	copy->leaves = oid_set_copy(schema->leaves);
	copy->created_leaves = oid_set_copy(schema->created_leaves);
	copy->dependencies = g_ptr_array_copy(schema->dependencies, copy_string, nullptr);
	catalog_version_ref(copy->version);
	ARRAY_EACH (const Column, column, schema->key)
		g_ptr_array_add(copy->key, table_schema_find_attnum(copy, column->attnum));
	return copy;
}

void
table_schema_copy_commit_time_fields(TableSchema *schema, const TableSchema *source)
{
	g_assert(schema != source);
	g_array_unref(schema->leaves);
	g_ptr_array_unref(schema->dependencies);
	schema->is_commit_time = source->is_commit_time;
	schema->leaves = oid_set_copy(source->leaves);
	schema->dependencies = g_ptr_array_copy(source->dependencies, copy_string, nullptr);
	catalog_version_assign(&schema->version, source->version);
}

static bool
has_dependency(const TableSchema *schema, const char *dependency)
{
	const GPtrArray *sorted = schema->dependencies;

	return sorted->len > 0 &&
	       bsearch(&dependency, sorted->pdata, sorted->len, sizeof(void *), compare_strings) != nullptr;
}

void
table_schema_add_dependencies(TableSchema *schema, const TableSchema *source)
{
	ARRAY_EACH (const char, dependency, source->dependencies)
		if (!has_dependency(schema, dependency))
		{
			g_ptr_array_add(schema->dependencies, g_strdup(dependency));
			g_ptr_array_sort(schema->dependencies, compare_strings);
		}
}

static int
compare_attnum(const void *attnum, const void *item)
{
	int a = *(const int *) attnum;
	int b = (*(Column *const *) item)->attnum;

	return (a > b) - (a < b);
}

void
column_clear_missing_value(Column *column)
{
	g_clear_pointer(&column->missing_value, g_free);
	g_clear_pointer(&column->missing_value_exact, g_free);
	column->added_at = (Position){};
}

Column *
table_schema_find_attnum(const TableSchema *schema, int attnum)
{
	if (schema->columns->len == 0)
		return nullptr;

	void **item = bsearch(&attnum, schema->columns->pdata, schema->columns->len, sizeof(void *), compare_attnum);

	return item != nullptr ? *item : nullptr;
}

Column *
table_schema_find_name(const TableSchema *schema, const char *name)
{
	ARRAY_EACH (Column, column, schema->columns)
		if (string_equal(column->name, name))
			return column;
	return nullptr;
}

Column *
table_schema_find_target(const TableSchema *schema, const char *target_name)
{
	ARRAY_EACH (Column, column, schema->columns)
		if (string_equal(column->target_name, target_name))
			return column;
	return nullptr;
}

/* A schema with no version has a digest of its files instead, and none of the dependencies that hold an xmin. */
static bool
is_dependency_compared(const char *dependency, const TableSchema *owner, const TableSchema *other)
{
	if (dependency[0] == PUBLICATION_STATE_PREFIX)
		return false;
	if (owner->version == nullptr && other->version != nullptr)
		return dependency[0] != 's' || owner->is_partitioned || owner->leaves->len > 0;
	return other->version != nullptr ? dependency[0] != 's' : dependency[0] != 'v';
}

/* It can change without making a stored row invalid, so it has its own comparison. NULL if there is none. */
static const char *
get_publication_state(const TableSchema *schema)
{
	ARRAY_EACH (const char, dependency, schema->dependencies)
		if (dependency[0] == PUBLICATION_STATE_PREFIX)
			return dependency;
	return nullptr;
}

/* Whether schema has every dependency of other. */
static bool
has_dependencies_of(const TableSchema *schema, const TableSchema *other)
{
	ARRAY_EACH (const char, dependency, other->dependencies)
		if (is_dependency_compared(dependency, other, schema) && !has_dependency(schema, dependency))
			return false;
	return true;
}

static bool
has_same_key(const TableSchema *a, const TableSchema *b)
{
	if (a->key->len != b->key->len || a->has_leaf_keys != b->has_leaf_keys)
		return false;
	for (unsigned i = 0; i < a->key->len; i++)
		if (((Column *) a->key->pdata[i])->attnum != ((Column *) b->key->pdata[i])->attnum)
			return false;
	return true;
}

/* Any other change of type may change the values' text without a rewrite, as from cidr to inet. */
static bool
has_same_encoding(const Column *a, const Column *b)
{
	bool are_text = (a->type == TEXT_OID || a->type == VARCHAR_OID) && (b->type == TEXT_OID || b->type == VARCHAR_OID);

	return a->kind == b->kind && a->is_array == b->is_array && a->is_hashed == b->is_hashed &&
	       (a->type == b->type || are_text) && string_equal(a->conversion ?: "", b->conversion ?: "");
}

bool
table_schema_columns_equal(const TableSchema *a, const TableSchema *b)
{
	if (a->oid != b->oid || a->columns->len != b->columns->len || !has_same_key(a, b))
		return false;
	for (unsigned i = 0; i < a->columns->len; i++)
	{
		const Column *x = a->columns->pdata[i];
		const Column *y = b->columns->pdata[i];

		if (x->attnum != y->attnum || !string_equal(x->name, y->name) || !has_same_encoding(x, y))
			return false;
	}
	return true;
}

bool
table_schema_equal(const TableSchema *a, const TableSchema *b)
{
	if (!table_schema_columns_equal(a, b) || !string_equal(a->filter_columns, b->filter_columns))
		return false;
	return !a->is_commit_time || !b->is_commit_time ||
	       (oid_set_equal(a->leaves, b->leaves) && has_dependencies_of(a, b) && has_dependencies_of(b, a) &&
	        string_equal(get_publication_state(a), get_publication_state(b)));
}

bool
table_schema_has_same_version(const TableSchema *a, const TableSchema *b)
{
	return string_equal(a->storage, b->storage) && catalog_version_equal(a->version, b->version);
}

bool
table_schema_keeps_object_names(const TableSchema *schema, int64_t known_digest)
{
	const GArray *digests = schema->earlier_names_digests;

	for (unsigned i = 1; digests != nullptr && i < digests->len; i++)
		if (g_array_index(digests, int64_t, i) == known_digest)
			return true;
	return schema->object_names_digest == known_digest;
}

static const char *
get_column_incompatibility(const TableSchema *old, const TableSchema *new, const Column *column)
{
	const Column *old_column = table_schema_find_attnum(old, column->attnum);

	if (old_column != nullptr)
		return has_same_encoding(old_column, column) ? nullptr : "a column changed its type";
	if (column->attnum <= old->natts)
		return "a column that was excluded is now selected";
	if (new->key->len == 0)
		return "it has no key and gained a column";

	/* A rewrite in the same transaction, even by CLUSTER, removes the missing value from the catalog. */
	bool has_missing_value =
	    column->missing_value != nullptr || (column->missing_value_exact != nullptr && !column->is_array);

	if (column->is_missing_value_unknown || (!has_missing_value && !string_equal(old->storage, new->storage)))
		return "it gained a column and was rewritten";
	return nullptr;
}

const char *
table_schema_get_incompatibility(const TableSchema *old, const TableSchema *new)
{
	if (old->oid != new->oid)
		return "another table took its name";
	if (!has_same_key(old, new))
		return "its key changed";
	if (!string_equal(old->filter_columns, new->filter_columns))
		return "the columns of its row filter changed";
	ARRAY_EACH (const Column, column, new->columns)
	{
		const char *reason = get_column_incompatibility(old, new, column);

		if (reason != nullptr)
			return reason;
	}
	if (new->key->len == 0 && new->columns->len != old->columns->len)
		return "it has no key and lost a column";
	if (!old->is_commit_time || !new->is_commit_time)
		return nullptr;
	if (!has_dependencies_of(new, old))
		return "an enum, a composite type or its row filter changed";
	return publication_state_get_gap_reason(get_publication_state(old), get_publication_state(new));
}

const char *
table_schema_get_polled_incompatibility(const TableSchema *old, const TableSchema *new)
{
	const char *reason = table_schema_get_incompatibility(old, new);

	if (reason != nullptr)
		return reason;
	if (table_schema_has_children(old) && !table_schema_columns_equal(old, new))
		return "it has inheritance children, and its columns changed";
	if (old->version == nullptr || new->version == nullptr)
		return string_equal(old->storage, new->storage) ? nullptr : "it was rewritten or truncated";
	if (catalog_version_may_have_had_root(old->version, new->version))
		return "it may have been attached meanwhile, and published via the root of another table";
	return catalog_version_get_leaf_change(old->version, new->version, new->oid);
}
