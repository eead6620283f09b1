#include "rows/interval.h"

#include <inttypes.h>

constexpr int64_t SECOND = 1'000'000;
constexpr int64_t MINUTE = 60 * SECOND;
constexpr int64_t HOUR = 60 * MINUTE;

/* BigQuery's limits, for either sign. */
constexpr int64_t MAX_MONTHS = 120'000;
constexpr int64_t MAX_DAYS = 3'660'000;
constexpr int64_t MAX_MICROSECONDS = 87'840'000 * HOUR;

/* Above every limit in any unit, and small enough that the number times a million fits int64_t. */
constexpr int64_t SATURATED_NUMBER = 1'000'000'000'000;

/* Consumes a number, and returns it times a million. */
static int64_t
read_scaled_number(const char **cursor, const char *end)
{
	const char *at = *cursor;
	bool is_negative = at < end && *at == '-';
	int64_t number = 0;

	for (at += is_negative; at < end && g_ascii_isdigit(*at); at++)
		number = MIN(number * 10 + (*at - '0'), SATURATED_NUMBER);
	number *= SECOND;
	at += at < end && *at == '.';
	for (int64_t weight = SECOND / 10; at < end && g_ascii_isdigit(*at); at++, weight /= 10)
		number += (*at - '0') * weight;
	*cursor = at;
	return is_negative ? -number : number;
}

static void
add_clamped(Interval *interval, int64_t *field, int64_t count, int64_t unit, int64_t limit)
{
	int64_t max_count = limit / unit + 1;
	int64_t sum = *field + CLAMP(count, -max_count, max_count) * unit;

	*field = CLAMP(sum, -limit, limit);
	interval->is_clamped |= *field != sum;
}

Interval
interval_parse(Span text)
{
	const char *end = text.at + text.len;
	Interval interval = {};
	bool is_time = false;

	if (text.len == 0 || text.at[0] != 'P')
	{
		int64_t sign = text.len > 0 && text.at[0] == '-' ? -1 : 1;

		return (Interval){sign * MAX_MONTHS, sign * MAX_DAYS, sign * MAX_MICROSECONDS, true};
	}
	for (const char *at = text.at + 1; at < end; at++)
	{
		int64_t scaled = read_scaled_number(&at, end);

		if (at == end)
			break;
		if (*at == 'T')
			is_time = true;
		else if (*at == 'D')
			add_clamped(&interval, &interval.days, scaled / SECOND, 1, MAX_DAYS);
		else if (!is_time)
			add_clamped(&interval, &interval.months, scaled / SECOND, *at == 'Y' ? 12 : 1, MAX_MONTHS);
		else if (*at == 'S')
			add_clamped(&interval, &interval.microseconds, scaled, 1, MAX_MICROSECONDS);
		else
			add_clamped(&interval, &interval.microseconds, scaled / SECOND, *at == 'H' ? HOUR : MINUTE,
			            MAX_MICROSECONDS);
	}
	return interval;
}

static const char *
get_sign(int64_t number)
{
	return number < 0 ? "-" : "";
}

void
interval_add_iso(Buffer *out, Interval interval)
{
	int64_t time = interval.microseconds;
	int64_t seconds = imaxabs(time % MINUTE);

	buffer_printf(out, "P%" PRId64 "Y%" PRId64 "M%" PRId64 "DT%" PRId64 "H%" PRId64 "M%s%" PRId64 ".%06" PRId64 "S",
	              interval.months / 12, interval.months % 12, interval.days, time / HOUR, time % HOUR / MINUTE,
	              get_sign(time % MINUTE), seconds / SECOND, seconds % SECOND);
}

void
interval_add_literal(Buffer *out, Interval interval)
{
	int64_t months = imaxabs(interval.months);
	int64_t time = imaxabs(interval.microseconds);

	buffer_printf(out, "%s%" PRId64 "-%" PRId64 " %" PRId64 " %s%" PRId64 ":%" PRId64 ":%" PRId64 ".%06" PRId64,
	              get_sign(interval.months), months / 12, months % 12, interval.days, get_sign(interval.microseconds),
	              time / HOUR, time % HOUR / MINUTE, time % MINUTE / SECOND, time % SECOND);
}
