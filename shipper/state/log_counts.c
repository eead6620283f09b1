#include "state/log_counts.h"

/* Seconds between checks of a log in append mode. --once makes one, since it ends only when no table has work. */
constexpr double LOG_CHECK_INTERVAL = 600;

void
log_counts_handle_opened(Transition *t, bool is_new)
{
	TableRecord *record = t->record;
	LogCounts *counts = &record->log_counts;

	counts->is_exact |= is_new;

	/* The record has only its statistics. Each copy has at least one replace row. */
	if (!counts->is_exact && counts->total == 0)
		counts->total = record->change_count + record->copied_row_count + record->copy_count;
}

void
log_counts_add_pending(Transition *t, const GArray *commits)
{
	if (t->record->mode != MODE_UPSERT)
		g_array_append_vals(t->table->pending_commits, commits->data, commits->len);
}

/* Returns the number of rows in the commits from first_lsn to last_lsn, which it removes unless is_kept. */
static int64_t
sum_pending(GArray *commits, Lsn first_lsn, Lsn last_lsn, bool is_kept)
{
	int64_t row_count = 0;
	unsigned length = 0;

	for (unsigned i = 0; i < commits->len; i++)
	{
		CommitRows commit = g_array_index(commits, CommitRows, i);
		bool is_in_range = commit.lsn >= first_lsn && commit.lsn <= last_lsn;

		row_count += is_in_range ? commit.row_count : 0;
		if (is_kept || !is_in_range)
			g_array_index(commits, CommitRows, length++) = commit;
	}
	g_array_set_size(commits, length);
	return row_count;
}

void
log_counts_discard_pending(Transition *t, Lsn first_lsn, Lsn last_lsn)
{
	sum_pending(t->table->pending_commits, first_lsn, last_lsn, false);
}

void
log_counts_flush_pending(Transition *t, Lsn lsn)
{
	TableState *table = t->table;

	/* Those that were flushed before the copy's LSN was known are added by the proof that follows the copy. */
	if (table->copy.lsn != 0)
		table->copy.later_row_count += sum_pending(table->pending_commits, table->copy.lsn, lsn - 1, true);

	int64_t row_count = sum_pending(table->pending_commits, 0, lsn - 1, false);

	log_counts_add_rows(&t->record->log_counts, row_count);
	table->unsaved_row_count += row_count;

	/* Saving the record shortens later watermark rows, which is not worth another write to --once. */
	if (row_count > 0 && table->counters_changed_at == 0 && !t->slot->once)
		table->counters_changed_at = t->slot->now;
}

void
log_counts_add_copy(Transition *t)
{
	const CopyState *copy = &t->table->copy;
	int64_t row_count = copy_state_count_log_rows(copy);

	if (copy->leaves->len > 0)
	{
		log_counts_add_rows(&t->record->log_counts, row_count);
		return;
	}
	t->record->log_counts = (LogCounts){.is_exact = true, .total = row_count + copy->later_row_count};
	t->record->log_proven_at = 0;
	t->table->next_log_check_at = 0;
}

/* Rows may have been flushed while the task ran, so its results are applied as differences. */
void
log_counts_apply_task(Transition *t, const Task *task)
{
	const TaskResult *result = &task->result;
	LogCounts *counts = &t->record->log_counts;

	if (task->kind != TASK_PREPARE)
		t->record->log_bounds = result->log_bounds;
	counts->is_exact |= result->log_count_changes.is_exact;
	counts->total += result->log_count_changes.total;
	counts->unmerged += result->log_count_changes.unmerged;
	if (result->error.kind == ERROR_NONE && (task->kind == TASK_MERGE || task->kind == TASK_REBUILD))
		counts->unmerged += result->remaining_row_count - task->record->log_counts.unmerged;
}

void
log_counts_finish_check(Transition *t, const Task *task)
{
	const TaskResult *result = &task->result;
	TableRecord *record = t->record;
	int64_t max_row_count =
	    record->log_counts.total + record->log_surplus + sum_pending(t->table->pending_commits, 0, LSN_MAX, true);

	record->past_partitions_end = result->past_partitions_end;
	record->past_partitions_row_count = result->past_partitions_row_count;
	t->table->next_log_check_at = t->slot->once ? INFINITY : t->slot->now + LOG_CHECK_INTERVAL;
	if (result->log_count_changes.is_exact)
	{
		record->log_proven_at = task->scheduled_at;
		record->log_surplus = result->log_surplus;
	}
	else if (result->stored_row_count > max_row_count)
	{
		/* New duplicates, or the rows of an aborted copy, would hide as many lost rows. */
		record->log_proven_at = 0;
		t->table->next_log_check_at = 0;
	}
}
