#include "common/rate_limiter.h"

#include <math.h>
#include <pthread.h>

#include "common/cancellation.h"
#include "common/clock.h"

/* The unused rate of this many seconds can be spent later, so that the latency between statements costs none. */
constexpr double BURST_SECONDS = 0.25;

/* The share of the rate between two waits of one thread. */
constexpr double QUANTUM_SECONDS = 0.01;

struct RateLimiter
{
	double bytes_per_second;
	pthread_mutex_t lock;
	double allowed_at; /* when the rate allows every byte that is accounted for */
};

RateLimiter *
rate_limiter_new(double bytes_per_second)
{
	RateLimiter limiter = {bytes_per_second, PTHREAD_MUTEX_INITIALIZER};

	return bytes_per_second > 0 ? g_memdup2(&limiter, sizeof(limiter)) : nullptr;
}

void
rate_limiter_free(RateLimiter *limiter)
{
	g_free(limiter);
}

int64_t
rate_limiter_get_quantum(const RateLimiter *limiter)
{
	return limiter != nullptr ? (int64_t) ceil(limiter->bytes_per_second * QUANTUM_SECONDS) : INT64_MAX;
}

bool
rate_limiter_wait(RateLimiter *limiter, int64_t byte_count)
{
	if (limiter == nullptr)
		return true;
	pthread_mutex_lock(&limiter->lock);

	double now = clock_get_monotonic();

	limiter->allowed_at =
	    fmax(limiter->allowed_at, now - BURST_SECONDS) + (double) byte_count / limiter->bytes_per_second;

	double delay = limiter->allowed_at - now;

	pthread_mutex_unlock(&limiter->lock);
	return delay <= 0 || cancellation_sleep(delay);
}
