#include "destination/views.h"

#include "destination/compaction.h"
#include "destination/sql.h"
#include "format/names.h"
#include "model/freshness.h"
#include "model/required_objects.h"

static const char read_limit_sql[] = {
#embed "bigquery/read_limit.sql" suffix(, )
    0};
static const char tables_sql[] = {
#embed "bigquery/tables.sql" suffix(, )
    0};
static const char datastream_merge_sql[] = {
#embed "bigquery/datastream_merge.sql" suffix(, )
    0};
static const char datastream_append_sql[] = {
#embed "bigquery/datastream_append.sql" suffix(, )
    0};
static const char fivetran_sql[] = {
#embed "bigquery/fivetran.sql" suffix(, )
    0};

/* Its pg_type.oid, which is the same in every PostgreSQL release. */
constexpr Oid MONEY_TYPE_OID = 790;

static char *
format_read_limit(const TableContext *context)
{
	Watermark base_copy = context->base_watermark;
	g_autofree char *above_base_copy = sql_format("%W", (Watermark){base_copy.epoch, base_copy.lsn + 1});
	g_autofree char *base_name = sql_format("%Q", context->base_name);
	Buffer sql = {};

	sql_add_template(&sql, read_limit_sql, "above_base_copy", above_base_copy, "journal", context->dataset->journal.sql,
	                 "base_name", base_name, nullptr);
	return buffer_text(&sql);
}

/* context is NULL for a view that belongs to no table, and is the same whichever shipper writes it. */
static bool
create_or_replace_view(ChangesDataset *dataset, TableContext *context, TableId view, const char *sql,
                       const char *description, Error *error)
{
	g_autoptr(json_object) resource = json_object_new_object();
	g_autoptr(json_object) actual = nullptr;
	json_object *definition = json_put(resource, "view", json_object_new_object());

	json_put_string(resource, "description", description);
	json_put_string(definition, "query", sql);
	json_put_boolean(definition, "useLegacySql", false);
	if (!changes_dataset_ensure_table(dataset, view, resource, &actual, error))
		return false;
	if (json_get_member(actual, "view") == nullptr)
	{
		error_set(error, ERROR_REPAIR, "could not create the view %s.%s: a table has that name", view.dataset,
		          view.name);
		return error_set_hint(error, "Rename that table, or choose another dataset.");
	}
	return string_equal(json_get_string(json_get_member(actual, "view"), "query"), sql) ||
	       ((context == nullptr || table_context_check_generation(context, "replace a view of", error)) &&
	        changes_dataset_patch_table(dataset, view, resource, error));
}

static bool
put_view(TableContext *context, TableId view, Buffer *sql, const char *contents, Error *error)
{
	g_autofree char *description =
	    g_strdup_printf("%s of the PostgreSQL table %s, kept by wal2bq.", contents, context->source_name);

	return create_or_replace_view(context->dataset, context, view, buffer_text(sql), description, error);
}

bool
views_put_live(TableContext *context, Watermark merged, Error *error)
{
	g_autofree char *low = sql_format("(SELECT MAX(merged) FROM %s)", context->watermark_sql);
	g_autofree char *high = format_read_limit(context);
	Compaction compaction = {watermark_is_none(merged) ? COMPACTION_LOG : COMPACTION_REPLICA,
	                         high,
	                         .is_high_subquery = true,
	                         .low = watermark_to_position(merged),
	                         .low_subquery = low,
	                         .includes_deleted_rows = true};
	g_auto(Buffer) sql = {};

	compaction_add_query(&sql, context, &compaction, false);
	return put_view(context, table_context_get_object_id(context, "live"), &sql, "The current rows", error);
}

bool
views_put_history(TableContext *context, Error *error)
{
	g_autofree char *high = format_read_limit(context);
	g_auto(Buffer) sql = {};

	compaction_add_history_query(&sql, context, high);
	return put_view(context, table_context_get_object_id(context, "history"), &sql, "Every version of every row",
	                error);
}

/* A view with the schema that another product gives a table. */
typedef struct CompatibilityView
{
	const char *views; /* the setting that names its dataset; NULL if there is to be none */
	const char *contents;
	const char *template;
	const char *base_suffix;             /* of the view that it reads, except in upsert mode */
	const char *keyless_fields;          /* what the template adds for a table with no key */
	const char *const *metadata_columns; /* NULL ends the list. A source column with such a name gets a prefix */
	bool has_datastream_types;
} CompatibilityView;

