/* The retry policy: exponential backoff with jitter, from 0.1 s to 8 s, for a minute after the first failure. */
#pragma once

#include <stdatomic.h>

#include "common/error.h"

/* Zero-initialised before the first attempt. */
typedef struct Retry
{
	atomic_llong *counter; /* incremented for each retry; may be NULL */
	int failure_count;
	double deadline;
} Retry;

/*
 * Call after a failed attempt. If error is ERROR_RETRY and the deadline has not passed, sleeps and returns true.
 * Cancellation turns error into ERROR_STOPPED.
 */
[[nodiscard]] bool retry_back_off(Retry *retry, Error *error);

bool retry_is_expired(const Retry *retry);

/* Fails with ERROR_STOPPED once the calling thread's token is cancelled. */
[[nodiscard]] bool retry_sleep(double seconds, Error *error);
