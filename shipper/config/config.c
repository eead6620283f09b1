/* Computes and validates the effective settings of one table. */
#include "config/config.h"

#include "config/options.h"
#include "format/pattern.h"

const char *
mode_get_name(Mode mode)
{
	static const char *const names[] = {[MODE_MERGE] = "merge", [MODE_APPEND] = "append", [MODE_UPSERT] = "upsert"};

	return names[mode];
}

Label *
label_new(const char *key, const char *value)
{
	return g_memdup2(&(Label){g_strdup(key), g_strdup(value)}, sizeof(Label));
}

void
label_free(void *label)
{
	g_free(((Label *) label)->key);
	g_free(((Label *) label)->value);
	g_free(label);
}

static GPtrArray *
add_distinct_names(GPtrArray *names, const GPtrArray *added_names)
{
	ARRAY_EACH (char, name, added_names)
		if (!array_contains_string(names, name))
			g_ptr_array_add(names, name);
	return names;
}

static Label *
find_label(const GPtrArray *labels, const char *key)
{
	ARRAY_EACH (Label, label, labels)
		if (string_equal(label->key, key))
			return label;
	return nullptr;
}

const char *
table_settings_get_type_override(const TableSettings *settings, const char *column)
{
	const Label *override = find_label(settings->types, column);

	return override != nullptr ? override->value : nullptr;
}

static GPtrArray *
merge_type_overrides(GPtrArray *types, const GPtrArray *added_types)
{
	ARRAY_EACH (Label, override, added_types)
	{
		types = types ?: g_ptr_array_new();
		g_ptr_array_remove(types, find_label(types, override->key));
		g_ptr_array_add(types, override);
	}
	return types;
}

void
table_settings_apply_rule(TableSettings *settings, const Rule *rule)
{
	bool was_union = settings->is_union;
	GPtrArray *types = merge_type_overrides(settings->types, rule->settings.types);
	GPtrArray *included_columns = settings->include_columns;
	GPtrArray *excluded_columns = add_distinct_names(settings->exclude_columns, rule->settings.exclude_columns);
	GPtrArray *hashed_columns = add_distinct_names(settings->hash_columns, rule->settings.hash_columns);

	ARRAY_EACH (const Option, option, rule->explicit_options)
	{
		size_t offset = option->offset - offsetof(Rule, settings);

		g_assert(offset < sizeof(TableSettings));
		memcpy((char *) settings + offset, (const char *) &rule->settings + offset, option->size);
	}

	/* A union's name must not pass to a table that a later rule takes out of it, nor its "union" to another name. */
	if (rule->settings.name != nullptr || settings->is_union != was_union)
	{
		settings->name = rule->settings.name;
		settings->is_union = rule->settings.is_union;
	}
	if (rule->settings.include_columns != nullptr)
		included_columns = add_distinct_names(included_columns ?: g_ptr_array_new(), rule->settings.include_columns);
	settings->include_columns = included_columns;
	settings->exclude_columns = excluded_columns;
	settings->hash_columns = hashed_columns;
	settings->types = types;
}

void
config_get_default_settings(const Config *config, TableSettings *settings)
{
	*settings = config->defaults;
	settings->exclude_columns = add_distinct_names(g_ptr_array_new(), config->defaults.exclude_columns);
	settings->hash_columns = add_distinct_names(g_ptr_array_new(), config->defaults.hash_columns);
}

void
config_get_table_settings(const Config *config, const char *schema, const char *table, TableSettings *settings)
{
	config_get_default_settings(config, settings);
	ARRAY_EACH (const Rule, rule, config->rules)
		if (string_equal(schema, UNION_SCHEMA) ? rule->settings.is_union && string_equal(rule->settings.name, table)
		                                       : pattern_matches_table(rule->table, schema, table))
			table_settings_apply_rule(settings, rule);
}

void
table_settings_clear(TableSettings *settings)
{
	g_clear_pointer(&settings->include_columns, g_ptr_array_unref);
	g_clear_pointer(&settings->exclude_columns, g_ptr_array_unref);
	g_clear_pointer(&settings->hash_columns, g_ptr_array_unref);
	g_clear_pointer(&settings->types, g_ptr_array_unref);
}

static bool
check_layout_column(const TableSettings *settings, const char *column, Error *error)
{
	bool is_included = settings->include_columns == nullptr || array_contains_string(settings->include_columns, column);

	return (is_included && !array_contains_string(settings->exclude_columns, column)) ||
	       error_set(error, ERROR_USAGE, "the layout needs the column \"%s\", which is excluded", column);
}

