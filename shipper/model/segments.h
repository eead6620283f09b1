/*
 * The default layout of a replica. Rows are partitioned by when they were inserted, whatever their key, so a change to
 * recent rows rewrites little of the table. New rows go to the open segment, and an updated row stays in its own. The
 * segments are a ring, so their number is bounded. Which segment holds a row affects only the cost of a merge.
 */
#pragma once

#include <stdint.h>

#define SEGMENT_COLUMN "_wal2bq_segment"

constexpr int SEGMENT_COUNT = 256;

/* The open segment. */
typedef struct SegmentCursor
{
	int64_t index;
	int64_t row_count; /* of the rows inserted since it was opened */
} SegmentCursor;

/* Consecutive segments of the ring. */
typedef struct SegmentRange
{
	int first;
	int count;
} SegmentRange;

/* Returns the segments that are to share the new rows equally, and moves the cursor to the last of them. */
SegmentRange segment_cursor_advance(SegmentCursor *cursor, int64_t old_row_count, int64_t new_row_count);
