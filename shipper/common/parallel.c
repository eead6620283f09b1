#include "common/parallel.h"

#include "common/cancellation.h"

typedef struct ParallelLoop
{
	GFunc function;
	void *context;
	Cancellation *token;
} ParallelLoop;

void
thread_pool_push(GThreadPool *pool, void *item)
{
	g_autoptr(GError) error = nullptr;

	ANNOTATE_SEND(item);
	if (!g_thread_pool_push(pool, item, &error))
		g_error("could not start a thread: %s", error->message);
}

static void
run_item(void *item, void *data)
{
	ParallelLoop *loop = data;

	ANNOTATE_RECEIVE(item);
	cancellation_set_current(loop->token);
	loop->function(loop->context, item);
	cancellation_set_current(nullptr);
	ANNOTATE_SEND(loop);
}

void
parallel_for_each(const GPtrArray *items, int max_threads, GFunc function, void *context)
{
	ParallelLoop loop = {function, context, cancellation_get_current()};
	GThreadPool *pool = g_thread_pool_new(run_item, &loop, max_threads, false, nullptr);

	ARRAY_EACH (void, item, items)
		thread_pool_push(pool, item);
	g_thread_pool_free(pool, false, true);
	ANNOTATE_RECEIVE(&loop);
}
