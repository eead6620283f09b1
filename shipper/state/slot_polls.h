/* Polls for what the stream does not report: catalog changes, deleted objects, and resync and erase requests. */
#pragma once

#include "state/slot_state.h"

/* Emits the polls that are due. */
void slot_start_polls(SlotState *slot);

/* Has the catalog polled within seconds. A burst of calls causes one poll. */
void slot_expedite_catalog_poll(SlotState *slot);

/* catalog has a TableSchema for each selected table, as read while the server went from lsn to last_lsn. */
void slot_apply_catalog(SlotState *slot, const GPtrArray *catalog, Lsn lsn, Lsn last_lsn);

/* Answers ACTION_POLL_CATALOG, after slot_apply_catalog if the catalog had changed or the poll was forced. */
void slot_handle_catalog_polled(SlotState *slot, bool is_successful);

/* Answers ACTION_POLL_OBJECTS, after its events. */
void slot_handle_objects_polled(SlotState *slot);

/* lsn is the server's position, read after the request. A request from the command line is not is_stored. */
void slot_apply_request(SlotState *slot, const AdminRequest *request, Lsn lsn, bool is_stored);

/* Answers ACTION_POLL_REQUESTS, before slot_apply_request. ids are the action's. */
void slot_handle_requests_polled(SlotState *slot, const GPtrArray *ids, bool are_removed);
