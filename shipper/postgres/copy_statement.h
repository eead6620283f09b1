/* The SQL that reads a chunk of a table. Every connection must have imported the snapshot. */
#pragma once

#include "postgres/copy_plan.h"

/* The action in the error messages of a copy. */
#define COPY_ACTION "copy the table"

/*
 * Locks the chunk's leaves, checks that they are still as the snapshot's catalog shows them, and starts the COPY. Its
 * columns are the schema's, followed by tableoid if the chunk has children. row_filter is SQL, and may be NULL.
 * Unless min_xid is 0, it may omit the rows that were written by a transaction with a lower ID.
 */
[[nodiscard]] bool copy_statement_start(Connection *connection, const SelectedTable *table, const CopyChunk *chunk,
                                        const char *row_filter, int64_t min_xid, bool is_transcoded, Error *error);

/* Changes the error to ERROR_RETRY if a table or column that the statement named no longer exists. Returns false. */
bool copy_statement_classify_error(const Connection *connection, const SelectedTable *table, Error *error);
