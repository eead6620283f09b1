#include "state/slot_machine.h"

#include "state/slot_budget.h"
#include "state/slot_counts.h"
#include "state/slot_unions.h"

void
slot_handle_connected(SlotState *slot, int64_t first_version, bool is_new_timeline)
{
	g_assert(!slot->is_connected);
	slot->is_connected = true;
	if (is_new_timeline)
		slot_broadcast_event(slot, EVENT_SNAPSHOT_INVALID);
	journal_schedule_start_generation(slot, first_version);
}

void
slot_handle_disconnected(SlotState *slot)
{
	slot->is_connected = slot->view.is_leader = false;
	slot->view.has_orphaned_jobs |= slot->running_task_count > 0;
	slot_counts_handle_disconnected(slot);
}

void
slot_handle_jobs_awaited(SlotState *slot, bool is_successful)
{
	slot->is_waiting_for_jobs = false;
	slot->view.has_orphaned_jobs &= !is_successful;
	slot_wake_waiting_tables(slot);
}

static bool
has_reached_end(const SlotState *slot)
{
	const SlotView *view = &slot->view;

	return view->is_leader && view->flushed_lsn >= view->end_lsn && !view->is_catalog_check_pending &&
	       slot->has_listed_requests && slot->object_poll_count > 0;
}

/* The search resumes at the table that had work last time, so a run visits each table about once. */
static bool
has_busy_table(SlotState *slot)
{
	const GPtrArray *tables = slot->tables.all;

	for (unsigned i = 0; i < tables->len; i++)
	{
		const TableState *table = tables->pdata[(slot->first_busy_table + i) % tables->len];

		if (table_has_work(table, &slot->view))
		{
			slot->first_busy_table = table->id;
			return true;
		}
	}
	return false;
}

/* Under live writes there is always something new to save, so one journal write after the last work must suffice. */
static void
advance_once(SlotState *slot)
{
	JournalSchedule *journal = &slot->journal;

	slot_request_flush(slot, slot->view.end_lsn);
	if (!has_reached_end(slot) || has_busy_table(slot) || slot->unremoved_request_count > 0)
		journal->final_write = 0;
	else if (journal->final_write == 0)
	{
		journal->is_requested |= journal->priority != SAVE_NONE;
		journal->final_write = slot->view.started_write + journal->is_requested;
	}
}

static void
apply_policy_changes(SlotState *slot)
{
	if (slot->policy_revision == column_policy_get_revision(slot->view.column_policy))
		return;

	g_autoptr(OidSet) oids = column_policy_list_changes(slot->view.column_policy, &slot->policy_revision);

	OID_SET_EACH (oid, oids)
		ARRAY_EACH (TableState, table, table_index_find_oid(&slot->tables, oid))
			slot_apply_event(slot, table, &(TableEvent){EVENT_POLICY_CHANGED});
}

double
slot_advance(SlotState *slot)
{
	SlotView *view = &slot->view;

	apply_policy_changes(slot);
	slot_allocate_budget(slot);

	double timer_at = slot_run_timers(slot);

	slot_unions_advance(slot);

	/* DDL cannot be fenced by a transaction, so the jobs of cancelled tasks must end before new tasks start. */
	if (view->has_orphaned_jobs && view->is_leader && slot->running_task_count == 0 && !slot->is_waiting_for_jobs)
	{
		slot->is_waiting_for_jobs = true;
		slot_emit(slot, (Action){ACTION_WAIT_FOR_JOBS});
	}
	if (view->once)
		advance_once(slot);
	slot_start_polls(slot);
	return fmin(fmin(timer_at, journal_schedule_advance(slot)), view->now + POLL_INTERVAL);
}

Lsn
slot_get_confirmable_lsn(const SlotState *slot)
{
	return slot->view.is_leader ? slot->view.flushed_lsn : 0;
}

bool
slot_is_finished(const SlotState *slot)
{
	return slot->journal.final_write != 0 && slot->view.committed_write >= slot->journal.final_write;
}
