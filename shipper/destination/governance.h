/* Keeps tasks from reading masked or filtered rows, and from storing rows under another key. */
#pragma once

#include "destination/table_context.h"
#include "model/task.h"

/* Checks the key of the log and the replica, and that both can be read in full. A missing table passes. */
[[nodiscard]] bool governance_check_table(TableContext *context, const TableRecord *record, Error *error);

/*
 * For a merge that the record lacks, as after a crash. Fails with ERROR_NOT_FOUND, which causes a rebuild, if a policy
 * could have masked or filtered what it read. The replica must have been inspected.
 */
[[nodiscard]] bool governance_check_unrecorded_merge(TableContext *context, Error *error);

typedef bool TaskFunction(TableContext *context, Task *task, Error *error);

/* Runs the task, with that check if it reads rows, and carries the replica's policy tags to the other tables. */
[[nodiscard]] bool governance_run_task(TableContext *context, Task *task, TaskFunction *run, Error *error);
