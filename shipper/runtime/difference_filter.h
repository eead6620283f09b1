/* Selects the lines that a difference copy uploads. */
#pragma once

#include "model/row_hashes.h"
#include "model/table_schema.h"

/*
 * Appends the lines whose rows match none of hashes, and then one match list: a copy line with DIFFERENCE_NO_LEAF,
 * whose key has the IDs of the other rows. Returns the number of those IDs. schema is that of the lines.
 */
int difference_filter_lines(const RowHashes *hashes, const TableSchema *schema, const char *lines, size_t length,
                            Buffer *out);
