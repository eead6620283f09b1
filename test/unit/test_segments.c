/* The assignment of new rows to a replica's segments. */
#include <assert.h>

#include "model/segments.h"

/* Ten years of daily merges. The oldest rows are deleted after retention_days, unless that is 0. */
static void
test_segments_stay_small(int retention_days)
{
	constexpr int DAY_COUNT = 3650;
	constexpr int64_t ROWS_PER_DAY = 1'000'000;
	static SegmentRange ranges[DAY_COUNT];
	int64_t row_counts[SEGMENT_COUNT] = {};
	int64_t total = 0;
	SegmentCursor cursor = {};

	for (int day = 0; day < DAY_COUNT; day++)
	{
		SegmentRange range = ranges[day] = segment_cursor_advance(&cursor, total, ROWS_PER_DAY);

		assert(range.first >= 0 && range.first < SEGMENT_COUNT && range.count >= 1 && range.count <= 64);
		for (int i = 0; i < range.count; i++)
			row_counts[(range.first + i) % SEGMENT_COUNT] += ROWS_PER_DAY / range.count;
		total += ROWS_PER_DAY;
		if (retention_days > 0 && day >= retention_days)
		{
			range = ranges[day - retention_days];
			for (int i = 0; i < range.count; i++)
				row_counts[(range.first + i) % SEGMENT_COUNT] -= ROWS_PER_DAY / range.count;
			total -= ROWS_PER_DAY;
		}
		assert(row_counts[cursor.index] <= total / 50);
	}
}

static void
test_a_small_table_has_one_segment()
{
	SegmentCursor cursor = {};

	for (int row_count = 0; row_count < 256; row_count++)
		assert(segment_cursor_advance(&cursor, row_count, 1).first == 0);
	assert(segment_cursor_advance(&cursor, 256, 0).first == 0);
	assert(segment_cursor_advance(&cursor, 256, 1).first == 1);
}

int
main()
{
	test_segments_stay_small(0);
	test_segments_stay_small(90);
	test_a_small_table_has_one_segment();
}
