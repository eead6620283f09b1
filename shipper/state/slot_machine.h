/* The slot's lifecycle: holding it, losing it, and the end of --once. */
#pragma once

#include "state/journal_schedule.h"
#include "state/slot_polls.h"
#include "state/slot_stream.h"

/* first_version starts a new generation of the journal. */
void slot_handle_connected(SlotState *slot, int64_t first_version, bool is_new_timeline);

/*
 * Another shipper may hold the slot from now on. The caller must cancel every task, write and poll, including those
 * that it is given before the slot is connected again, and report each as failed with ERROR_STOPPED.
 */
void slot_handle_disconnected(SlotState *slot);

/* Answers ACTION_WAIT_FOR_JOBS. */
void slot_handle_jobs_awaited(SlotState *slot, bool is_successful);

/* Starts whatever is due. Call it after each group of inputs, and by the time that it returns. */
double slot_advance(SlotState *slot);

/* How far the slot may be confirmed; 0 if it may not. */
Lsn slot_get_confirmable_lsn(const SlotState *slot);

/* With once: whether all work is done, and is in the journal. */
bool slot_is_finished(const SlotState *slot);
