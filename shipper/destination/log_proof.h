/*
 * Proves that a log still holds the rows that its record counts, and keeps those counts right when rows are removed on
 * purpose. A failed proof sets result.is_log_incomplete. Corrections to the counts go to result.log_count_changes.
 */
#pragma once

#include "destination/table_context.h"
#include "model/task.h"

/* Every row from the base copy on. Sets result.remaining_row_count to the number at or above merged. */
[[nodiscard]] bool log_proof_check_all(TableContext *context, Task *task, Watermark merged, Error *error);

/* The same for the rows above the record's merged watermark. */
[[nodiscard]] bool log_proof_check_unmerged(TableContext *context, Task *task, Watermark merged, Error *error);

/* TASK_CHECK_LOG. It proves the log only if that is due, or if its surplus or its past partitions have lost rows. */
[[nodiscard]] bool log_proof_check_periodically(TableContext *context, Task *task, Error *error);

/*
 * Subtracts what a trim below that watermark will delete. The journal has the lower count before the trim starts, so an
 * interrupted trim never looks like a loss. The next proof restores the count if the trim did not run.
 */
[[nodiscard]] bool log_proof_subtract_trim(TableContext *context, Task *task, Watermark below,
                                           int64_t retained_row_count, Error *error);

/* Calls remove_rows, and subtracts what it deleted from the counts. Rows that were already missing stay missing. */
[[nodiscard]] bool log_proof_run_removal(TableContext *context, Task *task,
                                         bool (*remove_rows)(TableContext *, Task *, Error *), Error *error);
