#include "runtime/load_queue.h"

#include "common/descriptors.h"
#include "common/log.h"
#include "destination/load_job.h"
#include "runtime/batch.h"

/* Several files fit in the spool, so that one is filled while others are loaded. */
constexpr size_t MIN_FILES_IN_SPOOL = 4;

/* BigQuery reads gzipped JSON serially. The size of an Avro file only limits what a failed upload repeats. */
constexpr size_t MAX_JSON_FILE_BYTES = 256 << 20;
constexpr size_t MAX_AVRO_FILE_BYTES = (size_t) 4 << 30;

/* BigQuery allows a project 100,000. */
constexpr double MAX_JOBS_PER_DAY = 80000;

/* Beyond this many jobs in a row the cause is unlikely to be a few rows, and the table is set aside. */
constexpr int MAX_SPLITS = 100;

typedef struct LoadWork
{
	ChangesDataset *dataset;
	LoadFile *file;
	LoadJob job;
} LoadWork;

/* Copies leave half of the spool files' descriptors to the stream. */
bool
load_queue_is_full_for_copies(const Runtime *runtime)
{
	return runtime->copy_file_bytes > config_get_spool_bytes(runtime->session.config) ||
	       (runtime->copy_file_bytes > 0 && descriptors_are_scarce());
}

static WriteQueue *
get_queue(Runtime *runtime, const LoadFile *file)
{
	return file->rows.copy != nullptr ? &runtime->copy_files : &runtime->load_files;
}

static void
set_accounted_bytes(Runtime *runtime, LoadFile *file, size_t bytes)
{
	/* A decrease wraps around. */
	if (file->rows.copy != nullptr)
		runtime->copy_file_bytes += bytes - file->accounted_bytes;
	else
		runtime->stream.spooled_bytes += bytes - file->accounted_bytes;
	file->accounted_bytes = bytes;
}

static LoadFile **
get_open_file(Runtime *runtime, const PendingRows *rows)
{
	return rows->copy != nullptr ? &rows->copy->open_file : &runtime_get_writer(runtime, rows->table)->open_file;
}

/* Rows of the same table or copy, with a range of their own. */
static PendingRows
derive_rows(Runtime *runtime, const PendingRows *rows, RangeKind kind)
{
	return (PendingRows){.table = rows->table,
	                     .copy = rows->copy,
	                     .range =
	                         rows->copy ? nullptr : flush_tracker_add(&runtime->slot->flush, kind, rows->range->start),
	                     .last_lsn = rows->last_lsn,
	                     .needs_destination = true,
	                     .segment = copy_run_ref_segment(rows->copy, rows->segment)};
}

static LoadFile *
create_file(Runtime *runtime, const PendingRows *rows, Spool *spool)
{
	LoadFile *file = g_new(LoadFile, 1);

	*file = (LoadFile){
	    .rows = derive_rows(runtime, rows, RANGE_LOAD_FILE), .spool = spool, .created_at = runtime->slot->view.now};
	return file;
}

void
load_file_release(Runtime *runtime, void *data)
{
	LoadFile *file = data;

	set_accounted_bytes(runtime, file, 0);
	spool_free(file->spool);
	pending_rows_clear(runtime, &file->rows);
	g_free(file);
}

void
load_file_seal(Runtime *runtime, LoadFile *file)
{
	if (file == nullptr || file->is_sealed)
		return;
	file->is_sealed = true;
	if (!file->is_part)
		*get_open_file(runtime, &file->rows) = nullptr;

	/* Parts do not wait for the quota. Their debt would delay the next rows, and the flush, for hours. */
	if (file->rows.copy == nullptr && runtime_get_quota_delay(runtime, file->rows.table) == 0)
		runtime_get_writer(runtime, file->rows.table)->load_quota.used_tokens++;
	g_hash_table_remove(runtime->open_files, file);
	if (file->writer_count == 0)
		g_queue_push_tail(&get_queue(runtime, file)->ready, file);
}

/* The stream's files stay JSON: they are small, and their rows can have several schemas. */
static Spool *
create_spool(Runtime *runtime, const CopyRun *copy)
{
	bool is_avro = copy != nullptr && !copy->needs_json && !runtime_get_writer(runtime, copy->table)->is_avro_rejected;

	return is_avro ? spool_new_avro() : spool_new();
}

