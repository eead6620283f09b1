#include "postgres/rule_filter.h"

#include "format/condition.h"

constexpr Oid FIRST_USER_OID = 16384;

static const char action[] = "check the row filter";

/* What the server has said of a condition, for one list of column definitions. */
typedef struct CheckedCondition
{
	char *statement;
	char *rejection;
} CheckedCondition;

static void
free_checked_condition(void *checked)
{
	g_free(((CheckedCondition *) checked)->statement);
	g_free(((CheckedCondition *) checked)->rejection);
	g_free(checked);
}

bool
rule_filter_is_condition_error(const Connection *connection)
{
	static const char *const prefixes[] = {"0A", "22", "3F", "42", "54", "XX000"};

	for (int i = 0; i < COUNT_OF(prefixes); i++)
		if (connection_has_sqlstate(connection, prefixes[i]))
			return true;
	return false;
}

/*
 * An extension's operators are outside search_path, so a citext column would silently be compared as text. A reg* value
 * is printed as a name, which can change.
 */
static char *
check_column_type(const Catalog *catalog, const RuleFilter *filter, const Attribute *attribute)
{
	int row = result_find_row(catalog->types, "type", attribute->type);
	Oid base = result_get_integer(catalog->types, row, "base");
	const char *output = result_get_string(catalog->types, row, "element_output")
	                         ?: result_get_string(catalog->types, row, "output") ?: "";
	bool is_enum =
	    base == attribute->type && string_equal(result_get_string(catalog->types, row, "output"), "enum_out");
	bool is_time =
	    g_str_has_prefix(output, "date") || g_str_has_prefix(output, "time") || g_str_has_suffix(output, "range_out");

	if ((base >= FIRST_USER_OID && !is_enum) || g_str_has_prefix(output, "reg"))
		return g_strdup_printf("the type of column \"%s\" is not supported", attribute->name);
	if (is_time && condition_has_relative_time(filter->condition))
		return g_strdup("a time such as 'today' is not immutable");
	return nullptr;
}

/* Appends the subquery that has the filter's columns, from one text array each. OFFSET 0 keeps its casts inside. */
static bool
add_row_source(Buffer *sql, const Catalog *catalog, Connection *connection, const RuleFilter *filter, Error *error)
{
	g_auto(Buffer) parameters = {};
	g_auto(Buffer) aliases = {};

	buffer_add_text(sql, "(SELECT ");
	for (unsigned i = 0; i < filter->attributes->len; i++)
	{
		const Attribute *attribute = filter->attributes->pdata[i];
		int row = result_find_row(catalog->types, "type", attribute->type);
		int typmod = attribute->typmod != -1 ? attribute->typmod : result_get_integer(catalog->types, row, "typmod");
		g_autofree char *name = quote_identifier(attribute->name);
		g_autofree char *type_sql = g_strdup_printf(
		    "SELECT concat(format_type(%s, %d), ' COLLATE ' || nullif(%u, 0)::regcollation::text) AS type",
		    result_get_string(catalog->types, row, "base"), typmod, attribute->collation);
		g_autoptr(PGresult) type = connection_query(connection, action, type_sql, nullptr, error);
		const char *separator = i > 0 ? ", " : "";

		if (type == nullptr)
			return false;
		buffer_printf(sql, "%sc%u::%s AS %s", separator, i, result_get_string(type, 0, "type"), name);
		buffer_printf(&parameters, "%sunnest($%u::text[])", separator, i + 1);
		buffer_printf(&aliases, "%sc%u", separator, i);
	}
	buffer_printf(sql, " FROM ROWS FROM (%s) AS cells(%s) OFFSET 0) AS wal2bq_row", buffer_text(&parameters),
	              buffer_text(&aliases));
	return true;
}

/*
 * The planner proves "p AND NOT p" false only if p is immutable, so its plan shows that with no DDL, no lock on the
 * table and no execution. The function call keeps p one clause.
 */
