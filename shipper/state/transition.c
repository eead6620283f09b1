#include "state/transition.h"

#include <stdarg.h>

#include "common/backoff.h"

/* Seconds. */
constexpr double MAX_RETRY_DELAY = 600;
constexpr double QUOTA_RETRY_DELAY = 60;
constexpr double ONCE_RETRY_DELAY = 0.2;

void
transition_emit(Transition *t, Action action)
{
	action.table = t->table;
	action_list_add(t->actions, action);
}

void
transition_log(Transition *t, LogLevel level, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	transition_emit(t, (Action){ACTION_LOG, .level = level, .text = g_strdup_vprintf(format, arguments)});
	va_end(arguments);
}

void
transition_save_record(Transition *t)
{
	t->table->save_priority = MAX(t->table->save_priority, SAVE_SOON);
}

static void
lower_read_limit(Transition *t, Watermark *limit, Lsn lsn)
{
	if (watermark_is_none(table_record_get_read_limit(t->record)))
		t->record->limit_time = t->slot->flushed_time;
	*limit = watermark_min(*limit, slot_get_watermark(t->slot, lsn));
	transition_save_record(t);
}

void
transition_require_view_update(Transition *t, Lsn lsn)
{
	if (t->record->target_schema == nullptr || table_record_is_member(t->record))
		return;
	lsn = MAX(lsn, t->slot->pending_flush_lsn);
	if (watermark_is_none(t->record->view_limit))
		t->table->view_limit_set_at = t->slot->now;
	t->table->next_view_limit = watermark_min(t->table->next_view_limit, slot_get_watermark(t->slot, lsn));
	lower_read_limit(t, &t->record->view_limit, lsn);
}

void
transition_set_gap_limit(Transition *t, Lsn lsn, const char *reason)
{
	string_assign(&t->record->reason, reason);
	lower_read_limit(t, &t->record->gap_limit, lsn);
}

void
transition_set_catalog_limit(Transition *t, Lsn lsn)
{
	if (watermark_is_none(t->record->catalog_limit))
		t->table->catalog_limit_set_at = t->slot->now;
	lower_read_limit(t, &t->record->catalog_limit, lsn);
}

void
transition_set_member_limit(Transition *t, Lsn lsn, const char *reason)
{
	if (watermark_is_none(t->record->member_limit))
		t->table->catalog_limit_set_at = t->slot->now;
	string_assign(&t->record->member_limit_reason, reason);
	lower_read_limit(t, &t->record->member_limit, lsn);
}

void
transition_record_gap(Transition *t, Lsn lsn, const char *reason)
{
	t->table->last_gap_lsn = MAX(t->table->last_gap_lsn, lsn);
	if (t->record->allows_difference)
		transition_save_record(t);
	t->record->allows_difference = false;
	if (!t->record->is_active)
		return;
	string_assign(&t->table->last_gap_reason, reason);
	if (t->record->needs_copy && !watermark_is_below(slot_get_watermark(t->slot, lsn), t->record->gap_limit))
		return;
	transition_log(t, LOG_LEVEL_WARNING, "%s will be copied again: %s", t->table->label, reason);
	t->record->needs_copy = true;
	transition_set_gap_limit(t, lsn, reason);
}

bool
transition_allows_difference(const Transition *t)
{
	const TableRecord *record = t->record;

	return record->is_active && (record->needs_copy ? record->allows_difference : watermark_is_none(record->gap_limit));
}

void
transition_backdate_gap(Transition *t)
{
	if (!t->slot->needs_catalog_polling)
		return;
	transition_set_gap_limit(t, t->slot->catalog_checked_lsn, t->record->reason);
	t->record->gap_limit = watermark_min(t->record->gap_limit, t->record->catalog_limit);
}

void
transition_record_incompatible_change(Transition *t, Lsn lsn, const char *reason)
{
	t->table->last_incompatible_lsn = MAX(t->table->last_incompatible_lsn, lsn);
	transition_record_gap(t, lsn, reason);
	if (t->table->copy.lsn != 0 && t->table->copy.lsn <= lsn)
		transition_cancel_copy(t);
}

void
transition_deactivate(Transition *t, Position position, const char *reason)
{
	TableRecord *record = t->record;
	Lsn lsn = position_to_watermark(position).lsn;

	if (record->is_active && record->block_reason == nullptr)
		transition_log(t, LOG_LEVEL_WARNING, "%s is no longer replicated: %s; %s", t->table->label, reason,
		               table_record_is_member(record) ? "its rows leave its union" : "its data stays in BigQuery");
	if (position_is_below(record->schema_position, position))
		record->schema_position = position;
	record->is_active = false;
	record->needs_copy = false;
	g_array_set_size(record->leaves_to_copy, 0);
	transition_record_incompatible_change(t, lsn, reason);

	/* With pgoutput, no poll can show any more what DDL followed the last one. */
	transition_set_gap_limit(t, t->slot->needs_catalog_polling ? MIN(lsn, t->slot->catalog_checked_lsn) : lsn, reason);

	/* Only a copy can reactivate the table, and that brings its own schema. */
	g_queue_clear_full(&t->table->polled_schemas, (GDestroyNotify) polled_schema_free);
	record->gap_limit = watermark_min(record->gap_limit, record->catalog_limit);
	record->catalog_limit = WATERMARK_NONE;
	t->table->catalog_limit_end = 0;
}

