/* Computes a row's _key from its key columns, as a user writes them. */
#include "postgres/source.h"

#include "format/key.h"
#include "model/record_history.h"
#include "postgres/catalog_reader.h"
#include "postgres/schema_export.h"
#include "rows/rows.h"

static const char find_row_sql[] = {
#embed "postgres/find_row.sql" suffix(, )
    0};
static const char parse_key_sql[] = {
#embed "postgres/parse_key.sql" suffix(, )
    0};

static const char action[] = "look for the row";

/* In a table with no key, every column identifies the row. */
static bool
identifies_row(const RelationSchema *schema, int index)
{
	return schema->key_count == 0 || schema->columns[index].key;
}

static bool
validate_key_json(const RelationSchema *schema, const char *key_json, Error *error)
{
	g_autoptr(json_object) key = json_tokener_parse(key_json);
	g_auto(Buffer) example = {};
	bool is_valid = json_object_is_type(key, json_type_object);
	int count = 0;

	for (int i = 0; i < schema->column_count; i++)
		if (identifies_row(schema, i))
		{
			json_object *value = nullptr;

			is_valid &= json_object_object_get_ex(key, schema->columns[i].name, &value) &&
			            (value != nullptr || schema->key_count == 0);
			buffer_printf(&example, "%s\"%s\": ...", count++ > 0 ? ", " : "", schema->columns[i].name);
		}
	if (is_valid && json_object_object_length(key) == count)
		return true;
	error_set(error, ERROR_USAGE,
	          "could not read --key: it must be a JSON object with a value for each %s, and no more",
	          schema->key_count > 0 ? "key column" : "column, since the table has no key");
	return error_set_hint(error, "Write --key '{%s}'.", buffer_text(&example));
}

/* Appends the OID of each inheritance child that the table owns now, followed by a comma. */
static bool
add_child_oids(Buffer *out, Source *source, Oid oid, Error *error)
{
	g_autoptr(Catalog) catalog = catalog_read_current(source, oid, error);
	const SelectedTable *table = catalog != nullptr ? catalog_find_table(catalog, oid) : nullptr;

	ARRAY_EACH (const Relation, child, table != nullptr ? table->children : nullptr)
		buffer_printf(out, "%u,", child->oid);
	return catalog != nullptr;
}

/* PostgreSQL parses each value as its column's type and prints it, which gives the canonical text that _key uses. */
static PGresult *
find_row(Source *source, const RelationSchema *schema, const RuleFilter *filter, const char *key_json, Error *error)
{
	g_autofree char *oid = g_strdup_printf("%u", schema->oid);
	g_auto(Buffer) attnums = {};
	g_auto(Buffer) children = {};

	if (!add_child_oids(&children, source, schema->oid, error))
		return nullptr;
	for (int i = 0; i < schema->column_count; i++)
		if (identifies_row(schema, i))
			buffer_printf(&attnums, "%s%d", attnums.len > 0 ? "," : "", schema->columns[i].attnum);

	g_autoptr(PGresult) result = session_query(
	    source, action, find_row_sql,
	    PARAMETERS(oid, buffer_text(&attnums), buffer_text(&children), filter != nullptr ? filter->condition : "true"),
	    error);
	const char *statement = result_get_string(result, 0, "statement");

	if (result != nullptr && statement == nullptr)
		error_set_cause(error, ERROR_NOT_FOUND, action, "the table is gone, or has no columns");
	return statement != nullptr ? session_query(source, action, statement, PARAMETERS(key_json), error) : nullptr;
}

/* hasher is NULL unless the key is hashed. */
static char *
build_key(const RelationSchema *schema, const PGresult *row, ColumnHasher *hasher)
{
	g_autofree Cell *cells = g_new0(Cell, schema->column_count);
	g_auto(Buffer) quoted = {};
	g_auto(Buffer) scratch = {};
	Buffer key = {};

	for (int i = 0, field = 0; i < schema->column_count; i++)
		if (identifies_row(schema, i) && !PQgetisnull(row, 0, ++field))
			cells[i] = (Cell){CELL_TEXT, PQgetvalue(row, 0, field), PQgetlength(row, 0, field)};
	key_add(&quoted, schema, cells, sha256_compute, &scratch);
	scratch.len = 0;
	line_unescape(&scratch, (Span){quoted.data, quoted.len});
	if (hasher != nullptr)
		column_hasher_add_hash(hasher, &key, buffer_text(&scratch), scratch.len);
	else
		buffer_add(&key, scratch.data, scratch.len);
	return buffer_text(&key);
}

