/* BigQuery: the journal, the stored requests, and each table's log, replica and live view. */
#pragma once

#include "source.h"

constexpr int GENERATION_SHIFT = 32;
constexpr int MAX_REQUESTS = 4;

/* Only the highest version of each row is kept, since no reader sees another. */
typedef struct JournalRow
{
	int64_t version;
	TableRecord *record; /* NULL if there is no row. It is serialized when a shipper reads it */
	TableStatus status;
} JournalRow;

typedef struct Journal
{
	int64_t version; /* of the watermark; 0 if there is none */
	Lsn flushed_lsn;
	JournalRow rows[NAME_COUNT];
	int64_t policy_version;
	char *column_policy;
} Journal;

/* The lines at one position. Entries are ordered by lsn and then by ordinal. */
typedef struct LogEntry
{
	Lsn lsn;
	int ordinal;
	ChangeKind kind;
	RowSet removed; /* applied before added */
	RowSet added;
	bool is_uncommitted_copy;
} LogEntry;

/* The rows of one request. */
typedef struct Payload
{
	uint64_t commit_mask; /* a bit for each index in Source.commits */
	bool has_entry;       /* for a copy's chunk or a leaf's truncation, which have no commit */
	LogEntry entry;
	int column_count; /* that the log must have */
} Payload;

typedef struct LiveView
{
	TableSchema *schema; /* NULL if there is no view */
	Lsn base_lsn;        /* of the base copy's rows */
	Lsn base_end_lsn;    /* of its last pass */
	bool reads_replica;
} LiveView;

/* The stored rows as of a difference copy's first snapshot. */
typedef struct HashTable
{
	Lsn lsn;
	RowSet rows;
} HashTable;

/* In upsert mode the log stands for the replica, which also orders its rows by position. */
typedef struct Destination
{
	bool has_log;
	int column_count;
	GArray *entries;      /* of LogEntry */
	uint64_t commit_mask; /* the commits that have been written */
	Lsn deleted_lsn;      /* the end of the WAL when the log was last deleted */

	Lsn pass_lsn;       /* the first snapshot of the last copy that has read rows */
	uint64_t pass_mask; /* a bit for the index of each of its passes that has */

	GArray *hash_tables; /* of HashTable; none is ever removed */
	Lsn recovered_lsn;   /* of the last recovery by difference, below which the log may lack commits */

	bool has_replica;
	RowSet replica_rows;
	Lsn merged_lsn;
	LiveView view;

	double outage_until;
	ErrorKind outage_error;
} Destination;

typedef struct StoredRequest
{
	RequestKind kind;
	int name;
	Lsn lsn; /* the end of the WAL when it was stored */
	bool is_erased;
	bool is_removed;
} StoredRequest;

typedef struct BigQuery
{
	Journal journal;
	Destination destinations[NAME_COUNT];
	int request_count;
	StoredRequest requests[MAX_REQUESTS]; /* the index is the ID */
	bool is_changed;                      /* since the invariants were last checked */
} BigQuery;

extern BigQuery bigquery;

void bigquery_init();
void bigquery_clear();

void bigquery_write_journal(const JournalWrite *write);
ErrorKind bigquery_write_rows(int name, const Payload *payload);

/* Fills in the task's result, except the error, which it returns. */
ErrorKind bigquery_run_task(Task *task);

/* Marks the kinds of required object that are missing. Returns whether there is one. */
bool bigquery_find_deleted_objects(const TableRecord *record, bool is_deleted[REQUIRED_KIND_COUNT]);

/* Deletes an object that a task of this kind needs, if there is one; TASK_NONE stands for a write. */
void bigquery_delete_object(int name, TaskKind kind);

/* The log is at-least-once, so an entry is combined with any other at its position. Returns the stored one. */
LogEntry *destination_add_entry(Destination *destination, LogEntry entry);

/* Applies to rows the log's entries from from_lsn up to to_lsn. has_changes, if not NULL, limits the removals. */
RowSet destination_apply_log(const Destination *destination, RowSet rows, Lsn from_lsn, Lsn to_lsn,
                             const bool *has_changes);

static inline Lsn
record_get_base_lsn(const TableRecord *record)
{
	return position_to_watermark(record->base_copy).lsn;
}
