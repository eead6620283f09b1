/*
 * Requests to replace the rows with certain keys. Each is served by a subset copy: it goes through the phases of any
 * copy, but sets no read limit, and commits only what differs. The request stays stored until that is merged, so the
 * journal has nothing about it and a crash only repeats it.
 */
#pragma once

#include "state/transition.h"

void subset_handle_requested(Transition *t, const AdminRequest *request);

/* Completes the first request if nothing remains to be done for it. */
void subset_advance(Transition *t);

/* Whether its keys are yet to be read, and whether its copy may start. */
bool subset_needs_keys(const TableState *table, const SlotView *slot);
bool subset_can_start_copy(const TableState *table, const SlotView *slot);

/* Whether a subset copy is in progress. Its rows enter the log below its snapshot, so no merge may pass that. */
static inline bool
subset_is_copying(const TableState *table)
{
	return table->copy.keys != nullptr && !table->copy.is_cancelled;
}

/* Whether the first request waits for its rows to be merged. */
bool subset_awaits_merge(const TableState *table, const SlotView *slot);

/* With once, a request does not wait for the copy window. */
bool subset_has_work(const TableState *table, const SlotView *slot);

/* Cancels the subset copy if the table's stored rows are no longer comparable. Call it after every event. */
void subset_validate(Transition *t);

/* Call it before the state of a cancelled subset copy is cleared. */
void subset_handle_aborted(Transition *t);

/* Applies the result or the error of TASK_READ_KEYS or TASK_COMMIT_SUBSET. */
void subset_handle_task_finished(Transition *t, const Task *task);
