/* Partitions and inheritance children that join a table, leave it or become stale. Each is copied or removed alone. */
#pragma once

#include "state/transition.h"

/* old and new are consecutive, compatible source schemas. */
void leaves_apply_changes(Transition *t, const TableSchema *old, const TableSchema *new, Lsn lsn, int64_t time);

void leaves_write_truncation(Transition *t, RemovedLeaf removed);

/* Records a gap in the rows of leaf. It is a gap in the whole table if leaf is 0, or if it cannot be copied alone. */
void leaves_record_gap(Transition *t, Oid leaf, Lsn lsn, const char *reason);

/* Returns false, having done nothing, if only a copy of the whole table can replace the rows of leaf. */
bool leaves_handle_resync(Transition *t, Oid leaf);

/* With pgoutput: the rows that follow schema belong to its row_leaf, which no poll may ever show. */
void leaves_handle_row_schema(Transition *t, const TableSchema *schema, Lsn lsn);

/* Compares those leaves with schema, which a poll has read below lsn. */
void leaves_handle_polled_schema(Transition *t, const TableSchema *schema, Lsn lsn);

/* The decoder has sent rows of leaf to another table, or to none. */
void leaves_handle_diverted_rows(Transition *t, Oid leaf, Lsn lsn);

/* Removes from leaves_to_copy those whose gaps the table's copy covers. Call it when that is committed. */
void leaves_handle_copy(Transition *t);
