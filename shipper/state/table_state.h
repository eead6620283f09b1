/*
 * One table's state, and the read-only queries on it. Only table_apply_event writes it.
 *
 * The phases are derived from the record and are not stored, so they cannot disagree with the journal.
 */
#pragma once

#include "model/table_status.h"
#include "model/task.h"
#include "state/slot_view.h"
#include "state/token_bucket.h"

/* Seconds for which a table that awaits its views blocks the flush watermark. After that it is frozen. */
constexpr double VIEW_UPDATE_TIMEOUT = 10;

/* Whether the log is complete. */
typedef enum SourcePhase
{
	SOURCE_INACTIVE,
	SOURCE_STREAMING,
	SOURCE_NEEDS_COPY,
	SOURCE_COPYING,
	SOURCE_COPY_LOADED,
	SOURCE_DISCARDING /* writes have failed, so rows are dropped until the next copy starts */
} SourcePhase;

/* What readers need before they can see the log. */
typedef enum ReplicaPhase
{
	REPLICA_ABSENT,
	REPLICA_UPDATING_VIEWS,
	REPLICA_REBUILDING,
	REPLICA_PURGING,
	REPLICA_READY
} ReplicaPhase;

typedef enum CopyPhase
{
	COPY_NONE,
	COPY_QUEUED,          /* it has no snapshot yet */
	COPY_AWAITING_STREAM, /* with a column policy: received_lsn is below the snapshot */
	COPY_AWAITING_SCHEMA, /* in upsert mode: its schema is not the table's yet */
	COPY_READING,
	COPY_SUSPENDED, /* between two passes */
	COPY_LOADED     /* no worker has any of its rows left */
} CopyPhase;

/* How fast a copy's rows are written. The first two are sums in which older samples weigh less. */
typedef struct CopyRate
{
	double row_count;
	double seconds;
	double bytes_per_row; /* as received from the source; 0 if it is unknown */
	double sampled_at;    /* 0 while the copy waits */
	int64_t sampled_row_count;
} CopyRate;

/*
 * Replaces the table, some leaves or some keys, as of a snapshot. Its rows are invisible until it is committed.
 * A pass that continues it under a later snapshot goes through the phases again, from COPY_QUEUED.
 */
typedef struct CopyState
{
	CopyPhase phase;
	bool is_cancelled;
	bool is_interrupted;  /* cancelled by a suspension with no progress, which is no failure and is not rate-limited */
	bool is_automatic;    /* caused by a log gap or a dead letter, and therefore rate-limited */
	OidSet *leaves;       /* empty for the whole table */
	KeySet *keys;         /* NULL unless it is a subset copy, which has no leaves and one pass */
	Lsn queued_flush_lsn; /* when its latest pass was queued; no merge is above it */
	Error *error;

	/* Of the first pass. */
	Lsn lsn; /* the snapshot holds exactly the commits below it */
	Position prefix;
	int64_t time;

	/* Of the latest pass. */
	Lsn last_lsn;
	Position last_prefix;
	int64_t last_time;
	bool omits_updates;          /* as in CopyPass */
	bool needs_later_snapshot;   /* the rows of earlier passes may be wrong at this one */
	TableSchema *schema;         /* bound from COPY_READING on; NULL until this run has started a pass */
	TableSchema *pending_schema; /* applied to the table when received_lsn reaches last_lsn */

	CopyProgress *progress;
	bool is_restored;          /* an earlier run started it */
	bool has_unsaved_progress; /* and a save is due */
	double saved_at;
	int64_t earlier_row_count; /* of the passes before the latest */
	double rescanned_share;    /* of the table, by COPY_METHOD_MODIFIED_ROWS */
	CopyRate rate;

	/* Of a difference copy. */
	TableSchema *compared_schema;
	Watermark queued_merge_limit; /* table_get_merge_limit, when its latest pass was queued */
	RowHashes *hashes;            /* NULL until this run has read them */
	int64_t uploaded_row_count;   /* by this run; row_count includes the matched rows too */
	int task_failure_count;

	int64_t initial_key_change_count; /* the table's key_change_count before the snapshot */
	int64_t row_count;
	int64_t rejected_row_count; /* of those, the dead letters */
	int64_t later_row_count;    /* the stream's flushed rows from lsn on */
	DeadLetterSet dead_letters; /* of its own rows */
	GArray *key_events;         /* of KeyEvent: the stream's flushed ones since it was queued; may be NULL */
	double started_at;
	double read_seconds;
	double min_interval; /* seconds that the next automatic copy must wait, to spare the source and the load quota */
} CopyState;

/* A schema from a catalog poll, which the stream has not reached yet. */
typedef struct PolledSchema
{
	TableSchema *schema;
	Lsn min_lsn; /* it was read between these two */
	Lsn max_lsn;
	bool needs_read_limit;
} PolledSchema;

typedef struct RetrySchedule
{
	int failure_count;
	int64_t failed_bytes; /* billed for those failures */
	double retry_at;
	double first_failure_at;
} RetrySchedule;

