/* The table of row hashes that a difference copy keeps in the changes dataset, under the name record->hash_table. */
#pragma once

#include "destination/table_context.h"
#include "model/task.h"

/* Fills task->hashes. For a copy's first pass, it first stores the hashes of the rows as of that snapshot. */
[[nodiscard]] bool difference_hashes_read(TableContext *context, Task *task, Error *error);

[[nodiscard]] bool difference_hashes_drop(TableContext *context, const Task *task, Error *error);

/* The caller frees it. */
char *difference_hashes_quote_table(const TableContext *context, const Task *task);

/* An SQL expression: how many changes the log has between a recovery's gap and its first snapshot. 0 for a
 * verification. */
char *difference_hashes_format_gap_count(const TableContext *context, const Task *task);
