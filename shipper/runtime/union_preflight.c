#include "runtime/union_preflight.h"

#include "format/pattern.h"
#include "model/union_schema.h"

static void
add_error(GPtrArray *errors, const Error *error)
{
	g_ptr_array_add(errors, g_memdup2(error, sizeof(Error)));
}

/* Returns NULL if every member has a conflict. */
static TableSchema *
build_schema(const char *name, const GPtrArray *members, GPtrArray *warnings)
{
	g_autoptr(TableRecord) record = table_record_new(UNION_SCHEMA, name);
	g_autoptr(GPtrArray) accepted = g_ptr_array_new();
	g_autofree char **conflicts = g_new(char *, members->len);
	int64_t byte_count = 0;

	union_find_conflicts(members, nullptr, conflicts);
	for (unsigned i = 0; i < members->len; i++)
	{
		TableSchema *member = members->pdata[i];
		g_autofree char *conflict = conflicts[i];
		Error error = {};

		if (conflict == nullptr)
		{
			g_ptr_array_add(accepted, member);
			byte_count += member->byte_count;
			continue;
		}
		error_set(&error, ERROR_REPAIR, "%s.%s cannot join the union %s: %s", member->schema, member->name, name,
		          conflict);
		add_error(warnings, &error);
	}
	if (accepted->len == 0)
		return nullptr;

	TableSchema *schema = union_build_schema(record, accepted);

	schema->byte_count = byte_count;
	return schema;
}

GPtrArray *
union_preflight_build_schemas(const Config *config, const GPtrArray *catalog, GPtrArray *warnings)
{
	g_autoptr(GHashTable) members_by_name =
	    g_hash_table_new_full(g_str_hash, g_str_equal, nullptr, (GDestroyNotify) g_ptr_array_unref);
	GPtrArray *schemas = g_ptr_array_new_with_free_func((GDestroyNotify) table_schema_unref);

	ARRAY_EACH (TableSchema, table, catalog)
	{
		g_auto(TableSettings) settings = {};

		config_get_table_settings(config, table->schema, table->name, &settings);
		if (!settings.is_union || table->skip_reason != nullptr)
			continue;
		if (!g_hash_table_contains(members_by_name, settings.name))
			g_hash_table_insert(members_by_name, (char *) settings.name, g_ptr_array_new());
		g_ptr_array_add(g_hash_table_lookup(members_by_name, settings.name), table);
	}
	ARRAY_EACH (const Rule, rule, config->rules)
	{
		const char *name = rule->settings.name;
		const GPtrArray *members = rule->settings.is_union ? g_hash_table_lookup(members_by_name, name) : nullptr;
		TableSchema *schema = members != nullptr ? build_schema(name, members, warnings) : nullptr;

		if (members != nullptr)
			g_hash_table_remove(members_by_name, name);
		if (schema != nullptr)
			g_ptr_array_add(schemas, schema);
	}
	if (schemas->len > 0 && config->verify_interval > 0)
		add_error(warnings, &(Error){ERROR_REPAIR, "--verify-interval does not cover unions",
		                             "Run \"wal2bq verify\" for their members."});
	return schemas;
}

/* What one rule's name is for. */
typedef struct NameUse
{
	const Rule *rule;
	const char *dataset; /* NULL if it is that of the schema */
	const char *schema;  /* NULL if the rule matches no table */
	const char *table;
	bool is_stored; /* the journal has the table with this name requested */
} NameUse;

static bool
is_name_stored(const GPtrArray *records, const NameUse *use)
{
	ARRAY_EACH (const TableRecord, record, records)
		if (string_equal(record->requested_name, use->rule->settings.name) &&
		    (use->schema != nullptr
		         ? string_equal(record->schema, use->schema) && string_equal(record->name, use->table)
		         : pattern_matches_table(use->rule->table, record->schema, record->name)))
			return true;
	return false;
}

