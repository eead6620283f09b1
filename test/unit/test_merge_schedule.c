/* The slot's scheduler on a virtual clock: 500 tables that change constantly, and 3 seconds for each statement. */
#include <stdio.h>

#include "model/freshness.h"
#include "runtime/executor.h"
#include "state/journal_schedule.h"
#include "state/slot_machine.h"
#include "state/slot_polls.h"
#include "state/slot_stream.h"

constexpr int TABLE_COUNT = 500;
constexpr int STATEMENT_SECONDS = 3;
constexpr int FRESHNESS_SECONDS = 15 * 60;

/* A small merge has six statements, and one that searches a large replica for its partitions has two more. */
constexpr int MIN_STATEMENT_COUNT = 6;
constexpr int MAX_STATEMENT_COUNT = 8;

typedef struct Worker
{
	Action *action; /* NULL while the worker is idle */
	double finish_at;
} Worker;

typedef struct Fixture
{
	Config config;
	SlotState *slot;
	GQueue queued_tasks; /* of Action */
	Worker workers[TASK_POOL_SIZE];
	int freshness; /* seconds; 0 is auto */
	int duration_seconds;
	int statement_count;
	int merge_count;
	int last_day_merge_count;
	double max_age_seconds; /* of any replica, just before a merge of it finished */
} Fixture;

static void
create_slot(Fixture *f)
{
	g_autoptr(GPtrArray) records = g_ptr_array_new();
	g_autoptr(GPtrArray) catalog = g_ptr_array_new_with_free_func((GDestroyNotify) table_schema_unref);

	f->config = (Config){.changes_dataset = "changes",
	                     .defaults = {.mode = MODE_MERGE, .no_copy = true, .freshness = f->freshness},
	                     .rules = g_ptr_array_new()};
	f->slot = slot_state_new(&(SlotView){.config = &f->config,
	                                     .column_policy = column_policy_new(&f->config, (PolicyLock){}),
	                                     .epoch = 1,
	                                     .now = 1,
	                                     .flushed_lsn = 1},
	                         records, 0);
	slot_handle_connected(f->slot, 1, false);
	for (int i = 1; i <= TABLE_COUNT; i++)
	{
		g_autofree char *text =
		    g_strdup_printf("{'oid':%d,'schema':'public','name':'t%d','natts':1,'key':[1],'settled':true,"
		                    "'columns':[{'attnum':1,'name':'id','field':'id','kind':'INT64'}]}",
		                    i, i);
		g_autoptr(json_object) json = json_tokener_parse(text);

		g_ptr_array_add(catalog, table_schema_from_json(json, &(Error){}));
		slot_handle_schema(f->slot, catalog->pdata[i - 1], slot_get_position(&f->slot->view, 1), 0);
	}
}

static void
commit_changes(Fixture *f)
{
	SlotView *view = &f->slot->view;
	Lsn lsn = view->received_lsn;
	BatchSummary summary = {.last_commit_lsn = {[CHANGE_ANY] = lsn, [CHANGE_REMOVAL] = lsn}};

	ARRAY_EACH (TableState, table, f->slot->tables.all)
		slot_apply_event(f->slot, table,
		                 &(TableEvent){EVENT_BATCH_WRITTEN, .schema = table->record->source_schema, .summary = &summary,
		                               .lsn = lsn});
	slot_handle_progress(f->slot, (StreamPoint){lsn + 100, view->wall_time}, true);
}

static void
finish_task(Fixture *f, Action *action)
{
	Task *task = action->task;
	double age_seconds = (double) (f->slot->view.wall_time - task->record->merged_commit_time) / G_USEC_PER_SEC;

	if (task->kind == TASK_MERGE)
	{
		f->merge_count++;
		f->last_day_merge_count += f->slot->view.now > f->duration_seconds - SECONDS_PER_DAY;
		f->max_age_seconds = fmax(f->max_age_seconds, age_seconds);
	}
	task->result.merged = task->merge_limit;
	task->result.merge_bytes = freshness_get_max_merge_bytes(0);
	slot_apply_event(f->slot, action->table, &(TableEvent){EVENT_TASK_FINISHED, .task = task});
	action_free(action);
}

