/* The rows that have been received and that BigQuery does not hold yet. The flush watermark never passes them. */
#pragma once

#include "common/lsn.h"
#include "common/memory.h"

/* Every commit below lsn has happened by time, in microseconds since 1970. */
typedef struct StreamPoint
{
	Lsn lsn;
	int64_t time;
} StreamPoint;

typedef enum RangeKind
{
	RANGE_BATCH,
	RANGE_LOAD_FILE,
	RANGE_KIND_COUNT
} RangeKind;

typedef struct UnflushedRange
{
	StreamPoint start; /* at the oldest commit among the rows */
	GSequenceIter *entry;
} UnflushedRange;

typedef struct FlushTracker
{
	GSequence *ranges[RANGE_KIND_COUNT]; /* of UnflushedRange, by ascending LSN */
	bool has_recent_rows;                /* rows are unflushed, or were flushed since the last journal write began */
} FlushTracker;

void flush_tracker_init(FlushTracker *tracker);
void flush_tracker_clear(FlushTracker *tracker);

UnflushedRange *flush_tracker_add(FlushTracker *tracker, RangeKind kind, StreamPoint start);

/* Only once the rows are flushed, or a read limit of their table covers them. Frees the range. */
void flush_tracker_remove(FlushTracker *tracker, UnflushedRange *range);

/* The lower of limit and the start of the oldest range of this kind. */
StreamPoint flush_tracker_get_min(const FlushTracker *tracker, RangeKind kind, StreamPoint limit);
