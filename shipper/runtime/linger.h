/*
 * When the stream reader closes its open batches. Each request has a fixed cost at both ends, so a row waits briefly
 * for others to join it, and in a trickle for as long as keeps the number of requests low. Zero-initialised.
 */
#pragma once

#include <math.h>
#include <stdint.h>

constexpr double MIN_LINGER_SECONDS = 0.02;

/* Leaves time for the append and for the watermark within a second of the commit. */
constexpr double MAX_LINGER_SECONDS = 0.65;

constexpr double MAX_TRICKLE_ROWS_PER_SECOND = 500;

/* One below the documented 8, for the journal writes that follow no append. */
constexpr double TRICKLE_REQUESTS_PER_SECOND = 7;

typedef struct Linger
{
	double opened_at; /* of the oldest open batch; 0 while there is none */

	/* Of the batches that were closed last. */
	double last_opened_at;
	double last_closed_at;
	unsigned last_batch_count;
	int64_t last_row_count;
} Linger;

/* The time at which the open batches are due. row_count is the number of rows since the last close. */
static inline double
linger_get_deadline(const Linger *linger, double now, int64_t row_count)
{
	/* A close causes one request for each batch, and one for the watermark. */
	double interval = fmin((linger->last_batch_count + 1) / TRICKLE_REQUESTS_PER_SECOND, MAX_LINGER_SECONDS);
	double earliest = linger->opened_at + MIN_LINGER_SECONDS;

	/* The rate includes the rows of the last close, so that the end of a backlog is not taken for a trickle. */
	double rate = (double) (linger->last_row_count + row_count) / (fmax(now, earliest) - linger->last_opened_at);

	return rate < MAX_TRICKLE_ROWS_PER_SECOND ? fmax(earliest, linger->last_closed_at + interval) : earliest;
}

static inline void
linger_record_close(Linger *linger, double now, unsigned batch_count, int64_t row_count)
{
	*linger = (Linger) {0, linger->opened_at > 0 ? linger->opened_at : now, now, batch_count, row_count};
}
