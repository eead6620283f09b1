#include "google/retry.h"

#include "common/backoff.h"
#include "common/cancellation.h"
#include "common/clock.h"
#include "common/log.h"

constexpr int RETRY_TIMEOUT_SECONDS = 60;
constexpr double INITIAL_DELAY_SECONDS = 0.1;
constexpr double MAX_DELAY_SECONDS = 8;

/* Reached about three seconds after the first failure. Shorter outages are logged only at debug level. */
constexpr int WARNING_FAILURE_COUNT = 6;

bool
retry_is_expired(const Retry *retry)
{
	return retry->failure_count > 0 && clock_get_monotonic() >= retry->deadline;
}

bool
retry_sleep(double seconds, Error *error)
{
	return cancellation_sleep(seconds) || error_set(error, ERROR_STOPPED, "stopped while waiting for Google");
}

bool
retry_back_off(Retry *retry, Error *error)
{
	if (error->kind != ERROR_RETRY || retry_is_expired(retry))
		return false;
	if (retry->failure_count == 0)
		retry->deadline = clock_get_monotonic() + RETRY_TIMEOUT_SECONDS;

	/* The clock's microseconds are random enough to desynchronise threads and processes. */
	double jitter = 0.75 + (double) (clock_get_wall_time() % 1000) / 2000;
	double delay = jitter * backoff_get_delay(retry->failure_count++, INITIAL_DELAY_SECONDS, MAX_DELAY_SECONDS);

	log_write(retry->failure_count == WARNING_FAILURE_COUNT ? LOG_LEVEL_WARNING : LOG_LEVEL_DEBUG,
	          "%s; trying again in %.1f s", error->message, delay);
	if (retry->counter != nullptr)
		++*retry->counter;
	return retry_sleep(delay, error);
}
