#include "runtime/coordinator.h"

#include "common/clock.h"
#include "common/log.h"
#include "destination/task_runner.h"
#include "monitor/report.h"
#include "runtime/batch.h"
#include "runtime/load_queue.h"
#include "runtime/reload.h"
#include "runtime/stream_router.h"
#include "runtime/workers.h"
#include "runtime/object_poller.h"

typedef struct TaskJob
{
	ChangesDataset *dataset;
	TableState *table;
	Task *task; /* NULL for ACTION_WAIT_FOR_JOBS */
	Error error;
} TaskJob;

static void
run_task(void *data)
{
	TaskJob *job = data;

	if (job->task != nullptr)
		task_run(job->dataset, job->task);
	else if (bigquery_wait_for_jobs(job->dataset->bq, &job->error))
		job->error.kind = ERROR_NONE;
	else
		cancellation_sleep(1);
}

static void
complete_task(Runtime *runtime, void *data)
{
	g_autofree TaskJob *job = data;

	if (job->task != nullptr)
	{
		if (job->task->kind != TASK_PREPARE)
			runtime_get_writer(runtime, job->table)->task_job = nullptr;
		log_mask_error(&job->task->result.error);
		runtime_apply_event(runtime, job->table, (TableEvent){EVENT_TASK_FINISHED, .task = job->task});
		task_free(job->task);
	}
	else if (error_is_transient(&job->error))
		slot_handle_jobs_awaited(runtime->slot, job->error.kind == ERROR_NONE);
	else
		runtime_stop(runtime, &job->error);
}

static Pool
get_task_pool(const TableState *table, const Task *task)
{
	if (task != nullptr && task->kind == TASK_PREPARE)
		return POOL_PREPARE;
	return table != nullptr && table_get_replica_phase(table) == REPLICA_UPDATING_VIEWS ? POOL_VIEWS : POOL_TASKS;
}

static void
start_task(Runtime *runtime, TableState *table, Task *task)
{
	TaskJob *job = g_memdup2(&(TaskJob){runtime->session.dataset, table, task}, sizeof(TaskJob));
	Pool pool = get_task_pool(table, task);
	WorkerJob *submitted = executor_submit(runtime->session.executor,
	                                       (WorkerJob){run_task, complete_task, job, runtime->slot_token, pool});

	if (task != nullptr && pool == POOL_TASKS)
		runtime_get_writer(runtime, table)->task_job = submitted;
}

/* A table runs one task at a time, so its view update must not find that task queued behind other tables' merges. */
static void
prioritize_view_updates(Runtime *runtime)
{
	for (GTreeNode *node = g_tree_node_first(runtime->slot->view_updates); node != nullptr;
	     node = g_tree_node_next(node))
	{
		TableWriter *writer = runtime_get_writer(runtime, g_tree_node_value(node));

		if (writer->task_job != nullptr)
			executor_move_to_front(runtime->session.executor, g_steal_pointer(&writer->task_job));
	}
}

static void
perform_actions(Runtime *runtime)
{
	while (runtime->slot->actions.length > 0)
	{
		g_autoptr(Action) action = g_queue_pop_head(&runtime->slot->actions);

		switch (action->kind)
		{
			case ACTION_LOG:
				log_write(action->level, "%s", action->text);
				break;
			case ACTION_RUN_TASK:
			case ACTION_WAIT_FOR_JOBS:
				start_task(runtime, action->table, g_steal_pointer(&action->task));
				break;
			case ACTION_START_COPY:
				copy_runner_enqueue(runtime, action);
				break;
			case ACTION_RESUME_COPY:
				copy_runner_resume(runtime, action->table, true);
				break;
			case ACTION_CANCEL_COPY:
				copy_runner_resume(runtime, action->table, false);
				write_queue_unblock(runtime_get_writer(runtime, action->table));
				break;
			case ACTION_RESUME_WRITES:
				write_queue_unblock(runtime_get_writer(runtime, action->table));
				break;
			case ACTION_TRUNCATE_LEAF:
				stream_router_truncate_leaf(runtime, action);
				break;
			case ACTION_WRITE_JOURNAL:
				journal_writer_start(runtime, g_steal_pointer(&action->journal_write));
				break;
			case ACTION_POLL_CATALOG:
				catalog_poller_start(runtime, action->is_forced);
				break;
			case ACTION_POLL_OBJECTS:
				object_poller_start(runtime);
				break;
			case ACTION_POLL_REQUESTS:
				request_poller_start(runtime, g_steal_pointer(&action->request_ids));
				break;
			case ACTION_SET_ROUTE:
			case ACTION_REQUEST_FLUSH:
			case ACTION_CHECK_CATALOG:
			case ACTION_COMPLETE_REQUEST:
				g_assert_not_reached();
		}
	}
}

static void
read_clock(SlotView *view)
{
	view->now = clock_get_monotonic();
	view->wall_time = clock_get_wall_time();
}

static int
compare_unions_last(const void *a, const void *b)
{
	return table_record_is_union(*(TableRecord *const *) a) - table_record_is_union(*(TableRecord *const *) b);
}

