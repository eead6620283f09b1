/* What the journal stores about one table, which is identified by its name in PostgreSQL. */
#pragma once

#include "config/config.h"
#include "model/log_bounds.h"
#include "model/copy_progress.h"
#include "model/segments.h"
#include "model/table_schema.h"

/* Kinds of change that the log may hold above the merged watermark. A merge omits the work for absent kinds. */
typedef enum ChangeKind
{
	CHANGE_ANY,
	CHANGE_REMOVAL,    /* an update or a delete */
	CHANGE_TRUNCATION, /* a TRUNCATE, or the copy of a leaf partition */
	CHANGE_KIND_COUNT
} ChangeKind;

typedef struct ColumnId
{
	Oid table;
	int attnum;
} ColumnId;

/* A column of the log. It is never renamed, retyped or removed. */
typedef struct LogColumn
{
	char *name;
	char *source_name; /* the latest name of the source column */
	ValueKind kind;
	bool is_array;
	bool is_hashed;
	GArray *bindings; /* of ColumnId: the source columns that write here, at most one for each table */

	/* What the log has held. The generated SQL handles only that, which keeps it short and cheap. */
	bool has_unchanged_toast;
	bool has_inexact_values;
	bool is_in_key;

	bool is_restricted; /* the source column has since been excluded or hashed; nothing writes here again */
	bool is_scrubbed;   /* and its past values are deleted */

	GPtrArray *target_names; /* every name other than name that it has had in a replica; may be NULL */
} LogColumn;

/* A detached or dropped partition: the only way in which rows leave a table without a line. */
typedef struct RemovedLeaf
{
	Oid leaf;
	Lsn commit_lsn;
	int64_t commit_time;
} RemovedLeaf;

/* A table that is, or has been, the replica. It may no longer exist, or may have another owner. */
typedef struct ReplicaInfo
{
	char *dataset;
	char *name;
	TableSchema *schema; /* NULL if it is unknown */
	bool is_upsert;
	bool has_other_schema; /* a column may hold the values of another that once had its name */
} ReplicaInfo;

ReplicaInfo *replica_info_copy(const ReplicaInfo *replica);
void replica_info_free(ReplicaInfo *replica);

/* A relation that had the table's name. Its rows are below end. */
typedef struct FormerRelation
{
	Oid oid;
	Position end;
} FormerRelation;

/* An append that was in flight during an erase may store this version again. */
typedef struct ErasedVersion
{
	Position position;
	int64_t repeat_at; /* when it is deleted for the last time */
} ErasedVersion;

/* How many distinct rows the log must hold below the flush watermark. */
typedef struct LogCounts
{
	bool is_exact;    /* otherwise total comes from the record's statistics, and covers the whole log */
	int64_t total;    /* from base_copy on */
	int64_t unmerged; /* from the merged watermark on */
} LogCounts;

static inline void
log_counts_add_rows(LogCounts *counts, int64_t row_count)
{
	counts->total += row_count;
	counts->unmerged += row_count;
}

