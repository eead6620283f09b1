/* The one thread that uses the replication connection. It waits for no other server, so it answers every keepalive. */
#include "runtime/workers.h"

#include "common/clock.h"
#include "common/log.h"
#include "runtime/linger.h"
#include "runtime/stream_batcher.h"
#include "state/slot_skip.h"

typedef struct StreamReader
{
	BlockingCall call;
	Session *session;
	StreamControl *control;
	StreamBatcher batcher;
	Linger linger;
	StreamPoint sent;

	SlotLease lease;
	Journal journal; /* as of the disconnection; it has no records */
	bool is_superseded;
	Error error;
} StreamReader;

static void
handle_connected(Runtime *runtime, const SlotLease *lease)
{
	SlotState *slot = runtime->slot;
	Lsn start_lsn = stream_get_start_lsn(lease->stream);
	bool is_new_timeline = runtime->origin.timeline != 0 && runtime->origin.timeline != lease->server.timeline;

	g_strlcpy(runtime->origin.system_id, lease->server.system_id, sizeof(runtime->origin.system_id));
	g_strlcpy(runtime->origin.database, lease->server.database, sizeof(runtime->origin.database));
	runtime->origin.timeline = lease->server.timeline;
	slot_handle_connected(slot, journal_get_next_generation(slot->view.journal_version, lease->server_clock),
	                      is_new_timeline);
	if (start_lsn > slot->view.received_lsn)
		slot_handle_stream_skipped(slot, start_lsn,
		                           "pgoutput cannot decode changes from while a publication was missing");
	log_info("streaming from the slot %s at " LSN_FORMAT, runtime->session.config->slot, LSN_ARGS(start_lsn));
}

static void
handle_reconnected(Runtime *runtime, void *data)
{
	StreamReader *reader = data;

	if (!runtime->is_stopping)
	{
		cancellation_unref(runtime->slot_token);
		runtime->slot_token = cancellation_new();
		handle_connected(runtime, &reader->lease);
	}
	blocking_call_return(&reader->call, true);
}

static void
handle_disconnected(Runtime *runtime, void *data)
{
	StreamReader *reader = data;
	const SlotView *view = &runtime->slot->view;

	cancellation_cancel(runtime->slot_token);
	slot_handle_disconnected(runtime->slot);
	runtime->stream.confirmed_lsn = 0;
	reader->journal = (Journal){.has_watermark = true,
	                            .version = view->journal_version,
	                            .flushed = slot_get_flushed(view),
	                            .origin = runtime->origin};
	blocking_call_return(&reader->call, true);
}

static void
send_update(StreamReader *reader, bool close_all, bool is_reply_requested)
{
	StreamBatcher *batcher = &reader->batcher;

	if (close_all && g_hash_table_size(batcher->open_batches) > 0)
	{
		linger_record_close(&reader->linger, clock_get_monotonic(), g_hash_table_size(batcher->open_batches),
		                    batcher->recent_row_count);
		stream_batcher_close_all(batcher);
	}

	bool has_open_batches = g_hash_table_size(batcher->open_batches) > 0;
	bool has_progress = batcher->received.lsn > reader->sent.lsn || batcher->received.time > reader->sent.time;

	if (!has_open_batches || reader->linger.opened_at == 0)
		reader->linger.opened_at = has_open_batches ? clock_get_monotonic() : 0;
	if (batcher->closed_items->len == 0 && !is_reply_requested && (has_open_batches || !has_progress))
		return;

	StreamUpdate *update = g_new(StreamUpdate, 1);

	/* The update holds the closed items, and the point that they complete. */
	reader->sent =
	    has_open_batches && batcher->first_open.lsn <= batcher->received.lsn ? batcher->first_open : batcher->received;
	*update = (StreamUpdate){batcher->closed_items, reader->sent, is_reply_requested};
	batcher->closed_items = g_ptr_array_new_with_free_func(stream_item_free);
	executor_post(reader->session->executor, stream_router_handle_update, update);
}

/* Seconds until the open batches are due. */
static double
get_linger_delay(const StreamReader *reader)
{
	double now = clock_get_monotonic();

	if (reader->linger.opened_at == 0)
		return INFINITY;
	return fmax(linger_get_deadline(&reader->linger, now, reader->batcher.recent_row_count) - now, 0);
}

static bool
read_chunk(StreamReader *reader, Error *error)
{
	StreamControl *control = reader->control;
	Stream *stream = reader->lease.stream;
	StreamChunk chunk = {};

	stream_confirm(stream, control->confirmed_lsn);
	if (control->buffered_bytes > MAX_BUFFERED_BYTES ||
	    control->spooled_bytes > config_get_spool_bytes(reader->session->config))
	{
		send_update(reader, true, false);
		g_async_queue_timeout_pop(control->wakeups, (guint64) (POLL_INTERVAL * G_USEC_PER_SEC));
		return stream_pause(stream, 0, error);
	}

	double timeout = fmin(get_linger_delay(reader), POLL_INTERVAL);

	if (!stream_read(stream, timeout, &chunk, error) || !stream_batcher_add_chunk(&reader->batcher, &chunk, error))
		return false;
	send_update(reader, chunk.is_reply_requested || get_linger_delay(reader) == 0, chunk.is_reply_requested);
	return true;
}

static void
run_reader(void *data)
{
	StreamReader *reader = data;
	const StreamBatcher *batcher = &reader->batcher;

	for (;;)
	{
		while (!cancellation_is_requested() && read_chunk(reader, &reader->error))
			continue;
		stream_confirm(reader->lease.stream, reader->control->confirmed_lsn);
		send_update(reader, true, false);

		/* The workers are cancelled before the slot is released, since another shipper can take it at once. */
		executor_call(reader->session->executor, handle_disconnected, &reader->call);
		g_clear_pointer(&reader->lease.stream, stream_close);
		if (cancellation_is_requested() || !startup_reconnect(reader->session, &reader->journal, batcher->received.lsn,
		                                                      MAX(batcher->received.lsn, batcher->last_commit_lsn + 1),
		                                                      &reader->lease, &reader->is_superseded, &reader->error))
			return;
		executor_call(reader->session->executor, handle_reconnected, &reader->call);
	}
}

static void
complete_reader(Runtime *runtime, void *data)
{
	g_autofree StreamReader *reader = data;

	runtime->is_superseded = reader->is_superseded && !runtime->is_stopping;
	runtime_stop(runtime, reader->is_superseded ? nullptr : &reader->error);
	stream_batcher_clear(&reader->batcher);
}

void
stream_reader_start(Runtime *runtime, const SlotLease *lease)
{
	StreamReader *reader = g_new(StreamReader, 1);

	*reader = (StreamReader){.session = &runtime->session, .control = &runtime->stream, .lease = *lease};
	stream_batcher_init(&reader->batcher, &runtime->stream, &runtime->slot->view, &lease->server);
	handle_connected(runtime, lease);
	executor_submit(runtime->session.executor, (WorkerJob){run_reader, complete_reader, reader, runtime->run_token});
}
