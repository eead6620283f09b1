#include "state/table_subset.h"

#include <inttypes.h>

#include "common/backoff.h"
#include "state/table_dead_letters.h"
#include "state/table_repair.h"

/* A request is given up after this many failed or cancelled attempts. */
constexpr int MAX_ATTEMPTS = 8;

/* Seconds. */
constexpr double INITIAL_RETRY_DELAY = 0.2;
constexpr double MAX_RETRY_DELAY = 30;

void
subset_handle_requested(Transition *t, const AdminRequest *request)
{
	g_queue_push_tail(&t->table->subset_requests,
	                  g_memdup2(&(PendingSubset){admin_request_copy(request)}, sizeof(PendingSubset)));
}

static void
complete_request(Transition *t)
{
	PendingSubset *subset = g_queue_pop_head(&t->table->subset_requests);

	transition_emit(t, (Action){ACTION_COMPLETE_REQUEST, .text = g_strdup(subset->request->id)});
	pending_subset_free(subset);
}

/* Whether the log has no gap, and the rows that readers see are not about to be replaced or removed. */
static bool
is_comparable(const TableRecord *record)
{
	return record->is_active && !record->needs_copy && record->leaves_to_copy->len == 0 &&
	       watermark_is_none(record->gap_limit) && !record->needs_rebuild && !record->purge_below.is_set;
}

bool
subset_awaits_merge(const TableState *table, const SlotView *slot)
{
	const PendingSubset *subset = table_get_next_subset(table);

	return subset != nullptr && subset->committed_lsn != 0 && !slot->skip_merges && table->record->mode == MODE_MERGE &&
	       table_has_unmerged_below(table, slot_get_watermark(slot, subset->committed_lsn));
}

void
subset_advance(Transition *t)
{
	const TableState *table = t->table;
	const PendingSubset *subset = table_get_next_subset(table);

	if (subset == nullptr || table->copy.keys != nullptr || table->running_task == TASK_READ_KEYS)
		return;

	/* A copy of the whole table replaces those rows too. */
	if (!t->record->is_active || t->record->needs_copy ||
	    (subset->committed_lsn != 0 && !t->record->needs_rebuild && !subset_awaits_merge(table, t->slot)))
		complete_request(t);
}

/* An erase waits for every copy, so it goes first. */
static bool
can_attempt(const TableState *table, const SlotView *slot)
{
	const PendingSubset *subset = table_get_next_subset(table);

	return subset != nullptr && subset->committed_lsn == 0 && slot->now >= subset->retry_at &&
	       is_comparable(table->record) && table_get_replica_phase(table) == REPLICA_READY &&
	       table->erase_requests.length == 0 && !table_is_abandoned(table, slot);
}

bool
subset_needs_keys(const TableState *table, const SlotView *slot)
{
	return can_attempt(table, slot) && table_get_next_subset(table)->keys == nullptr;
}

bool
subset_can_start_copy(const TableState *table, const SlotView *slot)
{
	return can_attempt(table, slot) && table_get_next_subset(table)->keys != nullptr && slot->is_leader &&
	       table->running_task == TASK_NONE && daily_window_is_open(slot->config->copy_window, slot->wall_time);
}

bool
subset_has_work(const TableState *table, const SlotView *slot)
{
	const PendingSubset *subset = table_get_next_subset(table);

	return subset != nullptr &&
	       (subset->committed_lsn != 0 || daily_window_is_open(slot->config->copy_window, slot->wall_time));
}

void
subset_validate(Transition *t)
{
	if (subset_is_copying(t->table) && !is_comparable(t->record))
		transition_cancel_copy(t);
}

/* The table itself is still replicated, so it is not set aside. error is NULL if the table changed. */
static void
handle_failure(Transition *t, const Error *error)
{
	PendingSubset *subset = table_get_next_subset(t->table);
	const char *cause = error != nullptr ? error->message : "the table changed while they were read";
	bool is_permanent = error != nullptr && error->kind != ERROR_STOPPED && !error_is_transient(error);

	subset->retry_at = t->slot->now + backoff_get_delay(subset->attempt_count++, INITIAL_RETRY_DELAY, MAX_RETRY_DELAY);
	if (!is_permanent && subset->attempt_count < MAX_ATTEMPTS)
	{
		transition_log(t, LOG_LEVEL_DEBUG, "%s: %s; trying again", t->table->label, cause);
		return;
	}
	transition_log(t, LOG_LEVEL_ERROR, "could not replace the requested rows of %s: %s", t->table->label, cause);
	complete_request(t);
}

void
subset_handle_aborted(Transition *t)
{
	handle_failure(t, t->table->copy.error);
}

static void
commit_subset(Transition *t, const TaskResult *result)
{
	CopyState *copy = &t->table->copy;
	TableRecord *record = t->record;
	PendingSubset *subset = table_get_next_subset(t->table);

	transition_log(t, LOG_LEVEL_INFO, "%s: replaced the rows of %u keys as of " LSN_FORMAT, t->table->label,
	               copy->keys->digests->len, LSN_ARGS(copy->lsn));
	log_counts_add_rows(&record->log_counts, result->committed_row_count);
	dead_letters_handle_copy(t);
	dead_letters_request_copy(t);
	if (result->needs_rebuild)
		repair_require_rebuild(t);
	subset->committed_lsn = copy->lsn;
	g_clear_pointer(&subset->keys, key_set_unref);
	copy_state_clear(copy);
}

void
subset_handle_task_finished(Transition *t, const Task *task)
{
	const Error *error = task->result.error.kind != ERROR_NONE ? &task->result.error : nullptr;
	CopyState *copy = &t->table->copy;

	if (task->kind == TASK_READ_KEYS)
	{
		if (error != nullptr)
			handle_failure(t, error);
		else
			table_get_next_subset(t->table)->keys = key_set_ref(task->keys);
		return;
	}

	/* Deleting such rows lowers numRows with no merge. */
	if (task->keys->has_foreign_rows)
		t->record->replica_row_count = 0;

	/* A failed commit may have taken effect, and a second at its position would count its rows twice. */
	if (error != nullptr && !copy->is_cancelled)
		copy->error = g_memdup2(error, sizeof(Error));
	if (error != nullptr)
		transition_cancel_copy(t);
	else if (!copy->is_cancelled)
		commit_subset(t, &task->result);
}