/* Times are microseconds since 1970. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the members are grouped by subject. */
typedef struct TableRecord
{
	char *schema;
	char *name;

	/* Only release 0.1.0 sets these, for tables with restricted columns; column_policy_load reads them. */
	char *former_schema; /* with former_name, the table that its rows came from */
	char *former_name;
	OidSet *former_oids; /* relations whose rows it has held */

	char *base_name; /* of its objects in the changes dataset; never changes */
	char *dataset;
	char *replica;
	char *requested_name; /* the replica's name before collisions were resolved */
	Mode mode;
	bool has_soft_deletes; /* as of the next rebuild, if needs_rebuild is set */

	/* Append mode: a replica in the changes dataset, which only the live view reads. NULL until the log outgrows it. */
	char *compacted_dataset;
	char *compacted_name;
	bool has_log_row_policy; /* so the log is not compacted */

	/* A member of a union, which has no log or replica of its own while union_name is set. */
	char *union_name;
	char *union_source;              /* its value of SOURCE_COLUMN. A union has the source_name that they start with */
	int64_t union_leaf;              /* the _leaf of its rows; 0 while the union takes none */
	char *union_conflict;            /* why the union cannot take them, and the fix */
	Position union_unfiltered_below; /* where it last got a row filter, which its earlier rows there may not pass */

	/* A union. */
	OidSet *member_leaves;    /* those that may have rows */
	int64_t last_member_leaf; /* none is used twice */
	Watermark member_limit;   /* a read limit: some member's rows are neither complete nor absent above it */
	char *member_limit_reason;

	char *selection_digest;    /* of the settings that decide which values are sent */
	bool is_selection_changed; /* and the catalog has not been compared with source_schema since */
	char *publication;         /* the user's, as of selection_digest; empty if there is none */
	char *patterns_digest;     /* of the table patterns under which its inheritance children were last checked */
	char *row_filter_digest;   /* of the filter that its new rows pass; NULL without one */
	bool has_unfiltered_rows;  /* the log may hold rows that do not, which are scrubbed after the next copy */
	char *layout_digest;       /* of the settings that decide only how values are presented */

	GPtrArray *log_columns; /* of LogColumn */
	bool has_destination;   /* the log, or in upsert mode the replica, has been created */
	int log_column_count;   /* how many of log_columns the log is known to have */

	/* Each may be NULL. They are usually one object, and are compared by address. */
	TableSchema *source_schema;  /* the source's latest */
	TableSchema *target_schema;  /* the latest under which the stored rows are valid */
	TableSchema *replica_schema; /* the one that the replica and the views have */
	Position schema_position;    /* of the latest shape or gone line; older ones are replays */

	/* With pgoutput, while the flush watermark is below the position at which source_schema got its version. */
	Position version_position;
	CatalogVersion *replay_version; /* the one that a replay starts with; may be NULL */

	bool is_active;
	char *block_reason;     /* the catalog selects it, but it cannot be replicated: why, and the fix */
	Position base_copy;     /* the _pos prefix of the last full copy; set but empty if the table began without one */
	Position base_copy_end; /* the prefix of the last pass that completed it; unset if it had only one */
	int64_t object_names_digest; /* of that copy's schema */
	bool is_trimmed;             /* the log is known to lack rows from base_copy on, so nothing is rebuilt from it */

	LogCounts log_counts;
	LogBounds log_bounds;
	int64_t log_proven_at;  /* when TASK_CHECK_LOG last compared log_counts.total with the log */
	int64_t log_surplus;    /* the log's other rows at that time, such as duplicates and earlier copies */
	Position trimmed_below; /* retention has left only current versions below it */

	/* The log's rows in the partitions before that day, as of the last TASK_CHECK_LOG. No append adds to those. */
	int64_t past_partitions_end;
	int64_t past_partitions_row_count;

	int64_t replica_row_count; /* its numRows at the merged watermark; 0 if it is unknown */

	/* Their creationTime in BigQuery, in milliseconds; 0 if it is unknown. */
	int64_t log_created_at;
	int64_t replica_created_at;
	int64_t mark_created_at;

	/* Read limits: readers stop at the lowest. Each is WATERMARK_NONE while it does not apply. */
	Watermark gap_limit;  /* the log is incomplete from here, until a copy */
	Watermark view_limit; /* the views cannot read the log from here, until they are updated */
	Watermark
	    catalog_limit;  /* DDL with no position may lie above it, until the stream reaches the poll that found it */
	int64_t limit_time; /* the commit time at the read limit */
	char *reason;       /* for gap_limit, or for being inactive */

	bool needs_copy;
	bool allows_difference; /* the log only lacks changes, so that copy may send just the rows that differ */
	char *hash_table;       /* a difference copy's, in the changes dataset, until it is deleted; may be NULL */
	OidSet *leaves_to_copy;
	int64_t assumed_natts;       /* as in DdlReport, until source_schema has more attributes */
	CopyProgress *copy_progress; /* NULL unless a copy can be resumed */
	OidSet *unpolled_leaves;     /* pgoutput has sent rows of these, and source_schema does not list them yet */
	Position unlabeled_below;    /* pgoutput's rows below it may lack the _leaf of their partition */
	GArray *removed_leaves;      /* of RemovedLeaf, oldest first, until the flush watermark passes them */
	bool needs_rebuild;
	Position purge_below;  /* upsert mode: rows below it are to be deleted */
	char *saved_staleness; /* an adopted table's own max_staleness, while a purge has set it to zero */

	bool has_unchanged_toast;   /* an update since base_copy has omitted an unchanged TOAST value */
	bool has_toast_key_changes; /* an update has both changed a key and omitted such a value */
	int64_t key_chain_bound;    /* no chain of such updates is longer */

	DeadLetterSet dead_letters; /* those that are not superseded */

	Watermark merged;
	Watermark unmerged[CHANGE_KIND_COUNT]; /* just above the last change of each kind */
	int64_t merged_commit_time;            /* the commit time that the replica has reached */
	int64_t merged_at;                     /* these three are for scheduling only */
	int64_t views_updated_at;
	int64_t trimmed_at;
	int64_t mean_merge_bytes; /* a moving average of the bytes that a merge bills */
	int64_t budget_seconds;   /* between merges, if the daily budget has stretched that; otherwise 0 */
	int64_t billed_retry_at;  /* when a task whose failure was costly is retried */

	/* What a scrub or an erase must know of the past. */
	GPtrArray *former_replicas; /* of ReplicaInfo */
	GArray *former_relations;   /* of FormerRelation, oldest first */
	char *hash_key_digest;
	Position rekeyed_below;         /* rows below it may have a _key of other columns, or with former object names */
	Position rehashed_below;        /* or one made with another hash key */
	Position unknown_history_below; /* or may be of relations that former_relations lacks */
	Position oids_valid_from;       /* rows below it have the OIDs of another database */
	GArray *erased_versions;        /* of ErasedVersion, oldest first */

	bool needs_scrub;         /* a restricted log column is not scrubbed yet */
	bool needs_key_scrub;     /* stored keys hold a value that is now restricted */
	Position scrub_below;     /* the last scrub deletes the dead letters below it */
	Position key_scrub_below; /* and the rows below it */
	int64_t rescrub_at;       /* when it is repeated, for writes that were in flight; 0 once it has been */

	/* The ranges of an integer key by which release 0.1.0 partitioned the replica. Merges read them from BigQuery. */
	int64_t range_start;
	int64_t range_interval;

	SegmentCursor segment_cursor;
	char *partition_column; /* BigQuery cannot rename it */
	int64_t expiry_days;    /* from the settings of the last run */

	/* The snapshot times of the last plain copy of the whole table, and of the last difference copy; 0 if unknown. */
	int64_t copied_at;
	int64_t verified_at;
	int64_t repaired_row_count;    /* by difference copies */
	int64_t unexplained_row_count; /* of those, the ones that were behind no gap and were no dead letter */

	int64_t copy_count;
	int64_t copied_row_count;
	int64_t change_count;
	int64_t dead_letter_count;
	int64_t bytes_billed;
} TableRecord;

