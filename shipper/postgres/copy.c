/*
 * Schedules one pass. A reader always takes a chunk of the table with the fewest remaining bytes. A lock is held for
 * one chunk only, so DDL waits no longer than that; the next chunk then detects the change.
 *
 * Readers hold the snapshot, and never wait for the sink: the lines that it defers go to the backlog. Senders hold no
 * connection, and wait for the sink to take those. If the backlog stays long, the snapshot gets old or copy_window
 * ends, the pass closes: the readers finish the units that they have started and disconnect, and the unfinished tables
 * are suspended.
 */
#include "postgres/copy.h"

#include <inttypes.h>
#include <math.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/parallel.h"
#include "common/random_id.h"
#include "postgres/catalog_reader.h"
#include "postgres/copy_backlog.h"
#include "postgres/copy_reader.h"
#include "postgres/copy_statement.h"
#include "postgres/standby.h"

constexpr int64_t MAX_CHUNK_BYTES = 128 << 20;

/* No unit starts while the backlog is longer. */
constexpr int64_t MAX_BACKLOG_BYTES = 64 << 20;

/* Seconds for which a reader waits for the backlog to shrink before the pass closes. */
constexpr double BACKPRESSURE_TIMEOUT = 3;

/* With copy_rate, a chunk holds its lock and delays the end of the pass for about this long. */
constexpr double LIMITED_CHUNK_SECONDS = 2;

/* With copy_rate, a table's first chunk is this fraction of its estimate, and the next ones grow by this factor. */
constexpr int FIRST_CHUNK_DIVISOR = 256;
constexpr int CHUNK_GROWTH_FACTOR = 4;

/* age() compares transaction IDs correctly only within 2^31 of each other. */
constexpr int64_t MAX_XID_DISTANCE = 1 << 30;

static const Error aborted_error = {ERROR_STOPPED, "the copy was aborted"};

/* One request. The members from queue_entry on change under Pass.lock. */
typedef struct CopyJob
{
	const CopyRequest *request;
	CopyTable table;
	atomic_bool is_aborted; /* its remaining rows are of no use */

	GSequenceIter *queue_entry; /* NULL unless it is in Pass.queue */
	int reference_count;        /* one for the queue, for each reader and for each batch in the backlog */
	bool is_open;
	unsigned next_chunk;
	int64_t remaining_bytes; /* of the chunks that no reader has taken */
	int64_t max_page_count;  /* of a chunk under copy_rate; 0 until one has been read */
	CopyCounts counts;
	Error *error;
} CopyJob;

typedef struct Pass
{
	Source *source;
	const CopySink *sink;
	const CopyRequest *requests;
	int request_count;
	CopyBacklog *backlog;
	CopySnapshot snapshot;
	char *wait_reason;       /* as last reported */
	double closes_at;        /* monotonic seconds */
	int64_t max_table_bytes; /* a table with more to read is suspended once it is open */

	pthread_mutex_t lock;
	pthread_cond_t job_opened;
	GSequence *queue; /* every CopyJob that has work, by ascending remaining_bytes */
	int opening_count;
	int reader_count;
	bool is_closing;
	Error error; /* why the last reader stopped, for the jobs that remain */
} Pass;

/* What a reader does next. */
typedef struct Work
{
	Pass *pass;
	CopyJob *job;
	CopyChunk chunk; /* its unit is NULL if the job is to be opened */
	int64_t row_count;
} Work;

static bool
set_aborted_error(Error *error)
{
	*error = aborted_error;
	return false;
}

/* NULL if it is not open yet, or has none left. */
static CopyChunk *
get_next_chunk(const CopyJob *job)
{
	const GArray *chunks = job->table.plan.chunks;

	return job->is_open && job->next_chunk < chunks->len ? &g_array_index(chunks, CopyChunk, job->next_chunk) : nullptr;
}

static bool
has_work(const CopyJob *job)
{
	return job->error == nullptr && (!job->is_open || get_next_chunk(job) != nullptr);
}

