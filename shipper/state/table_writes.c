#include "state/table_writes.h"

#include "state/table_dead_letters.h"
#include "state/log_counts.h"

/* If rows fail for this many seconds, and this often while the journal can be written, their table is the cause. */
constexpr double WRITE_RETRY_TIMEOUT = 300;
constexpr int MAX_ISOLATED_FAILURES = 3;

static const char write_failure_reason[] = "some of its rows could not be written";

/* The views must be able to read what the rows hold before the flush watermark passes them. */
static void
apply_column_summaries(Transition *t, const TableSchema *schema, const BatchSummary *summary)
{
	TableRecord *record = t->record;
	bool is_changed = false;

	/* A member's rows are bound to the log columns of its union, which gets the same event. */
	if (table_record_is_member(record))
	{
		for (unsigned i = 0; summary->columns != nullptr && i < schema->columns->len; i++)
			if (summary->columns[i].has_unchanged_toast)
				t->table->last_unchanged_toast_lsn =
				    MAX(t->table->last_unchanged_toast_lsn, summary->last_commit_lsn[CHANGE_ANY]);
		return;
	}
	for (unsigned i = 0; summary->columns != nullptr && i < schema->columns->len; i++)
	{
		LogColumn *column = table_record_get_log_column(record, schema->columns->pdata[i]);

		if (summary->columns[i].has_unchanged_toast)
		{
			is_changed |= !column->has_unchanged_toast || !record->has_unchanged_toast;
			column->has_unchanged_toast = record->has_unchanged_toast = true;
			t->table->last_unchanged_toast_lsn =
			    MAX(t->table->last_unchanged_toast_lsn, summary->last_commit_lsn[CHANGE_ANY]);
		}
		if (summary->columns[i].has_inexact_values)
		{
			is_changed |= !column->has_inexact_values;
			column->has_inexact_values = true;
		}
	}
	if (is_changed)
		transition_save_record(t);
	if (is_changed && record->mode != MODE_UPSERT)
		transition_require_view_update(t, 0);
}

void
writes_handle_batch_written(Transition *t, const TableEvent *event)
{
	const BatchSummary *summary = event->summary;

	apply_column_summaries(t, event->schema, summary);
	for (ChangeKind kind = 0; kind < CHANGE_KIND_COUNT; kind++)
		if (summary->last_commit_lsn[kind] != 0)
			transition_add_unmerged(t, kind, event->lsn, summary->last_commit_lsn[kind]);
	t->record->change_count += summary->change_count;
	t->record->copied_row_count += event->row_count - event->matched_row_count;
	t->table->copy.uploaded_row_count += event->row_count - event->matched_row_count;
	t->table->copy.row_count += event->row_count;
	t->table->copy.rejected_row_count += event->lsn == 0 ? summary->dead_letter_count : 0; /* a copy has no commit */
	if (t->table->counters_changed_at == 0)
		t->table->counters_changed_at = t->slot->now;
	transition_add_dead_letters(t, summary->dead_letter_count);
	dead_letters_handle_batch(t, event);
}

void
writes_handle_keys_changed(Transition *t, int count)
{
	TableRecord *record = t->record;

	record->key_chain_bound += count;
	t->table->key_change_count += count;
	transition_save_record(t);
	if (!record->has_toast_key_changes || record->key_chain_bound > KEY_CHAIN_MEASURE_THRESHOLD)
		transition_require_view_update(t, 0);
	record->has_toast_key_changes = true;
}

void
writes_handle_rows_dropped(Transition *t, const TableEvent *event)
{
	log_counts_discard_pending(t, event->lsn, event->last_lsn);
	t->table->last_gap_lsn = MAX(t->table->last_gap_lsn, event->last_lsn);
	transition_set_gap_limit(t, event->lsn, t->record->reason);
}

/* A failing batch blocks the flush watermark of every table, so a table gets the full retry timeout only once. */
static bool
can_retry(const Transition *t, const WriteRetry *retry, const Error *error)
{
	if (!error_is_transient(error))
		return false;
	if (t->table->retry_timeout_expired)
		return retry->isolated_count == 0;
	return retry->isolated_count < MAX_ISOLATED_FAILURES ||
	       t->slot->now < retry->first_failure_at + WRITE_RETRY_TIMEOUT;
}

void
writes_handle_failure(Transition *t, const WriteRetry *retry, Lsn lsn, const Error *error)
{
	TableState *table = t->table;

	if (error->kind == ERROR_STOPPED || table->is_discarding)
		return;
	if (can_retry(t, retry, error))
	{
		if (table->write_warning_at == 0 || t->slot->now > table->write_warning_at + WRITE_RETRY_TIMEOUT)
		{
			transition_log(t, LOG_LEVEL_WARNING, "%s: %s; trying again", table->label, error->message);
			table->write_warning_at = t->slot->now;
		}
		return;
	}
	transition_record_gap(t, lsn, write_failure_reason);
	transition_set_gap_limit(t, lsn, t->record->is_active ? write_failure_reason : t->record->reason);
	transition_cancel_copy(t);
	table->is_discarding = true;
	table->retry_timeout_expired = error_is_transient(error);
	table->has_waiting_rows = false;
	transition_invalidate_destination(t);
	if (error->kind == ERROR_NOT_FOUND)
		transition_forget_destination(t);
	transition_record_failure(t, &table->copy_retry, error);
	transition_emit(t, (Action){ACTION_RESUME_WRITES});
}
