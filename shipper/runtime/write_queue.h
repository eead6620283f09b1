/* Queues of rows on their way to BigQuery. Batches and load files wait, fail and are dropped in the same way. */
#pragma once

#include "runtime/copy_run.h"

/* The first member of Batch and LoadFile. It has either a copy or a range. */
typedef struct PendingRows
{
	TableState *table;
	CopyRun *copy;
	UnflushedRange *range;
	Lsn last_lsn;
	TableSchema *schema;    /* NULL for a load file */
	bool needs_destination; /* false for a batch that goes to a load file */
	CopySegment *segment;   /* with copy */
	WriteRetry retry;
	double retry_at;
	WriteQueue *queue; /* the one to return to, while it is in TableWriter.blocked_rows */
} PendingRows;

/* Releases the range, and so lets the flush watermark pass. */
void pending_rows_clear(Runtime *runtime, PendingRows *rows);

void write_queue_release_all(Runtime *runtime, WriteQueue *queue);

/* The next entry that can be written now, or NULL. Drops those that their table no longer takes. */
PendingRows *write_queue_pop(Runtime *runtime, WriteQueue *queue);

/* Queues the entry again after retry_delay. error may be NULL; otherwise it is reported to the table first. */
void write_queue_retry(Runtime *runtime, WriteQueue *queue, PendingRows *rows, Error *error);

/* Returns the table's blocked rows to the front of their queues, in order. */
void write_queue_unblock(TableWriter *writer);
