/* Performs ACTION_WRITE_JOURNAL. */
#include "runtime/workers.h"

#include "common/log.h"
#include "destination/metadata_rows.h"

typedef struct JournalJob
{
	ChangesDataset *dataset;
	JournalWrite *write;
	Journal journal;           /* the watermark row; it has no records */
	DefinitionDigest *digests; /* for each of write->entries */
	int load_job_count;
	bool is_written;
	Error error;
} JournalJob;

/* Returns whether to retry, after the delay. */
static bool
wait_for_retry(const Config *config, Error *error)
{
	if (!error_is_transient(error) || error->kind == ERROR_STOPPED)
		return false;
	log_warning("%s; trying again, and PostgreSQL retains the WAL meanwhile", error->message);
	return cancellation_sleep(error->kind == ERROR_QUOTA ? fmin(config->load_interval * 8, 600) : 1) ||
	       error_set(error, ERROR_STOPPED, "stopping");
}

static void
run_write(void *data)
{
	JournalJob *job = data;
	ChangesDataset *dataset = job->dataset;
	Error *error = &job->error;
	g_auto(Buffer) lines = {};

	for (unsigned i = 0; i < job->write->entries->len; i++)
	{
		const JournalEntry *entry = job->write->entries->pdata[i];

		journal_add_record(&lines, job->journal.version++, dataset->config, entry->record, &entry->table->settings,
		                   entry->status, entry->detail, &job->digests[i]);
	}
	if (job->write->column_policy != nullptr)
		journal_add_column_policy(&lines, job->journal.version++, job->write->column_policy);
	journal_add_watermark(&lines, &job->journal, job->write->load_interval, job->write->unsaved_row_counts);

	/* An attempt that failed may still have been written, which is harmless: the retry has the same rows. */
	do
	{
		bool used_load_job = false;

		job->is_written = metadata_append_lines(dataset, &dataset->journal, &lines, &used_load_job, error);
		job->load_job_count += used_load_job;
	} while (!job->is_written && wait_for_retry(dataset->config, error));
}

typedef struct TrimJob
{
	ChangesDataset *dataset;
	int64_t below_version;
} TrimJob;

/* The DELETE takes seconds, so it is a job of its own, and the next watermark does not wait for it. */
static void
run_trim(void *data)
{
	g_autofree TrimJob *job = data;
	Error error = {};

	if (!journal_trim(job->dataset, job->below_version, &error) && error.kind != ERROR_STOPPED)
		log_error_value(LOG_LEVEL_WARNING, &error);
}

static DefinitionDigest *
get_stored_digest(Runtime *runtime, const JournalWrite *write, unsigned index)
{
	const JournalEntry *entry = write->entries->pdata[index];

	return &runtime_get_writer(runtime, entry->table)->definition_digest;
}

static void
complete_write(Runtime *runtime, void *data)
{
	g_autofree JournalJob *job = data;

	if (job->is_written && job->write->trim)
	{
		TrimJob *trim = g_memdup2(&(TrimJob){job->dataset, job->write->first_version}, sizeof(TrimJob));

		executor_submit(runtime->session.executor, (WorkerJob){run_trim, .data = trim, .token = runtime->run_token});
	}
	for (unsigned i = 0; i < job->write->entries->len && job->is_written; i++)
		*get_stored_digest(runtime, job->write, i) = job->digests[i];
	if (job->is_written)
		journal_schedule_handle_committed(runtime->slot, job->write, job->load_job_count);
	else
		runtime_stop(runtime, &job->error);
	g_free(job->digests);
	journal_write_free(job->write);
}

/* It continues without the slot, since a successor's generation outranks whatever it writes. */
void
journal_writer_start(Runtime *runtime, JournalWrite *write)
{
	JournalJob *job = g_new(JournalJob, 1);

	*job = (JournalJob){runtime->session.dataset, write,
	                    .journal = {.version = write->first_version,
	                                .flushed = write->flushed,
	                                .flushed_time = write->flushed_time,
	                                .origin = runtime->origin},
	                    .digests = g_new0(DefinitionDigest, write->entries->len)};

	/* A trim deletes the rows that have the definitions. */
	for (unsigned i = 0; i < write->entries->len && !write->trim; i++)
		job->digests[i] = *get_stored_digest(runtime, write, i);
	executor_submit(runtime->session.executor, (WorkerJob){run_write, complete_write, job, runtime->run_token});
}
