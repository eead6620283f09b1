/* The last task of a difference copy. docs/design.md gives the method. */
#pragma once

#include "destination/table_context.h"
#include "model/task.h"

/* Writes the uploaded rows as changes, and a delete for each stored row that was neither matched nor uploaded. */
[[nodiscard]] bool difference_commit_run(TableContext *context, Task *task, Error *error);