/* Ties are broken by the order of the requests. */
static int
compare_jobs(const CopyJob *left, const CopyJob *right, void *)
{
	if (left->remaining_bytes != right->remaining_bytes)
		return left->remaining_bytes < right->remaining_bytes ? -1 : 1;
	return (left > right) - (left < right);
}

static void
enqueue_job(Pass *pass, CopyJob *job)
{
	job->queue_entry = g_sequence_insert_sorted(pass->queue, job, (GCompareDataFunc) compare_jobs, nullptr);
	job->reference_count++;
}

/* The caller must have the lock, and a reference of its own. */
static void
dequeue_job(CopyJob *job)
{
	if (job->queue_entry == nullptr)
		return;
	g_sequence_remove(g_steal_pointer(&job->queue_entry));
	job->reference_count--;
}

/* error may be NULL. The last reference ends the job. */
static void
release_job(Pass *pass, CopyJob *job, const Error *error)
{
	pthread_mutex_lock(&pass->lock);
	if (error != nullptr && job->error == nullptr)
	{
		job->error = g_memdup2(error, sizeof(Error));
		job->is_aborted |= job->table.plan.method == COPY_METHOD_WHOLE || error->kind == ERROR_STOPPED;
		dequeue_job(job);
	}

	bool is_last = --job->reference_count == 0;

	pthread_mutex_unlock(&pass->lock);
	if (is_last && has_work(job))
		pass->sink->suspend(job->request->context);
	else if (is_last)
		pass->sink->end(job->request->context, job->error);
}

/* Counts rows that the sink has taken, and pending_change more chunks or batches. The caller has a job reference. */
static void
update_unit(Pass *pass, const CopyJob *job, CopyUnit *unit, int row_count, int pending_change)
{
	pthread_mutex_lock(&pass->lock);
	unit->row_count += row_count;
	unit->pending_count += pending_change;

	bool is_complete = unit->pending_count == 0;

	pthread_mutex_unlock(&pass->lock);
	if (is_complete && unit->ranges->len > 0)
		pass->sink->complete_ranges(job->request->context, unit->ranges, unit->row_count);
}

static CopyWriteResult
write_batch(const Pass *pass, const CopyBatch *batch, bool can_wait)
{
	if (batch->job->is_aborted)
		return COPY_WRITE_ABORTED;
	return pass->sink->write(batch->job->request->context, batch->lines.data, batch->lines.len, batch->row_count,
	                         can_wait);
}

static void
run_sender(Pass *pass)
{
	CopyBatch batch = {};

	for (Error error = {}; copy_backlog_pop(pass->backlog, &batch, &error); error.kind = ERROR_NONE)
	{
		buffer_text(&batch.lines);
		if (error.kind == ERROR_NONE && write_batch(pass, &batch, true) != COPY_WRITE_DONE)
			error = aborted_error;
		if (error.kind == ERROR_NONE)
			update_unit(pass, batch.job, batch.unit, batch.row_count, -1);
		release_job(pass, batch.job, error.kind != ERROR_NONE ? &error : nullptr);
	}
	buffer_free(&batch.lines);
}

/* If it fails, the unit stays pending. */
static bool
defer_batch(Pass *pass, const CopyBatch *batch, Error *error)
{
	Error cause;

	pthread_mutex_lock(&pass->lock);
	batch->job->reference_count++;
	batch->unit->pending_count++;
	pthread_mutex_unlock(&pass->lock);
	if (copy_backlog_push(pass->backlog, batch, &cause))
		return true;
	release_job(pass, batch->job, nullptr);
	return error_set(
	    error, cause.kind,
	    "%s; what BigQuery cannot take yet must fit in TMPDIR, which for a table or partition with no key, "
	    "or with only column privileges, can be all of it",
	    cause.message);
}