static bool
check_immutability(Connection *connection, const RuleFilter *filter, const char *row_source, char **rejection,
                   Error *error)
{
	g_autofree char *sql = g_strdup_printf("EXPLAIN (COSTS OFF) SELECT FROM %s WHERE (%s) AND boolne((%s), false) AND "
	                                       "NOT boolne((%s), false)",
	                                       row_source, filter->condition, filter->condition, filter->condition);
	g_autofree const char **parameters = g_new0(const char *, filter->attributes->len + 1);

	for (unsigned i = 0; i < filter->attributes->len; i++)
		parameters[i] = "{}";
	if (!connection_execute(connection, action, "SAVEPOINT row_filter; SET LOCAL constraint_exclusion = on", error))
		return false;

	g_autoptr(PGresult) plan = connection_query(connection, action, sql, parameters, error);
	bool is_refuted = false;

	if (plan == nullptr && !rule_filter_is_condition_error(connection))
		return false;
	for (int row = 0; row < PQntuples(plan); row++)
		is_refuted |= string_equal(PQgetvalue(plan, row, 0), "  One-Time Filter: false");
	if (plan == nullptr)
		*rejection = g_strdup((strstr(error->message, ": ") ?: ": PostgreSQL rejects it") + 2);
	else if (!is_refuted)
		*rejection = g_strdup("it is not immutable, so a row could enter or leave it without a change");
	return connection_execute(connection, action, "ROLLBACK TO row_filter; RELEASE row_filter", error);
}

static bool
check_condition(const Catalog *catalog, Connection *connection, const RuleFilter *filter, CheckedCondition *checked,
                Error *error)
{
	g_auto(Buffer) row_source = {};

	if (filter->attributes->len == 0)
		checked->rejection = g_strdup("it uses none of the table's columns");
	ARRAY_EACH (const Attribute, attribute, filter->attributes)
		checked->rejection = checked->rejection ?: check_column_type(catalog, filter, attribute);
	if (checked->rejection != nullptr)
		return true;
	if (!add_row_source(&row_source, catalog, connection, filter, error))
		return false;
	checked->statement = g_strdup_printf("SELECT (%s) IS TRUE FROM %s", filter->condition, buffer_text(&row_source));
	return check_immutability(connection, filter, buffer_text(&row_source), &checked->rejection, error);
}

/* cache maps a condition and its columns' definitions to a CheckedCondition, since many tables can share one rule. */
static bool
read_filter(const Catalog *catalog, Connection *connection, SelectedTable *table, GHashTable *cache, Error *error)
{
	const Relation *relation = table->relation;
	RuleFilter *filter = table->rule_filter;
	Buffer description = {};
	g_auto(Buffer) key = {};

	for (int i = 0; i < relation->attribute_count; i++)
	{
		Attribute *attribute = &relation->attributes[i];

		if (!condition_uses_column(filter->condition, attribute->name))
			continue;
		g_ptr_array_add(filter->attributes, attribute);
		condition_describe_column(&description, attribute->name, attribute->attnum, attribute->type,
		                          attribute->collation);
		buffer_printf(&key, "%d,", attribute->typmod);
	}
	filter->description = buffer_text(&description);
	buffer_printf(&key, "%s %s", filter->description, filter->condition);

	CheckedCondition *checked = g_hash_table_lookup(cache, buffer_text(&key));

	if (checked == nullptr)
	{
		g_hash_table_insert(cache, g_strdup(buffer_text(&key)), checked = g_new0(CheckedCondition, 1));
		if (!check_condition(catalog, connection, filter, checked, error))
			return false;
	}
	filter->statement = g_strdup(checked->statement);
	filter->rejection = g_strdup(checked->rejection);
	return true;
}

