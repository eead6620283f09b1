/*
 * Sees every event that the slot sends to a table, and every action that results. For that, this file compiles
 * slot_state.c in place of the library's object, with its call of table_apply_event redirected.
 */
#include <inttypes.h>

#include "coverage.h"
#include "history.h"
#include "invariants.h"
#include "overlaps.h"
#include "state/table_machine.h"

static void
trace_event(const TableState *table, const TableEvent *event)
{
	const TableRecord *record = table->record;
	const Error *error = event->task != nullptr ? &event->task->result.error : event->error;

	TRACE("%s: %s%s%s lsn %" PRIu64 " error %d -> %s %s, OID %u, gap limit %" PRId64 ", view limit %" PRId64,
	      record->name, coverage_get_name(COVERAGE_EVENT, event->kind), event->task != nullptr ? " " : "",
	      event->task != nullptr ? coverage_get_name(COVERAGE_TASK, event->task->kind) : "",
	      event->lsn ?: position_to_watermark(event->position).lsn, error != nullptr ? (int) error->kind : 0,
	      coverage_get_name(COVERAGE_SOURCE_PHASE, table_get_source_phase(table)),
	      coverage_get_name(COVERAGE_REPLICA_PHASE, table_get_replica_phase(table)), table->oid,
	      (int64_t) record->gap_limit.lsn, (int64_t) record->view_limit.lsn);
}

static void
observe_event(TableState *table, const TableEvent *event, const SlotView *view, ActionList *actions)
{
	SourcePhase old_source_phase = table_get_source_phase(table);
	ReplicaPhase old_replica_phase = table_get_replica_phase(table);
	CopyPhase old_copy_phase = table->copy.phase;
	bool had_timeout_expired = table->retry_timeout_expired;
	int64_t old_copy_count = table->record->copy_count;
	Lsn first_snapshot_lsn = table->copy.lsn;
	Lsn last_snapshot_lsn = table->copy.last_lsn;

	table_apply_event(table, event, view, actions);
	if (table->record->copy_count > old_copy_count && last_snapshot_lsn > first_snapshot_lsn)
		overlaps_count(OPERATION_RESUMED_COPY, table->oid, first_snapshot_lsn, last_snapshot_lsn);

	coverage_add(COVERAGE_EVENT, event->kind);
	if (table_get_source_phase(table) != old_source_phase)
		coverage_add(COVERAGE_SOURCE_PHASE, table_get_source_phase(table));
	if (table_get_replica_phase(table) != old_replica_phase ||
	    (event->kind == EVENT_OPENED && event->resume == nullptr))
		coverage_add(COVERAGE_REPLICA_PHASE, table_get_replica_phase(table));
	if (table->copy.phase != old_copy_phase)
		coverage_add(COVERAGE_COPY_PHASE, table->copy.phase);
	if (table->retry_timeout_expired && !had_timeout_expired)
		coverage_add(COVERAGE_SCENARIO, SCENARIO_RETRY_TIMEOUT);
	if (simulation.is_tracing && event->kind < EVENT_SAVE_REQUESTED &&
	    (event->kind != EVENT_TIMER || table->copy.phase != old_copy_phase))
		trace_event(table, event);

	for (const GList *link = actions->head; link != nullptr; link = link->next)
	{
		const Task *task = ((const Action *) link->data)->task;

		if (task == nullptr)
			continue;
		TRACE("%s: schedules %s, merge limit %" PRIu64, table->record->name,
		      coverage_get_name(COVERAGE_TASK, task->kind), task->merge_limit.lsn);
		coverage_add(COVERAGE_TASK, task->kind);
		invariants_check_scheduled_task(task, history_is_connected(view));
		if (task->kind == TASK_COMMIT_COPY || task->kind == TASK_COMMIT_DIFFERENCE)
			invariants_check_committed_copy(table);
	}
}

#define table_apply_event observe_event
#include "state/slot_state.c" /* NOLINT(bugprone-suspicious-include) */
