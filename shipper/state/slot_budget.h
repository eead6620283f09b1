/* Applies --daily-budget to the tables. */
#pragma once

#include "state/slot_state.h"

/* Does nothing if there is no budget, or if it was allocated recently. */
void slot_allocate_budget(SlotState *slot);
