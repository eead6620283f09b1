#include "runtime/stream_router.h"

#include <inttypes.h>

#include "runtime/batch.h"
#include "state/slot_counts.h"

void
stream_item_free(void *data)
{
	StreamItem *item = data;

	buffer_free(&item->lines);
	g_clear_pointer(&item->commits, g_array_unref);
	table_schema_unref(item->schema);
	ddl_report_free(item->report);
	g_free(item->reason);
	g_free(item);
}

bool
stream_router_reject_line(Lsn received_lsn, Error *error)
{
	error_set(error, ERROR_REPAIR, "could not read a line from the slot after " LSN_FORMAT, LSN_ARGS(received_lsn));
	return error_set_hint(error, "Install the same release of the plugin and the shipper.");
}

static void
route_rows(Runtime *runtime, const Route *route, StreamItem *item)
{
	/* A union's _leaf is the member, so no line there can remove only a partition's rows, or record its gap. */
	if (route->table->union_table != nullptr && (item->op == OP_STALE || (item->op == OP_TRUNCATE && item->leaf != 0)))
	{
		if (item->op == OP_TRUNCATE)
			slot_handle_gap(runtime->slot, item->oid, 0, item->start.lsn, "a partition or child was truncated");
		return;
	}

	UnflushedRange *range = slot_accept_rows(runtime->slot, route, item->start);

	if (range == nullptr)
		return;
	slot_counts_add_rows(runtime->slot, table_get_log_owner(route->table), item->commits);
	if (item->op == OP_TRUNCATE && route->table->record->mode == MODE_UPSERT)
	{
		runtime_apply_event(runtime, route->table,
		                    (TableEvent){EVENT_TRUNCATED, .position = item->position, .oid = item->leaf});
		flush_tracker_remove(&runtime->slot->flush, range);
		return;
	}
	batch_enqueue(runtime,
	              (Batch){.rows = {route->table, .range = range, item->last_lsn, table_schema_ref(route->schema)},
	                      .lines = item->lines,
	                      .accounted_bytes = item->lines.cap});
	item->lines = (Buffer){};
}

static void
route_item(Runtime *runtime, StreamItem *item)
{
	SlotState *slot = runtime->slot;
	const Route *route = slot_find_route(slot, item->oid);
	Error error;

	if (item->op == OP_SHAPE)
		slot_handle_schema(slot, item->schema, item->position, item->commit_time);
	else if (item->op == OP_DDL)
		slot_handle_ddl_report(slot, item->oid, item->report, item->schema, item->position, item->commit_time);
	else if (item->op == OP_GONE)
		slot_handle_table_removed(slot, item->oid, item->position, item->reason);
	else if (item->op == OP_STALE)
	{
		slot_handle_gap(slot, item->oid, item->leaf, item->start.lsn, item->reason);

		/* In a log, the line records the gap. */
		if (route != nullptr && route->table->record->mode != MODE_UPSERT)
			route_rows(runtime, route, item);
	}
	else if (route != nullptr)
		route_rows(runtime, route, item);
	else if (!stream_router_reject_line(slot->view.received_lsn, &error))
		runtime_stop(runtime, &error);
}

void
stream_router_handle_update(Runtime *runtime, void *data)
{
	g_autofree StreamUpdate *update = data;
	g_autoptr(GPtrArray) items = update->items;

	ARRAY_EACH (StreamItem, item, items)
	{
		if (!runtime->is_stopping)
			route_item(runtime, item);
		batch_release_memory(runtime, item->lines.cap);
	}
	slot_handle_progress(runtime->slot, update->received, update->is_reply_requested);
}

void
stream_router_truncate_leaf(Runtime *runtime, const Action *action)
{
	const RemovedLeaf *removed = &action->removed_leaf;
	Batch batch = {
	    .rows = {action->table, .range = action->range, removed->commit_lsn, table_schema_ref(action->schema)}};

	/* It sorts after every change of its transaction. */
	g_autofree char *pos =
	    g_strdup_printf("%016" PRIx64 "%016" PRIx64 "%08x", removed->commit_lsn, UINT64_MAX, UINT32_MAX);
	g_autoptr(GArray) commits = g_array_new(false, false, sizeof(CommitRows));

	g_array_append_vals(commits, &(CommitRows){removed->commit_lsn, 1}, 1);
	slot_counts_add_rows(runtime->slot, action->table, commits);
	line_start_synthetic(&batch.lines, "truncate", pos, removed->commit_time, removed->leaf);
	buffer_add_text(&batch.lines, "}\n");
	batch_enqueue(runtime, batch);
}
