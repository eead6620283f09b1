/* What subset copies and difference copies share: both upload uncommitted rows, and then write those that differ. */
#pragma once

#include "destination/table_context.h"

/*
 * The prefix of the committed rows: ffffffff in place of the random digits of copy_prefix, so that they are above the
 * uploaded ones. Fails if copy_prefix has those digits itself.
 */
[[nodiscard]] bool row_replacement_get_prefix(Position copy_prefix, Position *committed_prefix, Error *error);

/* A condition on the log, aliased l, for the rows from the prefix first through the prefix last. The caller frees it.
 */
char *row_replacement_format_range(const TableContext *context, Position first, Position last);

/* A condition on the replica, aliased t, for the rows that wal2bq did not write and that a copy would remove. */
const char *row_replacement_get_foreign_condition(const TableContext *context);

/* No row of the log can match such a row. */
[[nodiscard]] bool row_replacement_delete_foreign_rows(TableContext *context, Error *error);

/* Select lists for the log's columns. Each item follows a comma. */
typedef struct SelectLists
{
	Buffer names;
	Buffer copied_values; /* of a log row l */
	Buffer key_values;    /* of a row s with the columns of row_replacement_add_key_columns; NULL for the others */
	Buffer nulls;
} SelectLists;

SelectLists select_lists_create(const TableContext *context);
void select_lists_clear(SelectLists *lists);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SelectLists, select_lists_clear)

/* The key's values in a row e of a compaction's result, named as there. Each follows a comma. */
void row_replacement_add_key_columns(Buffer *out, const TableContext *context);
