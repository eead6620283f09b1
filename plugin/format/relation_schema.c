#include "relation_schema.h"

#include <assert.h>
#include <stdlib.h>

#include "digits.h"
#include "json.h"
#include "names.h"
#include "pattern.h"
#include "value.h"

/*
 * PostgreSQL never moves a value out of line that is no longer than a TOAST pointer, and stops once the tuple is below
 * TOAST_TUPLE_TARGET, about 2 kB.
 */
static constexpr int TOAST_POINTER_BYTES = 24;
static constexpr int ROW_TARGET_BYTES = 1800;
static constexpr int SHORT_VALUE_BYTES = 260;

/*
 * The field names assigned so far: an open-addressing hash table whose slots hold an offset into names plus one, or 0
 * if empty. slot_count exceeds the number of names, so find_slot terminates.
 */
typedef struct FieldNameSet
{
	Buffer names;
	uint32_t *slots;
	size_t slot_count;
} FieldNameSet;

uint64_t
hash_leaf_storage(uint32_t leaf, uint32_t relfilenode)
{
	uint64_t mixed = ((uint64_t) leaf << 32 | relfilenode) * UINT64_C(0x9e3779b97f4a7c15);

	return (mixed ^ mixed >> 29) * UINT64_C(0xbf58476d1ce4e5b9);
}

static uint32_t *
find_slot(const FieldNameSet *fields, const char *name)
{
	size_t i = name_column_hash(name) % fields->slot_count;

	while (fields->slots[i] && !name_columns_collide(name, fields->names.data + fields->slots[i] - 1))
		i = (i + 1) % fields->slot_count;
	return &fields->slots[i];
}

static bool
is_field_used(const char *name, void *fields)
{
	return *find_slot(fields, name) != 0;
}

static Fragment
make_fragment(const RelationSchema *schema, size_t start)
{
	return (Fragment){start, schema->prepared.len - start};
}

static void
prepare_column(RelationSchema *schema, RelationColumn *column, const char *field)
{
	size_t start = schema->prepared.len;

	buffer_add_char(&schema->prepared, ',');
	json_add_string(&schema->prepared, field, strlen(field));
	buffer_add_char(&schema->prepared, ':');
	column->member = make_fragment(schema, start);

	start = schema->prepared.len;
	json_add_name(&schema->prepared, column->name);
	buffer_add_char(&schema->prepared, ':');
	column->exact_name = make_fragment(schema, start);
}

/* Assigns field names in attnum order, so that adding a column never renames an existing field. */
static void
prepare_columns(RelationSchema *schema)
{
	FieldNameSet fields = {.slot_count = 2 * schema->column_count + 1};
	size_t slot_bytes = fields.slot_count * sizeof(uint32_t);
	Buffer slots = {};
	Buffer field = {};

	fields.slots = memset(buffer_reserve(&slots, slot_bytes), 0, slot_bytes);
	for (int i = 0; i < schema->column_count; i++)
	{
		field.len = 0;
		name_for_column(&field, schema->columns[i].name);
		name_unique(&field, is_field_used, &fields);
		*find_slot(&fields, buffer_text(&field)) = fields.names.len + 1;
		buffer_add(&fields.names, field.data, field.len + 1);
		prepare_column(schema, &schema->columns[i], field.data);
	}
	buffer_free(&field);
	buffer_free(&slots);
	buffer_free(&fields.names);
}

static bool
is_short(const ColumnType *type)
{
	return type->max_bytes != TYPE_UNBOUNDED && type->max_bytes <= SHORT_VALUE_BYTES;
}

/*
 * PostgreSQL moves the longest values out of line first, so short ones stay inline unless there are many. This is a
 * heuristic: line_add_row returns ROW_INCOMPLETE if it proves wrong.
 */
