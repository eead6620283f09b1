#include "state/table_machine.h"

#include "state/table_leaves.h"
#include "state/table_billing.h"
#include "state/table_catalog.h"
#include "state/table_compaction.h"
#include "state/table_copy.h"
#include "state/table_copy_detail.h"
#include "state/table_copy_progress.h"
#include "state/table_ddl.h"
#include "state/table_ddl_reports.h"
#include "state/table_difference.h"
#include "state/table_delay.h"
#include "state/table_erase.h"
#include "state/table_dead_letters.h"
#include "state/table_index.h"
#include "state/table_open.h"
#include "state/table_policy.h"
#include "state/table_polled_schemas.h"
#include "state/table_scrub.h"
#include "state/table_subset.h"
#include "state/table_tasks.h"
#include "state/table_union.h"
#include "state/table_writes.h"
#include "state/task_schedule.h"
#include "state/log_counts.h"

/* Seconds between evaluations of an idle table, which is how it notices that a trim or its counters are due. */
constexpr double IDLE_INTERVAL = 10;

/* The same for a table that waits for a worker, whose result wakes it anyway. */
constexpr double WORKER_INTERVAL = 1;

/* Seconds for which counters may be unsaved, plus 1% for each table: with many, they would be most of the journal. */
constexpr double COUNTER_SAVE_DELAY = 60;

static void
handle_timer(Transition *t)
{
	const PendingErase *erase = table_get_next_erase(t->table);

	polled_schemas_advance(t);
	copy_advance(t);
	subset_advance(t);
	compaction_schedule_row_policy_check(t);
	tasks_advance(t);
	copy_detail_advance(t);
	if (erase != nullptr && t->slot->requested_flush_lsn < erase->lsn)
		transition_emit(t, (Action){ACTION_REQUEST_FLUSH, .lsn = erase->lsn});
	if (scrub_is_ready(t->table, t->slot) && t->slot->requested_flush_lsn < scrub_get_flush_lsn(t->table, t->slot))
		transition_emit(t, (Action){ACTION_REQUEST_FLUSH, .lsn = scrub_get_flush_lsn(t->table, t->slot)});
}

static void
handle_truncated(Transition *t, const TableEvent *event)
{
	g_assert(t->record->mode == MODE_UPSERT);
	if (event->oid != 0)
		transition_record_gap(t, position_to_watermark(event->position).lsn, "a partition was truncated");
	else
		transition_require_purge(t, event->position);
	dead_letters_handle_truncation(t, event->position, event->oid);
}

static void
handle_log_gap(Transition *t, const TableEvent *event)
{
	bool allows_difference = transition_allows_difference(t);

	leaves_record_gap(t, event->oid, event->lsn, event->reason);
	t->record->allows_difference = allows_difference && t->record->needs_copy;

	/* With pgoutput, a replay can be stale where the first pass had rows. */
	if (!t->record->is_active)
		transition_set_gap_limit(t, event->lsn, t->record->reason);
}

/* A copy in progress may be older than whatever made the user ask. */
static void
handle_resync_requested(Transition *t, Oid leaf)
{
	TableState *table = t->table;

	if (!t->record->is_active)
		return;
	if (leaf == 0 || !leaves_handle_resync(t, leaf))
	{
		transition_log(t, LOG_LEVEL_INFO, "%s will be copied again, as requested", table->label);
		transition_cancel_copy(t);
		t->record->needs_copy = true;
	}
	transition_save_record(t);
	table->min_copy_time = table->copy_retry.retry_at = 0;
	for (TaskKind kind = 0; kind < TASK_KIND_COUNT; kind++)
		table->task_retries[kind].retry_at = 0;
}

static void
handle_journal_write_started(Transition *t)
{
	TableState *table = t->table;
	GArray *removed = t->record->removed_leaves;

	while (removed->len > 0 && g_array_index(removed, RemovedLeaf, 0).commit_lsn < t->slot->flushed_lsn)
		g_array_remove_index(removed, 0);
	if (!watermark_is_below(slot_get_flushed(t->slot), position_to_watermark(t->record->version_position)))
	{
		t->record->version_position = (Position){};
		catalog_version_assign(&t->record->replay_version, nullptr);
	}
	table->save_priority = SAVE_NONE;
	table->counters_changed_at = 0;
	table->unsaved_row_count = 0;
	table->written_status = table_state_get_status(table, t->slot);
	table->written_limit = table_record_get_read_limit(t->record);
}

