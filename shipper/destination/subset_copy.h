/* The tasks of a subset copy. docs/design.md gives the method. */
#pragma once

#include "destination/table_context.h"
#include "model/task.h"

/* Fills task->keys from its table. */
[[nodiscard]] bool subset_copy_read_keys(TableContext *context, Task *task, Error *error);

/* Makes the stored rows with those keys equal to the copied ones, as of the copy's snapshot. */
[[nodiscard]] bool subset_copy_commit(TableContext *context, Task *task, Error *error);
