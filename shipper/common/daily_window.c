#include "common/daily_window.h"

#include <math.h>
#include <stdio.h>

constexpr int SECONDS_PER_DAY = 86400;

static int
get_duration(DailyWindow window)
{
	return (window.end - window.start + SECONDS_PER_DAY) % SECONDS_PER_DAY;
}

/* Seconds since the window last opened. */
static double
get_offset(DailyWindow window, int64_t wall_time)
{
	return fmod((double) wall_time / 1e6 - window.start + SECONDS_PER_DAY, SECONDS_PER_DAY);
}

double
daily_window_get_remaining_seconds(DailyWindow window, int64_t wall_time)
{
	return get_duration(window) > 0 ? fmax(0, get_duration(window) - get_offset(window, wall_time)) : INFINITY;
}

bool
daily_window_is_open(DailyWindow window, int64_t wall_time)
{
	return daily_window_get_remaining_seconds(window, wall_time) > 0;
}

double
daily_window_get_elapsed_seconds(DailyWindow window, int64_t wall_time, double open_seconds)
{
	double later_seconds = open_seconds - daily_window_get_remaining_seconds(window, wall_time);

	if (later_seconds < 0)
		return open_seconds;
	return SECONDS_PER_DAY - get_offset(window, wall_time) +
	       floor(later_seconds / get_duration(window)) * SECONDS_PER_DAY + fmod(later_seconds, get_duration(window));
}

static Quantity
format_time(int seconds)
{
	Quantity time;
	int length = snprintf(time.text, sizeof(time.text), "%02d:%02d", seconds / 3600, seconds / 60 % 60);

	if (seconds % 60 != 0)
		snprintf(time.text + length, sizeof(time.text) - length, ":%02d", seconds % 60);
	return time;
}

Quantity
daily_window_format(DailyWindow window)
{
	Quantity range;

	snprintf(range.text, sizeof(range.text), "%.8s-%.8s UTC", format_time(window.start).text,
	         format_time(window.end).text);
	return range;
}
