/*
 * Performs the actions of a copy. All the copies that are queued when a worker is free share one snapshot. While large
 * tables occupy every worker, one more pass reads only small tables.
 */
#include "runtime/workers.h"

#include "common/log.h"
#include "runtime/batch.h"
#include "runtime/copy_filter.h"
#include "runtime/difference_filter.h"
#include "runtime/load_queue.h"

constexpr int MAX_PASSES = 2;

/* Seconds from the start of any pass to that of one for small tables. */
constexpr double SMALL_TABLE_PASS_DELAY = 1;

/* Seconds. A snapshot keeps vacuum from removing dead rows. The chunks in progress take it to about five minutes. */
constexpr double MAX_SNAPSHOT_AGE = 270;

/* Seconds. No snapshot is taken while BigQuery has left a request unanswered for longer. */
constexpr double MAX_RESPONSE_TIME = 5;

/* Seconds. A crash repeats the rows of an open load file, so it is sealed at this age if the quota allows a job. */
constexpr double MAX_LOAD_FILE_AGE = 60;

/*
 * While the quota has spare jobs, it is sealed early enough to be loaded within that time; and that of a large table
 * once it holds a hundredth of the table.
 */
constexpr double EARLY_LOAD_FILE_AGE = 30;
constexpr double MIN_LOAD_FILE_AGE = 1;
constexpr int CHECKPOINTS_PER_TABLE = 100;
constexpr int64_t MIN_CHECKPOINT_BYTES = 2 << 20;

/* The copies that share one snapshot. */
typedef struct PassJob
{
	Source *source;
	GArray *requests; /* of CopyRequest */
	bool is_for_small_tables;
} PassJob;

/* A message from a copy's worker. */
typedef struct CopyMessage
{
	BlockingCall call;
	CopyRun *copy;
	const CopyPass *pass;
	const TableSchema *schema;
	Buffer lines;
	int64_t row_count;
	bool can_wait;
	bool is_cancelled; /* a result */

	/* Results too: a difference copy's lines are refused with these, until the worker has filtered them. */
	RowHashes *hashes;
	TableSchema *filter_schema;
	bool is_filtered;
	int matched_row_count;

	const GArray *ranges;
	const CopyCounts *counts;
	const char *wait_reason;
	bool is_suspended;
	const Error *error;
} CopyMessage;

/* The worker reads while the table decides, which can mean waiting for the stream. */
static void
handle_begin(Runtime *runtime, void *data)
{
	CopyMessage *message = data;
	CopyRun *copy = message->copy;

	runtime_apply_event(runtime, copy->table,
	                    (TableEvent){EVENT_COPY_STARTED, .schema = message->schema, .pass = message->pass});
	if (!copy->table->copy.is_cancelled)
		copy->held_segment = copy_run_ref_segment(copy, nullptr);
	blocking_call_return(&message->call, copy->held_segment != nullptr);
}

static bool
send_begin(void *context, const CopyPass *pass, const TableSchema *schema)
{
	CopyMessage message = {.copy = context, .pass = pass, .schema = schema};

	return executor_call(message.copy->executor, handle_begin, &message.call);
}

