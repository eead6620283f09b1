#include "model/settings_digest.h"

#include "common/digest.h"

/* null_count stands for the length of a NULL array: -1 where NULL differs from empty, otherwise 0. */
static void
add_names(Buffer *input, const char *prefix, const GPtrArray *names, int null_count)
{
	buffer_printf(input, "%s%d", prefix, names != nullptr ? (int) names->len : null_count);
	ARRAY_EACH (const char, name, names)
		buffer_add(input, name, strlen(name) + 1);
}

char *
settings_digest_selection(const Config *config, const TableSettings *settings)
{
	bool has_hashed_columns = settings->hash_columns != nullptr && settings->hash_columns->len > 0;
	g_auto(Buffer) input = {};

	add_names(&input, "include", settings->include_columns, -1);
	add_names(&input, "exclude", settings->exclude_columns, 0);
	add_names(&input, "hash", settings->hash_columns, 0);
	ARRAY_EACH (const Label, override, settings->types)
		buffer_printf(&input, "type%zu:%s%s", strlen(override->key), override->key, override->value);
	buffer_printf(&input, "%d %s\n%s", settings->mode == MODE_UPSERT, config->publication ?: "",
	              has_hashed_columns ? config->hash_key ?: "" : "");
	if (settings->is_union)
		buffer_printf(&input, "\nunion %s %s", settings->name, config->source_name ?: "");
	if (settings->where != nullptr)
		buffer_printf(&input, "\nwhere %s", settings->where);
	return digest_compute(&input);
}

char *
settings_digest_layout(const Config *config, const TableSettings *settings)
{
	const Partitioning *partitioning = &settings->partitioning;
	g_auto(Buffer) input = {};

	buffer_printf(&input, "%d %s %s %d %d %d %s", partitioning->by, partitioning->column ?: "",
	              partitioning->unit ?: "", partitioning->expiry_days, partitioning->require_filter,
	              settings->mode == MODE_UPSERT ? settings->freshness : 0, config->datastream_views ?: "");
	add_names(&input, "cluster", settings->cluster, -1);
	ARRAY_EACH (const Label, label, settings->labels)
		buffer_printf(&input, " %s=%s", label->key, label->value);
	if (settings->deletes == DELETES_SOFT)
		buffer_add_text(&input, "\nsoft deletes");
	if (config->fivetran_views != nullptr)
		buffer_printf(&input, "\nfivetran %s", config->fivetran_views);
	return digest_compute(&input);
}

char *
settings_digest_table_patterns(const Config *config)
{
	g_auto(Buffer) input = {};

	add_names(&input, "include", config->tables, 0);
	add_names(&input, "exclude", config->exclude_tables, 0);
	return digest_compute(&input);
}

bool
settings_match_selection(const Config *config, const TableSettings *settings, const TableRecord *record)
{
	g_autofree char *digest = settings_digest_selection(config, settings);

	return string_equal(record->selection_digest, digest);
}
