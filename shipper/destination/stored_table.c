#include "destination/stored_table.h"

#include "bigquery/read_access.h"
#include "destination/replica.h"
#include "destination/replica_partitions.h"
#include "destination/sql.h"
#include "destination/upsert.h"
#include "model/naming.h"
#include "model/record_history.h"

/* The record's own settings may be those of another mode by now. */
static const TableSettings upsert_settings = {.mode = MODE_UPSERT};

static void
free_stored_table(StoredTable *table)
{
	table->task_context->bytes_billed += table->context->bytes_billed;
	table_context_free(table->context);
	table_record_free(table->record);
	g_clear_pointer(&table->replica, replica_info_free);
	g_free(table->label);
	g_free(table);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(StoredTable, free_stored_table)

/* replica is NULL for the log. */
static bool
add_table(GPtrArray *tables, TableContext *task_context, const TableRecord *record, TableId id,
          const ReplicaInfo *replica, Error *error)
{
	g_autoptr(StoredTable) table = g_new0(StoredTable, 1);

	table->task_context = task_context;
	table->replica = replica != nullptr ? replica_info_copy(replica) : nullptr;
	table->label = g_strdup_printf("%s.%s", id.dataset, id.name);
	table->record = table_record_copy(record);
	table->record->mode = MODE_UPSERT;
	g_clear_pointer(&table->record->compacted_dataset, g_free);
	g_clear_pointer(&table->record->compacted_name, g_free);
	string_assign(&table->record->dataset, id.dataset);
	string_assign(&table->record->replica, id.name);
	table->context = table_context_new(task_context->dataset, table->record,
	                                   replica != nullptr ? replica->schema : nullptr, &upsert_settings);

	/* No other shard writes to the log, whose 'refused' and 'truncate' rows have no SOURCE_COLUMN. */
	if (replica == nullptr)
	{
		table->context->own_rows_sql = nullptr;
		table->context->all_partitions_sql = "TRUE";
	}
	if (!replica_read_resource(table->context, error))
		return error->kind == ERROR_NOT_FOUND;

	json_object *resource = table->context->resource;
	const char *label_owner = resource_get_label_owner(resource);
	bool has_primary_key = json_get_member(json_get_member(resource, "tableConstraints"), "primaryKey") != nullptr;

	/* wal2bq declares a primary key only in upsert mode, but an adopted table may have one in any mode. */
	table->is_cdc = replica != nullptr && has_primary_key && (label_owner != nullptr || replica->is_upsert);
	if (!table_context_is_owner(table->context, label_owner ?: resource_get_column_owner(resource)))
		return true;

	/* A search of masked or filtered rows would find nothing to remove. */
	if (!read_access_check(task_context->dataset->bq, id, resource, error))
		return false;
	g_ptr_array_add(tables, g_steal_pointer(&table));
	return true;
}

static bool
is_listed(const GPtrArray *replicas, const char *dataset, const char *name)
{
	ARRAY_EACH (const ReplicaInfo, replica, replicas)
		if (string_equal(replica->dataset, dataset) && string_equal(replica->name, name))
			return true;
	return false;
}

/* A record may be older than its list of former replicas. The journal's older rows name them until it is trimmed. */
static bool
add_journal_replicas(TableContext *task_context, const TableRecord *record, GPtrArray *replicas, Error *error)
{
	g_autofree char *sql = sql_format("SELECT DISTINCT replica FROM %s WHERE stem = %Q AND replica IS NOT NULL",
	                                  task_context->dataset->journal.sql, record->base_name);
	g_autoptr(json_object) rows = nullptr;

	if (!table_context_run_query(task_context, "journal", sql, &rows, error))
		return false;
	JSON_ARRAY_EACH (row, rows)
	{
		g_auto(GStrv) parts = g_strsplit(json_get_string(row, "replica"), ".", 2);

		if (g_strv_length(parts) == 2 && !is_listed(replicas, parts[0], parts[1]))
			g_ptr_array_add(replicas, replica_info_copy(&(ReplicaInfo){parts[0], parts[1]}));
	}
	return true;
}

GPtrArray *
stored_table_list(TableContext *task_context, const TableRecord *record, Error *error)
{
	ChangesDataset *dataset = task_context->dataset;
	g_autoptr(GPtrArray) tables = g_ptr_array_new_with_free_func((GDestroyNotify) free_stored_table);
	g_autoptr(GPtrArray) replicas = record_list_replicas(record);
	g_autofree char *log_name = table_get_object_name(record->base_name, "log");
	const char *const loaded_tables[] = {log_name, dataset->dead_letters.name, dataset->journal.name, nullptr};

	if (!bigquery_wait_for_loads(dataset->bq, loaded_tables, error) ||
	    !add_journal_replicas(task_context, record, replicas, error))
		return nullptr;
	ARRAY_EACH (const ReplicaInfo, replica, replicas)
		if (!add_table(tables, task_context, record, (TableId){replica->dataset, replica->name}, replica, error))
			return nullptr;
	if (!add_table(tables, task_context, record, changes_dataset_get_table_id(dataset, log_name), nullptr, error))
		return nullptr;
	return g_steal_pointer(&tables);
}

/* Adds the dataset's tables that have the context's owner label to replicas, unless they are listed. */
static bool
add_labelled_tables(const TableContext *context, const char *dataset, GPtrArray *replicas, Error *error)
{
	g_autoptr(json_object) resources = bigquery_list_table_resources(context->dataset->bq, dataset, error);
	g_autofree char *log_name = table_get_object_name(context->base_name, "log");

	JSON_ARRAY_EACH (resource, resources)
	{
		const char *name = json_get_string(json_get_member(resource, "tableReference"), "tableId");

		if (string_equal(json_get_string(resource, "type"), "TABLE") && !string_equal(name, log_name) &&
		    string_equal(resource_get_label_owner(resource), context->owner_tag) && !is_listed(replicas, dataset, name))
			g_ptr_array_add(replicas, replica_info_copy(&(ReplicaInfo){(char *) dataset, (char *) name}));
	}
	return resources != nullptr || error->kind == ERROR_NOT_FOUND;
}

GPtrArray *
stored_table_list_unrecorded(TableContext *task_context, const TableRecord *record, Error *error)
{
	g_autoptr(TableContext) context = table_context_new(task_context->dataset, record, nullptr, nullptr);
	g_autoptr(GPtrArray) tables = g_ptr_array_new_with_free_func((GDestroyNotify) free_stored_table);
	g_autoptr(GPtrArray) replicas = record_list_replicas(record);
	const char *default_dataset = context->dataset->config->dataset ?: record->dataset;

	if (!add_journal_replicas(task_context, record, replicas, error))
		return nullptr;

	unsigned recorded_count = replicas->len;

	if (!add_labelled_tables(context, record->dataset, replicas, error) ||
	    (!string_equal(default_dataset, record->dataset) &&
	     !add_labelled_tables(context, default_dataset, replicas, error)))
		return nullptr;
	g_ptr_array_remove_range(replicas, 0, recorded_count);
	ARRAY_EACH (const ReplicaInfo, replica, replicas)
		if (!add_table(tables, task_context, record, (TableId){replica->dataset, replica->name}, replica, error))
			return nullptr;
	return g_steal_pointer(&tables);
}

bool
stored_table_count(StoredTable *table, const char *counted, const char *condition, int64_t *count, Error *error)
{
	TableContext *context = table->context;
	g_autofree char *sql =
	    sql_format("SELECT COUNT(%s) AS row_count FROM %s AS t WHERE t._key IS NOT NULL AND (%s) AND %s", counted,
	               context->replica_sql, condition, context->all_partitions_sql);
	g_autoptr(json_object) rows = nullptr;
	bool ok = table->is_cdc ? upsert_query_current_rows(context, sql, &rows, error)
	                        : table_context_run_query(context, "removal", sql, &rows, error);

	*count = json_get_integer(json_get_item(rows, 0), "row_count");
	return ok;
}

bool
stored_table_delete(StoredTable *table, const char *condition, Watermark above_rows, Error *error)
{
	TableContext *context = table->context;
	g_autofree char *filter = sql_format("t._key IS NOT NULL AND (%s) AND %s", condition, context->all_partitions_sql);
	g_autofree char *sql = sql_format("DELETE FROM %s AS t WHERE %s", context->replica_sql, filter);
	UpsertDeletion deletion = {filter, position_pad(watermark_to_position(above_rows)), above_rows.epoch,
	                           .is_stale = true};

	if (!table->is_cdc)
		return replica_partitions_run_statement(context, "removal", sql, error);
	if (context->schema != nullptr)
		return replica_inspect(context, error) && upsert_delete_rows(context, table->record, &deletion, error);
	error_set(error, ERROR_REPAIR,
	          "could not delete rows of %s from its former replica %s: BigQuery allows no DML on a CDC table, and the "
	          "journal lacks the schema of this one",
	          context->source_name, table->label);
	return error_set_hint(error, "Delete that table.");
}

void
stored_table_add_value_test(Buffer *sql, json_object *field)
{
	bool is_array = string_equal(json_get_string(field, "mode"), "REPEATED");

	sql_add(sql, is_array ? "ARRAY_LENGTH(t.%N) > 0" : "t.%N IS NOT NULL", json_get_string(field, "name"));
}

char *
stored_table_format_value_json(json_object *field)
{
	bool is_geography = string_equal(json_get_string(field, "type"), kind_get_name(KIND_GEOGRAPHY));

	/* BigQuery documents no JSON encoding of a GEOGRAPHY. */
	return sql_format(is_geography ? "TO_JSON_STRING(ST_ASTEXT(t.%N))" : "TO_JSON_STRING(t.%N)",
	                  json_get_string(field, "name"));
}

char *
stored_table_format_dead_letter_filter(const ChangesDataset *dataset, const TableRecord *record)
{
	g_autofree char *source_name = g_strdup_printf("%s.%s", record->schema, record->name);

	return sql_format("slot = %Q AND source_table = %Q", dataset->config->slot, source_name);
}
