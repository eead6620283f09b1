/* The outputs of the state machines. runtime/ performs them in order, and reports each result back. */
#pragma once

#include "state/flush_tracker.h"
#include "state/table_state.h"
#include "common/json.h"

typedef struct JournalEntry
{
	TableState *table; /* a worker may read only its settings */
	TableRecord *record;
	TableStatus status;
	char *detail;
} JournalEntry;

/* The entries take consecutive versions, and the watermark the next, so that it never precedes a record. */
typedef struct JournalWrite
{
	int64_t first_version;
	GPtrArray *entries;  /* of JournalEntry */
	char *column_policy; /* NULL unless it has changed; it takes the version after the entries */
	Watermark flushed;
	int64_t flushed_time;
	int load_interval; /* seconds; 0 unless the transport is load */
	bool trim;         /* it has every record, so all earlier versions are to be deleted */

	/* By base name: the rows below flushed that a table's latest record does not count. */
	json_object *unsaved_row_counts;
} JournalWrite;

typedef enum ActionKind
{
	ACTION_LOG,           /* level, text */
	ACTION_RUN_TASK,      /* task; answered by EVENT_TASK_FINISHED */
	ACTION_START_COPY,    /* leaves, progress, keys: one pass; answered by the EVENT_COPY kinds */
	ACTION_RESUME_COPY,   /* schema: its rows may now be written, under that */
	ACTION_CANCEL_COPY,   /* a running pass still reports its end */
	ACTION_RESUME_WRITES, /* rows that were waiting for the destination can now be written or dropped */
	ACTION_TRUNCATE_LEAF, /* removed_leaf, schema, range: writes a truncate line, like a batch from the stream */

	/* These come from the slot, and have no table. */
	ACTION_WRITE_JOURNAL, /* journal_write */
	ACTION_POLL_CATALOG,  /* is_forced */
	ACTION_POLL_REQUESTS, /* request_ids: removes those, and then lists the rest */
	ACTION_POLL_OBJECTS,  /* sends EVENT_OBJECT_UNLISTED to the tables that it concerns */
	ACTION_WAIT_FOR_JOBS,

	/* These go from a table to the slot, and never reach runtime/. */
	ACTION_SET_ROUTE,     /* schema: the lines that follow are read under it */
	ACTION_REQUEST_FLUSH, /* lsn */
	ACTION_CHECK_CATALOG,
	ACTION_COMPLETE_REQUEST /* text: its ID */
} ActionKind;

/* Owns whatever it points to, except the table and the range. */
typedef struct Action
{
	ActionKind kind;
	TableState *table;
	bool awaits_journal; /* the slot defers it until the records, as they are now, are committed */

	LogLevel level;
	char *text;
	Task *task;
	OidSet *leaves;
	CopyProgress *progress; /* as in CopyRequest */
	KeySet *keys;           /* NULL unless it is a subset copy */
	TableSchema *schema;
	RemovedLeaf removed_leaf;
	UnflushedRange *range;
	JournalWrite *journal_write;
	bool is_forced;
	GPtrArray *request_ids;
	Lsn lsn;
} Action;

/* Of Action. */
typedef GQueue ActionList;

void action_list_add(ActionList *actions, Action action);
void action_list_clear(ActionList *actions);
void action_free(Action *action);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Action, action_free)

void journal_write_free(JournalWrite *write);