/* settings are those of a union, or of one of its members. */
static bool
check_union_settings(const Config *config, const TableSettings *settings, Error *error)
{
	if (settings->mode != MODE_MERGE)
		return options_reject(error, "a union needs merge mode", "Set \"mode\": \"merge\" beside \"union\".");
	if (settings->deletes == DELETES_SOFT)
		return options_reject(error, "a union cannot keep soft deletes",
		                      "Set \"deletes\": \"hard\" beside \"union\", and read the history view.");
	if (settings->no_copy)
		return options_reject(error, "a member of a union is always copied when it joins",
		                      "Set \"no_copy\": false beside \"union\".");
	if (config->load_only)
		return options_reject(error,
		                      "with --transport load, the members of a union would exceed its log's quota of load jobs",
		                      "Use --transport stream.");
	if (settings->dataset == nullptr && config->dataset == nullptr)
		return options_reject(error, "a union belongs to no schema, and so needs a dataset",
		                      "Set \"dataset\" beside \"union\", or give --dataset.");
	return true;
}

bool
table_settings_check_deletes(const TableSettings *settings, Error *error)
{
	if (settings->deletes != DELETES_SOFT)
		return true;
	if (settings->mode == MODE_UPSERT)
		return options_reject(error, "soft deletes take a row's last values from the log, and upsert mode has none",
		                      "Use merge mode, or set \"deletes\" to \"hard\" beside \"mode\".");
	if (settings->where != nullptr)
		return options_reject(error, "soft deletes would keep the rows that \"where\" removes",
		                      "Remove \"deletes\" or \"where\" for this table.");
	if (settings->partitioning.expiry_days > 0)
		return options_reject(error, "soft deletes keep every row, and \"expiry_days\" removes rows",
		                      "Remove \"expiry_days\", or set \"deletes\" to \"hard\".");
	return true;
}

bool
table_settings_check(const Config *config, const TableSettings *settings, Error *error)
{
	const char *dataset = settings->dataset ?: config->dataset;
	const char *column = settings->partitioning.column;

	if (settings->is_union && !check_union_settings(config, settings, error))
		return false;
	if (settings->mode == MODE_APPEND && settings->log_retention_days > 0)
		return options_reject(error, "log retention removes only merged changes, and append mode has no merges",
		                      "Use merge mode, or set \"log_retention_days\" to 0 beside \"mode\".");
	if (settings->mode == MODE_UPSERT && config->load_only)
		return options_reject(error, "upsert mode needs the Storage Write API, which --transport load disables",
		                      "Use --transport stream, or merge mode.");
	if (settings->mode == MODE_UPSERT && settings->partitioning.require_filter)
		return options_reject(error, "BigQuery's native CDC does not support a required partition filter",
		                      "Remove \"require_filter\", or use merge mode.");
	if (!table_settings_check_deletes(settings, error))
		return false;
	if (settings->hash_columns->len > 0 && !secret_is_set(&config->hash_key_secret))
		return options_reject(
		    error, "\"hash_columns\" needs a \"hash_key\"",
		    "Add \"hash_key\": {\"env\": \"WAL2BQ_HASH_KEY\"}; \"openssl rand -hex 32\" generates a key.");
	if (string_equal(dataset, config->changes_dataset))
		return options_reject(error, "the replicas and the changes cannot share a dataset",
		                      "The changes dataset contains deleted rows. Give --changes-dataset another name.");
	if (dataset != nullptr && string_equal(dataset, config->datastream_views))
		return options_reject(error, "the replicas and the Datastream views cannot share a dataset",
		                      "They have the same names. Give --datastream-views another dataset.");
	if (dataset != nullptr && string_equal(dataset, config->fivetran_views))
		return options_reject(error, "the replicas and the Fivetran views cannot share a dataset",
		                      "They have the same names. Give --fivetran-views another dataset.");
	if (column != nullptr && !check_layout_column(settings, column, error))
		return false;
	if (column != nullptr && array_contains_string(settings->hash_columns, column))
		return error_set(error, ERROR_USAGE, "\"%s\" is hashed to a STRING, which cannot partition a table", column);
	ARRAY_EACH (const Label, override, settings->types)
		if (array_contains_string(settings->hash_columns, override->key) && !string_equal(override->value, "STRING"))
			return error_set(error, ERROR_USAGE, "\"%s\" is hashed to a STRING, so \"types\" cannot make it %s",
			                 override->key, override->value);
	ARRAY_EACH (const char, name, settings->cluster)
		if (!check_layout_column(settings, name, error))
			return false;
	return true;
}
