/*
 * The coordinator's message queue and its worker pools. A message carries ownership of its data: while a worker runs
 * a job, the coordinator does not touch the job.
 */
#pragma once

#include "common/cancellation.h"
#include "common/memory.h"

typedef struct Runtime Runtime;
typedef struct Executor Executor;

/* Runs on a worker thread. */
typedef void (*JobFunction)(void *job);

/* Runs on the coordinator's thread, and must not block. */
typedef void (*Handler)(Runtime *runtime, void *data);

/* Workers mostly wait for BigQuery, so a pool's size is a number of requests in flight, not of cores. */
typedef enum Pool
{
	POOL_UNBOUNDED, /* for jobs whose number the coordinator limits itself */
	POOL_APPEND,    /* each running job borrows a connection to the Storage Write API */
	POOL_TASKS,
	POOL_VIEWS, /* a view update blocks the flush watermark, so it does not share workers with merges */
	POOL_PREPARE,
	POOL_COUNT
} Pool;

constexpr int APPEND_POOL_SIZE = 12;

/*
 * A merge is six statements, so at 3 seconds each, 500 tables take a fifth of a 15-minute cycle. A project may have
 * 1,000 concurrent scripts and 1,000 queued queries, and a user 300 concurrent API requests.
 */
constexpr int TASK_POOL_SIZE = 48;
constexpr int VIEW_POOL_SIZE = 8;
constexpr int PREPARE_POOL_SIZE = 12;
constexpr int MAX_RUNNING_LOAD_JOBS = 16; /* in POOL_UNBOUNDED; for the stream, and as many again for copies */

typedef struct WorkerJob
{
	JobFunction run;
	Handler complete; /* may be NULL */
	void *data;
	Cancellation *token; /* current while run executes; NULL is the process's */
	Pool pool;
} WorkerJob;

Executor *executor_new(Runtime *runtime);
void executor_free(Executor *executor);

/* Calls job.run on a worker thread, and then job.complete. The result is valid until that call. */
WorkerJob *executor_submit(Executor *executor, WorkerJob job);

/* Moves a submitted job to the front of its pool's queue, unless it has started. */
void executor_move_to_front(Executor *executor, WorkerJob *job);

/* Jobs that have been submitted and whose completion has not been handled. */
int executor_get_job_count(const Executor *executor);

/* Waits at most timeout seconds for a message, without handling it. */
void executor_wait(Executor *executor, double timeout);

/* Handles the messages that have arrived. */
void executor_handle_messages(Executor *executor);

/* Runs a job under the process's token, and handles messages until it is complete. No other job may be running. */
void executor_run_and_wait(Executor *executor, JobFunction run, void *job);

/* The rest can be called from any thread. */
void executor_post(Executor *executor, Handler handler, void *data);

/* A message whose sender waits, so it may point to the sender's memory. It must be the first member of its data. */
typedef struct BlockingCall
{
	GAsyncQueue *reply;
	bool result;
} BlockingCall;

/* Returns the result that the coordinator gives to blocking_call_return, in the handler or later. */
bool executor_call(Executor *executor, Handler handler, BlockingCall *call);
void blocking_call_return(BlockingCall *call, bool result);
