/* Selected columns whose values are not in the stream, and so not in the replica. */
#pragma once

#include "postgres/catalog.h"

/* The warning for one of table->omitted_columns. */
Error omitted_column_describe(const SelectedTable *table, const char *name);

/* Logs those that no earlier call saw. The first call logs none, since source_check_tables has reported them, and it
 * needs has_all_tables. */
void omitted_columns_log_new(const Catalog *catalog, bool has_all_tables);
