/* The inputs of a table's state machine. */
#pragma once

#include "model/batch_summary.h"
#include "model/ddl_report.h"
#include "state/table_state.h"

/* How this run continues from the journal. */
typedef struct ResumeInfo
{
	bool is_new_epoch;      /* the slot was recreated or adopted, so the changes since last_flushed are lost */
	bool is_failover;       /* the server is on a new timeline, so the log above last_flushed was invalid */
	bool has_new_oids;      /* the source has been replaced, and its OIDs are unrelated to the stored ones */
	Watermark last_flushed; /* by the previous run */

	/* These two differ for each table. */
	bool has_invalid_rows;             /* with is_failover: that part of its log could not be deleted */
	const TableSchema *current_schema; /* with is_new_epoch: set if the user asserts that no change was lost */
} ResumeInfo;

/* Each comment names the members of UnionUpdate that the update uses. */
typedef enum UnionUpdateKind
{
	MEMBER_SET_CONFLICT, /* reason, which may be NULL */
	MEMBER_JOIN,         /* leaf */
	MEMBER_LEAVE,
	UNION_ADD_LEAF,    /* leaf */
	UNION_REMOVE_LEAF, /* leaf */
	UNION_BIND_SCHEMA, /* member, schema, bound_schema */
	UNION_CHECK_POLICY,
	UNION_SCRUB_ROWS,
	UNION_SET_SCHEMA, /* member_schemas */
	UNION_SET_LIMIT,  /* lsn, reason */
	UNION_CLEAR_LIMIT,
	UNION_ADD_COPY,  /* member, whose copy is about to be committed */
	UNION_COUNT_COPY /* member, whose copy has been */
} UnionUpdateKind;

/* What a union learns from its members, or a member from its union. */
typedef struct UnionUpdate
{
	UnionUpdateKind kind;
	Oid leaf;
	Lsn lsn;
	const char *reason;
	const TableState *member;
	const TableSchema *schema;
	TableSchema **bound_schema; /* receives a reference */
	const GPtrArray *member_schemas;
} UnionUpdate;

/* Each comment names the members of TableEvent that the event uses. */
typedef enum EventKind
{
	EVENT_OPENED, /* is_renamed; resume, which is NULL for a table that the journal lacks */
	EVENT_TIMER,

	/* From the stream */
	EVENT_SCHEMA_RECEIVED, /* schema, position, time */
	EVENT_DDL_REPORTED,    /* oid, report, position, time; schema, if the report has a version */
	EVENT_TABLE_REMOVED,   /* oid, position, reason: that relation no longer has this name */
	EVENT_LOG_GAP,         /* lsn, reason; oid of the leaf, or 0 */
	EVENT_TRUNCATED,       /* in upsert mode only: position; oid of the leaf, or 0 */

	/* From the catalog, read at lsn */
	EVENT_CATALOG_LISTED,  /* schema, lsn; last_lsn: the server's position after the read */
	EVENT_CATALOG_BLOCKED, /* reason, lsn: it is selected, but cannot be replicated */
	EVENT_CATALOG_MISSING,

	EVENT_POLICY_CHANGED,   /* for a relation that the table has held */
	EVENT_RESYNC_REQUESTED, /* oid of the leaf, or 0 */
	EVENT_ERASE_REQUESTED,  /* request, lsn */
	EVENT_SUBSET_REQUESTED, /* request */
	EVENT_BUDGET_ALLOCATED, /* amount: the record's budget_seconds */
	EVENT_BYTES_BILLED,     /* amount: for the queries of a command */
	EVENT_SNAPSHOT_INVALID, /* the timeline has changed */

	/* From one pass of a copy. The last two come once BigQuery has all its rows. */
	EVENT_COPY_STARTED,   /* schema, pass */
	EVENT_COPY_REPORTED,  /* counts; or reason, why it waits for its snapshot, which is NULL once it does not */
	EVENT_COPY_FLUSHED,   /* ranges, range_row_count */
	EVENT_COPY_SUSPENDED, /* read_seconds, load_delay: it has released its snapshot, and rows remain */
	EVENT_COPY_FINISHED,  /* error, which is NULL on success; read_seconds, load_delay */

	EVENT_OBJECT_UNLISTED, /* a listing lacks one of its objects in BigQuery */

	EVENT_ROWS_ACCEPTED,  /* commits */
	EVENT_ROWS_FLUSHED,   /* lsn: the next journal write's watermark */
	EVENT_STREAM_REWOUND, /* lsn: the commits from there on, or only up to last_lsn, are not written after all */

	EVENT_ROWS_WAITING,  /* they need the destination; answered by ACTION_RESUME_WRITES */
	EVENT_BATCH_WRITTEN, /* schema, summary, lsn: its first commit; row_count, for a copy. It may be only spooled */
	EVENT_KEYS_CHANGED,  /* row_count: updates of a key with unchanged TOAST values, which are now in the log */
	EVENT_WRITE_FAILED,  /* error, retry, lsn: the rows' first commit */
	EVENT_ROWS_DROPPED,  /* lsn, last_lsn: the rows' first and last commit */
	EVENT_TASK_FINISHED, /* task */
	EVENT_ROWS_ERASED,   /* erase_scope: a TASK_ERASE, perhaps another table's, has covered this one */

	EVENT_UNION_UPDATED, /* union_update */

	EVENT_SAVE_REQUESTED, /* a journal write needs every record */
	EVENT_JOURNAL_WRITE_STARTED,
	EVENT_JOURNAL_COMMITTED,
	EVENT_KIND_COUNT
} EventKind;

/* Borrows everything that it points to. Errors have their secrets masked already. */
typedef struct TableEvent
{
	EventKind kind;
	Lsn lsn;
	Lsn last_lsn;
	Position position;
	int64_t time;
	Oid oid;
	const TableSchema *schema;
	const DdlReport *report;
	const char *reason;
	const Error *error;
	bool is_renamed; /* the replica's name differs from the last run's */
	const ResumeInfo *resume;
	const AdminRequest *request;
	const CopyPass *pass;
	const CopyCounts *counts;
	const GArray *ranges; /* of CopyRange */
	int64_t range_row_count;
	double read_seconds;
	double load_delay; /* seconds until the table's quota allows another load job */
	const BatchSummary *summary;
	int row_count;
	int matched_row_count; /* of row_count: those that a difference copy has not uploaded */
	int64_t amount;
	const GArray *commits; /* of CommitRows */
	const WriteRetry *retry;
	const Task *task;
	const EraseScope *erase_scope;
	const UnionUpdate *union_update;
} TableEvent;

/* Whether its schema comes from the source, and so names the table's relations. */
static inline bool
event_has_source_schema(const TableEvent *event)
{
	return event->kind == EVENT_SCHEMA_RECEIVED || event->kind == EVENT_CATALOG_LISTED ||
	       event->kind == EVENT_COPY_STARTED;
}