static void
add_name_uses(GArray *uses, const Config *config, const Rule *rule, const GPtrArray *catalog)
{
	bool has_match = false;

	ARRAY_EACH (const TableSchema, table, rule->settings.is_union ? nullptr : catalog)
	{
		g_auto(TableSettings) settings = {};

		if (!pattern_matches_table(rule->table, table->schema, table->name))
			continue;
		has_match = true;
		config_get_table_settings(config, table->schema, table->name, &settings);

		/* A later rule may give it another name. */
		if (settings.name == rule->settings.name)
			g_array_append_vals(uses, &(NameUse){rule, settings.dataset ?: config->dataset, table->schema, table->name},
			                    1);
	}
	if (!has_match)
		g_array_append_vals(uses, &(NameUse){rule, rule->settings.dataset ?: config->dataset}, 1);
}

static bool
check_name_pair(const NameUse *a, const NameUse *b, Error *error)
{
	const TableSettings *x = &a->rule->settings;
	const TableSettings *y = &b->rule->settings;
	bool has_same_dataset = a->dataset != nullptr || b->dataset != nullptr
	                            ? string_equal(a->dataset, b->dataset)
	                            : a->schema != nullptr && string_equal(a->schema, b->schema);

	if (g_ascii_strcasecmp(x->name, y->name) != 0)
		return true;
	if (x->is_union && y->is_union)
	{
		if (has_same_dataset && string_equal(x->name, y->name))
			return true;
		error_set(error, ERROR_USAGE,
		          "the rules for \"%s\" and \"%s\" differ in the dataset or letter case of the union %s",
		          a->rule->table, b->rule->table, x->name);
		return error_set_hint(error, "Give both the same \"dataset\" and \"name\", or give each union its own name.");
	}
	if (!has_same_dataset || (a->is_stored && b->is_stored) ||
	    (a->schema == nullptr && string_equal(a->rule->table, b->rule->table)))
		return true;
	error_set(error, ERROR_USAGE, "the rules for \"%s\" and \"%s\" give two tables the name %s", a->rule->table,
	          b->rule->table, x->name);
	return error_set_hint(
	    error, "Give each its own \"name\" or, to put their rows in one table, add \"union\": true to both.");
}

void
union_preflight_check_names(const Config *config, const GPtrArray *records, const GPtrArray *catalog,
                            GPtrArray *problems)
{
	g_autoptr(GArray) uses = g_array_new(false, false, sizeof(NameUse));
	Error error = {};

	ARRAY_EACH (const Rule, rule, config->rules)
		if (rule->settings.name != nullptr)
			add_name_uses(uses, config, rule, catalog);
	for (unsigned i = 0; i < uses->len; i++)
	{
		NameUse *use = &g_array_index(uses, NameUse, i);
		bool is_valid = true;

		use->is_stored = !use->rule->settings.is_union && is_name_stored(records, use);
		for (unsigned k = 0; is_valid && k < i; k++)
			is_valid = check_name_pair(&g_array_index(uses, NameUse, k), use, &error);
		if (!is_valid)
			add_error(problems, &error);
	}
}

void
union_preflight_check_source_name(const Config *config, const GPtrArray *records, GPtrArray *problems)
{
	ARRAY_EACH (const TableRecord, record, records)
	{
		g_auto(TableSettings) settings = {};
		Error error = {};

		if (!table_record_is_union(record) || g_strcmp0(record->union_source, config->source_name) == 0)
			continue;
		config_get_table_settings(config, record->schema, record->name, &settings);
		if (!settings.is_union)
			continue;
		error_set(&error, ERROR_USAGE, "the union %s was filled with %s%s, which cannot change", record->name,
		          record->union_source != nullptr ? "--source-name " : "no --source-name", record->union_source ?: "");
		error_set_hint(&error, "Restore that setting, or give the union a new \"name\".");
		add_error(problems, &error);
	}
}
