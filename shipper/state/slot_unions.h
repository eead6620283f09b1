/*
 * Keeps each union consistent with its members. A member has the source phase: its schemas, gaps and copies. The union
 * has the log and the replica phase.
 *
 * Invariant: at every watermark that a union's readers reach, each member's rows are complete or absent. The union's
 * member_limit stops them while neither is true, and is set before the next flush watermark is chosen.
 */
#pragma once

#include "state/slot_state.h"

/* A reference to the schema under which the member's rows with that schema are written to the union's log. */
TableSchema *slot_unions_bind_schema(SlotState *slot, TableState *member, const TableSchema *schema);

/* Call it after the timers, and before a journal write is planned. */
void slot_unions_advance(SlotState *slot);
