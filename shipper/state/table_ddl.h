/* Schema evolution: compares each schema from the source with the previous one, and decides what the change costs. */
#pragma once

#include "state/transition.h"

#define UNREPORTED_COLUMN_REASON "columns were dropped and added, and the event triggers did not report that"

/* Returns a reference to the bound schema under which the lines that follow position are to be read. */
TableSchema *ddl_apply_schema(Transition *t, const TableSchema *schema, Position position, int64_t time);

/* Applies the copy's schema once the stream has reached the copy's snapshot. */
void ddl_apply_copy_schema(Transition *t, Lsn reached_lsn);

/* Gives source_schema the leaves and dependencies of an equal schema, and its storage if with_storage is set. */
void ddl_update_commit_time_fields(Transition *t, const TableSchema *source, bool with_storage);

void ddl_handle_table_removed(Transition *t, const TableEvent *event);

/* Whether the two bound schemas give the same views. */
bool ddl_has_same_views(const TableSchema *a, const TableSchema *b);
