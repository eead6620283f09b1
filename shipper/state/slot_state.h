/*
 * All the state of one run, and the dispatch of events to its tables. Like the rest of state/, it has no I/O, clock,
 * lock or log: the caller sets view.now and view.wall_time, reports results, and performs what appears in actions.
 */
#pragma once

#include "model/naming.h"
#include "state/table_index.h"
#include "state/table_machine.h"

/* Where the lines with one OID go. */
typedef struct Route
{
	TableState *table;
	TableSchema *schema;
} Route;

typedef struct JournalSchedule
{
	GPtrArray *unsaved_tables; /* those whose save_priority is not SAVE_NONE */
	SavePriority priority;     /* the highest among them */
	ActionList deferred;       /* these await the next write */
	ActionList in_progress;    /* these await the write in progress */
	bool is_requested;         /* the next write is not to be delayed */
	uint64_t first_write;      /* of this generation */
	uint64_t final_write;      /* with once: the one that follows the last work; 0 while there is work */
	double last_write_at;
	int64_t row_count;
	unsigned policy_revision; /* of the column policy, at the last write that included it */
	TokenBucket load_quota;
} JournalSchedule;

/* A periodic request, of which one runs at a time. */
typedef struct PollSchedule
{
	bool is_running;
	bool is_requested; /* the next is not to wait for next_at */
	double next_at;
	double retry_at;
} PollSchedule;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the members are grouped by subject. */
typedef struct SlotState
{
	SlotView view;
	ActionList actions;
	bool is_connected;
	int64_t received_time;
	bool has_new_rows;    /* received_lsn has yet to pass them */
	Lsn last_batch_lsn;   /* the first commit of the latest batch */
	Lsn last_row_lsn;     /* received_lsn when it last passed rows */
	double load_interval; /* the configured one, stretched to fit the project's quota */

	TableIndex tables;
	NameRegistry *names;
	GPtrArray *unions;         /* the tables that have a union_state */
	unsigned policy_revision;  /* the tables have had EVENT_POLICY_CHANGED for the changes up to it */
	GHashTable *routes;        /* from Oid to Route */
	GSequence *timers;         /* of TableState, by wake_at */
	GPtrArray *timer_entries;  /* of GSequenceIter, by table ID */
	double timer_horizon;      /* timers up to it fire early, since the slot has progressed */
	GTree *view_updates;       /* the set of tables that block the flush as of their last event, by view_limit */
	GTree *counted_tables;     /* by ID: those that may have pending_commits, key_events or an unsaved_row_count */
	unsigned first_busy_table; /* with once: where the search for remaining work resumes */

	FlushTracker flush;
	JournalSchedule journal;

	PollSchedule catalog_poll;
	StreamPoint catalog_poll_point; /* what had been received when the running poll started */
	int64_t catalog_checked_time;   /* the time of that point, for catalog_checked_lsn */
	double catalog_poll_started_at;
	double busy_catalog_poll_at; /* the next poll while rows wait for one */
	PollSchedule object_poll;
	unsigned object_poll_count; /* of those that have finished */
	PollSchedule request_poll;
	bool has_listed_requests;
	GHashTable *request_ids;          /* the set of those that have been read and not yet removed */
	GPtrArray *completed_request_ids; /* to be removed */
	int unremoved_request_count;      /* those, and the ones that the running poll is removing */

	double next_allocation_at; /* of the daily budget */
	int running_task_count;
	bool is_waiting_for_jobs;
} SlotState;

/*
 * view gives the fixed members, the clock, flushed_lsn, flushed_time, end_lsn and journal_version. records are the
 * journal's, each of which must then be opened.
 */
SlotState *slot_state_new(const SlotView *view, const GPtrArray *records, int64_t journal_row_count);
void slot_state_free(SlotState *slot);

/* Takes the record. resume is NULL for a table that the journal lacks. */
TableState *slot_open_table(SlotState *slot, TableRecord *record, const ResumeInfo *resume);

/* Gives a member its union, which is opened if it is new. The journal's tables need it, once all of them are open. */
void slot_link_member(SlotState *slot, TableState *table);

/* The table with the schema's name, which is opened if it is new. */
TableState *slot_find_or_add_table(SlotState *slot, const TableSchema *schema);

void slot_apply_event(SlotState *slot, TableState *table, const TableEvent *event);
void slot_broadcast_event(SlotState *slot, EventKind kind);

/* Adds the action to actions, now or once the journal allows. */
void slot_emit(SlotState *slot, Action action);

/* Asks for the flush watermark to reach lsn without delay. Does nothing until received_lsn has. */
void slot_request_flush(SlotState *slot, Lsn lsn);

void slot_complete_request(SlotState *slot, const char *id);

/* Sends EVENT_TIMER to each table whose timer has expired. Returns the time of the next. */
double slot_run_timers(SlotState *slot);

/* Makes the tables that are waiting for the slot's progress due for EVENT_TIMER. */
void slot_wake_waiting_tables(SlotState *slot);
