/* One history: random steps with faults, then recovery without any. */
#pragma once

#include "simulation.h"

/* Returns NULL, or the message of the first violation, which is valid until the next call. */
const char *history_run(uint64_t seed, bool is_tracing);

/* Ends the history, without freeing it. */
[[noreturn]] void history_fail(const char *format, ...) PRINTF_LIKE(1);

/* Whether the shipper that has this view holds the slot. */
bool history_is_connected(const SlotView *view);
