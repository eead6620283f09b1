#include "shipper.h"

#include <inttypes.h>

#include "copies.h"
#include "coverage.h"
#include "drift.h"
#include "invariants.h"
#include "jobs.h"
#include "names.h"
#include "state/slot_machine.h"
#include "state/slot_polls.h"
#include "state/slot_stream.h"
#include "writes.h"
#include "state/slot_counts.h"

constexpr int64_t START_WALL_TIME = INT64_C(1'800'000'000) * G_USEC_PER_SEC;

static void
read_clock(SlotView *view)
{
	view->now = simulation.now;
	view->wall_time = START_WALL_TIME + (int64_t) (simulation.now * G_USEC_PER_SEC);
}

static void
connect_to_slot(Shipper *shipper, bool is_new_timeline)
{
	/* The server's clock orders the generations, even those that cannot see each other. */
	int64_t generation = ++source.connection_count;

	TRACE("shipper: generation %" PRId64 " streams from %" PRIu64, generation, shipper->slot->view.received_lsn);
	simulation.current_policy = shipper->slot->view.column_policy;
	shipper->is_connected = true;
	decoder_reset(&shipper->decoder, shipper->slot->view.received_lsn, shipper->slot->view.column_policy);
	slot_handle_connected(shipper->slot, generation << GENERATION_SHIFT, is_new_timeline);
}

void
shipper_apply_catalog(Shipper *shipper, const Catalog *catalog, Lsn lsn, Lsn last_lsn)
{
	ColumnPolicy *policy = shipper->slot->view.column_policy;
	g_autoptr(GPtrArray) schemas = g_ptr_array_new();

	names_observe_catalog(policy, catalog, lsn);
	RELATION_EACH (relation, catalog)
		if (relation->name != NAME_UNSELECTED)
			g_ptr_array_add(schemas, (TableSchema *) schema_cache_get(policy, catalog, relation));
		else if (relation->is_blocked)
			g_ptr_array_add(schemas, (TableSchema *) schema_cache_get_blocked(relation));
	shipper->catalog_fingerprint = catalog->last_version;
	slot_apply_catalog(shipper->slot, schemas, lsn, last_lsn);
}

void
shipper_start(Shipper *shipper)
{
	const Journal *journal = &bigquery.journal;
	g_autoptr(GPtrArray) records = g_ptr_array_new();
	SlotView view = {.config = simulation.config,
	                 .once = simulation.once,
	                 .needs_catalog_polling = simulation.needs_catalog_polling,
	                 .column_policy = column_policy_new(simulation.config, (PolicyLock){}),
	                 .epoch = EPOCH,
	                 .flushed_lsn = journal->flushed_lsn,
	                 .end_lsn = source_advance_lsn(),
	                 .journal_version = journal->version};

	jobs_finish_orphaned_tasks();
	TRACE("shipper: starts with the server at %" PRIu64, view.end_lsn);
	for (int name = 0; name < NAME_COUNT; name++)
		if (journal->rows[name].record != nullptr)
			g_ptr_array_add(records, invariants_reload_record(journal->rows[name].record, slot_get_flushed(&view)));

	g_ptr_array_add(simulation.column_policies, view.column_policy);
	column_policy_load(view.column_policy, journal->column_policy, records, true);
	names_observe_catalog(view.column_policy, source_get_catalog(LSN_MAX), view.end_lsn);

	/* A long journal is trimmed by the next write. */
	read_clock(&view);
	*shipper = (Shipper){slot_state_new(&view, records, random_test_percent(10) ? 200'000 : 0),
	                     .pending_rows = g_ptr_array_new(), .start_lsn = view.end_lsn,
	                     .is_started_in_recovery = simulation.is_recovering};
	ARRAY_EACH (TableRecord, record, records)
		slot_open_table(shipper->slot, record, &(ResumeInfo){.last_flushed = slot_get_flushed(&view)});
	shipper_apply_catalog(shipper, source_get_catalog(LSN_MAX), view.end_lsn, view.end_lsn);
	connect_to_slot(shipper, false);
}

void
shipper_reconnect(Shipper *shipper)
{
	const SlotView *view = &shipper->slot->view;

	if (bigquery.journal.version >> GENERATION_SHIFT > view->journal_version >> GENERATION_SHIFT)
	{
		coverage_add(COVERAGE_SCENARIO, SCENARIO_SUPERSEDED);
		shipper_stop(shipper);
		return;
	}
	coverage_add(COVERAGE_SCENARIO, SCENARIO_RECONNECTED);
	connect_to_slot(shipper, !simulation.is_recovering && random_test_percent(20));
}

void
shipper_disconnect(Shipper *shipper)
{
	TRACE("shipper: loses the slot");
	shipper->is_connected = false;
	jobs_cancel(shipper);
	slot_handle_disconnected(shipper->slot);
}

void
shipper_stop(Shipper *shipper)
{
	TRACE("shipper: generation %" PRId64 " stops", shipper->slot->view.journal_version >> GENERATION_SHIFT);
	jobs_abandon(shipper);
	writes_clear(shipper);
	decoder_reset(&shipper->decoder, 0, nullptr);
	slot_state_free(shipper->slot);
	*shipper = (Shipper){};
}

static Position
get_position(const Line *line)
{
	Position position = watermark_to_position((Watermark){EPOCH, line->lsn});
	size_t length = strlen(position.digits);

	memset(position.digits + length, line->is_commit_time ? 'f' : '1', sizeof(position.digits) - 1 - length);
	return position;
}

static void
route_rows(Shipper *shipper, const Route *route, const Line *line)
{
	SlotState *slot = shipper->slot;
	const Commit *commit = line->commit;
	bool is_truncation = line->kind == LINE_ROWS && commit->kind >= COMMIT_TRUNCATE;
	UnflushedRange *range = slot_accept_rows(slot, route, (StreamPoint){line->lsn});

	if (range == nullptr)
		return;

	g_autoptr(GArray) commits = g_array_new(false, false, sizeof(CommitRows));

	g_array_append_vals(commits, &(CommitRows){line->lsn, 1}, line->kind == LINE_ROWS);
	slot_counts_add_rows(slot, route->table, commits);
	if (line->kind == LINE_ROWS && !is_truncation)
		invariants_check_column_policy(route->schema, catalog_find_oid(&commit->catalog, commit->leaf));
	if (is_truncation && simulation.mode == MODE_UPSERT)
	{
		slot_apply_event(slot, route->table,
		                 &(TableEvent){EVENT_TRUNCATED, .position = get_position(line),
		                               .oid = commit->kind == COMMIT_TRUNCATE_LEAF ? commit->leaf : 0});
		flush_tracker_remove(&slot->flush, range);
		return;
	}
	writes_enqueue(
	    shipper,
	    (PendingRows){route->table,
	                  route->schema,
	                  range,
	                  line->lsn,
	                  {.commit_mask = line->kind == LINE_ROWS ? UINT64_C(1) << (commit - source.commits) : 0}});
}

bool
shipper_receive_line(Shipper *shipper)
{
	static const char *const kinds[] = {"rows", "shape", "gone", "stale", "progress"};
	SlotState *slot = shipper->slot;
	g_autofree Line *line = g_queue_pop_head(&shipper->decoder.lines);

	if (line == nullptr)
		return false;

	const Route *route = slot_find_route(slot, line->oid);

	TRACE("shipper: receives %s at %" PRIu64 ", OID %u", kinds[line->kind], line->lsn, line->oid);
	switch (line->kind)
	{
		case LINE_ROWS:
			g_assert(route != nullptr);
			route_rows(shipper, route, line);
			break;
		case LINE_SCHEMA:
		{
			g_autoptr(TableSchema) schema = table_schema_copy(line->schema);

			schema->row_leaf = line->row_leaf;
			slot_handle_schema(slot, schema, get_position(line), 0);
			break;
		}
		case LINE_GONE:
			slot_handle_table_removed(slot, line->oid, get_position(line), "it is no longer selected");
			break;
		case LINE_STALE:
			slot_handle_gap(slot, line->oid, 0, line->lsn, "it is stale");
			if (route != nullptr && simulation.mode != MODE_UPSERT)
				route_rows(shipper, route, line);
			break;
		case LINE_PROGRESS:
			slot_handle_progress(slot, (StreamPoint){line->lsn}, random_test_percent(5));
			break;
	}
	return true;
}

static void
perform_action(Shipper *shipper, Action *action)
{
	switch (action->kind)
	{
		case ACTION_LOG:
			TRACE("log: %s", action->text);
			if (action->table != nullptr)
				drift_handle_log(action->table, action->text);
			break;
		case ACTION_RUN_TASK:
			jobs_submit((Job){JOB_TASK, shipper, action->table, .task = g_steal_pointer(&action->task)});
			break;
		case ACTION_WAIT_FOR_JOBS:
			jobs_submit((Job){JOB_AWAIT_ORPHANS, shipper});
			break;
		case ACTION_START_COPY:
			copies_start(shipper, action);
			break;
		case ACTION_RESUME_COPY:
		case ACTION_CANCEL_COPY:
			copies_resume(shipper, action->table, action->kind == ACTION_RESUME_COPY);
			if (action->kind == ACTION_CANCEL_COPY)
				writes_unblock(shipper, action->table);
			break;
		case ACTION_RESUME_WRITES:
			writes_unblock(shipper, action->table);
			break;
		case ACTION_TRUNCATE_LEAF:
			writes_truncate_leaf(shipper, action);
			break;
		case ACTION_WRITE_JOURNAL:
			jobs_submit((Job){JOB_JOURNAL, shipper, .journal_write = g_steal_pointer(&action->journal_write)});
			break;
		case ACTION_POLL_CATALOG:
			jobs_submit((Job){JOB_CATALOG, shipper, .is_forced = action->is_forced, .lsn = source.lsn});
			break;
		case ACTION_POLL_OBJECTS:
			jobs_submit((Job){JOB_OBJECTS, shipper});
			break;
		case ACTION_POLL_REQUESTS:
			jobs_submit((Job){JOB_REQUESTS, shipper, .request_ids = g_steal_pointer(&action->request_ids)});
			break;
		case ACTION_SET_ROUTE:
		case ACTION_REQUEST_FLUSH:
		case ACTION_CHECK_CATALOG:
		case ACTION_COMPLETE_REQUEST:
			g_assert_not_reached();
	}
}

static void
perform_actions(Shipper *shipper)
{
	while (shipper->slot->actions.length > 0)
	{
		g_autoptr(Action) action = g_queue_pop_head(&shipper->slot->actions);

		perform_action(shipper, action);
	}
}

void
shipper_advance(Shipper *shipper)
{
	SlotState *slot = shipper->slot;

	read_clock(&slot->view);
	perform_actions(shipper);
	writes_dispatch(shipper);
	slot_advance(slot);
	perform_actions(shipper);
	if (shipper->is_connected)
		source.confirmed_lsn = MAX(source.confirmed_lsn, slot_get_confirmable_lsn(slot));

	if (slot_is_finished(slot))
	{
		coverage_add(COVERAGE_SCENARIO, SCENARIO_ONCE_FINISHED);
		invariants_check_final_status(shipper);
		shipper_stop(shipper);
	}
}
