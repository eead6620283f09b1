#include "runtime/write_queue.h"

#include "common/log.h"

void
pending_rows_clear(Runtime *runtime, PendingRows *rows)
{
	table_schema_unref(rows->schema);
	if (rows->copy != nullptr)
		copy_run_unref_segment(runtime, rows->copy, rows->segment);
	else
		flush_tracker_remove(&runtime->slot->flush, rows->range);
}

void
write_queue_unblock(TableWriter *writer)
{
	for (PendingRows *rows; (rows = g_queue_pop_tail(&writer->blocked_rows)) != nullptr;)
		g_queue_push_head(&rows->queue->ready, rows);
}

void
write_queue_release_all(Runtime *runtime, WriteQueue *queue)
{
	g_assert(runtime->is_stopping);
	ARRAY_EACH (TableWriter, writer, runtime->writers)
		write_queue_unblock(writer);
	for (PendingRows *rows; (rows = g_queue_pop_head(&queue->ready) ?: g_queue_pop_head(&queue->delayed));)
		queue->release(runtime, rows);
}

static bool
try_drop(Runtime *runtime, WriteQueue *queue, PendingRows *rows)
{
	TableState *table = rows->table;

	if (rows->copy != nullptr ? !table->copy.is_cancelled
	                          : !table_drops_rows(table, rows->schema, rows->range->start.lsn))
		return false;

	/* The read limit must be lowered before the range is released. */
	if (rows->copy == nullptr)
		runtime_apply_event(
		    runtime, table,
		    (TableEvent){EVENT_ROWS_DROPPED, .lsn = rows->range->start.lsn, .last_lsn = rows->last_lsn});
	queue->release(runtime, rows);
	return true;
}

PendingRows *
write_queue_pop(Runtime *runtime, WriteQueue *queue)
{
	PendingRows *rows;

	while ((rows = g_queue_peek_head(&queue->delayed)) != nullptr && rows->retry_at <= runtime->slot->view.now)
		g_queue_push_tail(&queue->ready, g_queue_pop_head(&queue->delayed));

	/* Without the slot nothing is written, but a cancelled copy's worker must still be released. */
	for (unsigned count = queue->ready.length; count > 0; count--)
	{
		if (try_drop(runtime, queue, rows = g_queue_pop_head(&queue->ready)))
			continue;
		if (!runtime->slot->is_connected)
			g_queue_push_tail(&queue->ready, rows);
		else if (rows->needs_destination && !table_is_destination_ready(rows->table))
		{
			rows->queue = queue;
			g_queue_push_tail(&runtime_get_writer(runtime, rows->table)->blocked_rows, rows);
			runtime_apply_event(runtime, rows->table, (TableEvent){EVENT_ROWS_WAITING});
		}
		else
			return rows;
	}
	return nullptr;
}

void
write_queue_retry(Runtime *runtime, WriteQueue *queue, PendingRows *rows, Error *error)
{
	const SlotView *view = &runtime->slot->view;

	/* It is not a failure of the rows that the slot was lost; they wait in ready until it is acquired again. */
	if (error != nullptr && error->kind == ERROR_STOPPED)
	{
		g_queue_push_head(&queue->ready, rows);
		return;
	}
	if (error != nullptr)
	{
		log_mask_error(error);
		write_retry_add_failure(&rows->retry, view);
		runtime_apply_event(runtime, rows->table,
		                    (TableEvent){EVENT_WRITE_FAILED, .error = error, .retry = &rows->retry,
		                                 .lsn = rows->copy != nullptr ? view->received_lsn : rows->range->start.lsn});
	}
	if (try_drop(runtime, queue, rows))
		return;
	rows->retry_at = view->now + queue->retry_delay;
	g_queue_push_tail(&queue->delayed, rows);
}