/* A CopyBatchHandler, whose context is the Work. */
static bool
handle_batch(void *context, const Buffer *lines, int row_count, Error *error)
{
	Work *work = context;
	CopyBatch batch = {*lines, row_count, work->job, work->chunk.unit};
	CopyWriteResult result = write_batch(work->pass, &batch, false);

	work->row_count += row_count;
	if (result == COPY_WRITE_DEFERRED)
		return defer_batch(work->pass, &batch, error);
	if (result == COPY_WRITE_ABORTED)
		return set_aborted_error(error);
	update_unit(work->pass, work->job, batch.unit, row_count, 0);
	return true;
}

/* The readers' chunks together take at most half of the backlog's capacity, and the batches before them the rest. */
static int64_t
get_max_chunk_bytes(const Pass *pass)
{
	return MIN(MAX_CHUNK_BYTES, copy_backlog_get_capacity(pass->backlog) / 2 / pass->source->config->copy_workers);
}

/* Inside a unit the pass cannot close, so waiting is of use only when the disk is nearly full. */
static int64_t
get_backlog_limit(const Pass *pass, bool starts_unit)
{
	int64_t limit = copy_backlog_get_capacity(pass->backlog) / 2;
	int64_t spool_bytes = (int64_t) config_get_spool_bytes(pass->source->config);

	return starts_unit ? MIN(limit / 2, MIN(MAX_BACKLOG_BYTES, spool_bytes / 4)) : limit;
}

/* The backlog is a stack, so a large table's batches would keep those of the smaller tables at its bottom. */
static bool
needs_empty_backlog(const CopyJob *job)
{
	return job->is_open && job->remaining_bytes > MAX_SMALL_TABLE_BYTES && job->counts.received_bytes == 0 &&
	       job->remaining_bytes == job->counts.unread_bytes;
}

static double
get_limited_chunk_bytes(const Pass *pass)
{
	return pass->source->config->copy_rate * LIMITED_CHUNK_SECONDS / pass->source->config->copy_workers;
}

/*
 * Compressed values can take any multiple of their size on disk, so the size of a chunk follows what the last one sent.
 * The size on disk bounds it too, in case that one had only empty pages; but a scan for modified rows skips most pages.
 */
static int64_t
get_max_page_count(const Pass *pass, const CopyJob *job, const CopyChunk *chunk)
{
	if (pass->source->config->copy_rate == 0 || chunk->byte_count == 0)
		return INT64_MAX;

	double page_count = get_limited_chunk_bytes(pass) * (double) chunk->page_count / (double) chunk->byte_count;

	if (job->max_page_count == 0)
		return (int64_t) (page_count / FIRST_CHUNK_DIVISOR) + 1;
	return job->table.min_xid != 0 ? job->max_page_count : MIN(job->max_page_count, (int64_t) page_count + 1);
}

/* Needs the lock. */
static void
adapt_max_page_count(const Work *work, int64_t received_bytes)
{
	CopyJob *job = work->job;
	int64_t page_count = work->chunk.page_count;
	double ideal_count = get_limited_chunk_bytes(work->pass) * (double) page_count / (double) MAX(received_bytes, 1);

	if (page_count > 0)
		job->max_page_count =
		    (int64_t) fmin(ideal_count + 1, (double) MAX(job->max_page_count, CHUNK_GROWTH_FACTOR * page_count));
}

/* The caller has a job reference, and not the lock. */
static void
report_counts(Pass *pass, const CopyJob *job)
{
	pthread_mutex_lock(&pass->lock);

	CopyCounts counts = job->counts;

	pthread_mutex_unlock(&pass->lock);
	if (pass->sink->report_counts != nullptr)
		pass->sink->report_counts(job->request->context, &counts);
}

static void
finish_chunk(const Work *work, int64_t received_bytes)
{
	CopyCounts *counts = &work->job->counts;

	pthread_mutex_lock(&work->pass->lock);
	counts->unread_bytes -= work->chunk.byte_count;
	counts->row_count += work->row_count;
	counts->received_bytes += received_bytes;
	adapt_max_page_count(work, received_bytes);
	pthread_mutex_unlock(&work->pass->lock);
	report_counts(work->pass, work->job);
	update_unit(work->pass, work->job, work->chunk.unit, 0, -1);
}

