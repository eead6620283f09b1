#include "runtime/batch.h"

#include "state/slot_unions.h"

void
batch_release_memory(Runtime *runtime, size_t bytes)
{
	size_t before = atomic_fetch_sub(&runtime->stream.buffered_bytes, bytes);

	if (before > MAX_BUFFERED_BYTES && before - bytes <= MAX_BUFFERED_BYTES)
		g_async_queue_push(runtime->stream.wakeups, runtime);
}

void
batch_resume_worker(Batch *batch)
{
	g_queue_remove(&batch->rows.copy->waiting_batches, batch);
	blocking_call_return(g_steal_pointer(&batch->call), batch->is_written);
}

void
batch_release(Runtime *runtime, void *data)
{
	Batch *batch = data;
	TableWriter *writer = runtime_get_writer(runtime, batch->rows.table);

	if (writer->last_batch == batch)
		writer->last_batch = nullptr;
	if (batch->call != nullptr)
		batch_resume_worker(batch);
	if (!batch->is_local_only)
		buffer_free(&batch->lines);
	batch_release_memory(runtime, batch->accounted_bytes);
	pending_rows_clear(runtime, &batch->rows);
	g_free(batch);
}

static bool
try_join(Runtime *runtime, Batch *last, const Batch *next)
{
	if (last == nullptr || last->rows.schema != next->rows.schema ||
	    last->lines.len + next->lines.len >= MAX_BATCH_BYTES ||
	    last->rows.range->start.lsn > next->rows.range->start.lsn)
		return false;

	size_t capacity = last->lines.cap;

	buffer_add(&last->lines, next->lines.data, next->lines.len);
	last->rows.last_lsn = MAX(last->rows.last_lsn, next->rows.last_lsn);
	last->accounted_bytes += last->lines.cap - capacity;
	runtime->stream.buffered_bytes += last->lines.cap - capacity;
	return true;
}

void
batch_bind_to_union(Runtime *runtime, Batch *batch)
{
	if (batch->rows.table->union_table == nullptr)
		return;

	g_autoptr(TableSchema) schema = batch->rows.schema;

	batch->rows.schema = slot_unions_bind_schema(runtime->slot, batch->rows.table, schema);
}

void
batch_enqueue(Runtime *runtime, Batch value)
{
	Batch *batch = g_memdup2(&value, sizeof(value));
	TableWriter *writer = runtime_get_writer(runtime, batch->rows.table);
	bool is_joinable = batch->rows.copy == nullptr && !batch->is_recount;
	bool is_for_load_job = (batch->rows.copy != nullptr && !copy_run_is_appended(batch->rows.copy)) ||
	                       runtime->session.config->load_only || runtime->slot->view.now < writer->next_append_at;

	batch_bind_to_union(runtime, batch);
	if (is_joinable && try_join(runtime, writer->last_batch, batch))
	{
		batch_release(runtime, batch);
		return;
	}
	if (is_joinable)
		writer->last_batch = batch;
	batch->rows.needs_destination = batch->rows.table->record->mode == MODE_UPSERT || !is_for_load_job;
	if (batch->call != nullptr)
		g_queue_push_tail(&batch->rows.copy->waiting_batches, batch);
	g_queue_push_tail(&runtime->batches.ready, batch);
}
