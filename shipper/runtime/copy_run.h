/* The I/O of one pass of a table's copy, until BigQuery has all its rows. */
#pragma once

#include "runtime/runtime.h"

/*
 * The batches and load files that were created between two reports of complete ranges. The rows of those ranges are
 * flushed once this segment and all earlier ones have no reference.
 */
typedef struct CopySegment
{
	int reference_count;
	GArray *ranges; /* of CopyRange; NULL for the last segment */
	int64_t row_count;
} CopySegment;

typedef struct CopyRun
{
	/* A worker reads only these. */
	Executor *executor;
	OidSet *leaves;
	CopyProgress *progress; /* may be NULL */
	KeySet *keys;           /* NULL unless it is a subset copy */

	TableState *table;
	int reference_count;       /* one for its worker, one for each PendingRows, and one for held_segment */
	GQueue segments;           /* of CopySegment, oldest first; never empty */
	CopySegment *held_segment; /* set from EVENT_COPY_STARTED until the table accepts or cancels the pass */
	GQueue held_writes;        /* the messages of the workers that wait for that */
	GQueue waiting_batches;    /* of Batch: those whose workers wait for them */
	struct LoadFile *open_file;
	CopyCounts counts;            /* the latest */
	int64_t unread_bytes_at_seal; /* counts.unread_bytes, before the rows of open_file */
	double accepted_at;           /* 0 until ACTION_RESUME_COPY */
	bool is_paced;                /* one of its files has waited for the quota */
	bool needs_json;              /* Avro could not hold one of its rows */
	bool is_rejected; /* BigQuery rejected an Avro file, so the pass ends and no further range counts as flushed */

	bool is_read; /* the worker has finished, with the rest */
	bool is_suspended;
	Error error;
	double read_seconds;
} CopyRun;

/* It has the worker's reference, and becomes the copy of its table's writer. */
CopyRun *copy_run_new(Runtime *runtime, const Action *action);

/* The members of a union share its log's quota of load jobs, so the small ones use the Storage Write API. */
static inline bool
copy_run_is_appended(const CopyRun *copy)
{
	return copy->table->union_table != nullptr && copy->counts.table_bytes <= MAX_SMALL_TABLE_BYTES;
}

/* Releasing the last reference sends EVENT_COPY_FINISHED or EVENT_COPY_SUSPENDED. */
void copy_run_unref(Runtime *runtime, CopyRun *copy);

/* References the copy and one of its segments, which is the last if segment is NULL. Returns NULL if copy is. */
CopySegment *copy_run_ref_segment(CopyRun *copy, CopySegment *segment);

/* These two send EVENT_COPY_FLUSHED for the ranges that are flushed now. */
void copy_run_unref_segment(Runtime *runtime, CopyRun *copy, CopySegment *segment);
void copy_run_add_ranges(Runtime *runtime, CopyRun *copy, const GArray *ranges, int64_t row_count);