/* The rate limit outranks max_snapshot_age, since a copy that cannot be resumed could otherwise never finish. */
static void
warn_of_long_snapshot(const Pass *pass, const CopyPlan *plan)
{
	double rate = pass->source->config->copy_rate;
	double seconds = rate > 0 ? (double) copy_plan_get_max_unit_bytes(plan) / rate : 0;

	if (pass->sink->suspend != nullptr && plan->method != COPY_METHOD_MODIFIED_ROWS &&
	    seconds > pass->sink->max_snapshot_age)
		log_warning(
		    "the copy of %s cannot be resumed by range, so at this --copy-rate it holds one snapshot for about %s",
		    plan->table->relation->qualified_name, format_duration(seconds).text);
}

static void
set_row_position(CopyTable *table, const CopyPass *pass)
{
	const CopyProgress *progress = table->plan.progress;

	table->snapshot = pass->snapshot;
	table->prefix = pass->prefix;
	if (progress == nullptr || !progress->prefix.is_set)
		return;
	table->pass_index = progress->pass_index;
	if (pass->method == COPY_METHOD_RANGES)
	{
		table->snapshot = progress->snapshot;
		g_strlcpy(table->prefix.digits, progress->prefix.digits + EPOCH_DIGITS, sizeof(table->prefix.digits));
	}
	if (pass->method == COPY_METHOD_MODIFIED_ROWS && pass->snapshot.xmin - progress->snapshot.xmin < MAX_XID_DISTANCE)
		table->min_xid = progress->snapshot.xmin;
}

/* The condition may end in a comment. */
static void
add_row_condition(CopyTable *table, const char *condition)
{
	g_autofree char *row_filter = table->row_filter;

	table->row_filter = g_strdup_printf("(%s) AND (%s\n)", row_filter ?: "true", condition);
}

static void
choose_prefix(CopyPass *pass)
{
	g_autofree char *nonce = random_id_new(4);

	snprintf(pass->prefix.digits, sizeof(pass->prefix.digits), "%016" PRIx64 "%s", pass->snapshot.lsn - 1, nonce);
}

static bool
open_job(const Pass *pass, CopyReader *reader, CopyJob *job, Error *error)
{
	const SelectedTable *table = job->table.plan.table;
	g_autoptr(TableSchema) schema = copy_reader_open_table(reader, &job->table, get_max_chunk_bytes(pass), error);
	CopyPass info = {pass->snapshot, .method = job->table.plan.method,
	                 .omits_updates = table->is_insert_only ||
	                                  (table->publication != nullptr && !table->publication->publishes_all_operations)};

	if (schema == nullptr || !copy_reader_release_locks(reader, error))
		return false;
	choose_prefix(&info);
	set_row_position(&job->table, &info);
	if (job->request->condition != nullptr)
		add_row_condition(&job->table, job->request->condition);
	return pass->sink->begin(job->request->context, &info, schema) || set_aborted_error(error);
}

static void
finish_opening(Pass *pass, CopyJob *job, bool succeeded)
{
	pthread_mutex_lock(&pass->lock);
	job->is_open = succeeded;
	job->remaining_bytes = 0;
	for (unsigned i = 0; succeeded && i < job->table.plan.chunks->len; i++)
		job->remaining_bytes += g_array_index(job->table.plan.chunks, CopyChunk, i).byte_count;
	job->counts = (CopyCounts){job->table.plan.table_bytes, job->remaining_bytes};

	bool is_admitted = succeeded && has_work(job) && job->remaining_bytes <= pass->max_table_bytes;

	if (is_admitted)
		enqueue_job(pass, job);
	pass->opening_count--;
	pthread_cond_broadcast(&pass->job_opened);
	pthread_mutex_unlock(&pass->lock);
	if (succeeded)
		report_counts(pass, job);
	if (is_admitted)
		warn_of_long_snapshot(pass, &job->table.plan);
}

