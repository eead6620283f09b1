#include "destination/log_table.h"

#include "destination/compaction.h"
#include "destination/sql.h"

static const FieldSpec metadata_fields[] = {{"_pos", KIND_STRING},
                                            {"_op", KIND_STRING},
                                            {"_key", KIND_STRING},
                                            {"_old_key", KIND_STRING},
                                            {"_commit_time", KIND_TIMESTAMP},
                                            {"_leaf", KIND_INT64},
                                            {"_unchanged", KIND_STRING, .is_array = true},
                                            {"_exact", KIND_JSON},
                                            {}};

json_object *
log_table_new_resource(const TableRecord *record, int column_count, const char *owner_tag)
{
	g_autofree char *description =
	    g_strdup_printf("Every change to %s.%s. A _pos may occur twice.", record->schema, record->name);
	json_object *resource = resource_new(description, owner_tag);

	g_assert(column_count <= (int) record->log_columns->len);
	resource_add_fields(resource, metadata_fields);
	for (int i = 0; i < column_count; i++)
	{
		const LogColumn *column = record->log_columns->pdata[i];

		resource_add_field(resource, column->name, column->kind, column->is_array);
	}
	resource_partition_by_ingestion_day(resource);
	json_put(resource, "clustering", json_tokener_parse("{\"fields\": [\"_pos\"]}"));
	return resource;
}

static bool
reject_log(const TableContext *context, TableId id, const char *cause, Error *error)
{
	error_set(error, ERROR_REPAIR, "could not use %s.%s as the log of %s: %s", id.dataset, id.name,
	          context->source_name, cause);
	return error_set_hint(error, "Give each source its own --changes-dataset. If nothing writes to that table any "
	                             "more, delete or rename it.");
}

bool
log_table_ensure(TableContext *context, const TableRecord *record, bool create, Error *error)
{
	TableId id = table_context_get_object_id(context, "log");
	g_autoptr(json_object) expected =
	    log_table_new_resource(record, (int) record->log_columns->len, context->owner_tag);
	g_autoptr(json_object) actual = create ? nullptr : bigquery_get_table(context->dataset->bq, id, error);
	g_autoptr(json_object) patch = json_object_new_object();

	if (create ? !changes_dataset_ensure_table(context->dataset, id, expected, &actual, error) : actual == nullptr)
		return false;
	if (!string_equal(resource_get_label_owner(actual), context->owner_tag))
		return reject_log(context, id, "another source or slot made it", error);
	context->log_created_at = required_object_get_creation_time(actual);
	JSON_ARRAY_EACH (field, resource_get_fields(expected))
	{
		const char *name = json_get_string(field, "name");
		json_object *actual_field = resource_find_field(actual, name);

		if (actual_field == nullptr)
		{
			json_push(resource_get_fields(actual), json_object_get(field));
			resource_put_schema_patch(patch, actual);
		}
		else if (!field_types_equal(field, actual_field))
		{
			g_autofree char *cause = g_strdup_printf("its column \"%s\" has another type than the journal says", name);

			return reject_log(context, id, cause, error);
		}
	}
	return json_object_object_length(patch) == 0 || changes_dataset_patch_table(context->dataset, id, patch, error);
}

/* One statement is atomic. */
bool
log_table_commit_copy(TableContext *context, const GArray *replacements, Error *error)
{
	g_auto(Buffer) sql = {};

	sql_add(&sql, "INSERT INTO %s (_pos, _op, _leaf, _commit_time) VALUES ", context->log_sql);
	for (unsigned i = 0; i < replacements->len; i++)
	{
		const CopyReplacement *replacement = &g_array_index(replacements, CopyReplacement, i);

		g_assert(strlen(replacement->prefix.digits) >= EPOCH_DIGITS + COPY_DIGITS);
		sql_add(&sql, "%s(%Q, 'replace', %L, TIMESTAMP_MICROS(%L))", i > 0 ? ", " : "",
		        position_pad(replacement->prefix).digits, (int64_t) replacement->leaf, replacement->time);
	}
	return table_context_run_query(context, "copy", buffer_text(&sql), nullptr, error);
}

bool
log_table_measure_chains(TableContext *context, Watermark high, int64_t *length, Error *error)
{
	g_autoptr(json_object) rows = nullptr;
	g_auto(Buffer) sql = {};

	compaction_add_chain_length_query(&sql, context, high);
	if (!table_context_run_query(context, "chains", buffer_text(&sql), &rows, error))
		return false;
	*length = json_get_integer(json_get_item(rows, 0), "depth");
	return true;
}

bool
log_table_discard(TableContext *context, Watermark from, Error *error)
{
	g_autofree char *sql = sql_format("DELETE FROM %s WHERE _pos >= %W AND _pos < %W", context->log_sql, from,
	                                  (Watermark){.epoch = from.epoch + 1});

	return table_context_run_query(context, "failover", sql, nullptr, error) || error->kind == ERROR_NOT_FOUND;
}
