/* Which of a log's daily partitions a range of positions can be in. Only BigQuery's clock is involved. */
#pragma once

#include "model/watermark.h"

/* No row at or above start is in a partition before first_partition. Once true, that stays true. Zero is unknown. */
typedef struct LogBound
{
	Position start;
	int64_t first_partition; /* microseconds since 1970 */
} LogBound;

typedef struct LogBounds
{
	LogBound base;     /* for the log since the base copy */
	LogBound unmerged; /* for the log since a recent merged watermark */
} LogBounds;

/* The first partition that can hold a row at or above start; 0 if that is unknown. */
static inline int64_t
log_bounds_get_first_partition(const LogBounds *bounds, Position start)
{
	int64_t from_base = position_is_below(start, bounds->base.start) ? 0 : bounds->base.first_partition;
	int64_t from_merge = position_is_below(start, bounds->unmerged.start) ? 0 : bounds->unmerged.first_partition;

	return from_base > from_merge ? from_base : from_merge;
}
