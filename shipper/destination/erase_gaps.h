/* Finds where an erased row may have had a key that no log shows: across a gap, or below what retention has kept. */
#pragma once

#include "destination/erase_report.h"
#include "destination/erase_target.h"

/* Adds a warning for each such case. targets holds EraseTargets, and ranges the row's KeyRanges. */
[[nodiscard]] bool erase_check_gaps(TableContext *context, const GPtrArray *targets, const GPtrArray *ranges,
                                    EraseReport *report, Error *error);
