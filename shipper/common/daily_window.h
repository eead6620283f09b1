/* A period of each day, in UTC. Every wall_time is in microseconds since 1970. */
#pragma once

#include "common/units.h"

/* Zero is always open. */
typedef struct DailyWindow
{
	int start; /* seconds since midnight */
	int end;   /* exclusive; below start if the window includes midnight */
} DailyWindow;

bool daily_window_is_open(DailyWindow window, int64_t wall_time);

/* Seconds until it closes: 0 if it is closed, and INFINITY if it is always open. */
double daily_window_get_remaining_seconds(DailyWindow window, int64_t wall_time);

/* Seconds from wall_time until the window has been open for open_seconds. For 0, until it is next open. */
double daily_window_get_elapsed_seconds(DailyWindow window, int64_t wall_time, double open_seconds);

Quantity daily_window_format(DailyWindow window); /* 22:00-06:00 UTC */