static void
handle_chunk(Runtime *runtime, void *data)
{
	CopyMessage *message = data;
	CopyRun *copy = message->copy;
	TableState *table = copy->table;
	bool can_spool = copy->held_segment == nullptr && table->record->mode != MODE_UPSERT &&
	                 !copy_run_is_appended(copy) && runtime->slot->is_connected &&
	                 !load_queue_is_full_for_copies(runtime);

	message->is_cancelled = table->copy.is_cancelled || copy->is_rejected || runtime->is_stopping;

	bool needs_filter = !message->is_cancelled && table->copy.hashes != nullptr && !message->is_filtered &&
	                    copy->held_segment == nullptr && table->copy.progress->method != COPY_METHOD_MODIFIED_ROWS;

	if (needs_filter && (message->can_wait || can_spool))
	{
		message->hashes = row_hashes_ref(table->copy.hashes);
		message->filter_schema = table_schema_ref(table->copy.schema);
	}
	if (message->is_cancelled || needs_filter || !(message->can_wait || can_spool))
	{
		if (message->can_wait)
			buffer_free(&message->lines);
		blocking_call_return(&message->call, false);
		return;
	}
	if (copy->held_segment != nullptr)
	{
		g_queue_push_tail(&copy->held_writes, message);
		return;
	}

	Batch batch = {.rows = {table, copy, .schema = table_schema_ref(table->copy.schema),
	                        .segment = copy_run_ref_segment(copy, nullptr)},
	               .lines = message->lines,
	               .call = &message->call,
	               .is_local_only = !message->can_wait,
	               .row_count = (int) message->row_count,
	               .matched_row_count = message->matched_row_count};

	if (batch.is_local_only)
		append_queue_write_locally(runtime, batch);
	else
		batch_enqueue(runtime, batch);
}

static void
handle_empty_chunk(Runtime *runtime, void *data)
{
	CopyMessage *message = data;

	blocking_call_return(&message->call, !message->copy->table->copy.is_cancelled && !runtime->is_stopping);
}

static CopyWriteResult
send_message(CopyMessage *message, const char *lines, size_t len)
{
	/* A batch that can wait owns its lines, so that a cancellation can resume its worker during a request. */
	message->lines = (Buffer){message->can_wait ? g_memdup2(lines, len + 1) : (char *) lines, len};
	if (executor_call(message->copy->executor, handle_chunk, &message->call))
		return COPY_WRITE_DONE;
	return message->can_wait || message->is_cancelled ? COPY_WRITE_ABORTED : COPY_WRITE_DEFERRED;
}

static CopyWriteResult
send_lines(void *context, const char *lines, size_t len, int row_count, bool can_wait)
{
	CopyMessage message = {.copy = context, .row_count = row_count, .can_wait = can_wait};
	CopyWriteResult result = send_message(&message, lines, len);
	g_autoptr(RowHashes) hashes = message.hashes;
	g_autoptr(TableSchema) schema = message.filter_schema;
	g_auto(Buffer) filtered = {};

	if (hashes == nullptr)
		return result;
	message = (CopyMessage){.copy = context, .row_count = row_count, .can_wait = can_wait, .is_filtered = true};
	message.matched_row_count = difference_filter_lines(hashes, schema, lines, len, &filtered);

	const char *filtered_lines = buffer_text(&filtered);

	return send_message(&message, filtered_lines, filtered.len);
}

static bool
is_checkpoint_due(Runtime *runtime, const CopyRun *copy)
{
	LoadUsage usage = runtime_get_load_usage(runtime, copy->table);
	double age = runtime->slot->view.now - copy->open_file->created_at;
	int64_t checkpoint_bytes = copy->counts.table_bytes / CHECKPOINTS_PER_TABLE;

	if (!load_usage_has_spare_jobs(usage))
		return age >= MAX_LOAD_FILE_AGE && load_usage_get_copy_delay(usage) == 0;
	return age >= EARLY_LOAD_FILE_AGE || (age >= MIN_LOAD_FILE_AGE && checkpoint_bytes >= MIN_CHECKPOINT_BYTES &&
	                                      copy->unread_bytes_at_seal - copy->counts.unread_bytes >= checkpoint_bytes);
}

static CopyWriteResult
send_chunk(void *context, const char *lines, size_t len, int row_count, bool can_wait)
{
	CopyMessage message = {.copy = context};
	g_auto(Buffer) selected = {};

	if (message.copy->keys == nullptr)
		return send_lines(context, lines, len, row_count, can_wait);
	row_count = copy_filter_lines(message.copy->keys, lines, len, &selected);
	if (row_count > 0)
		return send_lines(context, buffer_text(&selected), selected.len, row_count, can_wait);
	return executor_call(message.copy->executor, handle_empty_chunk, &message.call) ? COPY_WRITE_DONE
	                                                                                : COPY_WRITE_ABORTED;
}

