/* The transitions of a union and of its members. slot_unions.c decides when they apply. */
#pragma once

#include "state/transition.h"

/* Returns whether a table has joined or left a union, so that neither its log nor its replica is current. */
bool union_apply_membership(Transition *t);

/* Deactivates a union that is new, or that no rule defines any more. */
void union_handle_opened(Transition *t, bool is_new);

void union_handle_update(Transition *t, const UnionUpdate *update);

/* An event for a union, with what it points to. */
typedef struct ForwardedEvent
{
	TableEvent event;
	BatchSummary summary;
	UnionUpdate update;
} ForwardedEvent;

/* Call it before any table gets an event. Returns whether the table's union must first get that in forwarded. */
bool union_forward_event(TableState *table, const TableEvent *event, ForwardedEvent *forwarded);

/* The schema by which a member is judged; NULL if it has none yet, or is leaving. */
const TableSchema *union_get_member_schema(const TableState *member);

/* Call it when the union's own copy is committed, which has no rows. */
void union_handle_copy(Transition *t);
