#include "state/flush_tracker.h"

void
flush_tracker_init(FlushTracker *tracker)
{
	*tracker = (FlushTracker){.ranges = {g_sequence_new(g_free), g_sequence_new(g_free)}};
}

void
flush_tracker_clear(FlushTracker *tracker)
{
	for (RangeKind kind = 0; kind < RANGE_KIND_COUNT; kind++)
		g_sequence_free(tracker->ranges[kind]);
}

static int
compare_ranges(const void *a, const void *b, void *)
{
	Lsn x = ((const UnflushedRange *) a)->start.lsn;
	Lsn y = ((const UnflushedRange *) b)->start.lsn;

	return (x > y) - (x < y);
}

UnflushedRange *
flush_tracker_add(FlushTracker *tracker, RangeKind kind, StreamPoint start)
{
	UnflushedRange *range = g_new(UnflushedRange, 1);

	range->start = start;
	range->entry = g_sequence_insert_sorted(tracker->ranges[kind], range, compare_ranges, nullptr);
	return range;
}

void
flush_tracker_remove(FlushTracker *tracker, UnflushedRange *range)
{
	g_sequence_remove(range->entry);
	tracker->has_recent_rows = true;
}

StreamPoint
flush_tracker_get_min(const FlushTracker *tracker, RangeKind kind, StreamPoint limit)
{
	if (g_sequence_is_empty(tracker->ranges[kind]))
		return limit;

	const UnflushedRange *oldest = g_sequence_get(g_sequence_get_begin_iter(tracker->ranges[kind]));

	return oldest->start.lsn <= limit.lsn ? oldest->start : limit;
}
