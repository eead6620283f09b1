#include "state/slot_stream.h"

#include "state/slot_polls.h"

/* The relation no longer has any name but that of current, which may be NULL. */
static void
remove_from_tables(SlotState *slot, Oid oid, const TableState *current, Position position, const char *reason)
{
	ARRAY_EACH (TableState, table, table_index_find_oid(&slot->tables, oid))
		if (table != current)
			slot_apply_event(slot, table,
			                 &(TableEvent){EVENT_TABLE_REMOVED, .oid = oid, .position = position, .reason = reason});
}

void
slot_handle_schema(SlotState *slot, const TableSchema *schema, Position position, int64_t time)
{
	TableState *table = slot_find_or_add_table(slot, schema);
	g_autofree char *reason = g_strdup_printf("it was renamed to %s", table->label);

	remove_from_tables(slot, schema->oid, table, position, reason);
	if (schema->row_leaf != 0)
		remove_from_tables(slot, schema->row_leaf, table, position,
		                   "it is a partition or child of another selected table");
	slot_apply_event(slot, table,
	                 &(TableEvent){EVENT_SCHEMA_RECEIVED, .schema = schema, .position = position, .time = time});
}

void
slot_handle_ddl_report(SlotState *slot, Oid oid, const DdlReport *report, const TableSchema *schema, Position position,
                       int64_t time)
{
	ARRAY_EACH (TableState, table, table_index_find_oid(&slot->tables, oid))
		slot_apply_event(slot, table,
		                 &(TableEvent){EVENT_DDL_REPORTED, .oid = oid, .report = report, .schema = schema,
		                               .position = position, .time = time});
}

void
slot_handle_table_removed(SlotState *slot, Oid oid, Position position, const char *reason)
{
	remove_from_tables(slot, oid, nullptr, position, reason);
	g_hash_table_remove(slot->routes, GUINT_TO_POINTER(oid));

	/* A new table that cannot be replicated has no record yet, and the line need not name it. */
	slot_expedite_catalog_poll(slot);
}

const Route *
slot_find_route(const SlotState *slot, Oid oid)
{
	return g_hash_table_lookup(slot->routes, GUINT_TO_POINTER(oid));
}

/* The catalog is ahead of the stream, so it may have given the table's name to another relation already. */
static bool
is_table_of(const TableState *table, Oid oid)
{
	const TableRecord *record = table->record;

	return table->oid == oid ||
	       (record->is_active && record->source_schema != nullptr && record->source_schema->oid == oid);
}

void
slot_handle_gap(SlotState *slot, Oid oid, Oid leaf, Lsn lsn, const char *reason)
{
	const Route *route = slot_find_route(slot, oid);

	/* A stale line needs no schema before it, and with pgoutput the route may be that of the table's former name. */
	bool is_route_sufficient = route != nullptr && !slot->view.needs_catalog_polling;

	ARRAY_EACH (TableState, table, table_index_find_oid(&slot->tables, oid))
		if ((route != nullptr && table == route->table) || (!is_route_sufficient && is_table_of(table, oid)))
			slot_apply_event(slot, table, &(TableEvent){EVENT_LOG_GAP, .oid = leaf, .lsn = lsn, .reason = reason});
}

UnflushedRange *
slot_accept_rows(SlotState *slot, const Route *route, StreamPoint start)
{
	if (!table_accepts_rows(route->table, &slot->view, start.lsn))
		return nullptr;
	slot->has_new_rows = true;
	slot->last_batch_lsn = start.lsn;
	return flush_tracker_add(&slot->flush, RANGE_BATCH, start);
}

void
slot_handle_progress(SlotState *slot, StreamPoint point, bool is_reply_requested)
{
	SlotView *view = &slot->view;

	view->received_lsn = MAX(view->received_lsn, point.lsn);
	slot->received_time = MAX(slot->received_time, point.time);
	if (slot->has_new_rows)
		slot->last_row_lsn = view->received_lsn;

	/* The rows of a transaction arrive before the progress that passes its commit. */
	slot->has_new_rows &= view->received_lsn <= slot->last_batch_lsn;

	/* A server that is shutting down waits until everything that it has sent is confirmed. */
	if (is_reply_requested && view->flushed_lsn >= view->requested_flush_lsn)
		slot_request_flush(slot, view->received_lsn);
}
