/* Searches the tables that may have held an erased table under another name, where no record says whether they did. */
#pragma once

#include "destination/erase_report.h"
#include "destination/erase_target.h"
#include "model/task.h"

/* Adds a warning for each that may hold the row. targets holds EraseTargets, and ranges the row's KeyRanges. */
[[nodiscard]] bool erase_check_unproven(TableContext *context, const Task *task, const GPtrArray *targets,
                                        const GPtrArray *ranges, EraseReport *report, Error *error);