bool
rule_filter_read_all(Catalog *catalog, Connection *connection, Error *error)
{
	g_autoptr(GHashTable) cache = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_checked_condition);

	ARRAY_EACH (SelectedTable, table, catalog->tables)
	{
		char *condition = column_policy_get_row_filter(catalog->source->column_policy, table->relation->oid,
		                                               table->relation->schema, table->relation->name);

		if (condition == nullptr)
			continue;
		table->rule_filter = g_new(RuleFilter, 1);
		*table->rule_filter = (RuleFilter){condition, g_ptr_array_new()};
		if (!read_filter(catalog, connection, table, cache, error))
			return false;
	}
	return true;
}

/* One filter applies to all the rows of a table, so a leaf's own would be ignored. */
static void
check_leaf_filters(const Catalog *catalog, SelectedTable *table)
{
	ARRAY_EACH (const Relation, leaf, table->leaves)
	{
		g_autofree char *condition =
		    column_policy_get_row_filter(catalog->source->column_policy, leaf->oid, leaf->schema, leaf->name);

		if (leaf != table->relation && condition != nullptr &&
		    (table->rule_filter == nullptr || !string_equal(condition, table->rule_filter->condition)))
			skip_table(table, SKIP_SETTINGS,
			           g_strdup_printf("%s has a row filter that the table lacks: %s", leaf->qualified_name, condition),
			           g_strdup("Give the table the same \"where\", or select its partitions by name instead."));
	}
}

/* Without a column's old value, nothing shows whether an updated or deleted row was in the replica. */
static void
check_identity_covers_column(SelectedTable *table, const Attribute *attribute)
{
	ARRAY_EACH (const Relation, leaf, table->is_insert_only ? nullptr : table->leaves)
	{
		const Attribute *in_leaf = relation_find_attribute(leaf, attribute->name, 0);

		if (leaf->identity != 'f' && (in_leaf == nullptr || !in_leaf->is_identity))
			skip_table(table, SKIP_SETTINGS,
			           g_strdup_printf("its row filter uses column \"%s\", which is not in the replica identity of %s",
			                           attribute->name, leaf->qualified_name),
			           g_strdup_printf("ALTER TABLE %s REPLICA IDENTITY FULL;", leaf->qualified_name));
	}
}

/* table_settings_check cannot see a filter that a table keeps from a former name. Its scrub would remove deleted rows.
 */
static void
check_table_settings(const Config *config, SelectedTable *table)
{
	g_auto(TableSettings) settings = {};

	config_get_table_settings(config, table->relation->schema, table->relation->name, &settings);
	if (settings.deletes == DELETES_SOFT)
		skip_table(table, SKIP_SETTINGS, g_strdup("a row filter cannot be combined with soft deletes"),
		           g_strdup("Remove one of those keys from its rules."));
}

void
rule_filter_check(const Catalog *catalog, SelectedTable *table)
{
	const RuleFilter *filter = table->rule_filter;

	check_leaf_filters(catalog, table);
	if (filter == nullptr)
		return;
	check_table_settings(catalog->source->config, table);
	table->schema.filter_columns = filter->description;
	if (filter->rejection != nullptr)
		skip_table(
		    table, SKIP_SETTINGS,
		    g_strdup_printf("its row filter (%s) is invalid: %s", filter->condition, filter->rejection),
		    g_strdup("Correct the rule's \"where\", which may use the table's columns of built-in and enum types, "
		             "and built-in immutable functions."));
	ARRAY_EACH (const Attribute, attribute, filter->attributes)
	{
		if (attributes_find_index(table->published_attributes, attribute->name, 0) < 0)
			skip_table(
			    table, SKIP_SETTINGS,
			    g_strdup_printf("its row filter uses column \"%s\", which the decoder does not send", attribute->name),
			    g_strdup("Use a generated column's expression instead, or add the column to the publication."));
		if (!table->relation->is_readable && !attribute->is_granted)
			skip_table(
			    table, SKIP_UNREADABLE,
			    g_strdup_printf("role %s may not read column \"%s\" of its row filter", catalog->role, attribute->name),
			    g_strdup_printf("GRANT SELECT ON %s TO %s;", table->relation->qualified_name, catalog->role));
		check_identity_covers_column(table, attribute);
	}
}