/* Tasks start in order, as in the executor's pool. The polls never finish, so each is started once. */
static void
perform_actions(Fixture *f)
{
	for (Action *action; (action = g_queue_pop_head(&f->slot->actions)) != nullptr;)
	{
		if (action->kind == ACTION_WRITE_JOURNAL)
			journal_schedule_handle_committed(f->slot, action->journal_write, 0);
		if (action->kind != ACTION_RUN_TASK)
			action_free(action);
		else if (action->task->kind == TASK_MERGE || action->task->kind == TASK_REBUILD)
			g_queue_push_tail(&f->queued_tasks, action);
		else
			finish_task(f, action);
	}
	for (Worker *worker = f->workers; worker < f->workers + TASK_POOL_SIZE; worker++)
	{
		if (worker->action != nullptr && f->slot->view.now >= worker->finish_at)
			finish_task(f, g_steal_pointer(&worker->action));
		if (worker->action == nullptr)
			*worker = (Worker){g_queue_pop_head(&f->queued_tasks),
			                   f->slot->view.now + f->statement_count * STATEMENT_SECONDS};
	}
}

static void
clear_fixture(Fixture *f)
{
	ColumnPolicy *policy = f->slot->view.column_policy;

	for (int i = 0; i < TASK_POOL_SIZE; i++)
		g_clear_pointer(&f->workers[i].action, action_free);
	action_list_clear(&f->queued_tasks);
	slot_state_free(f->slot);
	column_policy_free(policy);
	g_ptr_array_unref(f->config.rules);
}

/* Every table is rebuilt at the start, so their first merges are due together. */
static void
run_slot(Fixture *f, int step_seconds)
{
	create_slot(f);
	for (int second = step_seconds; second <= f->duration_seconds; second += step_seconds)
	{
		f->slot->view.now = second;
		f->slot->view.wall_time = (int64_t) second * G_USEC_PER_SEC;
		commit_changes(f);
		slot_advance(f->slot);
		perform_actions(f);
	}
	ARRAY_EACH (const TableState, table, f->slot->tables.all)
		f->max_age_seconds =
		    fmax(f->max_age_seconds, f->duration_seconds - (double) table->record->merged_commit_time / G_USEC_PER_SEC);
	printf("%6d statements a merge: %d merges, and no replica older than %.0f s\n", f->statement_count, f->merge_count,
	       f->max_age_seconds);
	clear_fixture(f);
}

/* The period that check models must account for the merges that start early, to within 5%. */
static void
check_stated_freshness(int statement_count)
{
	Fixture f = {.freshness = FRESHNESS_SECONDS, .duration_seconds = 2 * 3600, .statement_count = statement_count};
	double modelled_count =
	    (double) TABLE_COUNT * f.duration_seconds / freshness_estimate_period(FRESHNESS_SECONDS, TABLE_COUNT);

	run_slot(&f, STATEMENT_SECONDS);
	g_assert_cmpfloat(f.max_age_seconds, <=, FRESHNESS_SECONDS);
	g_assert_cmpfloat_with_epsilon(f.merge_count / modelled_count, 1, 0.05);
}

/* At 15 minutes these merges would cost $11 a day. */
static void
check_auto_freshness()
{
	Fixture f = {.duration_seconds = SECONDS_PER_DAY + 2 * 3600, .statement_count = MIN_STATEMENT_COUNT};

	run_slot(&f, 120);

	double dollars = f.last_day_merge_count * bytes_to_dollars((double) freshness_get_max_merge_bytes(0));

	g_assert_cmpfloat_with_epsilon(dollars, AUTO_FRESHNESS_DOLLARS_PER_DAY, 0.15);
	g_assert_cmpfloat(f.max_age_seconds, <=, SHARED_FRESHNESS_MAX_SECONDS);
}

int
main()
{
	check_stated_freshness(MIN_STATEMENT_COUNT);
	check_stated_freshness(MAX_STATEMENT_COUNT);
	check_auto_freshness();
}