LoadFile *
load_file_begin_write(Runtime *runtime, const PendingRows *rows)
{
	LoadFile **open_file = get_open_file(runtime, rows);
	LoadFile *file = *open_file;

	if (file == nullptr)
	{
		file = *open_file = create_file(runtime, rows, create_spool(runtime, rows->copy));
		if (rows->copy == nullptr)
			g_hash_table_add(runtime->open_files, file);
	}
	else if (rows->copy == nullptr && rows->range->start.lsn < file->rows.range->start.lsn)
	{
		flush_tracker_remove(&runtime->slot->flush, file->rows.range);
		file->rows.range = flush_tracker_add(&runtime->slot->flush, RANGE_LOAD_FILE, rows->range->start);
	}
	file->rows.last_lsn = MAX(file->rows.last_lsn, rows->last_lsn);
	file->writer_count++;
	return file;
}

void
load_file_end_write(Runtime *runtime, LoadFile *file, const BatchWrite *write)
{
	CopyRun *copy = file->rows.copy;
	size_t max_file_bytes = MIN(spool_is_avro(file->spool) ? MAX_AVRO_FILE_BYTES : MAX_JSON_FILE_BYTES,
	                            config_get_spool_bytes(runtime->session.config) / MIN_FILES_IN_SPOOL);

	file->text_bytes += write->spooled_bytes;
	file->toast_key_change_count += write->error.kind == ERROR_NONE ? write->summary.toast_key_change_count : 0;
	set_accounted_bytes(runtime, file, MAX(write->spool_size, file->accounted_bytes));
	if (copy != nullptr && write->needs_spool)
		copy->needs_json = true;
	if (--file->writer_count == 0 && file->is_sealed)
		g_queue_push_tail(&get_queue(runtime, file)->ready, file);

	/* On a full disk, only loading the file frees space. */
	if (file->accounted_bytes > max_file_bytes ||
	    (copy != nullptr && (copy->is_read || write->needs_spool || load_queue_is_full_for_copies(runtime) ||
	                         (write->has_spool_error && file->text_bytes > 0))))
		load_file_seal(runtime, file);
}

static void
run_load(void *data)
{
	LoadWork *work = data;

	load_job_run(work->dataset, &work->job);

	/* Deleting a large file takes time that the coordinator must not spend. */
	if (work->job.error.kind == ERROR_NONE)
		spool_free(work->job.spool);
}

static void
queue_remainder(Runtime *runtime, const LoadFile *file, LoadJob *job)
{
	TableState *table = file->rows.table;

	for (int i = 0; i < COUNT_OF(job->parts); i++)
	{
		if (job->parts[i] == nullptr)
			continue;

		LoadFile *part = create_file(runtime, &file->rows, job->parts[i]);

		part->is_part = true;
		part->text_bytes = job->part_text_bytes[i];
		part->toast_key_change_count = file->toast_key_change_count;
		load_file_seal(runtime, part);
	}
	if (job->rejected_line.len == 0)
		return;

	Batch batch = {derive_rows(runtime, &file->rows, RANGE_BATCH), job->rejected_line, .is_recount = true};

	batch.rows.schema =
	    table_schema_ref(file->rows.copy != nullptr ? table->copy.schema : table->record->source_schema);
	batch_enqueue(runtime, batch);
}

/* Only a JSON file can be split to find a rejected row, so the next pass reads the unflushed ranges again as JSON. */
static void
reject_avro_file(Runtime *runtime, LoadFile *file, Error *error)
{
	TableWriter *writer = runtime_get_writer(runtime, file->rows.table);

	log_mask_error(error);
	if (!writer->is_avro_rejected)
		log_warning("%s; the copy of %s will continue as JSON", error->message, file->rows.table->label);
	writer->is_avro_rejected = file->rows.copy->is_rejected = true;
	load_file_release(runtime, file);
}

static void
complete_load(Runtime *runtime, void *data)
{
	g_autofree LoadWork *work = data;
	LoadJob *job = &work->job;
	LoadFile *file = work->file;
	TableWriter *writer = runtime_get_writer(runtime, file->rows.table);
	bool is_rejected = job->parts[0] != nullptr || job->parts[1] != nullptr || job->rejected_line.len > 0;

	get_queue(runtime, file)->running_count--;
	table_record_free((TableRecord *) job->record);
	if (job->error.kind == ERROR_QUOTA)
		load_usage_handle_quota_error(runtime_get_load_usage(runtime, file->rows.table));
	if (job->error.kind == ERROR_INVALID && spool_is_avro(file->spool))
	{
		reject_avro_file(runtime, file, &job->error);
		return;
	}
	if (job->error.kind != ERROR_NONE)
	{
		writer->split_count = job->may_split ? writer->split_count : 0;
		write_queue_retry(runtime, get_queue(runtime, file), &file->rows, &job->error);
		return;
	}
	writer->split_count = is_rejected ? writer->split_count + 1 : file->is_part ? writer->split_count : 0;
	if (is_rejected)
		queue_remainder(runtime, file, job);
	else if (file->toast_key_change_count > 0)
		runtime_apply_event(runtime, file->rows.table,
		                    (TableEvent){EVENT_KEYS_CHANGED, .row_count = file->toast_key_change_count});
	file->spool = nullptr;
	load_file_release(runtime, file);
}