/* These three need the lock, and the first two release it meanwhile. */
static void
wait_for_backlog(Pass *pass, int64_t max_bytes)
{
	pthread_mutex_unlock(&pass->lock);

	bool has_shrunk = copy_backlog_wait_for_size(pass->backlog, max_bytes, BACKPRESSURE_TIMEOUT);

	pthread_mutex_lock(&pass->lock);
	pass->is_closing |= !has_shrunk;
}

/* Removes the job from the queue, with its remaining work. error may be NULL. */
static void
skip_job(Pass *pass, CopyJob *job, const Error *error)
{
	job->reference_count++;
	dequeue_job(job);
	pthread_mutex_unlock(&pass->lock);
	release_job(pass, job, error);
	pthread_mutex_lock(&pass->lock);
}

/* job is the head of the queue, so reducing its key keeps the queue sorted. */
static Work
assign_work(Pass *pass, CopyJob *job)
{
	Work work = {pass, job};
	CopyChunk *chunk = get_next_chunk(job);

	job->reference_count++;
	if (chunk == nullptr)
		pass->opening_count++;
	else
	{
		work.chunk = copy_plan_split_chunk(&job->table.plan, chunk, get_max_page_count(pass, job, chunk));
		job->next_chunk += work.chunk.first_page == chunk->first_page;
		job->remaining_bytes -= work.chunk.byte_count;
	}
	if (chunk == nullptr || !has_work(job))
		dequeue_job(job);
	return work;
}

/* Its job is NULL once no work remains. A reader waits at most once for each chunk. */
static Work
take_work(Pass *pass)
{
	Work work = {};
	bool has_waited = false;

	pthread_mutex_lock(&pass->lock);
	while (work.job == nullptr && (!g_sequence_is_empty(pass->queue) || pass->opening_count > 0))
	{
		if (g_sequence_is_empty(pass->queue))
		{
			pthread_cond_wait(&pass->job_opened, &pass->lock);
			continue;
		}

		CopyJob *job = g_sequence_get(g_sequence_get_begin_iter(pass->queue));
		bool starts_unit = !job->is_open || get_next_chunk(job)->starts_unit;
		int64_t backlog_limit = needs_empty_backlog(job) ? 0 : get_backlog_limit(pass, starts_unit);

		pass->is_closing |= clock_get_monotonic() >= pass->closes_at;
		if (pass->is_closing && starts_unit)
			skip_job(pass, job, nullptr);
		else if (pass->is_closing || has_waited || copy_backlog_wait_for_size(pass->backlog, backlog_limit, 0))
			work = assign_work(pass, job);
		else
		{
			wait_for_backlog(pass, backlog_limit);
			has_waited = true;
		}
	}
	pthread_mutex_unlock(&pass->lock);
	return work;
}

/* Returns false, with error, if the reader is no longer usable. */
static bool
perform_work(CopyReader *reader, Work *work, Error *error)
{
	CopyJob *job = work->job;
	Error job_error = {};
	int64_t received_bytes = 0;
	bool is_opening = work->chunk.unit == nullptr;
	bool succeeded = is_opening ? open_job(work->pass, reader, job, &job_error)
	                            : copy_reader_read_chunk(reader, &job->table, &work->chunk, handle_batch, work,
	                                                     &received_bytes, &job_error);

	*error = job_error;

	bool is_usable = (succeeded && is_opening) || copy_reader_release_locks(reader, error);

	if (is_opening)
		finish_opening(work->pass, job, succeeded);
	else if (succeeded)
		finish_chunk(work, received_bytes);
	release_job(work->pass, job, succeeded ? nullptr : &job_error);
	return is_usable;
}

/* Jobs remain only if every reader has failed. */
static void
fail_remaining_jobs(Pass *pass)
{
	while (!g_sequence_is_empty(pass->queue))
		skip_job(pass, g_sequence_get(g_sequence_get_begin_iter(pass->queue)), &pass->error);
}

