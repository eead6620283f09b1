#include "state/slot_polls.h"

/* Seconds. The plugin reports DDL itself, so with it the catalog is polled less often. */
constexpr double SHORT_INTERVAL = 2;
constexpr double LONG_INTERVAL = 10;

/* With pgoutput, rows wait for a poll before readers see them. It then runs this often, but at most 20% of the time. */
constexpr double BUSY_INTERVAL = 0.15;
constexpr double IDLE_FACTOR = 4;

/* Seconds between listings of the datasets, which are free of charge. */
constexpr double OBJECT_INTERVAL = 30;

static bool
try_start_poll(PollSchedule *poll, double now, bool is_urgent)
{
	if (poll->is_running || now < poll->retry_at || !(poll->is_requested || is_urgent || now >= poll->next_at))
		return false;
	poll->is_running = true;
	return true;
}

void
slot_start_polls(SlotState *slot)
{
	const SlotView *view = &slot->view;
	bool is_catalog_behind =
	    view->needs_catalog_polling &&
	    (view->catalog_checked_lsn < view->requested_flush_lsn ||
	     (view->catalog_checked_lsn < slot->last_row_lsn && view->now >= slot->busy_catalog_poll_at));

	if (!slot->is_connected)
		return;
	if (try_start_poll(&slot->catalog_poll, view->now, is_catalog_behind))
	{
		slot_emit(slot, (Action){ACTION_POLL_CATALOG, .is_forced = slot->catalog_poll.is_requested});
		slot->catalog_poll.is_requested = false;
		slot->catalog_poll_point = (StreamPoint){view->received_lsn, slot->received_time};
		slot->catalog_poll_started_at = view->now;
	}
	if (try_start_poll(&slot->object_poll, view->now, false))
		slot_emit(slot, (Action){ACTION_POLL_OBJECTS});
	if (try_start_poll(&slot->request_poll, view->now, false))
	{
		GPtrArray *ids = slot->completed_request_ids;

		/* A request is removed only once its effect would survive a crash. */
		slot_emit(slot, (Action){ACTION_POLL_REQUESTS, .awaits_journal = ids->len > 0, .request_ids = ids});
		slot->completed_request_ids = g_ptr_array_new_with_free_func(g_free);
		slot->request_poll.is_requested = false;
	}
}

void
slot_expedite_catalog_poll(SlotState *slot)
{
	slot->catalog_poll.next_at = fmin(slot->catalog_poll.next_at, slot->view.now + SHORT_INTERVAL);
}

void
slot_apply_catalog(SlotState *slot, const GPtrArray *catalog, Lsn lsn, Lsn last_lsn)
{
	g_autoptr(GHashTable) listed = g_hash_table_new(nullptr, nullptr);

	ARRAY_EACH (const TableSchema, schema, catalog)
	{
		TableState *table = slot_find_or_add_table(slot, schema);
		EventKind kind = schema->skip_reason != nullptr ? EVENT_CATALOG_BLOCKED : EVENT_CATALOG_LISTED;

		g_hash_table_add(listed, table);
		slot_apply_event(
		    slot, table,
		    &(TableEvent){kind, .schema = schema, .reason = schema->skip_reason, .lsn = lsn, .last_lsn = last_lsn});
	}
	ARRAY_EACH (TableState, table, slot->tables.all)
		if (!g_hash_table_contains(listed, table) && table->union_state == nullptr)
			slot_apply_event(slot, table, &(TableEvent){EVENT_CATALOG_MISSING, .lsn = lsn});
}

void
slot_handle_catalog_polled(SlotState *slot, bool is_successful)
{
	SlotView *view = &slot->view;
	PollSchedule *poll = &slot->catalog_poll;

	poll->is_running = false;
	if (!is_successful)
	{
		poll->is_requested = view->is_catalog_check_pending;
		poll->retry_at = view->now + SHORT_INTERVAL;
		return;
	}
	poll->next_at = view->now + (view->needs_catalog_polling ? SHORT_INTERVAL : LONG_INTERVAL);
	view->is_catalog_check_pending = poll->is_requested;
	view->catalog_checked_lsn = slot->catalog_poll_point.lsn;
	slot->catalog_checked_time = slot->catalog_poll_point.time;
	slot->busy_catalog_poll_at =
	    view->now + CLAMP(IDLE_FACTOR * (view->now - slot->catalog_poll_started_at), BUSY_INTERVAL, 1);

	/* Their timers precede the next journal write, so no watermark passes a polled schema that is not applied. */
	slot_wake_waiting_tables(slot);
}

void
slot_handle_objects_polled(SlotState *slot)
{
	slot->object_poll.is_running = false;
	slot->object_poll.next_at = slot->view.now + OBJECT_INTERVAL;
	slot->object_poll_count++;
}

void
slot_apply_request(SlotState *slot, const AdminRequest *request, Lsn lsn, bool is_stored)
{
	bool is_complete = true;

	/* It must stay stored for as long as the stream can fail below its LSN. */
	if (request->kind == REQUEST_REPLACE_SLOT && slot->view.received_lsn < request->below.lsn)
		return;
	if (is_stored && !g_hash_table_add(slot->request_ids, g_strdup(request->id)))
		return;
	ARRAY_EACH (TableState, table, slot->tables.all)
	{
		if (request->base_name != nullptr && !string_equal(request->base_name, table->record->base_name))
			continue;
		if (request->kind == REQUEST_RESYNC)
			slot_apply_event(slot, table, &(TableEvent){EVENT_RESYNC_REQUESTED});
		else if (request->kind == REQUEST_RESYNC_LEAF)
			slot_apply_event(
			    slot, table,
			    &(TableEvent){EVENT_RESYNC_REQUESTED, .oid = (Oid) g_ascii_strtoull(request->key, nullptr, 10)});
		else if (request->kind == REQUEST_ADD_BILL)
			slot_apply_event(slot, table,
			                 &(TableEvent){EVENT_BYTES_BILLED, .amount = g_ascii_strtoll(request->key, nullptr, 10)});
		else if (request->kind == REQUEST_REPAIR)
		{
			slot_apply_event(slot, table, &(TableEvent){EVENT_SUBSET_REQUESTED, .request = request});
			is_complete = false;
		}
		else if (request->kind == REQUEST_ERASE)
		{
			slot_apply_event(slot, table, &(TableEvent){EVENT_ERASE_REQUESTED, .request = request, .lsn = lsn});
			is_complete = false;
		}
	}
	if (is_complete)
		slot_complete_request(slot, request->id);
	else if (slot->view.once && lsn > slot->view.end_lsn)
	{
		/* What each table needs depends on end_lsn. */
		slot->view.end_lsn = lsn;
		slot->timer_horizon = INFINITY;
	}
}

void
slot_handle_requests_polled(SlotState *slot, const GPtrArray *ids, bool are_removed)
{
	PollSchedule *poll = &slot->request_poll;

	poll->is_running = false;
	poll->next_at = slot->view.now + SHORT_INTERVAL;
	poll->retry_at = are_removed ? 0 : poll->next_at;
	slot->has_listed_requests = true;
	slot->unremoved_request_count -= (int) ids->len;
	ARRAY_EACH (const char, id, ids)
		if (are_removed)
			g_hash_table_remove(slot->request_ids, id);
		else
			slot_complete_request(slot, id);
}
