/* Limits the bytes per second that several threads transfer together. Thread-safe. */
#pragma once

#include <stdint.h>

typedef struct RateLimiter RateLimiter;

/* Returns NULL, which means no limit, if bytes_per_second is 0. */
RateLimiter *rate_limiter_new(double bytes_per_second);
void rate_limiter_free(RateLimiter *limiter); /* takes NULL */

/* How many bytes a thread should accumulate between two calls of rate_limiter_wait. INT64_MAX if limiter is NULL. */
int64_t rate_limiter_get_quantum(const RateLimiter *limiter);

/*
 * Accounts for byte_count transferred bytes, and sleeps until the rate allows them. Threads are served in the order of
 * their calls. Returns false once the thread's cancellation token is cancelled. limiter may be NULL.
 */
[[nodiscard]] bool rate_limiter_wait(RateLimiter *limiter, int64_t byte_count);