static void
mark_toastable(RelationSchema *schema)
{
	long row_bytes = 0;

	for (int i = 0; i < schema->column_count; i++)
	{
		const ColumnType *type = &schema->columns[i].type;

		row_bytes += type->max_bytes == TYPE_FIXED ? 16 : is_short(type) ? type->max_bytes : SHORT_VALUE_BYTES / 4;
	}
	for (int i = 0; i < schema->column_count; i++)
	{
		const ColumnType *type = &schema->columns[i].type;

		schema->columns[i].toastable =
		    !is_short(type) || (type->max_bytes > TOAST_POINTER_BYTES && row_bytes > ROW_TARGET_BYTES);
	}
}

static void
prepare_header(RelationSchema *schema)
{
	Buffer table = {};

	if (schema->namespace_name && schema->name && schema->name[0])
	{
		pattern_add_name(&table, schema->namespace_name);
		buffer_add_char(&table, '.');
		pattern_add_name(&table, schema->name);
	}
	buffer_add_text(&schema->prepared, "{\"_rel\":");
	buffer_add_integer(&schema->prepared, schema->oid);
	buffer_add_text(&schema->prepared, ",\"_table\":");
	json_add_name(&schema->prepared, buffer_text(&table));
	buffer_add_text(&schema->prepared, ",\"_op\":\"");
	schema->header = make_fragment(schema, 0);
	buffer_free(&table);
}

void
relation_schema_prepare(RelationSchema *schema)
{
	schema->prepared.len = 0;
	prepare_header(schema);
	prepare_columns(schema);
	memset(buffer_reserve(&schema->prepared, FRAGMENT_BLOCK_BYTES), 0, FRAGMENT_BLOCK_BYTES);
	mark_toastable(schema);
	schema->key_count = 0;
	for (int i = 0; i < schema->column_count; i++)
	{
		/* Field names and _key both depend on this order. */
		assert(i == 0 || schema->columns[i - 1].attnum < schema->columns[i].attnum);
		schema->key_count += schema->columns[i].key;
	}
}

/* Each appends prefix, then value as JSON. */
static void
add_number(Buffer *out, const char *prefix, int64_t value)
{
	buffer_add_text(out, prefix);
	buffer_add_integer(out, value);
}

static void
add_boolean(Buffer *out, const char *prefix, bool value)
{
	buffer_add_text(out, prefix);
	buffer_add_text(out, value ? "true" : "false");
}

static void
add_name(Buffer *out, const char *prefix, const char *value)
{
	buffer_add_text(out, prefix);
	json_add_name(out, value);
}

/* The value of the column in rows that were written before it was added. */
static void
add_missing_value(Buffer *out, const RelationColumn *column)
{
	Buffer value = {};
	EncodeResult result;

	if (column->missing_value_unknown)
		add_boolean(out, ",\"fill_unknown\":", true);
	else if (column->missing_value == nullptr && column->type.delimiter)
		add_name(out, ",\"fill_exact\":", EXACT_NULL_ARRAY);
	if (column->missing_value_unknown || column->missing_value == nullptr)
		return;

	result = value_add(&value, &column->type, column->missing_value, strlen(column->missing_value));
	if (result != ENCODE_UNREPRESENTABLE)
		add_name(out, ",\"fill\":", buffer_text(&value));
	if (result != ENCODE_EXACT)
	{
		buffer_add_text(out, ",\"fill_exact\":");
		value_add_exact(out, column->missing_value, strlen(column->missing_value));
	}
	buffer_free(&value);
}

static void
add_column(Buffer *out, const RelationSchema *schema, const RelationColumn *column)
{
	add_number(out, "{\"attnum\":", column->attnum);
	add_name(out, ",\"name\":", column->name);
	buffer_add_text(out, ",\"field\":");
	relation_schema_add_fragment(out, schema, relation_column_get_field(column));
	add_number(out, ",\"typid\":", column->type.oid);
	add_name(out, ",\"kind\":", kind_get_name(column->type.kind));
	add_boolean(out, ",\"array\":", column->type.array);
	add_boolean(out, ",\"toastable\":", column->toastable);
	if (column->hashed)
		add_boolean(out, ",\"hashed\":", true);
	if (column->source_types)
	{
		buffer_add_text(out, ",\"source_types\":");
		buffer_add_text(out, column->source_types);
	}
	if (column->comment)
		add_name(out, ",\"comment\":", column->comment);
	add_missing_value(out, column);
	buffer_add_char(out, '}');
}

