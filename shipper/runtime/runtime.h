/* What the coordinator owns. Other threads get their inputs in a job, and read only StreamControl and Session. */
#pragma once

#include <stdatomic.h>

#include "destination/journal.h"
#include "postgres/source.h"
#include "runtime/executor.h"
#include "runtime/run_options.h"
#include "state/load_usage.h"
#include "state/slot_machine.h"

/* Immutable once startup has finished, except for is_standby. Source and ChangesDataset are thread-safe. */
typedef struct Session
{
	const Config *config;
	const RunOptions *options;
	Executor *executor;
	Source *source;
	ChangesDataset *dataset;
	atomic_bool is_standby; /* waiting for another process to release the slot */
} Session;

/* The stream reader stops reading while batches hold more than this, or its load files more than spool_mb. */
constexpr size_t MAX_BUFFERED_BYTES = 20 << 20;

/* The coordinator's signals to the stream reader. */
typedef struct StreamControl
{
	_Atomic Lsn confirmed_lsn;
	atomic_size_t buffered_bytes; /* the reader adds to it, and the coordinator subtracts */
	atomic_size_t spooled_bytes;
	GAsyncQueue *wakeups; /* gets an item when buffered_bytes falls below the limit */
} StreamControl;

/* Of PendingRows. */
typedef struct WriteQueue
{
	GQueue ready;
	GQueue delayed; /* by ascending retry_at */
	double retry_delay;
	Handler release; /* frees an entry, whether it was written or dropped */
	int running_count;
} WriteQueue;

/* The writes of one table. */
typedef struct TableWriter
{
	struct Batch *last_batch;   /* if it is still queued, and so can take more lines */
	struct LoadFile *open_file; /* for the stream's rows */
	struct CopyRun *copy;
	WorkerJob *task_job;                /* its job in POOL_TASKS, until that completes or is moved to the front */
	GQueue blocked_rows;                /* of PendingRows, which wait for the destination */
	TokenBucket load_quota;             /* paces the stream's load files */
	TokenBucket load_usage;             /* see LoadUsage */
	bool is_avro_rejected;              /* its copies are loaded as JSON for the rest of the run */
	bool has_large_copy;                /* its last pass left more than MAX_SMALL_TABLE_BYTES unread */
	DefinitionDigest definition_digest; /* as of the last committed journal write */
	double next_append_at;              /* until then the stream's rows go to load files */
	int append_failure_count;           /* consecutive fallbacks from the Storage Write API to a load file */
	int split_count;                    /* consecutive load jobs that were spent on finding rejected rows */
} TableWriter;

struct Runtime
{
	Session session;
	StreamControl stream;
	SlotState *slot; /* NULL until startup has finished */
	Origin origin;

	Cancellation *run_token;  /* cancelled when the run ends */
	Cancellation *slot_token; /* also cancelled when the slot is lost; replaced when it is acquired again */
	bool is_stopping;
	bool is_superseded; /* another shipper has written the journal, so this state is invalid */
	Error failure;

	GPtrArray *writers; /* of TableWriter, by table ID */
	WriteQueue batches;
	WriteQueue load_files; /* the stream's */
	WriteQueue copy_files;
	size_t copy_file_bytes; /* they have a budget of their own, so that they never pause the stream */
	TokenBucket project_load_usage;
	GHashTable *open_files; /* the set of each TableWriter.open_file */
	double next_seal_at;
	double next_load_at;
	GPtrArray *queued_copies;  /* of CopyRun */
	int pass_count;            /* of copies: those that have been submitted and have not completed */
	bool has_small_table_pass; /* one more, which pass_count omits */
	double next_snapshot_at;
	double next_small_table_pass_at;

	uint64_t catalog_fingerprint;
	int64_t retained_wal_bytes;
	char *last_catalog_error;
	char *last_request_error;
	double poll_unanswered_since; /* the start of the first request poll that BigQuery has not answered; or 0 */
};

TableWriter *runtime_get_writer(Runtime *runtime, const TableState *table);

LoadUsage runtime_get_load_usage(Runtime *runtime, const TableState *table);

/* Seconds until the table's quota allows a load job for the stream's rows. */
double runtime_get_quota_delay(Runtime *runtime, const TableState *table);

/* Ends the run, and cancels every job. The first error is the one that is reported; it may be NULL. */
void runtime_stop(Runtime *runtime, const Error *error);

void runtime_apply_event(Runtime *runtime, TableState *table, TableEvent event);
