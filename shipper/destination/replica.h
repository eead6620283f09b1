/* The replica table: its creation, its columns, and the adoption of one that the user created. */
#pragma once

#include "destination/table_context.h"

/* The table resource for the context's schema and settings, and for its resource, if any. The caller frees it. */
json_object *replica_new_resource(const TableContext *context);

/* Reads the table's resource and partitioning into the context. */
[[nodiscard]] bool replica_read_resource(TableContext *context, Error *error);

/* The same, and rejects a table that has another owner or would lose data. */
[[nodiscard]] bool replica_inspect(TableContext *context, Error *error);

/* The same, and rejects a table with rows that wal2bq did not write. A missing table passes. */
[[nodiscard]] bool replica_check_adoption(TableContext *context, Error *error);

/*
 * Gives the table the context's columns and options, and inspects it. With replaces_rows, the caller is about to
 * replace its rows, so it may also be created, and its columns retyped and renamed from old_schema, which may be NULL.
 *
 * This and the next fail with ERROR_BUSY rather than drop or rename a column after a later generation has written.
 */
[[nodiscard]] bool replica_prepare(TableContext *context, const TableSchema *old_schema, bool replaces_rows,
                                   Error *error);

/* Drops the columns that the context's schema lacks, unless the table is adopted. It must have been inspected. */
[[nodiscard]] bool replica_drop_extra_columns(TableContext *context, Error *error);
