/* With soft deletes, a row that PostgreSQL no longer has must survive the loss of the log's rows. */
#pragma once

#include "destination/table_context.h"

/*
 * Writes the replica's rows from before the base copy to the log, if that has lost them. It must precede whatever reads
 * the log in the replica's stead, or alters the replica's columns. It does nothing for a table with hard deletes.
 */
[[nodiscard]] bool log_restore_lost_rows(TableContext *task_context, const TableRecord *record, Error *error);
