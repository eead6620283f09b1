/* A table's state machine. docs/design.md has its phases and transitions. */
#pragma once

#include "state/action.h"
#include "state/table_event.h"

/*
 * The only function that writes a TableState or its record. It is pure: it does no I/O, reads no clock, and depends
 * only on its arguments. Work starts on EVENT_TIMER, which the caller must send at table->wake_at.
 */
void table_apply_event(TableState *table, const TableEvent *event, const SlotView *slot, ActionList *actions);

/* With once: whether the table has work left that it can do. */
bool table_has_work(const TableState *table, const SlotView *slot);