static void
handle_event(Transition *t, const TableEvent *event)
{
	const TableSchema *schema = event->schema;

	if (table_record_is_member(t->record) && event_has_source_schema(event))
		table_schema_assign(&t->table->newest_schema, schema);
	switch (event->kind)
	{
		case EVENT_OPENED:
			log_counts_handle_opened(t, event->resume == nullptr);
			copy_handle_opened(t);
			table_handle_opened(t, event);
			union_handle_opened(t, event->resume == nullptr);
			dead_letters_request_copy(t);
			break;
		case EVENT_TIMER:
			handle_timer(t);
			break;
		case EVENT_SCHEMA_RECEIVED:
			polled_schemas_apply(t, position_to_watermark(event->position).lsn);
			transition_emit(
			    t, (Action){ACTION_SET_ROUTE, .schema = ddl_apply_schema(t, schema, event->position, event->time)});
			leaves_handle_row_schema(t, schema, position_to_watermark(event->position).lsn);
			break;
		case EVENT_DDL_REPORTED:
			ddl_reports_apply(t, event);
			break;
		case EVENT_POLICY_CHANGED:
			policy_handle_changed(t);
			break;
		case EVENT_TABLE_REMOVED:
			ddl_handle_table_removed(t, event);
			break;
		case EVENT_LOG_GAP:
			handle_log_gap(t, event);
			break;
		case EVENT_TRUNCATED:
			handle_truncated(t, event);
			break;
		case EVENT_CATALOG_LISTED:
			table_handle_catalog_listed(t, schema, event->lsn, event->last_lsn);
			break;
		case EVENT_CATALOG_BLOCKED:
			table_handle_catalog_blocked(t, event->reason, event->lsn);
			break;
		case EVENT_CATALOG_MISSING:
			table_handle_catalog_missing(t, event->lsn);
			break;
		case EVENT_RESYNC_REQUESTED:
			handle_resync_requested(t, event->oid);
			break;
		case EVENT_ERASE_REQUESTED:
			erase_handle_requested(t, event->request, event->lsn);
			break;
		case EVENT_SUBSET_REQUESTED:
			if (!table_record_is_member(t->record))
			{
				subset_handle_requested(t, event->request);
				break;
			}

			/* A member has no replica to compare a subset with, so all of it is copied. */
			handle_resync_requested(t, 0);
			transition_emit(t, (Action){ACTION_COMPLETE_REQUEST, .text = g_strdup(event->request->id)});
			break;
		case EVENT_BUDGET_ALLOCATED:
			billing_handle_budget(t, event->amount);
			break;
		case EVENT_BYTES_BILLED:
			billing_add_bytes(t, event->amount);
			break;
		case EVENT_SNAPSHOT_INVALID:
			/* A snapshot is ahead of the stream, so even its schema may be of commits that the new primary lacks. */
			table_schema_assign(&t->table->copy.pending_schema, nullptr);
			polled_schemas_discard(t);
			transition_cancel_copy(t);
			break;
		case EVENT_COPY_STARTED:
			copy_handle_started(t, event);
			break;
		case EVENT_COPY_REPORTED:
			copy_detail_handle_reported(t, event);
			break;
		case EVENT_COPY_FLUSHED:
			copy_progress_handle_flushed(t, event);
			break;
		case EVENT_COPY_SUSPENDED:
		case EVENT_COPY_FINISHED:
			copy_handle_pass_ended(t, event);
			break;
		case EVENT_OBJECT_UNLISTED:
			t->table->needs_object_check = true;
			break;
		case EVENT_ROWS_ACCEPTED:
			log_counts_add_pending(t, event->commits);
			break;
		case EVENT_ROWS_FLUSHED:
			log_counts_flush_pending(t, event->lsn);
			dead_letters_handle_flush(t, event->lsn);
			break;
		case EVENT_STREAM_REWOUND:
			log_counts_discard_pending(t, event->lsn, event->last_lsn ?: LSN_MAX);
			break;
		case EVENT_ROWS_WAITING:
			t->table->has_waiting_rows = true;
			break;
		case EVENT_BATCH_WRITTEN:
			writes_handle_batch_written(t, event);
			break;
		case EVENT_KEYS_CHANGED:
			writes_handle_keys_changed(t, event->row_count);
			break;
		case EVENT_WRITE_FAILED:
			writes_handle_failure(t, event->retry, event->lsn, event->error);
			break;
		case EVENT_ROWS_DROPPED:
			writes_handle_rows_dropped(t, event);
			break;
		case EVENT_TASK_FINISHED:
			tasks_handle_finished(t, event->task);
			break;
		case EVENT_ROWS_ERASED:
			erase_handle_rows_erased(t, event->erase_scope);
			break;
		case EVENT_UNION_UPDATED:
			union_handle_update(t, event->union_update);
			break;
		case EVENT_SAVE_REQUESTED:
			transition_save_record(t);
			break;
		case EVENT_JOURNAL_WRITE_STARTED:
			handle_journal_write_started(t);
			break;
		case EVENT_JOURNAL_COMMITTED:
			t->table->committed_limit = t->table->written_limit;
			if (t->slot->committed_write >= t->table->leaf_write)
				t->table->leaf_write = 0;
			break;
		case EVENT_KIND_COUNT:
			g_assert_not_reached();
	}
}

