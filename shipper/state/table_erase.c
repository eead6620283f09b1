#include "state/table_erase.h"

#include <inttypes.h>

#include "state/table_index.h"
#include "state/table_scrub.h"

void
erase_handle_requested(Transition *t, const AdminRequest *request, Lsn lsn)
{
	g_queue_push_tail(&t->table->erase_requests,
	                  g_memdup2(&(PendingErase){admin_request_copy(request), lsn}, sizeof(PendingErase)));

	/* The key may name an object that was renamed since the last poll. */
	if (t->record->object_names_digest != 0)
		transition_emit(t, (Action){ACTION_CHECK_CATALOG});
}

/* Whether the table's own objects hold every change below lsn, so that no merge or copy still reads the row. */
static bool
is_caught_up(const TableState *table, const SlotView *slot, Lsn lsn)
{
	const TableRecord *record = table->record;
	Watermark end = slot_get_watermark(slot, lsn);

	/* The catalog may show a renamed object, and a copy may have to remove the key's digest from the record. */
	if (record->object_names_digest != 0 && slot->is_catalog_check_pending)
		return false;
	if (table_is_copy_needed(table, slot) &&
	    (record->object_names_digest != 0 || dead_letter_set_count_tracked(&record->dead_letters) > 0))
		return false;
	if (table_record_is_member(record))
		return true;
	return record->replica_schema != nullptr && table_get_replica_phase(table) == REPLICA_READY &&
	       !watermark_is_below(table_get_merge_limit(table, slot), end) && !table_has_unmerged_below(table, end);
}

/* Whether work in progress may write a version from below lsn after the erase has looked for it. */
static bool
may_write_versions(const TableState *table, Lsn lsn)
{
	return table->running_task == TASK_MERGE || table->running_task == TASK_REBUILD ||
	       (table->copy.phase != COPY_NONE && table->copy.lsn <= lsn);
}

bool
erase_is_due(const TableState *table, const SlotView *slot)
{
	Lsn lsn = table_get_next_erase(table)->lsn;

	/* Once the row's changes are all below the flush watermark, no replay can send them again. */
	if (slot->flushed_lsn < lsn || table->copy.phase != COPY_NONE ||
	    (table->record->is_active && !is_caught_up(table, slot, lsn)))
		return false;
	ARRAY_EACH (const TableState, other, slot->tables->all)
	{
		g_autoptr(EraseScope) scope =
		    other != table && may_write_versions(other, lsn) ? erase_scope_new(table->record, other->record) : nullptr;

		if (scope != nullptr)
			return false;
	}
	return true;
}

static void
add_scope(Task *task, EraseScope *scope)
{
	if (scope != nullptr)
		g_ptr_array_add(task->erase_scopes, scope);
}

/* The table's own log is deleted from last, since the trace starts there. */
void
erase_fill_task(const Transition *t, Task *task)
{
	task->request = admin_request_copy(table_get_next_erase(t->table)->request);
	task->erase_scopes = g_ptr_array_new_with_free_func((GDestroyNotify) erase_scope_free);
	ARRAY_EACH (const TableState, other, t->slot->tables->all)
		if (other != t->table)
		{
			add_scope(task, erase_scope_new(t->record, other->record));
			add_scope(task, erase_scope_new_unproven(t->record, other->record));
		}
	add_scope(task, erase_scope_new(t->record, t->record));
}

void
erase_finish(Transition *t, const Task *task)
{
	const TaskResult *result = &task->result;

	transition_log(t, LOG_LEVEL_INFO, "%s: served an erase request; versions removed: %" PRId64, t->table->label,
	               result->erased_version_count);
	if (result->erase_warning != nullptr)
		transition_log(t, LOG_LEVEL_WARNING, "%s: other versions of that row may remain: %s", t->table->label,
		               result->erase_warning);
	transition_emit(t, (Action){ACTION_COMPLETE_REQUEST, .text = g_strdup(task->request->id)});
	pending_erase_free(g_queue_pop_head(&t->table->erase_requests));
}

void
erase_handle_rows_erased(Transition *t, const EraseScope *scope)
{
	scrub_add_erased_versions(t, scope->erased_positions);

	/* The replica has lost the deleted row, which must not look like another user's deletion. */
	if (t->record->has_soft_deletes)
		t->record->replica_row_count = 0;

	/* A copy that was committed meanwhile has reset the counts. */
	if (scope->count_changes.total == 0 || position_is_below(scope->record->base_copy, t->record->base_copy))
		return;
	t->record->log_counts.total += scope->count_changes.total;
	t->record->log_counts.unmerged += scope->count_changes.unmerged;
	transition_save_record(t);
}
