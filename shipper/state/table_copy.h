/*
 * A copy's lifecycle. Its rows enter the log just below its snapshot's LSN, under a random prefix, and are invisible
 * until TASK_COMMIT_COPY. The first copy, a rewrite, an attached partition and resync all take this path.
 */
#pragma once

#include "state/transition.h"

/* Starts a copy, or moves it to its next phase, if the slot's progress allows. */
void copy_advance(Transition *t);

void copy_handle_opened(Transition *t);
void copy_handle_started(Transition *t, const TableEvent *event);
void copy_handle_pass_ended(Transition *t, const TableEvent *event);

/* Whether a loaded copy may be committed: the log is complete up to its last snapshot, and no DDL can be undetected. */
bool copy_can_commit(const TableState *table, const SlotView *slot);

/* The replace rows that commit the copy, as an array of CopyReplacement. */
GArray *copy_list_replacements(const CopyState *copy, Oid union_leaf);

/* Whether a copy would start now, if the table were no member of a union. */
bool copy_is_due(const TableState *table, const SlotView *slot);

/* Makes the copy the table's base, once BigQuery has its replace rows. */
void copy_commit(Transition *t);
