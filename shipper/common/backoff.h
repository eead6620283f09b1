/* Exponential backoff. */
#pragma once

#include <math.h>

/* Seconds to wait: initial_delay, doubled for each earlier failure, up to max_delay. */
static inline double
backoff_get_delay(int earlier_failure_count, double initial_delay, double max_delay)
{
	return fmin(ldexp(initial_delay, earlier_failure_count), max_delay);
}