char *
source_get_row_key(Source *source, Oid oid, const char *key_json, bool *exists, Error *error)
{
	g_autoptr(ColumnHasher) hasher = nullptr;
	g_autoptr(Catalog) catalog = nullptr;
	g_autoptr(PGresult) row = nullptr;

	if (!column_hasher_open(source->config, &hasher, error) || !(catalog = catalog_read_current(source, oid, error)))
		return nullptr;

	const SelectedTable *table = catalog_find_table(catalog, oid);

	if (table == nullptr || table->skip_reason != SKIP_NONE)
		error_set_cause(error, ERROR_NOT_FOUND, action,
		                table ? table->skip_message : "the table is gone, or is not selected");
	else if (validate_key_json(&table->schema, key_json, error))
		row = find_row(source, &table->schema, table->rule_filter, key_json, error);
	*exists = result_get_boolean(row, 0, "found");
	if (row == nullptr)
		return nullptr;

	g_autoptr(json_object) json = schema_export_json(table);

	return build_key(&table->schema, row, column_hasher_is_key_hashed(json) ? hasher : nullptr);
}

/* As find_row, without the table. */
static PGresult *
parse_key(Source *source, const TableSchema *schema, const char *key_json, Error *error)
{
	g_autoptr(json_object) columns = json_object_new_array();

	ARRAY_EACH (const Column, column, schema->key)
	{
		json_object *item = json_push(columns, json_object_new_object());

		json_put_string(item, "name", column->name);
		json_put_integer(item, "type", column->type);
	}

	g_autoptr(PGresult) result = session_query(source, action, parse_key_sql, PARAMETERS(json_dump(columns)), error);
	const char *statement = result_get_string(result, 0, "statement");

	return statement != nullptr ? session_query(source, action, statement, PARAMETERS(key_json), error) : nullptr;
}

char *
source_get_stored_row_key(Source *source, const TableSchema *schema, const char *key_json, RowPresence *presence,
                          Error *error)
{
	int count = (int) schema->key->len;
	g_autofree RelationColumn *columns = g_new0(RelationColumn, count);
	RelationSchema key_schema = {.oid = schema->oid, .columns = columns, .column_count = count, .key_count = count};
	g_autoptr(ColumnHasher) hasher = nullptr;

	for (int i = 0; i < count; i++)
	{
		const Column *column = schema->key->pdata[i];

		columns[i] = (RelationColumn){.name = column->name, .attnum = column->attnum, .key = true};
	}
	if (!validate_key_json(&key_schema, key_json, error) ||
	    (table_schema_has_hashed_key(schema) && !column_hasher_open(source->config, &hasher, error)))
		return nullptr;

	g_autoptr(PGresult) row = find_row(source, &key_schema, nullptr, key_json, error);

	*presence = result_get_boolean(row, 0, "found") ? ROW_PRESENT : ROW_ABSENT;
	if (row == nullptr && !error_is_transient(error))
	{
		*presence = error->kind == ERROR_NOT_FOUND ? ROW_ABSENT : ROW_UNKNOWN;
		row = parse_key(source, schema, key_json, error);
	}
	return row != nullptr ? build_key(&key_schema, row, hasher) : nullptr;
}

OidSet *
source_list_sibling_partitions(Source *source, Oid oid, Error *error)
{
	const char *sql = "SELECT relid::oid FROM pg_partition_tree(pg_partition_root($1::oid)) "
	                  "EXCEPT SELECT relid::oid FROM pg_partition_tree($1::oid) "
	                  "EXCEPT SELECT relid::oid FROM pg_partition_ancestors($1::oid)";
	g_autofree char *text = g_strdup_printf("%u", oid);
	g_autoptr(PGresult) result = session_query(source, "list the partitions", sql, PARAMETERS(text), error);
	OidSet *siblings = result != nullptr ? oid_set_new() : nullptr;

	for (int i = 0; i < PQntuples(result); i++)
		oid_set_add(siblings, (Oid) strtoul(PQgetvalue(result, i, 0), nullptr, 10));
	return siblings;
}
