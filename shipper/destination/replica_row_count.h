/*
 * Finds rows that another writer has deleted from a replica in merge mode, by comparing their number with the record's
 * replica_row_count. The replica's resource must have been read. Each function sets result.replica_row_count, and fails
 * with ERROR_NOT_FOUND if rows are missing.
 */
#pragma once

#include "destination/table_context.h"
#include "model/task.h"

/* For a replica that is at the record's merged watermark. */
[[nodiscard]] bool replica_row_count_check(TableContext *context, Task *task, Error *error);

/* Reads the resource again, after merges or a rebuild that can have removed at most max_removed_count rows. */
[[nodiscard]] bool replica_row_count_update(TableContext *context, Task *task, int64_t max_removed_count, Error *error);
