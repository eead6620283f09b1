/* Gives batches to workers, which encode them and then append them or add them to a load file. */
#include "runtime/workers.h"

#include "common/backoff.h"
#include "runtime/batch.h"
#include "runtime/load_queue.h"

/* A job takes no more batches once it has this many, or this much. */
constexpr unsigned MAX_JOB_BATCHES = 100;
constexpr size_t MAX_JOB_BYTES = MAX_BATCH_BYTES;

constexpr double INITIAL_APPEND_BACKOFF_SECONDS = 1;
constexpr double MAX_APPEND_BACKOFF_SECONDS = 16;

typedef struct AppendItem
{
	BatchWrite write; /* first, so that the array of items is also one of writes */
	Batch *batch;
	LoadFile *file;
} AppendItem;

typedef struct AppendJob
{
	ChangesDataset *dataset;
	GPtrArray *items;
	size_t bytes;
	bool is_counted; /* in running_count; a copy's chunk is not, since --copy-workers limits those */
} AppendJob;

static void
run_job(void *data)
{
	AppendJob *job = data;

	batch_write_all(job->dataset, (BatchWrite **) job->items->pdata, (int) job->items->len);

	/* A cancellation can keep a worker from finding out that an error is transient. */
	ARRAY_EACH (AppendItem, item, job->items)
		if (item->write.error.kind != ERROR_NONE && cancellation_is_requested())
			item->write.error.kind = ERROR_STOPPED;
}

/* The table must learn what the rows hold before their range is released. */
static void
complete_batch(Runtime *runtime, Batch *batch, BatchWrite *write)
{
	const PendingRows *rows = &batch->rows;

	if (batch->is_recount)
		write->summary.change_count = 0;
	runtime_apply_event(runtime, rows->table,
	                    (TableEvent){EVENT_BATCH_WRITTEN, .schema = rows->schema, .summary = &write->summary,
	                                 .lsn = rows->range ? rows->range->start.lsn : 0, .row_count = batch->row_count,
	                                 .matched_row_count = batch->matched_row_count});
	if (write->spool == nullptr && write->summary.toast_key_change_count > 0)
		runtime_apply_event(runtime, rows->table,
		                    (TableEvent){EVENT_KEYS_CHANGED, .row_count = write->summary.toast_key_change_count});
	batch->is_written = true;
	batch_release(runtime, batch);
}

/* Each failed append costs a connection, so a table that has fallen back to load jobs stays on them for a while. */
static void
update_append_backoff(Runtime *runtime, const AppendItem *item)
{
	TableWriter *writer = runtime_get_writer(runtime, item->batch->rows.table);
	double now = runtime->slot->view.now;

	if (item->write.has_append_failed && now >= writer->next_append_at)
		writer->next_append_at = now + backoff_get_delay(writer->append_failure_count++, INITIAL_APPEND_BACKOFF_SECONDS,
		                                                 MAX_APPEND_BACKOFF_SECONDS);
	else if (item->file == nullptr && !item->write.needs_spool && item->write.error.kind == ERROR_NONE)
		writer->append_failure_count = 0;
}

static void
complete_job(Runtime *runtime, void *data)
{
	g_autofree AppendJob *job = data;
	g_autoptr(GPtrArray) items = job->items;

	runtime->batches.running_count -= job->is_counted;
	ARRAY_EACH (AppendItem, item, items)
	{
		update_append_backoff(runtime, item);
		if (item->file != nullptr)
			load_file_end_write(runtime, item->file, &item->write);
		if (item->batch->is_local_only && (item->write.error.kind != ERROR_NONE || item->write.is_deferred))
			batch_release(runtime, item->batch);
		else if (item->write.error.kind != ERROR_NONE)
			write_queue_retry(runtime, &runtime->batches, &item->batch->rows, &item->write.error);
		else if (item->write.needs_spool)
		{
			item->batch->rows.needs_destination = false;
			g_queue_push_head(&runtime->batches.ready, item->batch);
		}
		else
			complete_batch(runtime, item->batch, &item->write);
		g_array_unref(item->write.key_events);
		write_target_free((WriteTarget *) item->write.target);
		g_free(item->write.summary.columns);
	}
}

/* Returns the job, which is a new one if job is NULL. */
static AppendJob *
add_batch(Runtime *runtime, AppendJob *job, Batch *batch)
{
	TableState *table = batch->rows.table;
	TableWriter *writer = runtime_get_writer(runtime, table);
	AppendItem *item = g_new0(AppendItem, 1);

	if (job == nullptr)
	{
		job = g_new(AppendJob, 1);
		*job = (AppendJob){runtime->session.dataset, g_ptr_array_new_with_free_func(g_free),
		                   .is_counted = batch->rows.copy == nullptr};
	}
	if (writer->last_batch == batch)
		writer->last_batch = nullptr;
	item->batch = batch;
	item->file = batch->rows.needs_destination ? nullptr : load_file_begin_write(runtime, &batch->rows);
	item->write.target = write_target_new(job->dataset, table_get_log_owner(table)->record, runtime->slot->view.epoch,
	                                      table->prepared_schema, table->prepared_kinds);

	/* The line of a row that a load job has rejected is tagged already. */
	if (table->union_table != nullptr && !batch->is_recount)
		write_target_set_member((WriteTarget *) item->write.target, table->record);
	item->write.key_events = g_array_new(false, false, sizeof(KeyEvent));
	item->write.schema = batch->rows.schema;
	item->write.lines = (Span){batch->lines.data, batch->lines.len};
	item->write.is_copy = batch->rows.copy != nullptr;
	item->write.is_local_only = batch->is_local_only;
	item->write.spool = item->file != nullptr ? item->file->spool : nullptr;
	job->bytes += batch->lines.len;
	g_ptr_array_add(job->items, item);
	return job;
}

static void
submit_job(Runtime *runtime, AppendJob *job)
{
	runtime->batches.running_count += job->is_counted;
	executor_submit(runtime->session.executor, (WorkerJob){run_job, complete_job, job, runtime->slot_token,
	                                                       job->is_counted ? POOL_APPEND : POOL_UNBOUNDED});
}

void
append_queue_write_locally(Runtime *runtime, Batch batch)
{
	batch_bind_to_union(runtime, &batch);
	submit_job(runtime, add_batch(runtime, nullptr, g_memdup2(&batch, sizeof(batch))));
}

void
append_queue_dispatch(Runtime *runtime)
{
	AppendJob *job = nullptr;
	Batch *batch;

	while (runtime->batches.running_count < APPEND_POOL_SIZE &&
	       (batch = (Batch *) write_queue_pop(runtime, &runtime->batches)) != nullptr)
	{
		if (batch->rows.copy == nullptr)
			job = add_batch(runtime, job, batch);
		else if (batch->rows.needs_destination || !load_queue_is_full_for_copies(runtime))
			submit_job(runtime, add_batch(runtime, nullptr, batch));
		else
		{
			load_file_seal(runtime, batch->rows.copy->open_file);
			write_queue_retry(runtime, &runtime->batches, &batch->rows, nullptr);
		}
		if (job != nullptr && (job->items->len >= MAX_JOB_BATCHES || job->bytes >= MAX_JOB_BYTES))
			submit_job(runtime, g_steal_pointer(&job));
	}
	if (job != nullptr)
		submit_job(runtime, job);
}
