/* Lines of one table and one schema, waiting to be written. */
#pragma once

#include "runtime/write_queue.h"

constexpr size_t MAX_BATCH_BYTES = 1 << 20;

typedef struct Batch
{
	PendingRows rows;
	Buffer lines;
	size_t accounted_bytes; /* in StreamControl.buffered_bytes */
	bool is_recount;        /* its changes have been counted before */

	/* A copy's rows. */
	BlockingCall *call; /* its worker waits; NULL once the copy is cancelled */
	bool is_local_only; /* the worker holds a snapshot and lends the lines, so the batch is never queued or retried */
	int row_count;
	int matched_row_count; /* of those, the ones that a match list stands for */
	bool is_written;
} Batch;

/* Takes what the batch points to, and queues it. While the workers are busy, a table's small batches are joined. */
void batch_enqueue(Runtime *runtime, Batch batch);

/* Replaces the schema of a member's rows with the one that they have in its union's log. Otherwise a no-op. */
void batch_bind_to_union(Runtime *runtime, Batch *batch);

/* Returns is_written to the copy's worker. */
void batch_resume_worker(Batch *batch);

/* A Handler. */
void batch_release(Runtime *runtime, void *batch);

/* Subtracts from buffered_bytes, and wakes the stream reader if that lets it continue. */
void batch_release_memory(Runtime *runtime, size_t bytes);
