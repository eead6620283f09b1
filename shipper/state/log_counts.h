/*
 * Keeps TableRecord.log_counts equal to what the log holds below pending_flush_lsn. Rows are counted by commit, once
 * the flush watermark passes them, so a replay counts none twice.
 */
#pragma once

#include "state/transition.h"

void log_counts_handle_opened(Transition *t, bool is_new);

/* commits is an array of CommitRows. */
void log_counts_add_pending(Transition *t, const GArray *commits);

/* Forgets the pending commits from first_lsn to last_lsn, whose rows are dropped or will be received again. */
void log_counts_discard_pending(Transition *t, Lsn first_lsn, Lsn last_lsn);

/* Moves the pending commits below lsn to the record. */
void log_counts_flush_pending(Transition *t, Lsn lsn);

/* The table's copy is being committed. */
void log_counts_add_copy(Transition *t);

/* The task has finished, with or without an error. */
void log_counts_apply_task(Transition *t, const Task *task);

/* After a successful TASK_CHECK_LOG. Schedules the next, which is a proof at once if the log has unexpected rows. */
void log_counts_finish_check(Transition *t, const Task *task);
