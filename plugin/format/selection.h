/* Selection of tables and columns by name. */
#ifndef WAL2BQ_SELECTION_H
#define WAL2BQ_SELECTION_H

#include "buffer.h"

/* Each member is a list of patterns (pattern.h), or nullptr. A null include_tables selects every table. */
typedef struct Selection
{
	const char *include_tables;
	const char *exclude_tables;
	const char *include_columns;
	const char *exclude_columns;
	const char *text_columns;
	const char *described_columns; /* matched against the selected table alone, not its ancestors */
} Selection;

/* An ancestry is an array of these: a table, then its partitioned ancestors, nearest first. */
typedef struct TableName
{
	const char *schema;
	const char *name;

	/*
	 * The table or its schema is a member of an extension, and the user's publication, if any, does not list the table.
	 * Such a table can hold copies of other tables' rows, to which no column rule applies.
	 */
	bool is_extension_table;
} TableName;

/*
 * Returns the index of the table that the rows of ancestry[0] are replicated under, which is the topmost selected one,
 * or -1. Excluding a partitioned table excludes its partitions; selecting one selects all of them. System schemas are
 * never selected. An extension's table, or a partition of one, is selected only by a pattern with no wildcard.
 */
int selection_find_table(const Selection *selection, const TableName *ancestry, int depth);

/* The values are the letters of the column-overrides option and of a "names" line. */
typedef enum ColumnSelection : char
{
	COLUMN_SELECTION_UNKNOWN = '-',
	COLUMN_SELECTION_EXCLUDED = 'x',
	COLUMN_SELECTION_TYPED = 's',
	COLUMN_SELECTION_AS_TEXT = 't'
} ColumnSelection;

/* Classifies a column of ancestry[0]. A pattern for a partitioned table also applies to a partition replicated alone.
 */
ColumnSelection selection_classify_column(const Selection *selection, const TableName *ancestry, int depth,
                                          const char *column);

/*
 * Returns true and appends to reason if a literal pattern in exclude_columns or text_columns matches none of columns,
 * which must list every column of ancestry[0]. The column may have been renamed, in which case replicating the table
 * would disclose it.
 */
bool selection_find_missing_column(const Selection *selection, const TableName *ancestry, int depth,
                                   const char *const *columns, int column_count, struct Buffer *reason);

#endif