static void
add_compatible_column(Buffer *out, const CompatibilityView *view, const Column *column)
{
	const char *name = column->target_name;
	g_autofree char *alias = g_strdup(name);

	if (column->is_array)
		sql_add(out, "IF(JSON_VALUE(t._exact[%Q]) = 'NULL', NULL, TO_JSON(t.%N))", column->name, name);
	else if (view->has_datastream_types && column->type == MONEY_TYPE_OID &&
	         (column->kind == KIND_NUMERIC || column->kind == KIND_BIGNUMERIC))
		sql_add(out, "CAST(t.%N AS FLOAT64)", name);
	else
		sql_add(out, view->has_datastream_types && column->kind == KIND_DATETIME ? "TIMESTAMP(t.%N)" : "t.%N", name);
	for (const char *const *reserved = view->metadata_columns; *reserved != nullptr; reserved++)
		if (name_columns_collide(name, *reserved))
		{
			g_free(alias);
			alias = g_strconcat(**reserved == '_' ? "src" : "src_", *reserved, nullptr);
		}
	sql_add(out, " AS %N,\n  ", alias);
}

static bool
put_compatibility_view(TableContext *context, const CompatibilityView *view, Error *error)
{
	const TableSchema *schema = context->schema;

	if (view->views == nullptr)
		return true;

	TableId base_view = table_context_get_object_id(context, view->base_suffix);
	g_autofree char *base_view_sql = changes_dataset_quote_table(context->dataset, base_view);
	g_auto(Buffer) view_dataset = {};
	g_auto(Buffer) view_name = {};
	g_auto(Buffer) columns = {};
	g_auto(Buffer) sql = {};

	compatibility_view_get_name(context->dataset->config, view->views, schema, &view_dataset, &view_name);
	ARRAY_EACH (const Column, column, schema->columns)
		add_compatible_column(&columns, view, column);
	sql_add_template(&sql, view->template, "columns", buffer_text(&columns), "base",
	                 context->settings->mode == MODE_UPSERT ? context->replica_sql : base_view_sql, "log",
	                 context->log_sql, "keyless_fields", schema->key->len > 0 ? "" : view->keyless_fields, "is_deleted",
	                 context->has_soft_deletes ? "t." IS_DELETED_COLUMN : "FALSE", "filter",
	                 context->has_soft_deletes ? " WHERE NOT t." IS_DELETED_COLUMN : "", nullptr);
	return put_view(context, (TableId){buffer_text(&view_dataset), buffer_text(&view_name)}, &sql, view->contents,
	                error);
}

bool
views_put_compatibility(TableContext *context, Error *error)
{
	const Config *config = context->dataset->config;
	bool is_append = context->settings->mode == MODE_APPEND;
	CompatibilityView datastream = {config->datastream_views,
	                                "In Datastream's shape, the rows",
	                                is_append ? datastream_append_sql : datastream_merge_sql,
	                                is_append ? "history" : "live",
	                                ", FALSE AS is_deleted",
	                                (const char *const[]){"datastream_metadata", nullptr},
	                                .has_datastream_types = true};
	CompatibilityView fivetran = {
	    config->fivetran_views,
	    "In Fivetran's shape, the rows",
	    fivetran_sql,
	    "live",
	    ", t._key AS _fivetran_id",
	    (const char *const[]){"_fivetran_deleted", "_fivetran_synced", "_fivetran_id", nullptr}};

	return put_compatibility_view(context, &datastream, error) && put_compatibility_view(context, &fivetran, error);
}

/* Returns NULL on error. */
static char *
build_tables_query(ChangesDataset *dataset, Error *error)
{
	g_autoptr(GPtrArray) names = bigquery_list_tables(dataset->bq, dataset->config->changes_dataset, error);
	g_autofree char *grace = sql_format("%d", OVERDUE_GRACE);
	Buffer sql = {};

	if (names == nullptr)
		return nullptr;

	/* A listing may omit a table that was just created. */
	if (!array_contains_string(names, dataset->journal.name))
		g_ptr_array_add(names, g_strdup(dataset->journal.name));
	ARRAY_EACH (const char, name, names)
	{
		if (!g_str_has_prefix(name, JOURNAL_PREFIX))
			continue;

		g_autofree char *journal = changes_dataset_quote_table(dataset, changes_dataset_get_table_id(dataset, name));
		g_autofree char *slot = sql_format("%Q", name + strlen(JOURNAL_PREFIX));

		buffer_add_text(&sql, sql.len > 0 ? "UNION ALL\n" : "");
		sql_add_template(&sql, tables_sql, "journal", journal, "slot", slot, "grace_seconds", grace, nullptr);
	}
	return buffer_text(&sql);
}

bool
views_put_tables(ChangesDataset *dataset, Error *error)
{
	const char *description = "Each table that wal2bq replicates: its names, its state and how fresh it is.";
	TableId view = changes_dataset_get_table_id(dataset, TABLES_VIEW_NAME);
	g_autofree char *written_sql = nullptr;

	/* Two shippers that start together may each miss the other's journal, so list the tables again after writing. */
	for (int attempt = 0; attempt < 3; attempt++)
	{
		g_autofree char *sql = build_tables_query(dataset, error);

		if (sql == nullptr)
			return false;
		if (string_equal(sql, written_sql))
			break;
		if (!create_or_replace_view(dataset, nullptr, view, sql, description, error))
			return false;
		string_assign(&written_sql, sql);
	}
	return true;
}