static void
handle_ranges(Runtime *runtime, void *data)
{
	CopyMessage *message = data;
	CopyRun *copy = message->copy;

	if (copy->open_file != nullptr && is_checkpoint_due(runtime, copy))
		load_file_seal(runtime, copy->open_file);
	if (copy->open_file == nullptr)
		copy->unread_bytes_at_seal = copy->counts.unread_bytes;
	copy_run_add_ranges(runtime, copy, message->ranges, message->row_count);
	blocking_call_return(&message->call, true);
}

static void
send_ranges(void *context, const GArray *ranges, int64_t row_count)
{
	CopyMessage message = {.copy = context, .row_count = row_count, .ranges = ranges};

	executor_call(message.copy->executor, handle_ranges, &message.call);
}

static void
handle_report(Runtime *runtime, void *data)
{
	CopyMessage *message = data;
	CopyRun *copy = message->copy;

	if (message->counts != nullptr)
	{
		copy->counts = *message->counts;
		copy->unread_bytes_at_seal = MAX(copy->unread_bytes_at_seal, copy->counts.unread_bytes);
	}
	runtime_apply_event(runtime, copy->table,
	                    (TableEvent){EVENT_COPY_REPORTED, .reason = message->wait_reason, .counts = message->counts});
	blocking_call_return(&message->call, true);
}

static void
send_counts(void *context, const CopyCounts *counts)
{
	CopyMessage message = {.copy = context, .counts = counts};

	executor_call(message.copy->executor, handle_report, &message.call);
}

static void
send_wait(void *context, const char *reason)
{
	g_auto(Buffer) masked = {};

	log_mask_secrets(&masked, reason ?: "");

	CopyMessage message = {.copy = context, .wait_reason = reason != nullptr ? buffer_text(&masked) : nullptr};

	executor_call(message.copy->executor, handle_report, &message.call);
}

static void
handle_end(Runtime *runtime, void *data)
{
	CopyMessage *message = data;
	CopyRun *copy = message->copy;

	if (message->error != nullptr)
	{
		copy->error = *message->error;
		log_mask_error(&copy->error);
	}
	copy->is_suspended = message->is_suspended;
	blocking_call_return(&message->call, true);
	copy->is_read = true;
	copy->read_seconds = copy->accepted_at > 0 ? runtime->slot->view.now - copy->accepted_at : 0;
	load_file_seal(runtime, copy->open_file);
	copy_run_unref(runtime, copy);
}

static void
send_end(void *context, const Error *error)
{
	CopyMessage message = {.copy = context, .error = error};

	executor_call(message.copy->executor, handle_end, &message.call);
}

static void
send_suspend(void *context)
{
	CopyMessage message = {.copy = context, .is_suspended = true};

	executor_call(message.copy->executor, handle_end, &message.call);
}

static void
run_pass(void *data)
{
	const PassJob *job = data;
	CopySink sink = {send_begin,  send_chunk,   send_end,
	                 send_ranges, send_suspend, MAX_SNAPSHOT_AGE,
	                 send_counts, send_wait,    job->is_for_small_tables};

	source_copy(job->source, (const CopyRequest *) job->requests->data, (int) job->requests->len, &sink);
}

static void
complete_pass(Runtime *runtime, void *data)
{
	g_autofree PassJob *job = data;

	if (job->is_for_small_tables)
		runtime->has_small_table_pass = false;
	else
		runtime->pass_count--;
	g_array_unref(job->requests);
}

void
copy_runner_enqueue(Runtime *runtime, const Action *action)
{
	g_ptr_array_add(runtime->queued_copies, copy_run_new(runtime, action));
}

