#include "model/column_rules.h"

#include "format/pattern.h"

bool
rule_matches_any_table(const Rule *rule, const GPtrArray *table_names)
{
	ARRAY_EACH (const Label, name, table_names)
		if (pattern_matches_table(rule->table, name->key, name->value))
			return true;
	return false;
}

static void
add_names(GPtrArray *list, const GPtrArray *names)
{
	ARRAY_EACH (char, name, names)
		g_ptr_array_add(list, name);
}

ColumnLists
column_lists_new(const GPtrArray *rules, const GPtrArray *table_names)
{
	ColumnLists lists = {g_ptr_array_new(), g_ptr_array_new(), g_ptr_array_new()};

	ARRAY_EACH (const Rule, rule, rules)
	{
		if (!rule_matches_any_table(rule, table_names))
			continue;
		add_names(lists.included, rule->settings.include_columns);
		add_names(lists.excluded, rule->settings.exclude_columns);
		add_names(lists.hashed, rule->settings.hash_columns);
	}
	return lists;
}

void
column_lists_clear(ColumnLists *lists)
{
	g_ptr_array_unref(lists->included);
	g_ptr_array_unref(lists->excluded);
	g_ptr_array_unref(lists->hashed);
}

static bool
contains_any_name(const GPtrArray *list, const GPtrArray *names)
{
	ARRAY_EACH (const char, name, names)
		if (array_contains_string(list, name))
			return true;
	return false;
}

bool
column_lists_include(const ColumnLists *lists, const GPtrArray *names)
{
	return lists->included->len == 0 || contains_any_name(lists->included, names);
}

Restriction
column_lists_get_restriction(const ColumnLists *lists, const GPtrArray *names)
{
	if (!column_lists_include(lists, names) || contains_any_name(lists->excluded, names))
		return RESTRICTION_EXCLUDE;
	return contains_any_name(lists->hashed, names) ? RESTRICTION_HASH : RESTRICTION_NONE;
}

bool
rule_restricts_columns(const Rule *rule)
{
	const TableSettings *settings = &rule->settings;

	return settings->include_columns != nullptr || (settings->exclude_columns && settings->exclude_columns->len > 0) ||
	       (settings->hash_columns && settings->hash_columns->len > 0);
}

bool
rule_withholds_data(const Rule *rule)
{
	return rule_restricts_columns(rule) || rule->settings.where != nullptr;
}

bool
rules_have_new_match(const GPtrArray *rules, const GPtrArray *table_names, const char *schema, const char *table)
{
	ARRAY_EACH (const Rule, rule, rules)
		if (rule_withholds_data(rule) && pattern_matches_table(rule->table, schema, table) &&
		    !rule_matches_any_table(rule, table_names))
			return true;
	return false;
}
