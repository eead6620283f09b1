/* Finds the keys that an erased row has had, and when, by following key changes and partition moves in the logs. */
#pragma once

#include "destination/erase_report.h"
#include "destination/erase_target.h"
#include "model/request.h"

/*
 * An array that owns the KeyRanges of the rows that ended at the request's key, or NULL on error. targets holds
 * EraseTargets. The report gets a warning for each move that can be neither proved nor ruled out.
 */
[[nodiscard]] GPtrArray *erase_trace_row(TableContext *context, const GPtrArray *targets, const AdminRequest *request,
                                         EraseReport *report, Error *error);

/* Adds a warning if the record's log has a delete in one of the report's insert_commits. */
[[nodiscard]] bool erase_trace_sibling(ChangesDataset *dataset, const TableRecord *record, EraseReport *report,
                                       Error *error);
