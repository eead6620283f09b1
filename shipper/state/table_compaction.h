/*
 * Keeps the live view of an append-mode table from reading an ever longer log. The log is merged into a compacted
 * table, which is a replica in all but its name, whenever the changes reach a fraction of that table's rows. So the
 * view reads a constant multiple of the table, and the merges bill a constant multiple of the changes.
 */
#pragma once

#include "state/transition.h"

bool compaction_is_due(const TableRecord *record, const Config *config);

/* Names the compacted table, which a rebuild then creates. */
void compaction_start(Transition *t);

/* The compacted table lacks the log's row access policies, so it exists only while the log has none. */
void compaction_schedule_row_policy_check(Transition *t);

/* For a task that has succeeded. Returns whether it deleted the compacted table instead of doing its own work. */
bool compaction_apply_row_policy(Transition *t, const Task *task);
