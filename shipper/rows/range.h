/* A RANGE in a line: {"start":BOUND,"end":BOUND}, where a bound is null or a DATE, DATETIME or TIMESTAMP. */
#pragma once

#include "rows/rows.h"

#define RANGE_START_PREFIX "{\"start\":"
#define RANGE_END_PREFIX ",\"end\":"

/* The field numbers of its protobuf message. */
constexpr int RANGE_FIELD_START = 1;
constexpr int RANGE_FIELD_END = 2;

/* Each is JSON, or zeroed if that side is unbounded. */
typedef struct RangeBounds
{
	Span start;
	Span end;
} RangeBounds;

/* range must have passed token_skip_value. No bound contains a comma. */
static inline RangeBounds
range_get_bounds(Span range)
{
	const char *start = range.at + strlen(RANGE_START_PREFIX);
	const char *comma = memchr(range.at, ',', range.len);
	const char *end = comma + strlen(RANGE_END_PREFIX);

	return (RangeBounds) {*start == '"' ? (Span) {start, comma - start} : (Span) {},
	                      *end == '"' ? (Span) {end, range.at + range.len - 1 - end} : (Span) {}};
}
