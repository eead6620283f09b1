/* One piece of work on a table in BigQuery. state/ fills in the inputs, and destination/ the result. */
#pragma once

#include "model/erase_scope.h"
#include "model/key_set.h"
#include "model/request.h"
#include "model/required_objects.h"
#include "model/row_hashes.h"

/* From TASK_COMMIT_COPY on, in order of priority. */
typedef enum TaskKind
{
	TASK_NONE,
	TASK_PREPARE,           /* gives the log every log column; in upsert mode, gives the replica source_schema */
	TASK_COMMIT_COPY,       /* writes the replace rows that make a copy visible */
	TASK_COMMIT_SUBSET,     /* writes the differences between a subset copy and the stored rows */
	TASK_COMMIT_DIFFERENCE, /* the same for a difference copy */
	TASK_CHECK_OBJECTS,     /* confirms that an object, or a row of the replica, is deleted */
	TASK_MEASURE_CHAINS,    /* finds the longest chain of key changes with unchanged TOAST values */
	TASK_UPDATE_VIEWS,
	TASK_DROP_HASHES, /* these two are for a difference copy */
	TASK_READ_HASHES,
	TASK_REBUILD,
	TASK_PURGE,     /* upsert mode: deletes the rows below purge_below */
	TASK_READ_KEYS, /* of a subset copy; a busy table may always have a merge due */
	TASK_MERGE,
	TASK_SCRUB,
	TASK_ERASE,
	TASK_FIND_EXPIRED,
	TASK_TRIM,
	TASK_CHECK_LOG, /* append mode: proves that the log is complete */
	TASK_KIND_COUNT
} TaskKind;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the members are grouped by subject. */
typedef struct TaskResult
{
	Error error; /* ERROR_NONE on success */

	/* These are valid after an error too. */
	bool is_log_incomplete;      /* the error says what is missing */
	LogCounts log_count_changes; /* to be added to the record's; is_exact if the whole log was proven */
	LogBounds log_bounds;
	int64_t bytes_billed;
	bool is_inspected;      /* the replica's resource was read */
	char *partition_column; /* from that resource; may be NULL */
	int dead_letter_count;  /* TASK_PURGE */

	ValueKind *column_kinds;      /* TASK_PREPARE in upsert mode: the replica's type for each column of source_schema */
	int64_t chain_length;         /* TASK_MEASURE_CHAINS */
	Watermark merged;             /* TASK_REBUILD and TASK_MERGE: where the replica now is */
	int64_t merge_bytes;          /* TASK_MERGE: bytes_billed, without the view's refresh */
	bool is_view_refreshed;       /* TASK_MERGE */
	Watermark trim_below;         /* TASK_FIND_EXPIRED: WATERMARK_NONE if there is nothing to trim */
	int64_t remaining_row_count;  /* TASK_REBUILD and TASK_MERGE: the log's rows from merged to counted_below */
	int64_t unmerged_row_count;   /* TASK_MERGE: the log's rows from the record's merged watermark to counted_below */
	int64_t replica_row_count;    /* TASK_REBUILD, TASK_MERGE and TASK_CHECK_OBJECTS */
	int64_t new_key_count;        /* the inserts, copied rows and key changes among the rows that it counted */
	SegmentCursor segment_cursor; /* TASK_REBUILD and TASK_MERGE */
	bool has_deleted_rows;        /* TASK_CHECK_OBJECTS: in the replica */
	bool has_log_row_policy;      /* TASK_CHECK_OBJECTS and TASK_REBUILD, which then only delete a compacted table */
	int64_t log_surplus;          /* TASK_CHECK_LOG, if it proved the log */
	int64_t stored_row_count;     /* TASK_CHECK_LOG, if it did not: the log's COUNT(*) */
	int64_t past_partitions_end;  /* TASK_CHECK_LOG, with the next: as in TableRecord */
	int64_t past_partitions_row_count;
	int64_t created_at[REQUIRED_KIND_COUNT]; /* TASK_PREPARE, TASK_REBUILD and TASK_CHECK_OBJECTS */
	bool is_deleted[REQUIRED_KIND_COUNT];    /* TASK_CHECK_OBJECTS */

	/*
	 * TASK_PURGE: an adopted table's own max_staleness, if the record lacks it. The task has then changed nothing,
	 * since the journal must hold that value before the purge overwrites it.
	 */
	char *staleness_to_save;

	int64_t committed_row_count; /* TASK_COMMIT_SUBSET and TASK_COMMIT_DIFFERENCE: what it has added to the log */
	bool needs_rebuild;          /* TASK_COMMIT_SUBSET: only the log was compared */

	int64_t repaired_row_count; /* TASK_COMMIT_DIFFERENCE, with the next */
	bool has_unmerged_truncation;

	int64_t erased_version_count; /* TASK_ERASE */
	char *erase_warning;          /* TASK_ERASE: why other versions may remain; NULL if none can */
} TaskResult;

typedef struct Task
{
	TaskKind kind;
	TableRecord *record;           /* a copy, taken when the task was scheduled */
	const TableSettings *settings; /* immutable, and outlives the task */
	int epoch;
	int64_t journal_version; /* of the generation that scheduled it */
	int64_t scheduled_at;    /* wall-clock time */
	Watermark flushed;       /* the flush watermark then */
	int64_t flushed_time;    /* and its commit time */
	Watermark counted_below; /* the record's log_counts are of the rows below it */

	Watermark merge_limit;   /* TASK_REBUILD and TASK_MERGE */
	bool refresh_view;       /* TASK_MERGE: afterwards, raise the live view's constant lower bound */
	GArray *replacements;    /* TASK_COMMIT_COPY: of CopyReplacement, in the order of their prefixes */
	AdminRequest *request;   /* TASK_ERASE, with the next */
	GPtrArray *erase_scopes; /* of EraseScope */
	Watermark trim_below;    /* TASK_TRIM */
	bool is_copy_recent;     /* TASK_UPDATE_VIEWS: it follows a copy, whose rows a later task counts */

	KeySet *keys; /* TASK_READ_KEYS, which fills it, and TASK_COMMIT_SUBSET, with the next three */
	Position copy_prefix;
	int64_t copy_time;
	int64_t copy_row_count; /* without the dead letters */

	/* TASK_READ_HASHES, which fills hashes, and TASK_COMMIT_DIFFERENCE, which also has the three above. */
	RowHashes *hashes;
	CopyProgress *progress;

	TaskResult result;
} Task;

void task_free(Task *task);
