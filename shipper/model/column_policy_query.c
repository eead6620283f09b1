/* The queries on a ColumnPolicy. */
#include "model/column_policy_internal.h"

#include "format/pattern.h"

bool
column_policy_is_enabled(const ColumnPolicy *policy)
{
	return policy->is_enabled;
}

static bool
has_rules(const TableHistory *table)
{
	return table != nullptr && table->table_names->len > 0;
}

bool
column_policy_covers_relation(ColumnPolicy *policy, Oid oid, const char *schema, const char *name)
{
	g_autoptr(LockedPolicy) locked = column_policy_lock(policy);

	return has_rules(column_policy_find_relation(locked, oid)) ||
	       has_rules(column_policy_find_name(locked, schema, name)) ||
	       rules_have_new_match(policy->config->rules, nullptr, schema, name);
}

bool
column_policy_applies_rule(ColumnPolicy *policy, Oid oid, const Rule *rule)
{
	g_autoptr(LockedPolicy) locked = column_policy_lock(policy);
	const TableHistory *table = column_policy_find_relation(locked, oid);

	return table != nullptr && rule_matches_any_table(rule, table->table_names);
}

Restriction
column_policy_get_restriction(ColumnPolicy *policy, ColumnId id)
{
	if (!policy->is_enabled)
		return RESTRICTION_NONE;

	g_autoptr(LockedPolicy) locked = column_policy_lock(policy);
	const TableHistory *table = column_policy_find_relation(locked, id.table);
	const ColumnHistory *column = table_history_find_column(table, format_key(id.attnum).text);

	if (column == nullptr)
		return RESTRICTION_NONE;

	g_auto(ColumnLists) lists = column_lists_new(policy->config->rules, table->table_names);

	return column_history_get_restriction(column, &lists);
}

Restriction
column_policy_get_restriction_by_name(ColumnPolicy *policy, const char *schema, const char *name, const char *column)
{
	g_autoptr(LockedPolicy) locked = column_policy_lock(policy);
	TableHistory *table = column_policy_ensure_name(locked, schema, name);
	ColumnHistory *history = table_history_ensure_column(table, column);

	table_history_add_name(table, policy->config->rules, schema, name);
	column_history_add_name(history, column);

	/* is_withheld is ignored: it concerns the latest column with this name, whose values were never sent. */
	g_auto(ColumnLists) lists = column_lists_new(policy->config->rules, table->table_names);

	return column_lists_get_restriction(&lists, history->names);
}

bool
column_policy_permits_schema(ColumnPolicy *policy, const TableSchema *schema)
{
	ARRAY_EACH (const Column, column, schema->columns)
		if (!restriction_permits(column_policy_get_restriction(policy, (ColumnId){schema->oid, column->attnum}),
		                         column->is_hashed))
			return false;
	return true;
}

bool
column_policy_has_column_name(ColumnPolicy *policy, Oid oid, const char *name)
{
	g_autoptr(LockedPolicy) locked = column_policy_lock(policy);
	const TableHistory *table = column_policy_find_relation(locked, oid);
	g_autoptr(GList) columns = table != nullptr ? g_hash_table_get_values(table->columns) : nullptr;

	for (const GList *column = columns; column != nullptr; column = column->next)
		if (array_contains_string(((const ColumnHistory *) column->data)->names, name))
			return true;
	return false;
}

bool
column_policy_is_name_of(ColumnPolicy *policy, ColumnId id, const char *name)
{
	g_autoptr(LockedPolicy) locked = column_policy_lock(policy);
	const TableHistory *table = column_policy_find_relation(locked, id.table);
	const ColumnHistory *column = table_history_find_column(table, format_key(id.attnum).text);

	return column != nullptr && array_contains_string(column->names, name);
}

static const char *
find_unknown_name(ColumnPolicy *policy, Oid oid, const GPtrArray *names)
{
	ARRAY_EACH (const char, name, names)
		if (!column_policy_has_column_name(policy, oid, name))
			return name;
	return nullptr;
}

char *
column_policy_find_missing_column(ColumnPolicy *policy, json_object *relations, Oid oid)
{
	json_object *relation = json_get_member(relations, format_key(oid).text);
	char *reason = nullptr;

	ARRAY_EACH (const Rule, rule, relation != nullptr ? policy->config->rules : nullptr)
	{
		if (!pattern_is_literal(rule->table) ||
		    !pattern_matches_table(rule->table, json_get_string(relation, "schema") ?: "",
		                           json_get_string(relation, "name") ?: ""))
			continue;

		const char *name = find_unknown_name(policy, oid, rule->settings.exclude_columns)
		                       ?: find_unknown_name(policy, oid, rule->settings.hash_columns);

		if (name != nullptr)
			return g_strdup_printf("the column %s.%s is to be excluded or hashed, but does not exist", rule->table,
			                       name);
	}
	JSON_ARRAY_EACH (parent, json_get_member(relation, "parents"))
		reason = reason ?: column_policy_find_missing_column(policy, relations, (Oid) json_object_get_int64(parent));
	return reason;
}

