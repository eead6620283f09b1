#include "runtime/executor.h"

#include <math.h>

#include "common/parallel.h"

static const int pool_sizes[POOL_COUNT] = {[POOL_APPEND] = APPEND_POOL_SIZE,
                                           [POOL_TASKS] = TASK_POOL_SIZE,
                                           [POOL_VIEWS] = VIEW_POOL_SIZE,
                                           [POOL_PREPARE] = PREPARE_POOL_SIZE,
                                           [POOL_UNBOUNDED] = -1};

/* An idle thread keeps its connections to Google for this long. */
constexpr unsigned THREAD_IDLE_MILLISECONDS = 5 * 60 * 1000;

struct Executor
{
	Runtime *runtime;
	GAsyncQueue *messages; /* of WorkerJob; a posted message is one whose run is NULL */
	GThreadPool *pools[POOL_COUNT];
	int job_count;
};

static void
send_message(GAsyncQueue *queue, void *message)
{
	ANNOTATE_SEND(message);
	g_async_queue_push(queue, message);
}

static void
run_job(void *data, void *executor)
{
	WorkerJob *message = data;

	ANNOTATE_RECEIVE(message);
	cancellation_set_current(message->token);
	message->run(message->data);
	cancellation_set_current(nullptr);
	send_message(((Executor *) executor)->messages, message);
}

Executor *
executor_new(Runtime *runtime)
{
	Executor *executor = g_new0(Executor, 1);

	executor->runtime = runtime;
	executor->messages = g_async_queue_new();
	g_thread_pool_set_max_unused_threads(-1);
	g_thread_pool_set_max_idle_time(THREAD_IDLE_MILLISECONDS);
	for (Pool pool = 0; pool < POOL_COUNT; pool++)
		executor->pools[pool] = g_thread_pool_new(run_job, executor, pool_sizes[pool], pool == POOL_APPEND, nullptr);
	return executor;
}

void
executor_free(Executor *executor)
{
	g_assert(executor->job_count == 0);
	for (Pool pool = 0; pool < POOL_COUNT; pool++)
		g_thread_pool_free(executor->pools[pool], false, true);
	g_async_queue_unref(executor->messages);
	g_free(executor);
}

WorkerJob *
executor_submit(Executor *executor, WorkerJob job)
{
	WorkerJob *message = g_memdup2(&job, sizeof(job));

	message->token = job.token != nullptr ? cancellation_ref(job.token) : nullptr;
	executor->job_count++;
	thread_pool_push(executor->pools[job.pool], message);
	return message;
}

void
executor_move_to_front(Executor *executor, WorkerJob *job)
{
	g_thread_pool_move_to_front(executor->pools[job->pool], job);
}

int
executor_get_job_count(const Executor *executor)
{
	return executor->job_count;
}

void
executor_post(Executor *executor, Handler handler, void *data)
{
	send_message(executor->messages, g_memdup2(&(WorkerJob){.complete = handler, .data = data}, sizeof(WorkerJob)));
}

static void
handle_next_message(Executor *executor)
{
	WorkerJob *message = g_async_queue_pop(executor->messages);

	ANNOTATE_RECEIVE(message);
	executor->job_count -= message->run != nullptr;
	if (message->complete != nullptr)
		message->complete(executor->runtime, message->data);
	g_clear_pointer(&message->token, cancellation_unref);
	g_free(message);
}

void
executor_wait(Executor *executor, double timeout)
{
	WorkerJob *first = g_async_queue_timeout_pop(executor->messages, (guint64) ceil(fmax(timeout, 0) * G_USEC_PER_SEC));

	if (first != nullptr)
		g_async_queue_push_front(executor->messages, first);
}

void
executor_handle_messages(Executor *executor)
{
	/* The count is taken once, so that a busy sender cannot keep the coordinator from its timers. */
	for (int count = g_async_queue_length(executor->messages); count > 0; count--)
		handle_next_message(executor);
}

void
executor_run_and_wait(Executor *executor, JobFunction run, void *job)
{
	g_assert(executor->job_count == 0);
	executor_submit(executor, (WorkerJob){run, .data = job});
	while (executor->job_count > 0)
		handle_next_message(executor);
}

bool
executor_call(Executor *executor, Handler handler, BlockingCall *call)
{
	g_autoptr(GAsyncQueue) reply = call->reply = g_async_queue_new();

	executor_post(executor, handler, call);
	g_async_queue_pop(reply);
	ANNOTATE_RECEIVE(call);
	return call->result;
}

void
blocking_call_return(BlockingCall *call, bool result)
{
	/* The caller may return, and release its reference, before the push has unlocked the queue. */
	g_autoptr(GAsyncQueue) reply = g_async_queue_ref(call->reply);

	call->result = result;
	send_message(reply, call);
}