typedef enum DelayKind
{
	DELAY_NONE,
	DELAY_WRITE_FAILED,
	DELAY_TASK_FAILED,
	DELAY_COPY_FAILED,
	DELAY_TASK_RUNNING,
	DELAY_COPY_RATE_LIMITED
} DelayKind;

/* A member that does not apply to the kind is 0. */
typedef struct DelayCause
{
	DelayKind kind;
	TaskKind task;
	int failure_count;
	double since;
	double retry_at;
} DelayCause;

/* What the journal says about why the table is late. Each string may be NULL. */
typedef struct TableDelay
{
	DelayCause cause;
	char *detail;                       /* describes cause */
	char *task_errors[TASK_KIND_COUNT]; /* the last of each of task_retries */
	double task_started_at;             /* of running_task */
	char *write_error;                  /* set while the rows at write_lsn keep failing */
	Lsn write_lsn;
	double write_failed_at;
} TableDelay;

/* Consecutive transient failures of one batch or load file. Other rows of its table may be succeeding. */
typedef struct WriteRetry
{
	double first_failure_at; /* 0 if there has been none */
	uint64_t last_write;     /* committed_write at the last failure */
	int isolated_count;      /* failures before which the journal could be written, so BigQuery was up */
} WriteRetry;

typedef struct PendingErase
{
	AdminRequest *request;
	Lsn lsn; /* the server's position when the request was read */
} PendingErase;

/* A request to replace the rows with certain keys. */
typedef struct PendingSubset
{
	AdminRequest *request;
	KeySet *keys; /* from TASK_READ_KEYS until the commit */
	int attempt_count;
	double retry_at;
	Lsn committed_lsn; /* the snapshot of its copy, once that is committed */
} PendingSubset;

typedef struct UnionState
{
	GPtrArray *members; /* of TableState, borrowed */
	bool is_dirty;      /* it or a member has had an event since slot_unions_advance */
	bool needs_schema;  /* the judged_schema of a member has changed */
} UnionState;

/* How soon the journal needs the record. */
typedef enum SavePriority
{
	SAVE_NONE,
	SAVE_WITH_NEXT_WRITE, /* only counters have changed */
	SAVE_SOON,
	SAVE_IMMEDIATELY /* readers see the change: a new status, or a raised read limit */
} SavePriority;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the members are grouped by subject. */
typedef struct TableState
{
	unsigned id; /* its index among the slot's tables */
	char *label; /* schema.name */
	TableSettings settings;
	TableRecord *record;
	double wake_at; /* when it next needs EVENT_TIMER */

	/* Unions. Only slot_unions.c writes these, but for the last two. */
	UnionState *union_state;        /* NULL unless it is a union */
	struct TableState *union_table; /* NULL unless it is a member */
	TableSchema *judged_schema;     /* as of which union_conflict was decided */
	TableSchema *bound_schema;      /* the last that had rows, and its counterpart in the union's log */
	TableSchema *union_schema;
	bool needs_union_policy_check;
	TableSchema *newest_schema; /* from the catalog, the stream or a copy */
	uint64_t leaf_write;        /* the journal write that stores union_leaf; 0 once it is committed */

	/* The journal */
	SavePriority save_priority;
	double counters_changed_at; /* 0 if the journal has them */
	TableStatus written_status; /* these two are as of the last write that was started */
	Watermark written_limit;
	Watermark committed_limit;

	/* The source. A copy covers the gaps below its LSN. */
	Oid oid; /* of the table that has the name, as far as is known */
	bool is_missing_from_catalog;
	bool is_removal_unconfirmed; /* it was deactivated, and the catalog has yet to show whether it is only blocked */
	bool is_block_logged;        /* in this run */
	Lsn last_gap_lsn;
	GHashTable *leaf_gap_lsns; /* from a leaf in leaves_to_copy to the Lsn of its last gap in this run; may be NULL */
	Lsn last_incompatible_lsn; /* the last gap at which the schema also changed incompatibly */
	char *last_gap_reason;
	GHashTable *created_leaves; /* from OID to membership, as reported since the last polled schema; may be NULL */
	GQueue polled_schemas;      /* of PolledSchema, oldest first */
	Lsn catalog_limit_end;      /* catalog_limit is cleared when flushed_lsn reaches it; 0 until that is known */
	double catalog_limit_set_at;

	CopyState copy;
	Lsn min_copy_lsn; /* received_lsn must reach it before a copy starts */
	double min_copy_time;
	TokenBucket automatic_copies;
	RetrySchedule copy_retry;
	RetrySchedule verify_retry;
	int gap_restart_count;      /* consecutive copies that had a gap between their passes */
	bool has_leaf_rows_to_copy; /* a pass outside copy_window could not complete the copy */

	/* What the journal says about the copy. Both strings may be NULL. */
	char *copy_detail;
	double copy_detail_due_at;
	char *copy_wait_reason;
	bool is_awaiting_copy_window; /* as of the last timer */

	TableDelay delay;

	/* Writes */
	bool is_discarding;
	bool retry_timeout_expired; /* writes failed for WRITE_RETRY_TIMEOUT, and the table has not recovered since */
	double write_warning_at;
	bool has_waiting_rows; /* they need TASK_PREPARE */
	bool is_preparing;     /* TASK_PREPARE runs beside the other tasks, so that a merge never delays rows */
	WriteRetry prepare_retry;
	double prepare_retry_at;
	TableSchema *prepared_schema; /* upsert mode: the replica has its columns, with these types */
	ValueKind *prepared_kinds;
	int64_t key_change_count; /* of those with unchanged TOAST values, in this run */
	Lsn last_unchanged_toast_lsn;

	/* Dead letters */
	GArray *key_events;         /* of KeyEvent, which the flush watermark has not passed; NULL if there is none */
	Position last_dropped_move; /* of the last KEY_MOVED that key_events had no capacity for */

	/* The log's row counts */
	GArray *pending_commits;   /* of CommitRows, which the flush watermark has not passed */
	int64_t unsaved_row_count; /* added to record->log_counts since the record was last written */
	double next_log_check_at;
	double next_row_policy_check_at;

	/* Tasks */
	TaskKind running_task;
	RetrySchedule task_retries[TASK_KIND_COUNT];
	int max_failure_count;     /* over copy_retry and task_retries */
	char *last_error;          /* set while the table is set aside */
	Watermark next_view_limit; /* covers what has arrived since the running view update was scheduled */
	double view_limit_set_at;
	bool has_unviewed_copy;
	bool needs_object_check;
	Watermark first_unmerged;
	int64_t merge_duration;
	Watermark merge_due_below; /* a difference copy's rows are below it, and are merged whatever the freshness */
	GQueue erase_requests;     /* of PendingErase */
	GQueue subset_requests;    /* of PendingSubset */
	Lsn scrub_lsn;             /* this run's rows with restricted values are below it */
	bool has_scrubbed;         /* in this run */
} TableState;