static void
add_overrides(Buffer *out, const TableHistory *table, const GPtrArray *rules)
{
	g_auto(ColumnLists) lists = column_lists_new(rules, table->table_names);
	size_t start = out->len;
	GHashTableIter iterator;

	g_hash_table_iter_init(&iterator, table->columns);
	for (void *key, *column; g_hash_table_iter_next(&iterator, &key, &column);)
	{
		size_t attnum = strtoul(key, nullptr, 10);

		while (out->len < start + attnum)
			buffer_add_char(out, COLUMN_SELECTION_UNKNOWN);
		if (attnum > 0)
			out->data[start + attnum - 1] = column_history_get_restriction(column, &lists);
	}
}

char *
column_policy_format_overrides(ColumnPolicy *policy)
{
	g_autoptr(LockedPolicy) locked = column_policy_lock(policy);
	GHashTableIter iterator;
	Buffer out = {};

	g_hash_table_iter_init(&iterator, locked->by_oid);
	for (void *oid, *table; g_hash_table_iter_next(&iterator, &oid, &table);)
	{
		if (!has_rules(table))
			continue;
		buffer_printf(&out, "%s%s:", out.len > 0 ? "," : "", (const char *) oid);
		add_overrides(&out, table, policy->config->rules);
	}
	return out.len > 0 ? buffer_text(&out) : nullptr;
}

/* table may be NULL, and so may schema and name. */
static char *
combine_row_filters(const GPtrArray *rules, const TableHistory *table, const char *schema, const char *name)
{
	g_autoptr(GPtrArray) conditions = g_ptr_array_new();
	Buffer sql = {};

	ARRAY_EACH (const Rule, rule, rules)
		if (rule->settings.where != nullptr && !array_contains_string(conditions, rule->settings.where) &&
		    ((table != nullptr && rule_matches_any_table(rule, table->table_names)) ||
		     (name != nullptr && pattern_matches_table(rule->table, schema, name))))
			g_ptr_array_add(conditions, (char *) rule->settings.where);
	ARRAY_EACH (const char, condition, conditions)
		buffer_printf(&sql, conditions->len > 1 ? "%s(%s)" : "%s%s", sql.len > 0 ? " AND " : "", condition);
	return conditions->len > 0 ? buffer_text(&sql) : nullptr;
}

char *
column_policy_get_row_filter(ColumnPolicy *policy, Oid oid, const char *schema, const char *name)
{
	if (!policy->is_enabled)
		return nullptr;

	g_autoptr(LockedPolicy) locked = column_policy_lock(policy);

	return combine_row_filters(policy->config->rules, column_policy_find_relation(locked, oid), schema, name);
}

GHashTable *
column_policy_list_row_filters(ColumnPolicy *policy)
{
	g_autoptr(LockedPolicy) locked = column_policy_lock(policy);
	GHashTable *filters = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free);
	GHashTableIter iterator;

	g_hash_table_iter_init(&iterator, locked->by_oid);
	for (void *oid, *table; g_hash_table_iter_next(&iterator, &oid, &table);)
	{
		char *filter = combine_row_filters(policy->config->rules, table, nullptr, nullptr);

		if (filter != nullptr)
			g_hash_table_insert(filters, GUINT_TO_POINTER(strtoul(oid, nullptr, 10)), filter);
	}
	return filters;
}

unsigned
column_policy_get_revision(const ColumnPolicy *policy)
{
	return policy->revision;
}

bool
column_policy_is_changed_since(ColumnPolicy *policy, Oid oid, unsigned revision)
{
	g_autoptr(LockedPolicy) locked = column_policy_lock(policy);
	const TableHistory *table = column_policy_find_relation(locked, oid);

	return table != nullptr && table->revision > revision;
}

OidSet *
column_policy_list_changes(ColumnPolicy *policy, unsigned *revision)
{
	g_autoptr(LockedPolicy) locked = column_policy_lock(policy);
	OidSet *oids = oid_set_new();

	for (; *revision < locked->changed_oids->len; ++*revision)
		oid_set_add(oids, g_array_index(locked->changed_oids, Oid, *revision));
	return oids;
}
