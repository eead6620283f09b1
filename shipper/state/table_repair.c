#include "state/table_repair.h"

/* The loss may be of any age, so --once must not take it for a gap that came after its start. */
static void
record_loss(Transition *t, const char *reason)
{
	const SlotView *slot = t->slot;

	transition_record_gap(t, slot->once ? MIN(slot->pending_flush_lsn, slot->end_lsn - 1) : slot->pending_flush_lsn,
	                      reason);
}

void
repair_require_rebuild(Transition *t)
{
	/* The copy that ends a gap completes the log. A second gap could be above its snapshot, and cost another copy. */
	bool is_copy_pending = t->record->needs_copy && !watermark_is_none(t->record->gap_limit);

	t->record->needs_rebuild = true;
	transition_save_record(t);
	if (t->record->is_trimmed && !is_copy_pending)
		record_loss(t, "its replica must be rebuilt, and its log is incomplete");
}

void
repair_handle_lost_destination(Transition *t)
{
	transition_forget_destination(t);
	record_loss(t, t->record->mode == MODE_UPSERT ? "its replica was deleted" : "its log table was deleted");
	transition_cancel_copy(t);
}

bool
repair_discard_inactive_tasks(Transition *t, const Task *task)
{
	TableRecord *record = t->record;

	if (record->is_active || record->mode != MODE_UPSERT || task->result.error.kind != ERROR_NOT_FOUND)
		return false;

	/* Any other task may have missed another object, so TASK_PREPARE looks for the replica next. */
	transition_invalidate_destination(t);
	if (task->kind != TASK_PREPARE && task->kind != TASK_PURGE)
		return false;
	transition_forget_destination(t);
	record->view_limit = WATERMARK_NONE;
	record->purge_below = (Position){};
	return true;
}

void
repair_handle_incomplete_log(Transition *t, const Task *task)
{
	TableRecord *record = t->record;

	record->is_trimmed = true;
	record_loss(t, task->result.error.message);

	/* The missing rows may be the next to merge, so readers stay where the replica is. */
	if (table_record_reads_replica(record) && watermark_is_below(record->merged, record->gap_limit))
	{
		record->gap_limit = record->merged;
		record->limit_time = record->merged_commit_time;
	}
}

bool
repair_check_prepared_destination(Transition *t, const Task *task)
{
	bool is_upsert = t->record->mode == MODE_UPSERT;
	int64_t *recorded = is_upsert ? &t->record->replica_created_at : &t->record->log_created_at;
	int64_t actual = task->result.created_at[is_upsert ? REQUIRED_REPLICA : REQUIRED_LOG];

	/* Without has_destination nothing has been written that a copy does not replace. */
	if (task->record->has_destination && *recorded != 0 && *recorded != actual)
	{
		repair_handle_lost_destination(t);
		return false;
	}
	*recorded = actual;
	return true;
}

void
repair_handle_checked_objects(Transition *t, const Task *task)
{
	TableRecord *record = t->record;
	const TaskResult *result = &task->result;

	t->table->needs_object_check = false;
	record->log_created_at = record->log_created_at ?: result->created_at[REQUIRED_LOG];
	record->replica_created_at = record->replica_created_at ?: result->created_at[REQUIRED_REPLICA];
	record->mark_created_at = record->mark_created_at ?: result->created_at[REQUIRED_MARK];
	if (result->is_deleted[record->mode == MODE_UPSERT ? REQUIRED_REPLICA : REQUIRED_LOG])
		repair_handle_lost_destination(t);
	record->replica_row_count = result->replica_row_count;

	const char *reason = result->is_deleted[REQUIRED_REPLICA] ? "its replica was deleted"
	                     : result->is_deleted[REQUIRED_MARK]  ? "its __mark table was deleted"
	                     : result->has_deleted_rows           ? "rows were deleted from its replica"
	                                                          : nullptr;

	if (table_record_is_merged(record) && reason != nullptr)
	{
		transition_log(t, LOG_LEVEL_WARNING, "%s will be rebuilt: %s", t->table->label, reason);
		repair_require_rebuild(t);
	}
	if (!result->is_deleted[REQUIRED_VIEW])
		return;
	transition_log(t, LOG_LEVEL_WARNING, "a view of %s was deleted, and will be created again", t->table->label);
	transition_require_view_update(t, 0);
}
