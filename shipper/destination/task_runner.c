#include "destination/task_runner.h"

#include "destination/compaction.h"
#include "destination/difference_commit.h"
#include "destination/difference_hashes.h"
#include "destination/erase.h"
#include "destination/governance.h"
#include "destination/log_proof.h"
#include "destination/log_restore.h"
#include "destination/log_retention.h"
#include "destination/log_table.h"
#include "destination/merge.h"
#include "destination/object_check.h"
#include "destination/replica.h"
#include "destination/replica_row_count.h"
#include "destination/scrub.h"
#include "destination/sql.h"
#include "destination/subset_copy.h"
#include "destination/upsert.h"
#include "destination/views.h"
#include "model/replica_rules.h"

static bool
prepare_destination(TableContext *context, Task *task, Error *error)
{
	const TableRecord *record = task->record;

	/* A replica that was created and has since been deleted must not be recreated empty. */
	bool is_replacing = record->needs_copy || (record->replica_schema == nullptr && !record->has_destination);

	if (record->mode != MODE_UPSERT)
	{
		bool is_prepared = log_table_ensure(context, record, !record->has_destination, error);

		task->result.created_at[REQUIRED_LOG] = context->log_created_at;
		return is_prepared;
	}
	if (!replica_check_settings(task->settings, context->schema, error) ||
	    !replica_prepare(context, record->replica_schema, is_replacing, error))
		return false;
	task->result.column_kinds = upsert_get_column_kinds(context);
	task->result.created_at[REQUIRED_REPLICA] = required_object_get_creation_time(context->resource);
	return true;
}

/* The replica must have been inspected. */
static bool
needs_toast_from_log(const TableContext *context, const TableRecord *record)
{
	return record->has_unchanged_toast && compaction_resolves_toast_from_log(context);
}

/* Until a replica is rebuilt its live view reads the log alone, so that readers never see it partly changed. */
static bool
update_views(TableContext *context, Task *task, Error *error)
{
	const TableRecord *record = task->record;
	bool reads_replica = table_record_reads_replica(record);

	if (record->mode == MODE_UPSERT)
		return replica_inspect(context, error) && replica_drop_extra_columns(context, error) &&
		       (context->is_adopted || upsert_set_staleness(context, false, error)) &&
		       views_put_compatibility(context, error);
	if (reads_replica && !(replica_prepare(context, nullptr, false, error) && compaction_check_log(context, error)))
		return false;
	if ((!reads_replica || needs_toast_from_log(context, record)) && !task->is_copy_recent &&
	    !log_proof_check_all(context, task, record->merged, error))
		return false;
	if (!reads_replica && !log_restore_lost_rows(context, record, error))
		return false;

	/* Columns are dropped last, when no view refers to them. */
	return views_put_live(context, reads_replica ? record->merged : WATERMARK_NONE, error) &&
	       views_put_history(context, error) && views_put_compatibility(context, error) &&
	       (!reads_replica || replica_drop_extra_columns(context, error));
}

static bool
rebuild_replica(TableContext *context, Task *task, Error *error)
{
	task->result.merged = task->merge_limit;
	if (!replica_check_settings(task->settings, context->schema, error) ||
	    !log_proof_check_all(context, task, task->merge_limit, error) ||
	    !log_restore_lost_rows(context, task->record, error) || !views_put_live(context, WATERMARK_NONE, error) ||
	    !replica_prepare(context, task->record->replica_schema, true, error))
		return false;
	task->result.created_at[REQUIRED_REPLICA] = required_object_get_creation_time(context->resource);
	if (!merge_rebuild(context, task->merge_limit, task->result.new_key_count, &task->result.created_at[REQUIRED_MARK],
	                   error) ||
	    !replica_row_count_update(context, task, INT64_MAX, error))
		return false;
	return replica_drop_extra_columns(context, error) && views_put_live(context, task->merge_limit, error);
}

static bool
merge_log(TableContext *context, Task *task, Error *error)
{
	const TableRecord *record = task->record;
	TaskResult *result = &task->result;
	Watermark from;

	if (!replica_inspect(context, error) || !compaction_check_log(context, error) ||
	    !merge_read_watermark(context, &from, error))
		return false;
	if (!watermark_is_below(position_to_watermark(record->base_copy), from))
		return error_set(error, ERROR_NOT_FOUND, "the merged watermark of %s is older than its copy",
		                 context->source_name);
	if (watermark_is_below(record->merged, from) && !governance_check_unrecorded_merge(context, error))
		return false;
	result->merged = watermark_max(from, task->merge_limit);
	if (!log_proof_check_unmerged(context, task, result->merged, error) ||
	    (needs_toast_from_log(context, record) && !log_proof_check_all(context, task, result->merged, error)))
		return false;

	/* The record knows the changes only above its own merged watermark. */
	bool is_range_known = !watermark_is_below(from, record->merged);
	MergeRange range = {from, task->merge_limit, .row_count = is_range_known ? result->unmerged_row_count : INT64_MAX,
	                    .new_key_count = result->new_key_count};

	for (ChangeKind kind = CHANGE_ANY; kind < CHANGE_KIND_COUNT; kind++)
		range.has_changes[kind] = !is_range_known || table_record_has_unmerged(record, kind);

	/* The second check covers the time that the merge takes, and a merge that the record does not know of. */
	int64_t max_removed_count = range.has_changes[CHANGE_TRUNCATION] ? INT64_MAX
	                            : range.has_changes[CHANGE_REMOVAL]  ? result->unmerged_row_count
	                                                                 : 0;

	if ((watermark_equal(from, record->merged) && !replica_row_count_check(context, task, error)) ||
	    (watermark_is_below(from, task->merge_limit) && !merge_changes(context, &range, error)) ||
	    !replica_row_count_update(context, task, max_removed_count, error))
		return false;
	result->merge_bytes = context->bytes_billed;

	/* The view's constant lower bound only reduces cost, so a failure to raise it does not fail the merge. */
	result->is_view_refreshed = task->refresh_view && views_put_live(context, result->merged, &(Error){});
	return true;
}

