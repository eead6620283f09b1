#include "postgres/row_condition.h"

#include "model/oid_set.h"
#include "postgres/connection.h"

#define ACTION "evaluate the condition"

/* Rows in one statement. */
constexpr int MAX_BATCH_ROWS = 1000;

static const char attributes_sql[] =
    "SELECT attnum, format_type(atttypid, atttypmod) AS type, NULLIF(attcollation, 0)::regcollation AS collation "
    "FROM pg_attribute WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped";

struct RowCondition
{
	Connection *connection;
	OidSet *attnums;  /* of the columns that select_sql reads */
	char *select_sql; /* NULL if the condition needs a value that BigQuery does not have */
};

/* With a parameter, the server rejects a second statement. The rollback undoes any setting that sql has changed. */
static PGresult *
run_read_only(RowCondition *condition, const char *sql, const char *parameter, char sqlstate_class[3], Error *error)
{
	Connection *connection = condition->connection;

	sqlstate_class[0] = '\0';
	if (!connection_execute(connection, ACTION, "BEGIN READ ONLY", error))
		return nullptr;

	g_autoptr(PGresult) result = connection_query(connection, ACTION, sql, PARAMETERS(parameter), error);

	g_strlcpy(sqlstate_class, connection->sqlstate, 3);
	return connection_execute(connection, ACTION, "ROLLBACK", result != nullptr ? error : &(Error){})
	           ? g_steal_pointer(&result)
	           : nullptr;
}

/*
 * The first form has no open parenthesis, so it is a syntax error unless those of sql are balanced. The second then
 * shows that they enclose an expression. The alias rejects the table's name, which a partition's statement lacks.
 */
static bool
check_syntax(RowCondition *condition, const TableSchema *schema, const char *sql, Error *error)
{
	static const char *const forms[][2] = {{"CASE WHEN ", "\nTHEN true END"}, {"(", "\n)"}};
	g_autofree char *schema_name = quote_identifier(schema->schema);
	g_autofree char *table_name = quote_identifier(schema->name);
	char sqlstate_class[3];

	for (int i = 0; i < COUNT_OF(forms); i++)
	{
		g_autofree char *query = g_strdup_printf("SELECT FROM %s.%s AS wal2bq_row WHERE %s%s%s LIMIT $1", schema_name,
		                                         table_name, forms[i][0], sql, forms[i][1]);
		g_autoptr(PGresult) result = run_read_only(condition, query, "0", sqlstate_class, error);

		if (result != nullptr)
			continue;
		if (error_is_transient(error) || error->kind == ERROR_STOPPED)
			return false;
		error_set(error, ERROR_USAGE, "%s.%s: %s", schema->schema, schema->name, error->message);
		return error_set_hint(error, "Give --where one boolean expression, with the table's columns unqualified. Other "
		                             "tables, types and functions outside pg_catalog need their schema.");
	}
	return true;
}

/* A false positive only costs a download, and a false negative makes the statement invalid. */
static bool
may_reference_column(const char *sql, const Column *column)
{
	return !column->is_hashed && !column->is_array && strcasestr(sql, column->name) != nullptr;
}

static void
add_select_list(Buffer *out, RowCondition *condition, const TableSchema *schema, const char *sql,
                const PGresult *attributes)
{
	for (int i = 0; i < PQntuples(attributes); i++)
	{
		const Column *column = table_schema_find_attnum(schema, (int) result_get_integer(attributes, i, "attnum"));
		const char *collation = result_get_string(attributes, i, "collation");

		if (column == nullptr || !may_reference_column(sql, column))
			continue;

		g_autofree char *name = quote_identifier(column->name);

		oid_set_add(condition->attnums, column->attnum);
		buffer_printf(out, "%sCAST(wal2bq_json ->> 'a%d' AS %s)%s%s AS %s", out->len > 0 ? ", " : "", column->attnum,
		              result_get_string(attributes, i, "type"), collation != nullptr ? " COLLATE " : "",
		              collation ?: "", name);
	}
}

