#include "model/naming.h"

#include "format/names.h"
#include "model/record_history.h"

/* registry is a set of keys from make_registry_key. A base name's key has no dataset, and a replica's has one. */
typedef struct NameScope
{
	NameRegistry *registry;
	const char *dataset;
} NameScope;

static char *
make_unique_name(const char *name, bool (*is_taken)(const char *, void *), void *context)
{
	Buffer unique = {};

	buffer_add_text(&unique, name);
	name_unique(&unique, is_taken, context);
	return buffer_text(&unique);
}

static bool
is_log_name_taken(const char *name, void *record)
{
	ARRAY_EACH (const LogColumn, log_column, ((const TableRecord *) record)->log_columns)
		if (name_columns_collide(log_column->name, name))
			return true;
	return false;
}

static bool
is_target_name_taken(const char *name, void *schema)
{
	ARRAY_EACH (const Column, column, ((const TableSchema *) schema)->columns)
		if (column->target_name != nullptr && name_columns_collide(column->target_name, name))
			return true;
	return false;
}

/* Returns NULL if no column of the table is bound to log_column. */
static const ColumnId *
find_binding(const LogColumn *log_column, Oid table)
{
	for (unsigned i = 0; i < log_column->bindings->len; i++)
		if (g_array_index(log_column->bindings, ColumnId, i).table == table)
			return &g_array_index(log_column->bindings, ColumnId, i);
	return nullptr;
}

void
table_record_retain_bindings(TableRecord *record, const OidSet *tables)
{
	ARRAY_EACH (LogColumn, log_column, record->log_columns)
		for (unsigned i = log_column->bindings->len; i-- > 0;)
			if (!oid_set_contains(tables, g_array_index(log_column->bindings, ColumnId, i).table))
				g_array_remove_index(log_column->bindings, i);
}

LogColumn *
table_record_create_log_column(TableRecord *record, const Column *column)
{
	char *name = make_unique_name(column->field, is_log_name_taken, record);
	LogColumn *added = table_record_add_log_column(record);

	*added =
	    (LogColumn){name, g_strdup(column->name), column->kind, column->is_array, column->is_hashed, added->bindings};
	return added;
}

/*
 * Returns the index of the column's log column. A table that replaces another reuses the compatible log columns, or
 * every swap would widen the log.
 */
static int
bind_log_column(TableRecord *record, Oid table, const Column *column)
{
	ColumnId id = {table, column->attnum};
	int index = -1;

	for (int i = 0; i < (int) record->log_columns->len; i++)
	{
		const LogColumn *log_column = record->log_columns->pdata[i];

		if (log_column->is_restricted || log_column->kind != column->kind || log_column->is_array != column->is_array ||
		    log_column->is_hashed != column->is_hashed)
			continue;

		const ColumnId *binding = find_binding(log_column, table);

		if (binding != nullptr && binding->attnum == column->attnum)
			return i;
		if (index < 0 && binding == nullptr && string_equal(log_column->source_name, column->name))
			index = i;
	}
	if (index < 0)
	{
		table_record_create_log_column(record, column);
		index = (int) record->log_columns->len - 1;
	}
	g_array_append_val(((LogColumn *) record->log_columns->pdata[index])->bindings, id);
	return index;
}

/* An adopted or a former replica keeps a column under a name that no schema has any more. */
static void
add_target_name(LogColumn *log_column, const char *name)
{
	if (string_equal(log_column->name, name) || array_contains_string(log_column->target_names, name))
		return;
	log_column->target_names = log_column->target_names ?: g_ptr_array_new_with_free_func(g_free);
	g_ptr_array_add(log_column->target_names, g_strdup(name));
}

/* Target names are assigned in three passes, by priority: fixed names, the previous schema's names, new names. */
void
table_record_bind_schema(TableRecord *record, TableSchema *schema, const TableSchema *previous)
{
	bool is_same_table = previous != nullptr && previous->oid == schema->oid;

	ARRAY_EACH (Column, column, schema->columns)
	{
		const Column *old_column = is_same_table ? table_schema_find_attnum(previous, column->attnum) : nullptr;

		/* BigQuery can rename neither a partitioning column nor a column of a declared primary key. */
		bool has_fixed_name =
		    old_column != nullptr && (string_equal(old_column->target_name, record->partition_column) ||
		                              (old_column->is_key && record->mode == MODE_UPSERT));

		column->log_index = bind_log_column(record, schema->oid, column);

		LogColumn *log_column = table_record_get_log_column(record, column);

		log_column->is_in_key |= column->is_key || schema->key->len == 0;
		string_assign(&column->log_name, log_column->name);
		string_assign(&column->target_name, has_fixed_name ? old_column->target_name : nullptr);
	}
	ARRAY_EACH (Column, column, schema->columns)
	{
		const Column *old_column = previous != nullptr ? table_schema_find_name(previous, column->name) : nullptr;

		if (column->target_name == nullptr && old_column != nullptr &&
		    table_schema_find_target(schema, old_column->target_name) == nullptr)
			column->target_name = g_strdup(old_column->target_name);
	}
	ARRAY_EACH (Column, column, schema->columns)
	{
		if (column->target_name == nullptr)
			column->target_name = make_unique_name(column->field, is_target_name_taken, schema);
		add_target_name(table_record_get_log_column(record, column), column->target_name);
	}
}