void
transition_remove_table(Transition *t, Position position, const char *reason)
{
	transition_deactivate(t, position, reason);
	t->table->is_removal_unconfirmed = true;
	transition_emit(t, (Action){ACTION_CHECK_CATALOG});
}

void
transition_cancel_copy(Transition *t)
{
	CopyState *copy = &t->table->copy;

	if (copy->phase == COPY_NONE || copy->is_cancelled)
		return;
	copy->is_cancelled = true;
	if (copy->phase != COPY_LOADED && copy->phase != COPY_SUSPENDED)
		transition_emit(t, (Action){ACTION_CANCEL_COPY});
}

void
transition_require_purge(Transition *t, Position position)
{
	if (!position_is_below(t->record->purge_below, position))
		return;
	t->record->purge_below = position;
	transition_save_record(t);
}

void
transition_add_unmerged(Transition *t, ChangeKind kind, Lsn first_lsn, Lsn last_lsn)
{
	TableRecord *record = t->record;
	bool is_first = !table_record_has_unmerged(record, kind);

	/* Append mode may begin to merge at any time, and must then know of the changes that are in flight. */
	if (record->mode == MODE_UPSERT || table_record_is_member(record))
		return;
	record->unmerged[kind] = watermark_max(record->unmerged[kind], slot_get_watermark(t->slot, last_lsn + 1));

	/* The journal stores only whether such changes exist. */
	if (is_first)
		transition_save_record(t);
	if (kind != CHANGE_ANY)
		return;
	t->table->first_unmerged =
	    watermark_min(is_first ? WATERMARK_NONE : t->table->first_unmerged, slot_get_watermark(t->slot, first_lsn));
	if (is_first)
		record->merged_commit_time = watermark_is_below(table_record_get_read_limit(record), slot_get_flushed(t->slot))
		                                 ? record->limit_time
		                                 : t->slot->flushed_time;
}

void
transition_add_dead_letters(Transition *t, int count)
{
	if (count == 0)
		return;
	transition_log(t, LOG_LEVEL_ERROR, "%s: %d %s could not be stored; wal2bq_dead_letters has each key and reason",
	               t->table->label, count, count == 1 ? "row" : "rows");
	t->record->dead_letter_count += count;
	transition_save_record(t);
}

void
transition_replace_schema(Transition *t, const TableSchema *old, const TableSchema *new)
{
	g_autoptr(TableSchema) replaced = table_schema_ref(old);
	TableSchema **references[] = {&t->record->source_schema, &t->record->target_schema, &t->record->replica_schema,
	                              &t->table->prepared_schema};

	for (int i = 0; i < COUNT_OF(references); i++)
		if (*references[i] == replaced)
			table_schema_assign(references[i], new);
}

void
transition_invalidate_destination(Transition *t)
{
	t->record->has_destination &= t->record->mode != MODE_UPSERT;
	t->record->log_column_count = 0;
}

void
transition_forget_destination(Transition *t)
{
	t->record->has_destination = false;
	t->record->log_column_count = 0;
	t->record->is_trimmed = true;
	transition_save_record(t);
}

static double
get_retry_delay(const Transition *t, const RetrySchedule *retry, const Error *error)
{
	if (t->slot->once)
		return ONCE_RETRY_DELAY;

	/* Each attempt at such rows blocks the flush watermark of every table. */
	if (t->table->retry_timeout_expired && t->table->is_discarding)
		return MAX_RETRY_DELAY;
	return fmax(backoff_get_delay(retry->failure_count, 1, MAX_RETRY_DELAY),
	            error->kind == ERROR_QUOTA ? QUOTA_RETRY_DELAY : 0);
}

void
transition_record_failure(Transition *t, RetrySchedule *retry, const Error *error)
{
	TableState *table = t->table;
	g_autofree char *text = g_strconcat(error->message, error->hint[0] ? ". " : "", error->hint, nullptr);

	/* A cancellation says nothing about the table. */
	if (error->kind == ERROR_STOPPED)
		return;
	retry->retry_at = t->slot->now + get_retry_delay(t, retry, error);
	if (retry->failure_count++ == 0)
		retry->first_failure_at = t->slot->now;
	for (TaskKind kind = 0; kind < TASK_KIND_COUNT; kind++)
		if (retry == &table->task_retries[kind])
			string_assign(&table->delay.task_errors[kind], text);
	table->max_failure_count = MAX(table->max_failure_count, retry->failure_count);
	if (error_is_transient(error) && !table->is_discarding)
		transition_log(t, LOG_LEVEL_WARNING, "%s: %s; trying again", table->label, error->message);
	else if (!string_equal(table->last_error, text))
	{
		transition_log(t, LOG_LEVEL_ERROR, "%s is set aside: %s", table->label, text);
		string_assign(&table->last_error, text);
		transition_save_record(t);
	}
}

void
transition_recover(Transition *t)
{
	TableState *table = t->table;

	memset(table->task_retries, 0, sizeof(table->task_retries));
	table->copy_retry = (RetrySchedule){};
	table->max_failure_count = 0;
	table->retry_timeout_expired = false;
	if (table->last_error != nullptr)
		transition_log(t, LOG_LEVEL_INFO, "%s is no longer set aside", table->label);
	g_clear_pointer(&table->last_error, g_free);
}
