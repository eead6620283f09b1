/* When the stream reader closes its batches, under steady rates of rows. */
#undef NDEBUG
#include <assert.h>

#include "runtime/linger.h"

constexpr double STEP_SECONDS = 0.001;
constexpr int DURATION_SECONDS = 20;

typedef struct Outcome
{
	double requests_per_second; /* one for each table and one for the watermark, at each close */
	double max_wait_seconds;
} Outcome;

static Outcome
simulate_stream(int rows_per_second, unsigned table_count)
{
	Linger linger = {};
	Outcome outcome = {};
	int64_t closed_row_count = 0;

	for (int step = 1; step <= DURATION_SECONDS / STEP_SECONDS; step++)
	{
		double now = 1000 + step * STEP_SECONDS;
		int64_t row_count = (int64_t) (step * STEP_SECONDS * rows_per_second) - closed_row_count;

		if (row_count > 0 && linger.opened_at == 0)
			linger.opened_at = now;
		if (row_count == 0 || now < linger_get_deadline(&linger, now, row_count))
			continue;
		outcome.max_wait_seconds = fmax(outcome.max_wait_seconds, now - linger.opened_at);
		outcome.requests_per_second += (table_count + 1.0) / DURATION_SECONDS;
		closed_row_count += row_count;
		linger_record_close(&linger, now, table_count, row_count);
	}
	return outcome;
}

static void
test_trickle()
{
	for (int rows_per_second = 1; rows_per_second <= 400; rows_per_second++)
		for (unsigned table_count = 1; table_count <= 4; table_count++)
			assert(simulate_stream(rows_per_second, table_count).requests_per_second <= 8);
	assert(simulate_stream(100, 100).max_wait_seconds < 0.7);
}

static void
test_rows_that_do_not_wait()
{
	assert(simulate_stream(1, 1).max_wait_seconds < 0.025);
	assert(simulate_stream(1000, 1).max_wait_seconds < 0.025);

	/* The last row of a burst that followed an idle hour. */
	Linger linger = {.opened_at = 3600};

	linger_record_close(&linger, 3600.02, 1, 5000);
	linger.opened_at = 3600.02;
	assert(linger_get_deadline(&linger, 3600.02, 1) < 3600.05);
}

int
main()
{
	test_trickle();
	test_rows_that_do_not_wait();
	return 0;
}
