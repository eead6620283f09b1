#include "postgres/config_selection.h"

#include "format/pattern.h"

static void
add_column_pattern(Buffer *list, const char *table, const char *name)
{
	buffer_printf(list, "%s%s.", list->len > 0 ? "," : "", table);
	pattern_add_name(list, name);
	buffer_text(list); /* terminates it */
}

/* An empty list keeps NULL as its data. */
static void
add_column_patterns(Buffer *list, const char *table, const GPtrArray *names)
{
	ARRAY_EACH (const char, name, names)
		add_column_pattern(list, table, name);
}

static const char *
join_patterns(const GPtrArray *patterns)
{
	Buffer list = {};

	ARRAY_EACH (const char, pattern, patterns)
		buffer_printf(&list, "%s%s", list.len > 0 ? "," : "", pattern);
	return list.data;
}

Selection
selection_from_config(const Config *config)
{
	Buffer included = {};
	Buffer excluded = {};
	Buffer hashed = {};
	Buffer described = {};

	ARRAY_EACH (const Rule, rule, config->rules)
	{
		add_column_patterns(&included, rule->table, rule->settings.include_columns);
		add_column_patterns(&excluded, rule->table, rule->settings.exclude_columns);
		add_column_patterns(&hashed, rule->table, rule->settings.hash_columns);
		ARRAY_EACH (const Label, override, rule->settings.types)
			add_column_pattern(&described, rule->table, override->key);
	}
	return (Selection){.include_tables = join_patterns(config->tables),
	                   .exclude_tables = join_patterns(config->exclude_tables),
	                   .include_columns = included.data,
	                   .exclude_columns = excluded.data,
	                   .text_columns = hashed.data,
	                   .described_columns = described.data};
}

void
selection_clear(Selection *selection)
{
	g_free((char *) selection->include_tables);
	g_free((char *) selection->exclude_tables);
	g_free((char *) selection->include_columns);
	g_free((char *) selection->exclude_columns);
	g_free((char *) selection->text_columns);
	g_free((char *) selection->described_columns);
}

bool
selection_has_insert_only(const Config *config)
{
	ARRAY_EACH (const Rule, rule, config->rules)
		if (rule->settings.insert_only)
			return true;
	return config->defaults.insert_only;
}
