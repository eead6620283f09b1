/*
 * Carries the policy tags of a replica's columns to the other stored copies of those columns. The log thereby keeps
 * them for a replica that is created again. A tag is added or replaced, and never removed.
 */
#pragma once

#include "destination/table_context.h"

/* The fields whose tags stand for a whole table, where one column holds values of several. Each may be NULL. */
typedef struct RowTags
{
	json_object *key_field; /* a tagged field of the key */
	json_object *any_field; /* a tagged field, outside the key if there is one */
} RowTags;

void row_tags_clear(RowTags *tags);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(RowTags, row_tags_clear)

/* Reads them from the replica and the log. tags must be zeroed. */
[[nodiscard]] bool policy_tags_read(TableContext *context, RowTags *tags, Error *error);

/*
 * Tags two columns of a table in the changes dataset, unless they have a tag: key_column, which holds keys, and
 * row_column, which may be NULL, and holds something of any column. A missing table passes.
 */
[[nodiscard]] bool policy_tags_apply(ChangesDataset *dataset, const RowTags *tags, const char *table_name,
                                     const char *key_column, const char *row_column, Error *error);

/* Tags the dead letters and the requests, which the slot's tables share. */
[[nodiscard]] bool policy_tags_apply_to_metadata(TableContext *context, Error *error);

/* Tags the log, the former replicas, those two tables, and the metadata columns that hold a tagged column's values. */
[[nodiscard]] bool policy_tags_propagate(TableContext *context, const TableRecord *record, Error *error);

/* Gives expected, a resource for the context's schema, the tags of the log. */
[[nodiscard]] bool policy_tags_add_from_log(TableContext *context, json_object *expected, Error *error);

/* Either field may be NULL. Returns whether target has changed. */
bool policy_tags_copy(json_object *source, json_object *target);