char *
table_name_to_key(const char *schema, const char *name)
{
	return g_strdup_printf("%zu:%s%s", strlen(schema), schema, name);
}

char *
table_get_object_name(const char *base_name, const char *suffix)
{
	return g_strconcat(base_name, "__", suffix, nullptr);
}

/* A dataset can be case-insensitive, so names that differ only in case always collide. dataset may be NULL. */
static char *
make_registry_key(const char *dataset, const char *name)
{
	g_autofree char *lower_case_name = g_ascii_strdown(name, -1);

	return table_name_to_key(dataset ?: "", lower_case_name);
}

static bool
is_registered(const char *name, void *context)
{
	const NameScope *scope = context;
	g_autofree char *key = make_registry_key(scope->dataset, name);

	return g_hash_table_contains(scope->registry, key);
}

static void
register_names(NameRegistry *registry, const TableRecord *record)
{
	if (record->base_name != nullptr)
		g_hash_table_add(registry, make_registry_key(nullptr, record->base_name));
	if (record->replica != nullptr)
		g_hash_table_add(registry, make_registry_key(record->dataset, record->replica));
}

NameRegistry *
name_registry_new(const GPtrArray *records)
{
	NameRegistry *registry = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);

	ARRAY_EACH (const TableRecord, record, records)
		register_names(registry, record);
	return registry;
}

void
name_registry_free(NameRegistry *registry)
{
	g_clear_pointer(&registry, g_hash_table_unref);
}

/* prefix may be NULL or empty. A dataset's prefix that ends in an underscore gets no second one. */
static char *
make_legal_name(void (*add_name)(Buffer *, const char *), const char *prefix, const char *name)
{
	bool needs_separator =
	    prefix != nullptr && prefix[0] != '\0' && !(add_name == name_for_dataset && g_str_has_suffix(prefix, "_"));
	g_autofree char *joined = g_strconcat(prefix ?: "", needs_separator ? "_" : "", name, nullptr);
	Buffer legal = {};

	add_name(&legal, joined);
	return buffer_text(&legal);
}

static char *
make_dataset_name(const TableRecord *record, const Config *config, const TableSettings *settings)
{
	if (settings->dataset != nullptr || config->dataset != nullptr)
		return g_strdup(settings->dataset ?: config->dataset);

	g_autofree char *name = make_legal_name(name_for_dataset, config->dataset_prefix, record->schema);

	/* A grant on a replica's dataset must not expose the log. */
	return g_strconcat(name, g_ascii_strcasecmp(name, config->changes_dataset) == 0 ? "_2" : "", nullptr);
}

bool
name_registry_assign(NameRegistry *registry, TableRecord *record, const Config *config, const TableSettings *settings)
{
	bool is_union = table_record_is_union(record);

	/* A member's own names are used only once it has left its union. A union that no rule defines keeps its names. */
	TableSettings own_settings = {.dataset = is_union ? record->dataset : nullptr,
	                              .name = is_union ? record->name : nullptr};

	if (settings->is_union != is_union)
		settings = &own_settings;

	g_autofree char *dataset = make_dataset_name(record, config, settings);
	const char *prefix = config->dataset != nullptr ? record->schema : nullptr;
	g_autofree char *requested_name = g_strdup(settings->name) ?: make_legal_name(name_for_table, prefix, record->name);
	bool is_new = !string_equal(dataset, record->dataset) || !string_equal(requested_name, record->requested_name);

	if (record->base_name == nullptr)
	{
		g_autofree char *base_name =
		    make_legal_name(name_for_table, is_union ? config->source_name : record->schema, record->name);

		record->base_name = make_unique_name(base_name, is_registered, &(NameScope){registry});
	}
	if (record->replica != nullptr && (is_new || settings->mode != record->mode))
		record_retire_replica(record);
	if (is_new)
	{
		g_autofree char *old_key =
		    record->replica != nullptr ? make_registry_key(record->dataset, record->replica) : nullptr;

		if (old_key != nullptr)
			g_hash_table_remove(registry, old_key);
		g_free(record->replica);
		string_assign(&record->dataset, dataset);
		string_assign(&record->requested_name, requested_name);
		record->replica = make_unique_name(requested_name, is_registered, &(NameScope){registry, dataset});
	}
	register_names(registry, record);
	return is_new;
}
