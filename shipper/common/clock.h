/* Time. No replicated value or order depends on a clock. */
#pragma once

#include "common/memory.h"

/* Seconds, for deadlines. */
static inline double
clock_get_monotonic()
{
	return (double) g_get_monotonic_time() / G_USEC_PER_SEC;
}

/* Microseconds since 1970. */
static inline int64_t
clock_get_wall_time()
{
	return g_get_real_time();
}
