#include "state/slot_skip.h"

void
slot_handle_stream_skipped(SlotState *slot, Lsn lsn, const char *reason)
{
	/* Readers stop at the first gap, and only a copy from above the second one covers the range. */
	ARRAY_EACH (TableState, table, slot->tables.all)
	{
		slot_apply_event(slot, table, &(TableEvent){EVENT_LOG_GAP, .lsn = slot->view.received_lsn, .reason = reason});
		slot_apply_event(slot, table, &(TableEvent){EVENT_LOG_GAP, .lsn = lsn - 1, .reason = reason});
	}
	slot_broadcast_event(slot, EVENT_SNAPSHOT_INVALID);
}