static bool
build_select(RowCondition *condition, const TableSchema *schema, const char *sql, Error *error)
{
	g_autofree char *oid = g_strdup_printf("%u", schema->oid);
	g_autoptr(PGresult) attributes =
	    connection_query(condition->connection, ACTION, attributes_sql, PARAMETERS(oid), error);
	g_auto(Buffer) columns = {};
	char sqlstate_class[3];

	if (attributes == nullptr)
		return false;
	add_select_list(&columns, condition, schema, sql, attributes);
	condition->select_sql = g_strdup_printf(
	    "SELECT wal2bq_index - 1 AS index "
	    "FROM json_array_elements($1::json) WITH ORDINALITY AS wal2bq_rows (wal2bq_json, wal2bq_index), "
	    "LATERAL (SELECT %s) AS wal2bq_row WHERE (%s\n)",
	    buffer_text(&columns), sql);

	g_autoptr(PGresult) result = run_read_only(condition, condition->select_sql, "[]", sqlstate_class, error);

	if (result != nullptr || !string_equal(sqlstate_class, "42"))
		return result != nullptr;
	g_clear_pointer(&condition->select_sql, g_free);
	g_array_set_size(condition->attnums, 0);
	return true;
}

RowCondition *
row_condition_open(const Config *config, const TableSchema *schema, const char *sql, Error *error)
{
	g_autoptr(RowCondition) condition = g_new0(RowCondition, 1);

	condition->attnums = oid_set_new();
	condition->connection = connection_open(config, CONNECTION_SQL, nullptr, error);
	if (condition->connection == nullptr || !check_syntax(condition, schema, sql, error) ||
	    !build_select(condition, schema, sql, error))
		return nullptr;
	return g_steal_pointer(&condition);
}

void
row_condition_close(RowCondition *condition)
{
	if (condition == nullptr)
		return;
	connection_close(condition->connection);
	g_array_unref(condition->attnums);
	g_free(condition->select_sql);
	g_free(condition);
}

bool
row_condition_needs_column(const RowCondition *condition, int attnum)
{
	return oid_set_contains(condition->attnums, attnum);
}

/* A wrong value can be invalid for its type (SQLSTATE class 22) or its domain (23), so such a batch is bisected. */
static bool
select_range(RowCondition *condition, json_object *rows, int first, int count, json_object *selected, Error *error)
{
	g_autoptr(json_object) batch = json_object_new_array();
	char sqlstate_class[3];

	for (int i = first; i < first + count; i++)
		json_push(batch, json_object_get(json_get_item(rows, i)));

	g_autoptr(PGresult) result =
	    run_read_only(condition, condition->select_sql, json_dump(batch), sqlstate_class, error);

	for (int i = 0; i < PQntuples(result); i++)
		json_push(selected, json_object_get(json_get_item(batch, (int) result_get_integer(result, i, "index"))));
	if (result != nullptr || !(string_equal(sqlstate_class, "22") || string_equal(sqlstate_class, "23")))
		return result != nullptr;
	if (count > 1)
		return select_range(condition, rows, first, count / 2, selected, error) &&
		       select_range(condition, rows, first + count / 2, count - count / 2, selected, error);
	json_push(selected, json_object_get(json_get_item(rows, first)));
	return true;
}

json_object *
row_condition_select_rows(RowCondition *condition, json_object *rows, Error *error)
{
	if (condition->select_sql == nullptr)
		return json_object_get(rows);

	g_autoptr(json_object) selected = json_object_new_array();
	int row_count = json_get_length(rows);

	for (int first = 0; first < row_count; first += MAX_BATCH_ROWS)
		if (!select_range(condition, rows, first, MIN(row_count - first, MAX_BATCH_ROWS), selected, error))
			return nullptr;
	return g_steal_pointer(&selected);
}
