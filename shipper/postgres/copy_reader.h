/* One connection that has imported a pass's snapshot, and converts chunks to lines. */
#pragma once

#include <stdatomic.h>

#include "model/table_schema.h"
#include "postgres/copy_plan.h"

/* A batch ends with the line that reaches this length. */
constexpr size_t COPY_BATCH_BYTES = 512 << 10;

typedef struct CopyReader CopyReader;

/* How one pass reads one table. Only batch_count changes once it is open, so readers share it. */
typedef struct CopyTable
{
	const Catalog *catalog;
	CopyPlan plan;
	char *row_filter; /* the publication's and the rules', as SQL; or NULL */
	int64_t min_xid;  /* see copy_statement_start */

	/* The position of its rows. */
	CopySnapshot snapshot;
	CopyPrefix prefix;
	int64_t pass_index;
	atomic_uint batch_count;
} CopyTable;

/* Takes a batch while the reader may hold a lock, so it must not wait for another server or for disk space. */
typedef bool CopyBatchHandler(void *context, const Buffer *lines, int row_count, Error *error);

/* Sets the xmin and the time of *snapshot. */
[[nodiscard]] CopyReader *copy_reader_open(Source *source, const ServerAddress *address, const char *snapshot_name,
                                           CopySnapshot *snapshot, Error *error);

/* The same for a connection that is in the snapshot's transaction. Takes it; it may be NULL, with error set. */
[[nodiscard]] CopyReader *copy_reader_adopt(Source *source, Connection *connection, CopySnapshot *snapshot,
                                            Error *error);
void copy_reader_close(CopyReader *reader); /* takes NULL */

Connection *copy_reader_get_connection(const CopyReader *reader);

/*
 * Builds table->plan, whose inputs must be set, and sets row_filter. Returns the schema, with its estimates. After
 * this and the next, the caller calls copy_reader_release_locks.
 */
[[nodiscard]] TableSchema *copy_reader_open_table(CopyReader *reader, CopyTable *table, int64_t max_chunk_bytes,
                                                  Error *error);
[[nodiscard]] bool copy_reader_read_chunk(CopyReader *reader, CopyTable *table, const CopyChunk *chunk,
                                          CopyBatchHandler *handler, void *context, int64_t *received_bytes,
                                          Error *error);

/* Keeps the snapshot. If it fails the reader is unusable; a statement that is still running leaves error unchanged. */
[[nodiscard]] bool copy_reader_release_locks(CopyReader *reader, Error *error);
