/* The rate limiter and the daily window. */
#undef NDEBUG
#include <assert.h>
#include <math.h>

#include "common/clock.h"
#include "common/daily_window.h"
#include "common/rate_limiter.h"

constexpr int HOUR = 3600;

static int64_t
make_wall_time(double hour)
{
	return (int64_t) ((20'000 * 24 + hour) * HOUR) * G_USEC_PER_SEC;
}

static void
test_a_window_that_includes_midnight()
{
	DailyWindow window = {22 * HOUR, 6 * HOUR};

	assert(daily_window_is_open(window, make_wall_time(22)) && daily_window_is_open(window, make_wall_time(0)));
	assert(!daily_window_is_open(window, make_wall_time(6)) && !daily_window_is_open(window, make_wall_time(21.5)));
	assert(daily_window_get_remaining_seconds(window, make_wall_time(23)) == 7 * HOUR);
	assert(string_equal(daily_window_format(window).text, "22:00-06:00 UTC"));
}

static void
test_the_elapsed_time_includes_the_closed_periods()
{
	DailyWindow window = {1 * HOUR, 3 * HOUR + 5};

	assert(string_equal(daily_window_format(window).text, "01:00-03:00:05 UTC"));
	window.end = 3 * HOUR;
	assert(daily_window_get_elapsed_seconds(window, make_wall_time(2), 0) == 0);
	assert(daily_window_get_elapsed_seconds(window, make_wall_time(2), 60) == 60);
	assert(daily_window_get_elapsed_seconds(window, make_wall_time(2), 2 * HOUR) == 24 * HOUR);
	assert(daily_window_get_elapsed_seconds(window, make_wall_time(12), 0) == 13 * HOUR);
	assert(daily_window_get_elapsed_seconds(window, make_wall_time(12), 5 * HOUR) == (13 + 48 + 1) * HOUR);
}

static void
test_a_zeroed_window_is_always_open()
{
	assert(isinf(daily_window_get_remaining_seconds((DailyWindow){}, make_wall_time(0))));
	assert(daily_window_get_elapsed_seconds((DailyWindow){}, make_wall_time(5), 100 * HOUR) == 100 * HOUR);
}

static void *
transfer_bytes(void *limiter)
{
	for (int i = 0; i < 10; i++)
		assert(rate_limiter_wait(limiter, 25'000));
	return nullptr;
}

static void
test_threads_share_the_rate()
{
	RateLimiter *limiter = rate_limiter_new(1e6);
	double start_time = clock_get_monotonic();
	GThread *thread = g_thread_new(nullptr, transfer_bytes, limiter);

	transfer_bytes(limiter);
	g_thread_join(thread);

	/* The burst allows half of the 500 kB at once. */
	assert(clock_get_monotonic() - start_time >= 0.24);
	assert(rate_limiter_new(0) == nullptr && rate_limiter_wait(nullptr, INT64_MAX));
	rate_limiter_free(limiter);
}

int
main()
{
	test_a_window_that_includes_midnight();
	test_the_elapsed_time_includes_the_closed_periods();
	test_a_zeroed_window_is_always_open();
	test_threads_share_the_rate();
	return 0;
}
