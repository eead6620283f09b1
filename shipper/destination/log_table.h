/* A table's log: its columns, the rows that commit a copy, and every statement that deletes from it. */
#pragma once

#include "destination/table_context.h"
#include "model/task.h"

/* The log's resource, with the record's first column_count log columns. owner_tag may be NULL. */
json_object *log_table_new_resource(const TableRecord *record, int column_count, const char *owner_tag);

/* Gives the log all the record's log columns. A missing log is created or, without create, is ERROR_NOT_FOUND. */
[[nodiscard]] bool log_table_ensure(TableContext *context, const TableRecord *record, bool create, Error *error);

/* Writes the replace rows, an array of CopyReplacement, that make a copy visible. */
[[nodiscard]] bool log_table_commit_copy(TableContext *context, const GArray *replacements, Error *error);

/* The length of the longest chain, below high, of key changes with unchanged TOAST values. */
[[nodiscard]] bool log_table_measure_chains(TableContext *context, Watermark high, int64_t *length, Error *error);

/* Deletes the rows at or above from, within its epoch. A missing log is not an error. */
[[nodiscard]] bool log_table_discard(TableContext *context, Watermark from, Error *error);