void
copy_runner_resume(Runtime *runtime, const TableState *table, bool is_accepted)
{
	CopyRun *copy = runtime_get_writer(runtime, table)->copy;

	if (copy == nullptr)
		return;

	CopySegment *segment = g_steal_pointer(&copy->held_segment);

	if (is_accepted)
		copy->accepted_at = runtime->slot->view.now;
	while (copy->held_writes.length > 0)
		handle_chunk(runtime, g_queue_pop_head(&copy->held_writes));
	while (!is_accepted && copy->waiting_batches.length > 0)
		batch_resume_worker(g_queue_peek_head(&copy->waiting_batches));
	if (segment != nullptr)
		copy_run_unref_segment(runtime, copy, segment);
}

/* Seconds. Requests are polled every two seconds; a journal write tests the Storage Write API. */
static double
get_unanswered_time(const Runtime *runtime)
{
	const SlotView *view = &runtime->slot->view;
	bool is_appending = !view->config->load_only && view->started_write > view->committed_write;

	return fmax(runtime->poll_unanswered_since > 0 ? view->now - runtime->poll_unanswered_since : 0,
	            is_appending ? view->now - runtime->slot->journal.last_write_at : 0);
}

/* A pass that could only fill its backlog is not worth a snapshot. */
static bool
can_start_pass(const Runtime *runtime)
{
	double now = runtime->slot->view.now;
	bool has_worker = runtime->pass_count < MAX_PASSES ||
	                  (!runtime->has_small_table_pass && now >= runtime->next_small_table_pass_at);

	return has_worker && now >= runtime->next_snapshot_at && runtime->slot->is_connected &&
	       !load_queue_is_full_for_copies(runtime) && get_unanswered_time(runtime) < MAX_RESPONSE_TIME;
}

/* Removes them from the queue, as an array of CopyRequest. Only a pass can tell that a table is large. */
static GArray *
take_queued_copies(Runtime *runtime, bool is_for_small_tables)
{
	g_autoptr(GPtrArray) copies = runtime->queued_copies;
	GArray *requests = g_array_new(false, false, sizeof(CopyRequest));

	runtime->queued_copies = g_ptr_array_new();
	ARRAY_EACH (CopyRun, copy, copies)
		if (is_for_small_tables && runtime_get_writer(runtime, copy->table)->has_large_copy)
			g_ptr_array_add(runtime->queued_copies, copy);
		else
			g_array_append_vals(requests,
			                    &(CopyRequest){copy->table->oid, copy->leaves, copy, copy->progress,
			                                   .is_empty = copy->table->union_state != nullptr},
			                    1);
	return requests;
}

void
copy_runner_dispatch(Runtime *runtime)
{
	if (runtime->queued_copies->len == 0 || !can_start_pass(runtime))
		return;

	bool is_for_small_tables = runtime->pass_count == MAX_PASSES;
	g_autoptr(GArray) requests = take_queued_copies(runtime, is_for_small_tables);

	runtime->next_small_table_pass_at = runtime->slot->view.now + SMALL_TABLE_PASS_DELAY;
	if (requests->len == 0)
		return;

	PassJob *job = g_new(PassJob, 1);

	*job = (PassJob){runtime->session.source, g_steal_pointer(&requests), is_for_small_tables};
	runtime->pass_count += !is_for_small_tables;
	runtime->has_small_table_pass |= is_for_small_tables;
	runtime->next_snapshot_at = runtime->slot->view.now + POLL_INTERVAL;
	executor_submit(runtime->session.executor, (WorkerJob){run_pass, complete_pass, job, runtime->run_token});
}

void
copy_runner_release_all(Runtime *runtime)
{
	ARRAY_EACH (CopyRun, copy, runtime->queued_copies)
		copy_run_unref(runtime, copy);
	g_ptr_array_set_size(runtime->queued_copies, 0);
	ARRAY_EACH (const TableWriter, writer, runtime->writers)
		if (writer->copy != nullptr)
			copy_runner_resume(runtime, writer->copy->table, false);
}
