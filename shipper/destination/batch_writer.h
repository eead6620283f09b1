/* Writes batches of lines to a table's log or, in upsert mode, to its replica. */
#pragma once

#include "destination/changes_dataset.h"
#include "model/batch_summary.h"
#include "rows/spool.h"

/* Where a table's rows go. Immutable. */
typedef struct WriteTarget WriteTarget;

/* In upsert mode, the replica has the columns of replica_schema, with the types column_kinds; otherwise both are NULL.
 */
WriteTarget *write_target_new(const ChangesDataset *dataset, const TableRecord *record, int epoch,
                              const TableSchema *replica_schema, const ValueKind *column_kinds);

/* For the target of a union: the lines are the member's, and lack the first column of their schema. */
void write_target_set_member(WriteTarget *target, const TableRecord *member);

void write_target_free(WriteTarget *target); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(WriteTarget, write_target_free)

typedef struct BatchWrite
{
	/* Inputs, all borrowed. */
	const WriteTarget *target;
	const TableSchema *schema; /* bound; describes the lines */
	Span lines;
	bool is_copy;
	GArray *key_events; /* may be NULL; receives the KeyEvent of each line that has one */
	bool is_local_only; /* with spool: send no request to BigQuery */
	Spool *spool;       /* the load file that takes the rows; NULL sends them by the Storage Write API */

	/* Results. */
	Error error;
	bool needs_spool;       /* nothing was written, since only a JSON load file can take these rows; not for upserts */
	bool has_append_failed; /* with needs_spool: the cause is a status of the Write API, and not the size of a row */
	bool is_deferred;       /* with is_local_only: nothing was written, because of a dead letter or needs_spool */
	bool has_spool_error;   /* error is that of the load file, such as a full disk */
	size_t spooled_bytes;   /* before compression */
	size_t spool_size;      /* of the file, after this write */
	BatchSummary summary;   /* valid on success; the caller frees summary.columns in every case */
} BatchWrite;

/*
 * Blocks, with all the appends in flight at once. A row that BigQuery rejects goes to the dead-letter table, and in a
 * log is replaced by a row that deletes its key. After an error the rows may or may not have been written.
 */
void batch_write_all(ChangesDataset *dataset, BatchWrite *const *writes, int count);
