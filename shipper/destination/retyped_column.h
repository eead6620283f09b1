/*
 * A column whose BigQuery type changes gets a new log column, which a copy fills. No copy has the rows that were
 * deleted before, so with soft deletes their values are converted from the former log columns, by way of their text.
 */
#pragma once

#include "model/table_record.h"

/* Expressions on the log, aliased l. All are NULL if the column has no former log column that is unrestricted. */
typedef struct RetypedColumn
{
	const char *value_sql;
	const char *exact_sql;        /* the text of a value that the column's type cannot represent */
	const char *is_unchanged_sql; /* whether the row omits an unchanged TOAST value */
	bool has_unchanged_toast;     /* in a former log column */
} RetypedColumn;

/* strings owns the expressions. */
RetypedColumn retyped_column_describe(const TableRecord *record, const TableSchema *schema, const Column *column,
                                      GStringChunk *strings);
