#include "runtime/copy_run.h"

static void
start_segment(CopyRun *copy)
{
	g_queue_push_tail(&copy->segments, g_new0(CopySegment, 1));
}

CopyRun *
copy_run_new(Runtime *runtime, const Action *action)
{
	TableWriter *writer = runtime_get_writer(runtime, action->table);

	g_assert(writer->copy == nullptr);
	writer->copy = g_new(CopyRun, 1);
	*writer->copy = (CopyRun){runtime->session.executor,
	                          g_array_ref(action->leaves),
	                          copy_progress_copy(action->progress),
	                          key_set_ref(action->keys),
	                          action->table,
	                          .reference_count = 1};
	start_segment(writer->copy);
	return writer->copy;
}

void
copy_run_unref(Runtime *runtime, CopyRun *copy)
{
	if (--copy->reference_count > 0)
		return;
	g_assert(copy->segments.length == 1);
	if (copy->is_rejected && (copy->error.kind == ERROR_NONE || copy->error.kind == ERROR_STOPPED))
	{
		copy->error.kind = ERROR_NONE;
		copy->is_suspended = true;
	}

	TableWriter *writer = runtime_get_writer(runtime, copy->table);

	writer->copy = nullptr;
	if (copy->counts.table_bytes > 0)
		writer->has_large_copy = copy->counts.unread_bytes > MAX_SMALL_TABLE_BYTES;
	runtime_apply_event(
	    runtime, copy->table,
	    (TableEvent){copy->is_suspended ? EVENT_COPY_SUSPENDED : EVENT_COPY_FINISHED,
	                 .error = copy->error.kind ? &copy->error : nullptr, .read_seconds = copy->read_seconds,
	                 .load_delay = load_usage_get_copy_delay(runtime_get_load_usage(runtime, copy->table))});
	g_queue_clear_full(&copy->segments, g_free);
	g_array_unref(copy->leaves);
	copy_progress_free(copy->progress);
	key_set_unref(copy->keys);
	g_free(copy);
}

CopySegment *
copy_run_ref_segment(CopyRun *copy, CopySegment *segment)
{
	if (copy == nullptr)
		return nullptr;
	segment = segment ?: g_queue_peek_tail(&copy->segments);
	segment->reference_count++;
	copy->reference_count++;
	return segment;
}

/* Rows are also released unwritten if the copy is cancelled or the run stops, but the event is then ignored. */
static void
report_flushed_ranges(Runtime *runtime, CopyRun *copy)
{
	while (copy->segments.length > 1 && ((CopySegment *) g_queue_peek_head(&copy->segments))->reference_count == 0)
	{
		g_autofree CopySegment *segment = g_queue_pop_head(&copy->segments);

		if (!copy->is_rejected)
			runtime_apply_event(
			    runtime, copy->table,
			    (TableEvent){EVENT_COPY_FLUSHED, .ranges = segment->ranges, .range_row_count = segment->row_count});
		g_array_unref(segment->ranges);
	}
}

void
copy_run_unref_segment(Runtime *runtime, CopyRun *copy, CopySegment *segment)
{
	segment->reference_count--;
	report_flushed_ranges(runtime, copy);
	copy_run_unref(runtime, copy);
}

void
copy_run_add_ranges(Runtime *runtime, CopyRun *copy, const GArray *ranges, int64_t row_count)
{
	CopySegment *segment = g_queue_peek_tail(&copy->segments);

	segment->ranges = g_array_copy((GArray *) ranges);
	segment->row_count = row_count;
	start_segment(copy);
	report_flushed_ranges(runtime, copy);
}
