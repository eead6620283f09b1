/* Runs a table's tasks in BigQuery. */
#pragma once

#include "destination/changes_dataset.h"
#include "model/task.h"

/* Blocks. Writes task->result and nothing else. Every task is idempotent. */
void task_run(ChangesDataset *dataset, Task *task);
