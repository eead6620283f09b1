/*
 * The lines that a pass has read and that its sink could not take yet: a stack of compressed batches in a temporary
 * file. The file shrinks as it is read, so the sink can reuse its space. Thread-safe.
 */
#pragma once

#include "common/error.h"

typedef struct CopyBacklog CopyBacklog;

typedef struct CopyBatch
{
	Buffer lines;
	int row_count;

	/* Opaque here. */
	struct CopyJob *job;
	struct CopyUnit *unit;
} CopyBatch;

/* Fails if the temporary directory has no space for a batch of batch_bytes. */
[[nodiscard]] CopyBacklog *copy_backlog_open(size_t batch_bytes, Error *error);
void copy_backlog_free(CopyBacklog *backlog);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CopyBacklog, copy_backlog_free)

/* The bytes that it could have stored when it was opened. */
int64_t copy_backlog_get_capacity(const CopyBacklog *backlog);

/* Fails, having stored nothing, on an I/O error or if the file would take over half of the available space. */
[[nodiscard]] bool copy_backlog_push(CopyBacklog *backlog, const CopyBatch *batch, Error *error);

/*
 * Waits for a batch, and returns false once it is empty and closed. If the lines cannot be read back, it sets error and
 * the other members of batch.
 */
[[nodiscard]] bool copy_backlog_pop(CopyBacklog *backlog, CopyBatch *batch, Error *error);

/* Whether it holds at most max_bytes, or does within timeout seconds. */
bool copy_backlog_wait_for_size(CopyBacklog *backlog, int64_t max_bytes, double timeout);

/* Nothing more will be pushed. */
void copy_backlog_close(CopyBacklog *backlog);
