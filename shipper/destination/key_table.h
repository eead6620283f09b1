/* A table in the changes dataset with keys of a table's rows, as k, and their hashes, as h. It expires. */
#pragma once

#include "destination/table_context.h"

typedef struct KeyTable
{
	const char *name;
	const char *columns;                /* their definitions in SQL, in the order of the query's result */
	const char *purpose;                /* of its queries */
	int expiry_days;                    /* 0 stands for 1 */
	const GPtrArray *key_value_columns; /* the names of other columns that hold a part of the key; may be NULL */
} KeyTable;

/*
 * Creates the table or replaces its rows with those of the query, which may read it. The table has the policy tags of
 * the context's table before it has a row; if they cannot be set, this fails.
 */
[[nodiscard]] bool key_table_replace(TableContext *context, KeyTable table, const char *query, Error *error);
