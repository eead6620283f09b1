#include "destination/table_context.h"

#include "common/digest.h"
#include "destination/journal.h"
#include "destination/sql.h"
#include "model/naming.h"
#include "model/union_schema.h"

/* The owner of a union's replica that several sources feed. */
#define SHARED_OWNER "shared"

/* Moves a string, which may be NULL, into the chunk. */
static char *
intern_string(GStringChunk *strings, char *string)
{
	g_autofree char *original = string;

	return original != nullptr ? g_string_chunk_insert_const(strings, original) : nullptr;
}

TableId
table_context_get_object_id(TableContext *context, const char *suffix)
{
	char *name = intern_string(context->strings, table_get_object_name(context->base_name, suffix));

	return changes_dataset_get_table_id(context->dataset, name);
}

TableContext *
table_context_new(ChangesDataset *dataset, const TableRecord *record, const TableSchema *schema,
                  const TableSettings *settings)
{
	TableContext *context = g_new(TableContext, 1);
	GStringChunk *strings = g_string_chunk_new(512);
	g_auto(Buffer) identity = {};

	/* The owner tag is stored on tables. A change to its input would make every table seem to have another owner. */
	buffer_printf(&identity, "%s.%s.%s", dataset->config->changes_dataset, dataset->config->slot, record->base_name);
	*context = (TableContext){
	    .dataset = dataset,
	    .settings = settings,
	    .strings = strings,
	    .all_partitions_sql = "TRUE",
	    .schema = table_schema_ref(schema),
	    .column_count = schema != nullptr ? (int) schema->columns->len : 0,
	    .has_trimmed_toast = record->is_trimmed && record->has_unchanged_toast,
	    .has_soft_deletes = record->has_soft_deletes && schema != nullptr && schema->key->len > 0,
	    .base_copy = record->base_copy,
	    .log_bounds = record->log_bounds,
	    .base_watermark = table_record_get_base_watermark(record),
	    .saved_staleness = intern_string(strings, g_strdup(record->saved_staleness)),
	    .segment_cursor = record->segment_cursor,
	    .base_name = intern_string(strings, g_strdup(record->base_name)),
	    .source_name = intern_string(strings, g_strdup_printf("%s.%s", record->schema, record->name)),
	    .owner_tag = intern_string(strings, digest_compute(&identity)),
	    .replica_dataset = intern_string(strings, g_strdup(table_record_get_target_dataset(record))),
	    .replica_name = intern_string(strings, g_strdup(table_record_get_target_name(record))),
	};
	if (table_record_is_union(record) && record->union_source != nullptr)
	{
		context->shard_label = intern_string(strings, g_strconcat("wal2bq_source_", record->union_source, nullptr));
		context->all_partitions_sql = context->own_rows_sql =
		    intern_string(strings, sql_format("STARTS_WITH(t.%N, '%s.')", SOURCE_COLUMN, record->union_source));
	}
	context->replica_id = (TableId){context->replica_dataset, context->replica_name};
	context->columns = g_new(ContextColumn, context->column_count);
	for (int i = 0; i < context->column_count; i++)
	{
		const Column *column = schema->columns->pdata[i];
		const LogColumn *log_column = table_record_get_log_column(record, column);
		RetypedColumn retyped =
		    context->has_soft_deletes ? retyped_column_describe(record, schema, column, strings) : (RetypedColumn){};

		context->columns[i] =
		    (ContextColumn){column, log_column->has_unchanged_toast || retyped.has_unchanged_toast,
		                    log_column->has_inexact_values || retyped.value_sql != nullptr, column->kind, retyped};
		context->has_unchanged_toast |= context->columns[i].has_unchanged_toast;
	}
	context->has_toast_key_changes = record->has_toast_key_changes && context->has_unchanged_toast;
	context->log_sql =
	    intern_string(strings, changes_dataset_quote_table(dataset, table_context_get_object_id(context, "log")));
	context->watermark_sql =
	    intern_string(strings, changes_dataset_quote_table(dataset, table_context_get_object_id(context, "mark")));
	context->replica_sql = intern_string(strings, changes_dataset_quote_table(dataset, context->replica_id));
	return context;
}

void
table_context_select_member(TableContext *context, const TableRecord *member)
{
	context->all_partitions_sql = context->own_rows_sql =
	    intern_string(context->strings, sql_format("t.%N = %Q", SOURCE_COLUMN, member->union_source));
	context->own_key_prefix = intern_string(context->strings, union_format_key(member->union_source, ""));
}

const char *
table_context_get_replica_owner(const TableContext *context)
{
	return context->shard_label != nullptr ? SHARED_OWNER : context->owner_tag;
}

bool
table_context_is_owner(const TableContext *context, const char *owner)
{
	return string_equal(owner, context->owner_tag) || string_equal(owner, table_context_get_replica_owner(context));
}

void
table_context_free(TableContext *context)
{
	if (context == nullptr)
		return;
	table_schema_unref(context->schema);
	json_object_put(context->resource);
	g_free(context->columns);
	g_string_chunk_free(context->strings);
	g_free(context);
}

char *
table_context_format_log_range(const TableContext *context, Position start)
{
	int64_t first_partition = log_bounds_get_first_partition(&context->log_bounds, start);

	if (first_partition == 0)
		return sql_format("l._pos >= %Q", start.digits);

	/* A row that has just been streamed has no partition yet. */
	return sql_format("l._pos >= %Q AND (l._PARTITIONTIME >= TIMESTAMP_MICROS(%L) OR l._PARTITIONTIME IS NULL)",
	                  start.digits, first_partition);
}

TableContext
table_context_omit_columns(const TableContext *context)
{
	return (TableContext){.settings = context->settings,
	                      .schema = context->schema,
	                      .has_soft_deletes = context->has_soft_deletes,
	                      .base_copy = context->base_copy,
	                      .base_watermark = context->base_watermark,
	                      .log_bounds = context->log_bounds,
	                      .log_sql = context->log_sql};
}

bool
table_context_execute(TableContext *context, Query *query, Error *error)
{
	bool has_succeeded = bigquery_query(context->dataset->bq, query, error);

	context->bytes_billed += query->bytes_billed;
	return has_succeeded;
}

bool
table_context_run_query(TableContext *context, const char *purpose, const char *sql, json_object **rows, Error *error)
{
	return changes_dataset_run_query(context->dataset, purpose, sql, rows, &context->bytes_billed, error);
}

bool
table_context_check_generation(TableContext *context, const char *action, Error *error)
{
	bool superseded = false;

	if (context->journal_version != 0 &&
	    !journal_is_superseded(context->dataset, context->journal_version, &superseded, &context->bytes_billed, error))
		return false;
	return !superseded ||
	       error_set(error, ERROR_BUSY, "could not %s %s.%s: another shipper has taken over replication slot \"%s\"",
	                 action, context->replica_dataset, context->replica_name, context->dataset->config->slot);
}