static void
update_save_priority(TableState *table, const SlotView *slot)
{
	double counter_delay = slot->once ? 0 : COUNTER_SAVE_DELAY * (1 + slot->tables->all->len / 100.0);

	if (table->written_status != table_state_get_status(table, slot) ||
	    watermark_is_below(table->written_limit, table_record_get_read_limit(table->record)))
		table->save_priority = SAVE_IMMEDIATELY;
	else if (table->counters_changed_at > 0 && slot->now >= table->counters_changed_at + counter_delay)
		table->save_priority = MAX(table->save_priority, SAVE_WITH_NEXT_WRITE);
}

/* Seconds from an evaluation to the next. */
static double
get_timer_interval(const TableState *table, const SlotView *slot)
{
	SourcePhase phase = table_get_source_phase(table);
	bool is_idle = (phase == SOURCE_STREAMING || phase == SOURCE_INACTIVE) && table->copy.phase == COPY_NONE &&
	               !table->has_waiting_rows && task_get_highest_need(table, slot) == TASK_NOT_NEEDED;

	if (table_has_polled_ddl(table))
		return POLL_INTERVAL;
	if (table->copy.phase == COPY_QUEUED || (table->is_awaiting_copy_window && !slot->once) ||
	    ((table->running_task != TASK_NONE || table->is_preparing) && table->copy.phase == COPY_NONE))
		return WORKER_INTERVAL;
	if (!is_idle || table->subset_requests.length > 0)
		return POLL_INTERVAL;

	double idle_interval = CLAMP(slot->config->verify_interval ?: IDLE_INTERVAL, WORKER_INTERVAL, IDLE_INTERVAL);

	if (!table_record_has_unmerged(table->record, CHANGE_ANY))
		return idle_interval;

	double merge_delay = task_get_merge_delay(table, slot);

	return merge_delay > 0 ? fmin(merge_delay, idle_interval) : idle_interval;
}

/* A worker is waiting after these. Other events wait for POLL_INTERVAL, so that a burst of DDL starts one task. */
static bool
is_urgent(EventKind kind)
{
	return kind == EVENT_COPY_STARTED || kind == EVENT_COPY_SUSPENDED || kind == EVENT_COPY_FINISHED ||
	       kind == EVENT_ROWS_WAITING || kind == EVENT_TASK_FINISHED;
}

void
table_apply_event(TableState *table, const TableEvent *event, const SlotView *slot, ActionList *actions)
{
	const TableRecord *record = table->record;
	Transition transition = {table, table->record, slot, actions};

	handle_event(&transition, event);
	difference_validate(&transition);
	copy_progress_validate(&transition);
	subset_validate(&transition);
	delay_handle_event(&transition, event);
	update_save_priority(table, slot);
	if (event->kind == EVENT_TIMER)
		table->wake_at = slot->now + get_timer_interval(table, slot);
	else
		table->wake_at = fmin(table->wake_at, slot->now + (is_urgent(event->kind) ? 0 : POLL_INTERVAL));

	/* Dropped rows are always behind a read limit, and only upsert mode purges. */
	g_assert(!table->is_discarding || !watermark_is_none(record->gap_limit));
	g_assert(!record->purge_below.is_set || record->mode == MODE_UPSERT);
}

/* With once. DDL that a later poll finds matters only if it may lie below end_lsn. */
static bool
has_polled_ddl_below_end(const TableState *table, const SlotView *slot)
{
	const GList *first = table->polled_schemas.head;

	return (first != nullptr && ((const PolledSchema *) first->data)->max_lsn <= slot->end_lsn) ||
	       watermark_is_below(table->record->catalog_limit, slot_get_watermark(slot, slot->end_lsn));
}

bool
table_has_work(const TableState *table, const SlotView *slot)
{
	const TableRecord *record = table->record;

	if (table->running_task != TASK_NONE || table->is_preparing || task_get_highest_need(table, slot) == TASK_DUE)
		return true;
	if (table_is_abandoned(table, slot))
		return false;
	if (has_polled_ddl_below_end(table, slot))
		return true;

	/* --once does not wait for copy_window. It leaves the copy's progress, and the reason, in the journal. */
	if (table_awaits_copy_window(table, slot))
		return !table->is_awaiting_copy_window || table->copy.has_unsaved_progress ||
		       !watermark_equal(table->committed_limit, table_record_get_read_limit(record));

	/* A task that is not due yet may be waiting for the journal, but not for the copy that a gap above end_lsn needs.
	 */
	return table->copy.phase != COPY_NONE || table_is_copy_needed(table, slot) || scrub_is_ready(table, slot) ||
	       !watermark_equal(table->committed_limit, table_record_get_read_limit(record)) ||
	       (watermark_is_none(watermark_min(record->gap_limit, record->member_limit)) &&
	        (table->erase_requests.length > 0 || subset_has_work(table, slot) ||
	         (record->needs_rebuild && !record->is_trimmed)));
}