/* Takes the record. The table must then be given EVENT_OPENED. */
TableState *table_state_new(unsigned id, TableRecord *record, const Config *config);
void table_state_free(TableState *table);
void copy_state_clear(CopyState *copy);

/* Its rows and its replace rows. */
int64_t copy_state_count_log_rows(const CopyState *copy);

void pending_erase_free(PendingErase *erase);
void pending_subset_free(PendingSubset *subset);
void polled_schema_free(PolledSchema *polled);

/* The length of its key_events, and of its copy's. */
unsigned table_count_key_events(const TableState *table);

SourcePhase table_get_source_phase(const TableState *table);
ReplicaPhase table_get_replica_phase(const TableState *table);

TableStatus table_state_get_status(const TableState *table, const SlotView *slot);

/* The status at end_lsn, which decides the exit code of --once. */
TableStatus table_state_get_final_status(const TableState *table, const SlotView *slot);

/* Why the table is not current, or what else its user should know; NULL if there is nothing. The caller frees it. */
char *table_format_detail(const TableState *table, const SlotView *slot);

/* With once, a table is abandoned after a few failures. The service retries without limit. */
bool table_is_abandoned(const TableState *table, const SlotView *slot);

/* Whether a union has the base copy that its members' copies complete. */
bool table_accepts_members(const TableState *union_table);

/* The union of a member, or else the table itself. */
TableState *table_get_log_owner(TableState *table);

bool table_is_copy_needed(const TableState *table, const SlotView *slot);

/* Whether its copy is a verification, which the table does not need in order to be current. */
bool table_is_verifying(const TableState *table);

/* Whether its copy can neither start nor continue before copy_window opens. */
bool table_awaits_copy_window(const TableState *table, const SlotView *slot);

/* Whether a catalog poll has found DDL that the readers have yet to pass. */
bool table_has_polled_ddl(const TableState *table);

/* Whether the stream's rows from this commit on are to be written. */
bool table_accepts_rows(const TableState *table, const SlotView *slot, Lsn commit_lsn);

/* Whether accepted rows of this schema, from this commit on, are now to be dropped with EVENT_ROWS_DROPPED. */
bool table_drops_rows(const TableState *table, const TableSchema *schema, Lsn commit_lsn);

/* Whether the log, or in upsert mode the replica, has every column. */
bool table_is_destination_ready(const TableState *table);

/* Whether the flush watermark should wait at view_limit, so that all views stay at one commit. */
bool table_blocks_flush(const TableState *table, const SlotView *slot);

/* Whether the log has changes below the watermark that the replica lacks. */
bool table_has_unmerged_below(const TableState *table, Watermark watermark);

/* How far a merge may go. A raised read limit counts only once it is committed, since a crash could undo it. */
Watermark table_get_merge_limit(const TableState *table, const SlotView *slot);

/* NULL if there is none. */
const PendingErase *table_get_next_erase(const TableState *table);
PendingSubset *table_get_next_subset(const TableState *table);

/* Call it before EVENT_WRITE_FAILED. */
void write_retry_add_failure(WriteRetry *retry, const SlotView *slot);
