/* Running work on GLib's thread pools. */
#pragma once

#include "common/memory.h"

/* GLib locks with futexes, which ThreadSanitizer cannot see, so each transfer between threads is annotated. */
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#define ANNOTATE_SEND(pointer) __tsan_release(pointer)
#define ANNOTATE_RECEIVE(pointer) __tsan_acquire(pointer)
#else
#define ANNOTATE_SEND(pointer)
#define ANNOTATE_RECEIVE(pointer)
#endif

/* Ends the process if no thread can be started. item must not be NULL. */
void thread_pool_push(GThreadPool *pool, void *item);

/* Calls function(context, item) for each item, under the caller's cancellation token, and waits for all the calls. */
void parallel_for_each(const GPtrArray *items, int max_threads, GFunc function, void *context);
