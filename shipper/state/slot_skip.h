/* A range of the WAL that the stream has skipped, because pgoutput cannot decode it. */
#pragma once

#include "state/slot_state.h"

/* The stream continues at lsn, so no table gets the commits between received_lsn and there. */
void slot_handle_stream_skipped(SlotState *slot, Lsn lsn, const char *reason);