static void
run_reader(Pass *pass, CopyReader *reader)
{
	bool is_usable = true;
	Error error;

	for (Work work; is_usable && (work = take_work(pass)).job != nullptr;)
		is_usable = perform_work(reader, &work, &error);
	copy_reader_close(reader);
	pthread_mutex_lock(&pass->lock);
	/* A permanent error is that of the reader's last table, and must not set the others aside. */
	if (!is_usable && error_is_transient(&error))
		pass->error = error;
	else if (!is_usable)
		error_set_cause(&pass->error, ERROR_RETRY, COPY_ACTION, "the copy of another table has ended the connection");
	if (--pass->reader_count == 0)
	{
		fail_remaining_jobs(pass);
		copy_backlog_close(pass->backlog);
	}
	pthread_mutex_unlock(&pass->lock);
}

/* item is a CopyReader, or the pass itself for a sender. */
static void
run_thread(void *pass, void *item)
{
	if (item == pass)
		run_sender(pass);
	else
		run_reader(pass, item);
}

/* The report of a WaitObserver. */
static bool
report_wait(void *context, const char *reason)
{
	Pass *pass = context;

	if (pass->sink->report_wait != nullptr && g_strcmp0(reason, pass->wait_reason) != 0)
		for (int i = 0; i < pass->request_count; i++)
			pass->sink->report_wait(pass->requests[i].context, reason);
	string_assign(&pass->wait_reason, reason);
	pass->is_closing = clock_get_monotonic() >= pass->closes_at;
	return !pass->is_closing;
}

static void
set_limits(Pass *pass)
{
	DailyWindow window = pass->sink->suspend != nullptr ? pass->source->config->copy_window : (DailyWindow){};
	double remaining_seconds = daily_window_get_remaining_seconds(window, clock_get_wall_time());

	pass->closes_at = remaining_seconds > 0 ? clock_get_monotonic() + remaining_seconds : INFINITY;
	if (remaining_seconds > 0)
		pass->max_table_bytes = pass->sink->is_for_small_tables ? MAX_SMALL_TABLE_BYTES : INT64_MAX;
}

/* Adds the readers that have imported the snapshot: fewer than copy_workers if the server lacks connections. */
static void
import_snapshot(Pass *pass, GPtrArray *readers, const Connection *exporter, const ExportedSnapshot *exported)
{
	int max_reader_count = pass->sink->is_for_small_tables ? 1 : pass->source->config->copy_workers;
	CopyReader *reader;

	pass->snapshot.lsn = exported->position;
	while ((int) readers->len < max_reader_count &&
	       (reader = copy_reader_open(pass->source, &exporter->address, exported->name, &pass->snapshot, &pass->error)))
		g_ptr_array_add(readers, reader);
}

static void
open_primary_readers(Pass *pass, const WaitObserver *observer, GPtrArray *readers)
{
	ExportedSnapshot exported = {};
	g_autoptr(Connection) exporter = slot_export_snapshot(pass->source, observer, &exported, &pass->error);

	if (exporter != nullptr)
		import_snapshot(pass, readers, exporter, &exported);
}

/* The exporter is the first reader. */
static void
open_standby_readers(Pass *pass, const WaitObserver *observer, GPtrArray *readers)
{
	ExportedSnapshot exported = {};
	Connection *exporter = standby_export_snapshot(pass->source, observer, &exported, &pass->error);
	CopyReader *reader = copy_reader_adopt(pass->source, exporter, &pass->snapshot, &pass->error);

	if (reader == nullptr)
		return;
	g_ptr_array_add(readers, reader);
	import_snapshot(pass, readers, exporter, &exported);
	if (readers->len == 1 || standby_protects_imports(exporter))
		return;
	while (readers->len > 1)
		copy_reader_close(g_ptr_array_steal_index(readers, readers->len - 1));
}