static void
open_tables(SlotState *slot, Startup *startup)
{
	g_autoptr(GHashTable) current_schemas = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
	GPtrArray *records = startup->journal.records;

	ARRAY_EACH (TableSchema, schema, startup->catalog)
		if (schema->skip_reason == nullptr && startup->session->options->keep_rows)
			g_hash_table_insert(current_schemas, table_name_to_key(schema->schema, schema->name), schema);

	/* A table that joins a union may release the name that the union asks for. */
	g_ptr_array_sort(records, compare_unions_last);
	g_ptr_array_set_free_func(records, nullptr);
	ARRAY_EACH (TableRecord, record, records)
	{
		g_autofree char *key = table_name_to_key(record->schema, record->name);
		ResumeInfo resume = startup->resume;

		resume.has_invalid_rows = g_hash_table_contains(startup->invalid_logs, record);
		resume.current_schema = g_hash_table_lookup(current_schemas, key);
		slot_open_table(slot, record, &resume);
	}
	for (unsigned id = 0; id < records->len; id++)
		slot_link_member(slot, slot->tables.all->pdata[id]);
	slot_apply_catalog(slot, startup->catalog, startup->lease.server.position, startup->catalog_end_lsn);
	ARRAY_EACH (const AdminRequest, request, startup->session->options->requests)
		slot_apply_request(slot, request, startup->lease.server.position, false);
}

static void
create_state(Runtime *runtime, Startup *startup)
{
	const Config *config = runtime->session.config;
	const Journal *journal = &startup->journal;
	SlotView view = {.config = config,
	                 .once = runtime->session.options->once,
	                 .skip_merges = runtime->session.options->skip_merges,
	                 .needs_catalog_polling = source_get_decoder(runtime->session.source) == DECODER_PGOUTPUT,
	                 .column_policy = source_get_column_policy(runtime->session.source),
	                 .epoch = journal->flushed.epoch,
	                 .flushed_lsn = journal->flushed.lsn,
	                 .flushed_time = journal->flushed_time,
	                 .end_lsn = startup->catalog_end_lsn,
	                 .journal_version = journal->version};

	read_clock(&view);
	runtime->slot = slot_state_new(&view, journal->records, journal->row_count);
	runtime->stream.wakeups = g_async_queue_new();
	runtime->run_token = cancellation_new();
	runtime->slot_token = cancellation_new();
	runtime->writers = g_ptr_array_new_with_free_func(g_free);
	runtime->batches = (WriteQueue){.retry_delay = 1, .release = batch_release};
	runtime->load_files = runtime->copy_files =
	    (WriteQueue){.retry_delay = fmax(1, load_quota_get_refill_seconds(config) / 2), .release = load_file_release};
	runtime->open_files = g_hash_table_new(nullptr, nullptr);
	runtime->next_load_at = view.now + config->load_interval;
	runtime->queued_copies = g_ptr_array_new();
	runtime->catalog_fingerprint = startup->catalog_fingerprint;
	open_tables(runtime->slot, startup);
}

/* Returns the seconds until it must be called again. */
static double
advance(Runtime *runtime)
{
	SlotState *slot = runtime->slot;

	/* Dispatching sends events, which can make timers due and add actions. */
	perform_actions(runtime);
	append_queue_dispatch(runtime);
	load_queue_dispatch(runtime);

	double wake_at = slot_advance(slot);
	bool has_actions = slot->actions.length > 0;

	perform_actions(runtime);
	prioritize_view_updates(runtime);
	copy_runner_dispatch(runtime);
	runtime->stream.confirmed_lsn = slot_get_confirmable_lsn(slot);
	return has_actions ? 0 : wake_at - slot->view.now;
}

/* Every job is cancelled, but some wait for the coordinator, and all must end before their inputs are freed. */
static void
drain_jobs(Runtime *runtime)
{
	for (;;)
	{
		g_autoptr(GList) files = g_hash_table_get_keys(runtime->open_files);

		for (const GList *file = files; file != nullptr; file = file->next)
			load_file_seal(runtime, file->data);
		copy_runner_release_all(runtime);
		write_queue_release_all(runtime, &runtime->batches);
		write_queue_release_all(runtime, &runtime->load_files);
		write_queue_release_all(runtime, &runtime->copy_files);
		if (executor_get_job_count(runtime->session.executor) == 0)
			return;
		executor_wait(runtime->session.executor, POLL_INTERVAL);
		executor_handle_messages(runtime->session.executor);
	}
}

void
coordinator_run(Runtime *runtime, Startup *startup)
{
	create_state(runtime, startup);
	stream_reader_start(runtime, &startup->lease);
	startup_clear(startup);
	service_notify_ready("streaming from the slot");
	for (double timeout = 0; !runtime->is_stopping;)
	{
		executor_wait(runtime->session.executor, timeout);
		read_clock(&runtime->slot->view);
		executor_handle_messages(runtime->session.executor);
		if (cancellation_is_requested() || reload_is_pending())
			runtime_stop(runtime, &(Error){ERROR_STOPPED});
		if (!runtime->is_stopping)
			timeout = advance(runtime);
		if (slot_is_finished(runtime->slot))
			runtime_stop(runtime, nullptr);
	}
	drain_jobs(runtime);
}

void
coordinator_clear(Runtime *runtime)
{
	slot_state_free(runtime->slot);
	g_async_queue_unref(runtime->stream.wakeups);
	cancellation_unref(runtime->run_token);
	cancellation_unref(runtime->slot_token);
	g_ptr_array_unref(runtime->writers);
	g_hash_table_unref(runtime->open_files);
	g_ptr_array_unref(runtime->queued_copies);
	g_free(runtime->last_catalog_error);
	g_free(runtime->last_request_error);
	*runtime = (Runtime){.session = runtime->session};
}