static bool
purge_replica(TableContext *context, Task *task, Error *error)
{
	if (!replica_inspect(context, error))
		return false;

	/* An interrupted purge must not leave the user's max_staleness at zero permanently. */
	if (context->is_adopted && task->record->saved_staleness == nullptr &&
	    (task->result.staleness_to_save = g_strdup(upsert_get_declared_staleness(context))) != nullptr)
		return true;
	if (!upsert_set_staleness(context, true, error))
		return false;

	Position below = task->record->purge_below;
	g_autofree char *condition =
	    sql_format("t._pos < %Q%s", below.digits, task->settings->replace_existing_rows ? " OR t._pos IS NULL" : "");
	UpsertDeletion deletion = {condition, below, task->epoch};
	bool is_purged = upsert_delete_rows(context, task->record, &deletion, error);

	task->result.dead_letter_count = deletion.dead_letter_count;
	return upsert_set_staleness(context, false, is_purged ? error : &(Error){}) && is_purged;
}

static bool
dispatch_task(TableContext *context, Task *task, Error *error)
{
	switch (task->kind)
	{
		case TASK_PREPARE:
			return prepare_destination(context, task, error);
		case TASK_COMMIT_COPY:
			g_assert(task->record->mode != MODE_UPSERT);
			return log_table_commit_copy(context, task->replacements, error);
		case TASK_COMMIT_SUBSET:
			return subset_copy_commit(context, task, error);
		case TASK_COMMIT_DIFFERENCE:
			return difference_commit_run(context, task, error);
		case TASK_READ_HASHES:
			return difference_hashes_read(context, task, error);
		case TASK_DROP_HASHES:
			return difference_hashes_drop(context, task, error);
		case TASK_READ_KEYS:
			return subset_copy_read_keys(context, task, error);
		case TASK_CHECK_OBJECTS:
			return object_check_run(context, task, error);
		case TASK_MEASURE_CHAINS:
			return log_table_measure_chains(context, (Watermark){task->epoch + 1, 0}, &task->result.chain_length,
			                                error);
		case TASK_UPDATE_VIEWS:
			return update_views(context, task, error);
		case TASK_REBUILD:
			return rebuild_replica(context, task, error);
		case TASK_PURGE:
			return purge_replica(context, task, error);
		case TASK_MERGE:
			return merge_log(context, task, error);
		case TASK_SCRUB:
			if (position_is_below(task->record->base_copy, task->record->key_scrub_below) ||
			    task->record->erased_versions->len > 0)
				return log_proof_run_removal(context, task, scrub_run, error);
			return scrub_run(context, task, error);
		case TASK_ERASE:
			return log_proof_run_removal(context, task, erase_run, error);
		case TASK_FIND_EXPIRED:
			return log_retention_plan_trim(context, task, error);
		case TASK_TRIM:
			return log_retention_trim(context, task->trim_below, error);
		case TASK_CHECK_LOG:
			return log_proof_check_periodically(context, task, error);
		case TASK_NONE:
		case TASK_KIND_COUNT:
			break;
	}
	g_assert_not_reached();
}

void
task_run(ChangesDataset *dataset, Task *task)
{
	const TableRecord *record = task->record;
	TaskResult *result = &task->result;
	bool uses_source_schema = task->kind == TASK_PREPARE && record->mode == MODE_UPSERT;
	g_autoptr(TableContext) context = table_context_new(
	    dataset, record, uses_source_schema ? record->source_schema : record->target_schema, task->settings);

	context->journal_version = task->journal_version;

	/* A callee may succeed and leave an expected error behind, such as ERROR_NOT_FOUND before a create. */
	if (governance_run_task(context, task, dispatch_task, &result->error))
		result->error.kind = ERROR_NONE;
	else
		g_assert(result->error.kind != ERROR_NONE);
	result->bytes_billed = context->bytes_billed;
	result->segment_cursor = context->segment_cursor;
	result->log_bounds = context->log_bounds;
	result->is_inspected = context->resource != nullptr;
	if (result->is_inspected)
		result->partition_column = g_strdup(context->partitions.column);
}