TableRecord *table_record_new(const char *schema, const char *name);
TableRecord *table_record_copy(const TableRecord *record); /* deep, except that it shares the schemas */
void table_record_free(TableRecord *record);               /* takes NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TableRecord, table_record_free)

/* Appends a log column that has no bindings and no other member set. The record owns it. */
LogColumn *table_record_add_log_column(TableRecord *record);

static inline Watermark
table_record_get_read_limit(const TableRecord *record)
{
	return watermark_min(watermark_min(record->gap_limit, record->view_limit),
	                     watermark_min(record->catalog_limit, record->member_limit));
}

static inline bool
table_record_is_union(const TableRecord *record)
{
	return string_equal(record->schema, UNION_SCHEMA);
}

static inline bool
table_record_is_member(const TableRecord *record)
{
	return record->union_name != nullptr;
}

/* The base copy and the log yield the source's rows only at the watermarks above this one. */
static inline Watermark
table_record_get_base_watermark(const TableRecord *record)
{
	return position_to_watermark(record->base_copy_end.is_set ? record->base_copy_end : record->base_copy);
}

/* Whether a union's base copy, which has no rows, still lacks the copies of its members. */
static inline bool
table_record_awaits_members(const TableRecord *record)
{
	return !watermark_is_below(table_record_get_base_watermark(record), record->member_limit);
}

/* Whether a leaf may have had a gap between the base copy's snapshots. No watermark is consistent until it is copied.
 */
static inline bool
table_record_has_gap_in_base(const TableRecord *record)
{
	return record->base_copy_end.is_set &&
	       !watermark_is_below(table_record_get_base_watermark(record), record->gap_limit);
}

static inline LogColumn *
table_record_get_log_column(const TableRecord *record, const Column *column)
{
	return record->log_columns->pdata[column->log_index];
}

static inline bool
table_record_has_unmerged(const TableRecord *record, ChangeKind kind)
{
	return watermark_is_below(record->merged, record->unmerged[kind]);
}

/* Whether its log is merged into a table: the replica or, in append mode, the compacted table. */
static inline bool
table_record_is_merged(const TableRecord *record)
{
	return (record->mode == MODE_MERGE && !table_record_is_member(record)) ||
	       (record->mode == MODE_APPEND && record->compacted_name != nullptr);
}

/* Whether a change to the log's row access policies would stop or resume its compaction. */
static inline bool
table_record_tracks_row_policy(const TableRecord *record)
{
	return record->mode == MODE_APPEND && (record->compacted_name != nullptr || record->has_log_row_policy);
}

/* Whether the live view reads the replica or the compacted table. */
static inline bool
table_record_reads_replica(const TableRecord *record)
{
	return table_record_is_merged(record) && !record->needs_rebuild;
}

/* The dataset and the name of the table that merges or upserts write to. */
static inline char *
table_record_get_target_dataset(const TableRecord *record)
{
	return record->compacted_dataset ?: record->dataset;
}

static inline char *
table_record_get_target_name(const TableRecord *record)
{
	return record->compacted_name ?: record->replica;
}

/* Whether it has a replica that is older than its log. */
bool table_record_is_replica_behind(const TableRecord *record);

/* Whether a replica with the old schema must have its rows rewritten, and not only columns added or dropped. */
bool table_record_requires_rebuild(const TableRecord *record, const TableSchema *old, const TableSchema *new);