static int
compare_oids(const void *a, const void *b)
{
	uint32_t x = *(const uint32_t *) a, y = *(const uint32_t *) b;

	return (x > y) - (x < y);
}

static void
add_oids(Buffer *out, const char *prefix, uint32_t *oids, int count)
{
	if (count > 1)
		qsort(oids, count, sizeof(oids[0]), compare_oids);
	buffer_add_text(out, prefix);
	buffer_add_char(out, '[');
	for (int i = 0; i < count; i++)
		if (i == 0 || oids[i] != oids[i - 1])
			add_number(out, i ? "," : "", oids[i]);
	buffer_add_char(out, ']');
}

static int
compare_strings(const void *a, const void *b)
{
	return strcmp(*(const char *const *) a, *(const char *const *) b);
}

static void
add_commit_time_members(Buffer *out, CommitTimeSchema *commit_schema)
{
	const char **dependencies = commit_schema->dependencies;

	add_boolean(out, ",\"settled\":", !commit_schema->is_as_of_row);
	add_oids(out, ",\"leaves\":", commit_schema->leaves, commit_schema->leaf_count);
	add_oids(out, ",\"born\":", commit_schema->created_partitions, commit_schema->created_partition_count);
	if (commit_schema->dependency_count > 1)
		qsort(dependencies, commit_schema->dependency_count, sizeof(dependencies[0]), compare_strings);
	buffer_add_text(out, ",\"facts\":[");
	for (int i = 0; i < commit_schema->dependency_count; i++)
		if (i == 0 || strcmp(dependencies[i], dependencies[i - 1]) != 0)
			add_name(out, i ? "," : "", dependencies[i]);
	buffer_add_char(out, ']');
}

void
relation_schema_add_object(Buffer *out, const RelationSchema *schema, CommitTimeSchema *commit_schema)
{
	assert(schema->prepared.len > 0); /* relation_schema_prepare has run */
	add_number(out, "{\"format\":", FORMAT_VERSION);
	add_number(out, ",\"oid\":", schema->oid);
	add_name(out, ",\"schema\":", schema->namespace_name);
	add_name(out, ",\"name\":", schema->name);
	add_number(out, ",\"natts\":", schema->natts);
	add_boolean(out, ",\"partitioned\":", schema->partitioned);
	if (schema->has_leaf_keys)
		add_boolean(out, ",\"leaf_keys\":", true);
	if (schema->filter_columns)
		add_name(out, ",\"filter_columns\":", schema->filter_columns);
	if (schema->row_leaf != 0)
		add_number(out, ",\"leaf\":", schema->row_leaf);
	if (schema->is_row_leaf_omitted)
		add_boolean(out, ",\"leaf_omitted\":", true);
	buffer_add_text(out, ",\"key\":[");
	for (int i = 0, listed_count = 0; i < schema->column_count; i++)
		if (schema->columns[i].key)
			add_number(out, listed_count++ ? "," : "", schema->columns[i].attnum);
	add_boolean(out, "],\"whole_rows\":", schema->has_full_identity);
	buffer_add_text(out, ",\"columns\":[");
	for (int i = 0; i < schema->column_count; i++)
	{
		buffer_add_text(out, i ? "," : "");
		add_column(out, schema, &schema->columns[i]);
	}
	buffer_add_text(out, "],\"storage\":\"");
	buffer_commit(out, put_hex32(put_hex32(buffer_reserve(out, 16), schema->storage_hash >> 32), schema->storage_hash));
	buffer_add_char(out, '"');
	if (commit_schema)
		add_commit_time_members(out, commit_schema);
	buffer_add_char(out, '}');
}
