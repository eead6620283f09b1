/*
 * Difference copies. One goes through the passes and phases of any copy of a whole table, but uploads only the rows
 * that match no stored row, and commits them as changes. A recovery ends a gap; a verification runs beside the stream.
 */
#pragma once

#include "state/transition.h"

/* DIFFERENCE_NONE if there is no copy, or it is of another kind. */
static inline DifferenceKind
difference_get_kind(const TableState *table)
{
	return table->copy.phase != COPY_NONE ? table->copy.progress->difference : DIFFERENCE_NONE;
}

/* Whether it is this table's turn to be verified. */
bool difference_can_start_verification(const TableState *table, const SlotView *slot);

/* Call it for a copy that was just started as a verification, or restored from the record. */
void difference_handle_started(Transition *t);

/*
 * Call it while a pass awaits the start of its writes. It turns a copy into a recovery where that is possible, and
 * returns whether the writes may start.
 */
bool difference_prepare_pass(Transition *t);

/* Cancels a difference copy whose comparison is no longer valid, or is not worth finishing. Call it after every event.
 */
void difference_validate(Transition *t);

/* Call it before the state of a cancelled difference copy is cleared. */
void difference_handle_aborted(Transition *t);

/* Whether TASK_READ_HASHES, or TASK_DROP_HASHES, is needed. */
bool difference_needs_hashes(const TableState *table);
bool difference_has_unused_hashes(const TableState *table);

/* For TASK_READ_HASHES and TASK_COMMIT_DIFFERENCE. The first changes the record, so the task must await the journal. */
void difference_prepare_task(Transition *t, TaskKind kind);
void difference_fill_task(Transition *t, Task *task);

/* Applies the result or the error of one of those two. */
void difference_handle_task_finished(Transition *t, const Task *task);
