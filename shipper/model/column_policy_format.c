/* A ColumnPolicy in the journal. The JSON keys, here and in name_history.c, are stored and must not change. */
#include "model/column_policy_internal.h"

#include "model/settings_digest.h"

char *
column_policy_save(ColumnPolicy *policy)
{
	g_autoptr(LockedPolicy) locked = column_policy_lock(policy);
	g_autoptr(json_object) json = json_object_new_object();
	json_object *include_rules = json_put(json, "include_rules", json_object_new_array());

	json_put(json, "by_oid", table_histories_to_json(locked->by_oid, policy->config->rules));
	json_put(json, "by_name", table_histories_to_json(locked->by_name, policy->config->rules));
	ARRAY_EACH (const Rule, rule, policy->config->rules)
	{
		if (rule->settings.include_columns == nullptr)
			continue;

		json_object *item = json_push(include_rules, json_object_new_object());

		json_put_string(item, "table", rule->table);
		json_put_strings(item, "columns", rule->settings.include_columns);
	}
	return g_strdup(json_dump(json));
}

static void
free_include_rule(Rule *rule)
{
	g_free(rule->table);
	g_ptr_array_unref(rule->settings.include_columns);
	g_free(rule);
}

static GPtrArray *
read_include_rules(json_object *json)
{
	GPtrArray *rules = g_ptr_array_new_with_free_func((GDestroyNotify) free_include_rule);

	JSON_ARRAY_EACH (item, json_get_member(json, "include_rules"))
	{
		Rule rule = {g_strdup(json_get_string(item, "table") ?: ""),
		             {.include_columns = json_get_strings(item, "columns")}};

		g_ptr_array_add(rules, g_memdup2(&rule, sizeof(rule)));
	}
	return rules;
}

/* A record has the names as of the last run, so a rule that was added since then survives DDL in the same interval. */
static void
add_source_schema(LockedPolicy *policy, const TableRecord *record)
{
	TableHistory *table = table_histories_ensure(policy->by_oid, format_key(record->source_schema->oid).text);

	table_history_add_name(table, policy->config->rules, record->schema, record->name);
	ARRAY_EACH (const Column, column, record->source_schema->columns)
		column_history_add_name(table_history_ensure_column(table, format_key(column->attnum).text), column->name);
}

/*
 * The log also has columns that were dropped, and those of tables that were renamed. A column that is still replicated
 * has only its present name. active_schemas maps an OID to the source_schema of its active record.
 */
static void
add_log_columns(LockedPolicy *policy, const TableRecord *record, GHashTable *active_schemas)
{
	ARRAY_EACH (const LogColumn, column, record->log_columns)
		for (unsigned i = 0; i < column->bindings->len; i++)
		{
			ColumnId id = g_array_index(column->bindings, ColumnId, i);
			const TableSchema *active = g_hash_table_lookup(active_schemas, GUINT_TO_POINTER(id.table));
			TableHistory *table = table_histories_ensure(policy->by_oid, format_key(id.table).text);
			ColumnHistory *history = table_history_ensure_column(table, format_key(id.attnum).text);

			if (column->source_name != nullptr && (active == nullptr || !table_schema_find_attnum(active, id.attnum)))
				column_history_add_name(history, column->source_name);
		}
}

/* The schema lacks the columns that were excluded, and release 0.1.0 did not store their names. */
static void
guess_excluded_columns(LockedPolicy *policy, const TableSchema *schema, const TableSettings *settings)
{
	TableHistory *table = table_histories_ensure(policy->by_oid, format_key(schema->oid).text);

	for (int attnum = 1; attnum <= schema->natts; attnum++)
		if (table_history_find_column(table, format_key(attnum).text) == nullptr)
		{
			ColumnHistory *column = table_history_ensure_column(table, format_key(attnum).text);

			column->is_name_guessed = column_history_add_names(column, settings->exclude_columns);
		}
}

/* Reads what a record of release 0.1.0 says of restricted columns. Returns whether its rules are unchanged. */
static bool
migrate_record(LockedPolicy *policy, const TableRecord *record)
{
	const GPtrArray *rules = policy->config->rules;
	g_auto(TableSettings) settings = {};

	config_get_table_settings(policy->config, record->schema, record->name, &settings);
	if (record->former_schema != nullptr && record->former_name != nullptr)
		table_history_add_name(column_policy_ensure_name(policy, record->schema, record->name), rules,
		                       record->former_schema, record->former_name);
	OID_SET_EACH (oid, record->former_oids)
		table_history_add_name(table_histories_ensure(policy->by_oid, format_key(oid).text), rules, record->schema,
		                       record->name);
	if (record->is_selection_changed || !settings_match_selection(policy->config, &settings, record))
		return false;
	if (record->source_schema != nullptr && (settings.include_columns != nullptr || settings.exclude_columns->len > 0))
		guess_excluded_columns(policy, record->source_schema, &settings);
	return true;
}

static void
add_records(LockedPolicy *policy, const GPtrArray *records, bool needs_migration)
{
	g_autoptr(GHashTable) active_schemas = g_hash_table_new(nullptr, nullptr);
	bool has_same_rules = needs_migration;

	ARRAY_EACH (const TableRecord, record, records)
		if (record->is_active && record->source_schema != nullptr)
			g_hash_table_insert(active_schemas, GUINT_TO_POINTER(record->source_schema->oid), record->source_schema);
	ARRAY_EACH (const TableRecord, record, records)
	{
		const TableSchema *schema = record->source_schema;

		/* A union's bindings are those of its members. */
		if (table_record_is_union(record))
			continue;

		/* A rule for any name of a table that is no longer replicated covers its values under all of them. */
		if (schema != nullptr &&
		    (record->is_active || !g_hash_table_contains(active_schemas, GUINT_TO_POINTER(schema->oid))))
			add_source_schema(policy, record);
		add_log_columns(policy, record, active_schemas);
	}
	ARRAY_EACH (const TableRecord, record, needs_migration ? records : nullptr)
		has_same_rules &= migrate_record(policy, record);
	if (has_same_rules)
		g_clear_pointer(&policy->previous_rules, g_ptr_array_unref);
}

void
column_policy_load(ColumnPolicy *policy, const char *text, const GPtrArray *records, bool has_same_oids)
{
	g_autoptr(LockedPolicy) locked = column_policy_lock(policy);
	g_autoptr(json_object) json = json_tokener_parse(text ?: "");

	if (!policy->is_enabled)
		return;
	g_hash_table_remove_all(locked->by_oid);
	g_hash_table_remove_all(locked->by_name);
	g_clear_pointer(&locked->previous_rules, g_ptr_array_unref);
	locked->previous_rules = read_include_rules(json);
	table_histories_add_json(locked->by_name, policy->config->rules, json_get_member(json, "by_name"));
	if (!has_same_oids)
		return;
	table_histories_add_json(locked->by_oid, policy->config->rules, json_get_member(json, "by_oid"));
	add_records(locked, records, json == nullptr);
}
