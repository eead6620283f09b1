/* The CatalogVersion of each table in a Catalog. Only pgoutput needs them. */
#pragma once

#include "postgres/catalog.h"

/* Sets table->version. Call it once the table's published_attributes are known. */
void table_version_describe(const Catalog *catalog, SelectedTable *table);

/* Adds the catalog's versions to the source's history. The connection must have read the catalog just before. */
[[nodiscard]] bool table_version_record_all(const Catalog *catalog, Connection *connection, bool has_all_tables,
                                            Error *error);
