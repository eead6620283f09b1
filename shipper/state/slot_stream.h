/* Routes what the stream delivers to the tables. The calls must be in the stream's order for each OID. */
#pragma once

#include "state/slot_state.h"

/* The shape, gone and stale lines. */
void slot_handle_schema(SlotState *slot, const TableSchema *schema, Position position, int64_t time);

/* schema has the table's columns if the report has a version, and is otherwise NULL. It changes no route. */
void slot_handle_ddl_report(SlotState *slot, Oid oid, const DdlReport *report, const TableSchema *schema,
                            Position position, int64_t time);
void slot_handle_table_removed(SlotState *slot, Oid oid, Position position, const char *reason);
void slot_handle_gap(SlotState *slot, Oid oid, Oid leaf, Lsn lsn, const char *reason);

/* NULL if no schema has been received for the OID. Valid until the next line for it. */
const Route *slot_find_route(const SlotState *slot, Oid oid);

/* Returns the range of rows that are to be written, or NULL if they are to be discarded. */
UnflushedRange *slot_accept_rows(SlotState *slot, const Route *route, StreamPoint start);

/* Every commit below point has been routed. */
void slot_handle_progress(SlotState *slot, StreamPoint point, bool is_reply_requested);