static void
start_load(Runtime *runtime, LoadFile *file)
{
	LoadWork *work = g_new(LoadWork, 1);

	*work = (LoadWork){runtime->session.dataset, file,
	                   .job = {.record = table_record_copy(table_get_log_owner(file->rows.table)->record),
	                           .spool = file->spool,
	                           .text_bytes = file->text_bytes,
	                           .may_split = runtime_get_writer(runtime, file->rows.table)->split_count < MAX_SPLITS,
	                           .is_part = file->is_part}};
	get_queue(runtime, file)->running_count++;
	if (file->text_bytes > 0)
		load_usage_add_job(runtime_get_load_usage(runtime, file->rows.table));
	executor_submit(runtime->session.executor, (WorkerJob){run_load, complete_load, work, runtime->slot_token});
}

/* With the load transport, all tables load together, since the flush watermark moves only when the last one has. */
static void
start_load_interval(Runtime *runtime)
{
	SlotState *slot = runtime->slot;
	const SlotView *view = &slot->view;
	double interval = view->config->load_interval;
	double jobs_per_day = g_hash_table_size(runtime->open_files) * 86400.0 / fmax(interval, 60);

	if (view->now < runtime->next_load_at || view->flushed_lsn < view->requested_flush_lsn ||
	    view->received_lsn <= view->requested_flush_lsn)
		return;
	slot->load_interval = interval * fmax(1, jobs_per_day / MAX_JOBS_PER_DAY);
	runtime->next_load_at = view->now + slot->load_interval;
	slot_request_flush(slot, view->received_lsn);
}

static void
seal_due_files(Runtime *runtime)
{
	const SlotState *slot = runtime->slot;
	Lsn requested_lsn = slot->view.requested_flush_lsn;
	StreamPoint requested = {requested_lsn};
	bool is_spool_full = runtime->stream.spooled_bytes > config_get_spool_bytes(runtime->session.config);
	bool are_all_due = !runtime->session.config->load_only || is_spool_full || descriptors_are_scarce();

	/* Waiting until every requested row has reached its file makes one job for each table enough. */
	if (!are_all_due && (flush_tracker_get_min(&slot->flush, RANGE_BATCH, requested).lsn < requested_lsn ||
	                     flush_tracker_get_min(&slot->flush, RANGE_LOAD_FILE, requested).lsn == requested_lsn))
		return;

	g_autoptr(GList) files = g_hash_table_get_keys(runtime->open_files);

	for (const GList *entry = files; entry != nullptr; entry = entry->next)
	{
		LoadFile *file = entry->data;

		if ((are_all_due || file->rows.range->start.lsn < requested_lsn) &&
		    runtime_get_quota_delay(runtime, file->rows.table) == 0)
			load_file_seal(runtime, file);
	}
}

static void
delay_copy_file(Runtime *runtime, PendingRows *rows)
{
	if (!rows->copy->is_paced)
		log_info("the copy of %s waits for BigQuery's quota of load jobs; a larger --spool-mb needs fewer jobs",
		         rows->table->label);
	rows->copy->is_paced = true;
	write_queue_retry(runtime, &runtime->copy_files, rows, nullptr);
}

static void
start_copy_loads(Runtime *runtime)
{
	WriteQueue *queue = &runtime->copy_files;
	PendingRows *rows;

	while (queue->running_count < MAX_RUNNING_LOAD_JOBS && (rows = write_queue_pop(runtime, queue)) != nullptr)
		if (rows->copy->is_rejected)
			load_file_release(runtime, rows);
		else if (load_usage_get_copy_delay(runtime_get_load_usage(runtime, rows->table)) > 0)
			delay_copy_file(runtime, rows);
		else
			start_load(runtime, (LoadFile *) rows);
}

void
load_queue_dispatch(Runtime *runtime)
{
	PendingRows *rows;

	if (runtime->session.config->load_only)
		start_load_interval(runtime);

	/* Rows that fell back from the Storage Write API accumulate for this long, so that they take few jobs. */
	if (runtime->slot->view.now >= runtime->next_seal_at)
	{
		runtime->next_seal_at = runtime->slot->view.now + POLL_INTERVAL / 2;
		seal_due_files(runtime);
	}
	while (runtime->load_files.running_count < MAX_RUNNING_LOAD_JOBS &&
	       (rows = write_queue_pop(runtime, &runtime->load_files)) != nullptr)
		start_load(runtime, (LoadFile *) rows);
	start_copy_loads(runtime);
}
