/* Converts a table of the catalog to the TableSchema that other modules use. */
#pragma once

#include "model/table_schema.h"
#include "postgres/catalog.h"
#include "postgres/column_hasher.h"

/* The commit-time schema object of docs/format.md, with no value hashed or converted yet. */
json_object *schema_export_json(const SelectedTable *table);

/* hasher may be NULL. */
[[nodiscard]] TableSchema *schema_export(const Config *config, const SelectedTable *table, ColumnHasher *hasher,
                                         Error *error);

/* The same, but for a table that cannot be replicated only the OID, the names and skip_reason. */
[[nodiscard]] TableSchema *schema_export_listed(const Config *config, const SelectedTable *table, ColumnHasher *hasher,
                                                Error *error);

/*
 * Sets the estimates in schema. That takes a lock on each leaf; on failure the estimates come from the catalog's
 * statistics. Returns a row for each leaf, with its current "page_count" and "byte_count" and the "row_filter" as SQL.
 */
[[nodiscard]] PGresult *schema_measure_table(Connection *connection, const SelectedTable *table,
                                             const char *lock_timeout, TableSchema *schema, Error *error);