static void
share_snapshot(Pass *pass, GPtrArray *readers)
{
	WaitObserver observer = {report_wait, pass};

	if (pass->source->config->copy_source != nullptr)
		open_standby_readers(pass, &observer, readers);
	else
		open_primary_readers(pass, &observer, readers);
	pass->reader_count = (int) readers->len;
	report_wait(pass, nullptr);
	if (pass->sink->suspend != nullptr)
		pass->closes_at = fmin(pass->closes_at, clock_get_monotonic() + pass->sink->max_snapshot_age);
}

static void
run_empty_request(const Pass *pass, const CopyRequest *request)
{
	CopyPass info = {pass->snapshot, .method = COPY_METHOD_WHOLE};

	choose_prefix(&info);
	pass->sink->end(request->context, pass->sink->begin(request->context, &info, nullptr) ? nullptr : &aborted_error);
}

static void
add_job(Pass *pass, const Catalog *catalog, const CopyRequest *request, CopyJob *job)
{
	const SelectedTable *table = catalog_find_table(catalog, request->table);
	Error error;

	*job = (CopyJob){request, {catalog, {table, request->leaves, request->progress, pass->source->decoder}}};
	if (request->is_empty)
	{
		run_empty_request(pass, request);
		return;
	}
	if (table != nullptr && table->skip_reason == SKIP_NONE)
	{
		ARRAY_EACH (const Relation, leaf, table->leaves)
			job->remaining_bytes += copy_plan_includes_leaf(&job->table.plan, leaf) ? leaf->byte_count : 0;
		enqueue_job(pass, job);
		return;
	}
	error_set(&error, table != nullptr && table->is_pending_publication ? ERROR_RETRY : ERROR_NOT_FOUND, "%s",
	          table != nullptr ? table->skip_message : "it was dropped, or is no longer selected");
	error_set_hint(&error, "%s", table != nullptr ? table->skip_hint : "");
	pass->sink->end(request->context, &error);
}

/* threads holds the readers, which this closes. */
static void
run_jobs(Pass *pass, GPtrArray *threads, const Catalog *catalog)
{
	int count = pass->request_count;
	g_autofree CopyJob *jobs = g_new(CopyJob, count);

	for (int i = 0; i < count; i++)
		add_job(pass, catalog, &pass->requests[i], &jobs[i]);
	for (int i = 0; pass->sink->suspend != nullptr && i < COPY_SENDERS_PER_READER * pass->reader_count; i++)
		g_ptr_array_add(threads, pass);
	parallel_for_each(threads, (int) threads->len, run_thread, pass);
	for (int i = 0; i < count; i++)
	{
		copy_plan_clear(&jobs[i].table.plan);
		g_free(jobs[i].table.row_filter);
		g_free(jobs[i].error);
	}
}

void
source_copy(Source *source, const CopyRequest *requests, int count, const CopySink *sink)
{
	if (count == 0)
		return;

	g_autoptr(GSequence) queue = g_sequence_new(nullptr);
	g_autoptr(OidSet) oids = oid_set_new();
	g_autoptr(GPtrArray) readers = g_ptr_array_new();
	g_autoptr(Catalog) catalog = nullptr;
	Pass pass = {
	    source,        sink, requests, count, .lock = PTHREAD_MUTEX_INITIALIZER, .job_opened = PTHREAD_COND_INITIALIZER,
	    .queue = queue};
	g_autoptr(CopyBacklog) backlog = pass.backlog = copy_backlog_open(COPY_BATCH_BYTES, &pass.error);

	for (int i = 0; i < count; i++)
		oid_set_add(oids, requests[i].table);
	set_limits(&pass);
	if (backlog != nullptr)
		share_snapshot(&pass, readers);
	if (readers->len > 0)
		catalog = catalog_read(source, copy_reader_get_connection(readers->pdata[0]), oids, &pass.error);
	if (catalog != nullptr)
	{
		run_jobs(&pass, readers, catalog);
		return;
	}
	ARRAY_EACH (CopyReader, reader, readers)
		copy_reader_close(reader);
	for (int i = 0; i < count; i++)
		if (pass.is_closing)
			sink->suspend(requests[i].context);
		else
			sink->end(requests[i].context, &pass.error);
}
