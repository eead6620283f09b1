/* What the results of writing a table's rows mean for its record. */
#pragma once

#include "state/transition.h"

void writes_handle_batch_written(Transition *t, const TableEvent *event);
void writes_handle_keys_changed(Transition *t, int count);
void writes_handle_rows_dropped(Transition *t, const TableEvent *event);

/*
 * Rows from lsn on could not be written. They are retried, unless the table is discarding afterwards: it is then frozen
 * at lsn, and the journal has that before the flush watermark passes it.
 */
void writes_handle_failure(Transition *t, const WriteRetry *retry, Lsn lsn, const Error *error);
