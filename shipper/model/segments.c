#include "model/segments.h"

#include <glib.h>

/* A segment takes this fraction of the table's rows. A table that only grows is 55 times as large after each cycle. */
constexpr int SEGMENTS_PER_TABLE = 64;
constexpr int64_t MIN_SEGMENT_ROWS = 256;

SegmentRange
segment_cursor_advance(SegmentCursor *cursor, int64_t old_row_count, int64_t new_row_count)
{
	int64_t capacity = MAX(MIN_SEGMENT_ROWS, (old_row_count + new_row_count) / SEGMENTS_PER_TABLE + 1);

	if (new_row_count > 0 && cursor->row_count > 0 && cursor->row_count + new_row_count > capacity)
		*cursor = (SegmentCursor){cursor->index + 1};

	SegmentRange range = {(int) (cursor->index % SEGMENT_COUNT),
	                      (int) MAX(1, (new_row_count + capacity - 1) / capacity)};

	cursor->index = (range.first + range.count - 1) % SEGMENT_COUNT;
	cursor->row_count += new_row_count / range.count;
	return range;
}
