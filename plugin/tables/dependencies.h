/*
 * Schema dependencies: the catalog state besides its columns that a table's replicated values depend on, namely enum
 * labels, the attributes of composite types and the row filter. They are the "facts" of docs/format.md.
 */
#ifndef WAL2BQ_DEPENDENCIES_H
#define WAL2BQ_DEPENDENCIES_H

#include "tables/table.h"

/* Returns a List of UTF-8 strings in CurrentMemoryContext. */
List *read_schema_dependencies(const SelectedTable *table);

#endif
