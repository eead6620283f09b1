/* Derives a selected table's schema from its catalog rows, or the reason why it cannot be replicated. */
#pragma once

#include "postgres/catalog.h"

void table_analyze(const Catalog *catalog, SelectedTable *table);

/*
 * Sets type and source_types, which points into types. The column's name and hashed must be set. types is as in
 * Catalog, and must have the type.
 */
void table_set_column_type(const Catalog *catalog, const SelectedTable *table, RelationColumn *column,
                           const PGresult *types, Oid oid, int32_t typmod);
