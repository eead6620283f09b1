#include "destination/governance.h"

#include "bigquery/encryption.h"
#include "bigquery/read_access.h"
#include "common/log.h"
#include "destination/policy_tags.h"
#include "destination/sql.h"
#include "destination/views.h"

static bool
check_object(const ChangesDataset *dataset, TableId id, Error *error)
{
	g_autoptr(json_object) resource = bigquery_get_table(dataset->bq, id, error);

	if (resource == nullptr)
		return error->kind == ERROR_NOT_FOUND;
	return encryption_check_table(id, resource, dataset->config->kms_key, error) &&
	       (json_get_member(resource, "view") != nullptr || read_access_check(dataset->bq, id, resource, error));
}

bool
governance_check_table(TableContext *context, const TableRecord *record, Error *error)
{
	return (record->mode == MODE_UPSERT ||
	        check_object(context->dataset, table_context_get_object_id(context, "log"), error)) &&
	       ((record->mode == MODE_APPEND && !table_record_is_merged(record)) ||
	        check_object(context->dataset, context->replica_id, error));
}

/* A failure does not stop replication, and the next poll of the replica repeats the attempt. */
static void
propagate_tags(TableContext *context, const TableRecord *record)
{
	Error error = {};

	if (!policy_tags_propagate(context, record, &error) && !error_is_transient(&error))
		log_error_value(LOG_LEVEL_WARNING, &error);
}

static bool
is_log_tagged(TableContext *context)
{
	g_autoptr(json_object) resource =
	    bigquery_get_table(context->dataset->bq, table_context_get_object_id(context, "log"), &(Error){});

	return read_access_has_protected_columns(resource);
}

/* rowAccessPolicies.list needs more than the editor's role. This query reads only the streaming buffer. */
static bool
find_log_row_policy(TableContext *context, bool *is_found, Error *error)
{
	g_autofree char *sql = sql_format("SELECT COUNT(*) FROM %s WHERE _PARTITIONTIME IS NULL", context->log_sql);
	Query query = {sql, "count", .fetch_statistics = true};
	bool has_succeeded = table_context_execute(context, &query, error);

	*is_found = query.has_row_policy;
	return has_succeeded;
}

bool
governance_check_unrecorded_merge(TableContext *context, Error *error)
{
	g_autoptr(json_object) log =
	    bigquery_get_table(context->dataset->bq, table_context_get_object_id(context, "log"), error);
	bool is_protected = read_access_has_protected_columns(log) || read_access_has_protected_columns(context->resource);

	if (log == nullptr || (!is_protected && !find_log_row_policy(context, &is_protected, error)))
		return false;
	return !is_protected ||
	       error_set(
	           error, ERROR_NOT_FOUND,
	           "the last merge of %s was not followed by an access check, and may have read masked or filtered rows",
	           context->source_name);
}

/*
 * The compacted table would show the rows that a row access policy on the log hides, so it is deleted. A log that
 * wal2bq cannot read in full counts as having such a policy.
 */
static bool
apply_log_row_policy(TableContext *context, Task *task, Error *error)
{
	const TableRecord *record = task->record;
	bool *has_row_policy = &task->result.has_log_row_policy;

	if (!check_object(context->dataset, table_context_get_object_id(context, "log"), error))
	{
		if (!(*has_row_policy = error->kind == ERROR_DENIED))
			return false;
	}
	else if (!find_log_row_policy(context, has_row_policy, error))
		return error->kind == ERROR_NOT_FOUND;
	if (!*has_row_policy || record->compacted_name == nullptr)
		return true;

	/* If the view cannot be replaced now, it fails until the next view update. */
	if (!record->is_trimmed && context->schema != nullptr && !views_put_live(context, WATERMARK_NONE, error))
		log_error_value(LOG_LEVEL_WARNING, error);
	return bigquery_delete_table(context->dataset->bq, context->replica_id, error);
}

/* Access that was lost after the first check may have masked what the task wrote. Only a new copy restores that. */
static bool
check_written_rows(TableContext *context, Task *task, Error *error)
{
	Error access_error = {};

	if (governance_check_table(context, task->record, &access_error))
		return true;

	/* The task is repeated. A merge then finds this one unrecorded. */
	if (access_error.kind != ERROR_DENIED)
	{
		*error = access_error;
		return false;
	}
	task->result.is_log_incomplete = true;
	return error_set(error, ERROR_NOT_FOUND, "its rows may have been masked while they were rewritten: %s",
	                 access_error.message);
}

bool
governance_run_task(TableContext *context, Task *task, TaskFunction *run, Error *error)
{
	bool rewrites_rows = task->kind == TASK_MERGE || task->kind == TASK_REBUILD || task->kind == TASK_TRIM ||
	                     task->kind == TASK_COMMIT_SUBSET || task->kind == TASK_COMMIT_DIFFERENCE;

	if (task->kind == TASK_COMMIT_COPY || task->kind == TASK_DROP_HASHES)
		return run(context, task, error);
	if ((task->kind == TASK_CHECK_OBJECTS || task->kind == TASK_REBUILD) &&
	    table_record_tracks_row_policy(task->record))
	{
		if (!apply_log_row_policy(context, task, error))
			return false;
		if (task->result.has_log_row_policy && task->record->compacted_name != nullptr)
			return true;
	}

	/* These two read no rows. A new log column must exist before it can be tagged. */
	if (task->kind == TASK_PREPARE || task->kind == TASK_CHECK_OBJECTS)
	{
		if (!run(context, task, error))
			return false;
		if (task->kind == TASK_CHECK_OBJECTS || task->record->mode == MODE_UPSERT || is_log_tagged(context))
			propagate_tags(context, task->record);
		return true;
	}
	propagate_tags(context, task->record);
	return governance_check_table(context, task->record, error) && run(context, task, error) &&
	       (!rewrites_rows || check_written_rows(context, task, error));
}
