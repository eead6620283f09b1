/* Every event in every phase of a table. The expected transitions are those of docs/design.md. */
#include <assert.h>
#include <inttypes.h>
#include <stdio.h>

#include "model/record_format.h"
#include "state/table_index.h"
#include "state/table_machine.h"

constexpr Oid TABLE_OID = 100;

/* The fixtures use these in order, and an input is at INPUT_LSN. */
constexpr Lsn FIRST_COPY_LSN = 100;
constexpr Lsn GAP_LSN = 200;
constexpr Lsn SECOND_COPY_LSN = 300;
constexpr Lsn INPUT_LSN = 500;
constexpr Lsn NO_GAP = LSN_MAX;

#define NOTE_COLUMN(kind) "{'attnum':2,'name':'note','field':'note','kind':'" kind "'}"
#define ADDED_COLUMN "{'attnum':3,'name':'added','field':'added','kind':'STRING'}"

static const Error transient_error = {ERROR_RETRY, "try again"};
static const Error permanent_error = {ERROR_DENIED, "access denied"};

typedef struct Fixture
{
	Config config;
	TableIndex tables;
	SlotView slot;
	TableState *table;
	TableSchema *schema;
	Task *task;      /* the one that is running */
	Buffer actions;  /* the names of those of the last event, without the log and the route */
	EventKind event; /* the last one */
} Fixture;

static const char *const task_names[TASK_KIND_COUNT] = {[TASK_PREPARE] = "prepare",
                                                        [TASK_COMMIT_COPY] = "commit_copy",
                                                        [TASK_UPDATE_VIEWS] = "update_views",
                                                        [TASK_REBUILD] = "rebuild",
                                                        [TASK_PURGE] = "purge",
                                                        [TASK_MERGE] = "merge",
                                                        [TASK_SCRUB] = "scrub",
                                                        [TASK_ERASE] = "erase"};

static const char *const action_names[] = {[ACTION_START_COPY] = "start_copy",
                                           [ACTION_RESUME_COPY] = "resume_copy",
                                           [ACTION_CANCEL_COPY] = "cancel_copy",
                                           [ACTION_RESUME_WRITES] = "resume_writes",
                                           [ACTION_REQUEST_FLUSH] = "request_flush",
                                           [ACTION_CHECK_CATALOG] = "check_catalog",
                                           [ACTION_COMPLETE_REQUEST] = "complete_request"};

static TableSchema *
parse_schema(const char *columns, int natts)
{
	g_autofree char *text =
	    g_strdup_printf("{'oid':%u,'schema':'public','name':'item','natts':%d,'key':[1],'settled':true,"
	                    "'columns':[{'attnum':1,'name':'id','field':'id','kind':'INT64'},%s]}",
	                    TABLE_OID, natts, columns);
	g_autoptr(json_object) json = json_tokener_parse(text);
	TableSchema *schema = table_schema_from_json(json, &(Error){});

	assert(schema != nullptr);
	return schema;
}

static void
send_event(Fixture *f, TableEvent event)
{
	ActionList actions = G_QUEUE_INIT;
	int route_count = 0;

	f->event = event.kind;
	f->actions.len = 0;
	table_apply_event(f->table, &event, &f->slot, &actions);
	for (const GList *link = actions.head; link != nullptr; link = link->next)
	{
		Action *action = link->data;

		route_count += action->kind == ACTION_SET_ROUTE;
		if (action->kind == ACTION_LOG || action->kind == ACTION_SET_ROUTE)
			continue;
		buffer_printf(&f->actions, "%s%s", f->actions.len > 0 ? " " : "",
		              (action->task ? task_names[action->task->kind] : action_names[action->kind]) ?: "unexpected");
		if (action->task != nullptr)
		{
			assert(f->task == nullptr);
			f->task = g_steal_pointer(&action->task);
		}
	}
	assert(route_count == (event.kind == EVENT_SCHEMA_RECEIVED));
	action_list_clear(&actions);
}

/* The clock passes the first backoff, and stays within VIEW_UPDATE_TIMEOUT. */
static void
send_timer(Fixture *f)
{
	f->slot.now += 1.5;
	f->slot.wall_time += 1'500'000;
	send_event(f, (TableEvent){EVENT_TIMER});
}

static void
finish_task(Fixture *f, const Error *error)
{
	Task *task = g_steal_pointer(&f->task);

	task->result.merged = task->merge_limit;
	task->result.column_kinds = g_new0(ValueKind, f->schema->columns->len);
	if (error != nullptr)
		task->result.error = *error;
	send_event(f, (TableEvent){EVENT_TASK_FINISHED, .task = task});
	task_free(task);
}

static void
run_task(Fixture *f, TaskKind expected_kind, const Error *error)
{
	send_timer(f);
	assert(f->task != nullptr && f->task->kind == expected_kind);
	finish_task(f, error);
}

static void
commit_journal(Fixture *f, Lsn lsn)
{
	f->slot.received_lsn = f->slot.pending_flush_lsn = f->slot.flushed_lsn = f->slot.requested_flush_lsn = lsn;
	send_event(f, (TableEvent){EVENT_JOURNAL_WRITE_STARTED});
	send_event(f, (TableEvent){EVENT_JOURNAL_COMMITTED});
}

/* Takes the record. */
static void
open_table(Fixture *f, TableRecord *record, const ResumeInfo *resume)
{
	if (f->table != nullptr)
		table_index_clear(&f->tables);
	table_index_init(&f->tables);
	f->table = table_state_new(0, record, &f->config);
	table_index_add(&f->tables, f->table);
	send_event(f, (TableEvent){EVENT_OPENED, .resume = resume});
}

static void
create_table(Fixture *f, Mode mode)
{
	*f = (Fixture){.config = {.defaults = {.mode = mode, .freshness = 1}, .rules = g_ptr_array_new()},
	               .slot = {.config = &f->config, .epoch = 1, .now = 1000, .is_leader = true, .tables = &f->tables},
	               .schema = parse_schema(NOTE_COLUMN("STRING"), 2)};
	f->slot.column_policy = column_policy_new(&f->config, (PolicyLock){});
	open_table(f, table_record_new("public", "item"), nullptr);
	send_event(f, (TableEvent){EVENT_CATALOG_LISTED, .schema = f->schema, .lsn = 1});
}

static void
clear_fixture(Fixture *f)
{
	g_clear_pointer(&f->task, task_free);
	table_index_clear(&f->tables);
	table_schema_unref(f->schema);
	column_policy_free(f->slot.column_policy);
	g_ptr_array_unref(f->config.rules);
	buffer_free(&f->actions);
}

static void
send_copy_started(Fixture *f, Lsn lsn)
{
	CopyPass pass = {{lsn}, .method = COPY_METHOD_RANGES};

	snprintf(pass.prefix.digits, sizeof(pass.prefix.digits), "%016" PRIx64 "00000000", lsn - 1);
	send_event(f, (TableEvent){EVENT_COPY_STARTED, .schema = f->schema, .pass = &pass});
}

static void
send_flushed_range(Fixture *f)
{
	g_autoptr(GArray) ranges = g_array_new(false, false, sizeof(CopyRange));

	g_array_append_vals(ranges, &(CopyRange){TABLE_OID, 1, 0, 10}, 1);
	send_event(f, (TableEvent){EVENT_COPY_FLUSHED, .ranges = ranges, .range_row_count = 5});
}

/* From SOURCE_NEEDS_COPY to COPY_READING, with the destination prepared. */
static void
start_reading(Fixture *f, Lsn lsn)
{
	send_timer(f);
	f->slot.received_lsn = lsn;
	send_copy_started(f, lsn);
	send_timer(f);
	if (f->task != nullptr)
		finish_task(f, nullptr);
}

/* From SOURCE_NEEDS_COPY to REPLICA_UPDATING_VIEWS. */
static void
commit_copy(Fixture *f, Lsn lsn)
{
	start_reading(f, lsn);
	send_event(f, (TableEvent){EVENT_COPY_FINISHED});
	commit_journal(f, lsn + 100);
	send_timer(f);
	if (f->task != nullptr)
		finish_task(f, nullptr);
}

/* The fixtures. Each has been through the earlier ones, up to READY. */
typedef enum Start
{
	ABSENT,
	UPDATING_VIEWS,
	REBUILDING,
	PURGING,
	UPSERT_READY,
	READY,
	INACTIVE,
	DISCARDING,
	NEEDS_COPY,
	QUEUED,
	READING,
	LOADED,
	START_COUNT
} Start;

static void
create_fixture(Fixture *f, Start start)
{
	bool is_upsert = start == PURGING || start == UPSERT_READY;

	create_table(f, is_upsert ? MODE_UPSERT : MODE_MERGE);
	if (start >= UPDATING_VIEWS)
		commit_copy(f, FIRST_COPY_LSN);
	if (start >= REBUILDING)
		run_task(f, TASK_UPDATE_VIEWS, nullptr);
	commit_journal(f, GAP_LSN);
	if (start >= UPSERT_READY)
		run_task(f, is_upsert ? TASK_PURGE : TASK_REBUILD, nullptr);

	if (start == INACTIVE)
		send_event(f, (TableEvent){EVENT_TABLE_REMOVED, .oid = TABLE_OID, .reason = "it was dropped",
		                           .position = slot_get_position(&f->slot, GAP_LSN)});
	if (start == INACTIVE)
		send_event(f, (TableEvent){EVENT_CATALOG_MISSING, .lsn = GAP_LSN});
	if (start == DISCARDING)
		send_event(
		    f, (TableEvent){EVENT_WRITE_FAILED, .lsn = GAP_LSN, .error = &permanent_error, .retry = &(WriteRetry){}});
	if (start >= NEEDS_COPY)
		send_event(f, (TableEvent){EVENT_LOG_GAP, .lsn = GAP_LSN, .reason = "it is stale"});
	if (start == QUEUED)
		send_timer(f);
	if (start >= READING)
		start_reading(f, SECOND_COPY_LSN);
	if (start == LOADED)
		send_event(f, (TableEvent){EVENT_COPY_FINISHED});
	commit_journal(f, start >= READING ? SECOND_COPY_LSN : GAP_LSN);
}

/* An event with its arguments. */
/* clang-format off */
#define INPUTS(X) \
	X(REOPENED) X(TIMER) X(SAME_SCHEMA) X(COLUMN_ADDED) X(TYPE_CHANGED) X(POLICY_CHANGED) X(REMOVED) X(LOG_GAP) \
	X(TRUNCATED) X(LISTED) X(BLOCKED) X(MISSING) X(RESYNC) X(ERASE) X(INVALIDATED) X(COPY_STARTED) X(COPY_FINISHED) \
	X(COPY_FAILED) X(ROWS_WAITING) X(BATCH_WRITTEN) X(KEYS_CHANGED) X(WRITE_RETRY) X(WRITE_DENIED) X(ROWS_DROPPED) \
	X(TASK_SUCCEEDED) X(TASK_RETRY) X(TASK_DENIED) X(BUDGET_ALLOCATED) X(BYTES_BILLED) X(SAVE_REQUESTED) X(WRITE_STARTED) X(COMMITTED) \
	X(COPY_REPORTED) X(COPY_FLUSHED) X(COPY_RELEASED) X(COLUMNS_ASSUMED) X(REPAIR) \
	X(ROWS_ERASED) X(OBJECT_UNLISTED) X(ROWS_ACCEPTED) X(ROWS_FLUSHED) X(STREAM_REWOUND) X(UNION_UPDATED)
/* clang-format on */
#define AS_ENUMERATOR(name) name,
#define AS_STRING(name) #name,

typedef enum Input
{
	INPUTS(AS_ENUMERATOR) INPUT_COUNT
} Input;

static const char *const input_names[] = {INPUTS(AS_STRING)};

/* Whether runtime/ can produce the input. */
static bool
is_input_valid(Start start, Input input)
{
	switch (input)
	{
		case TRUNCATED:
			return start == PURGING || start == UPSERT_READY;
		case COPY_STARTED:
			return start == QUEUED;
		case COPY_FLUSHED:
		case COPY_RELEASED:
		case COPY_FINISHED:
			return start == READING;
		case COPY_REPORTED:
		case COPY_FAILED:
			return start == QUEUED || start == READING;
		case ROWS_DROPPED:
			return start == DISCARDING;
		case KEYS_CHANGED:
			return start != PURGING && start != UPSERT_READY;
		case TASK_SUCCEEDED:
		case TASK_RETRY:
		case TASK_DENIED:
			return start == UPDATING_VIEWS || start == REBUILDING || start == PURGING || start == LOADED;
		default:
			return true;
	}
}

static void
send_input(Fixture *f, Input input)
{
	static const EventKind kinds[INPUT_COUNT] = {
	    [SAME_SCHEMA] = EVENT_SCHEMA_RECEIVED,   [COLUMN_ADDED] = EVENT_SCHEMA_RECEIVED,
	    [TYPE_CHANGED] = EVENT_SCHEMA_RECEIVED,  [POLICY_CHANGED] = EVENT_POLICY_CHANGED,
	    [REMOVED] = EVENT_TABLE_REMOVED,         [LOG_GAP] = EVENT_LOG_GAP,
	    [TRUNCATED] = EVENT_TRUNCATED,           [LISTED] = EVENT_CATALOG_LISTED,
	    [BLOCKED] = EVENT_CATALOG_BLOCKED,       [MISSING] = EVENT_CATALOG_MISSING,
	    [RESYNC] = EVENT_RESYNC_REQUESTED,       [ERASE] = EVENT_ERASE_REQUESTED,
	    [ROWS_ERASED] = EVENT_ROWS_ERASED,       [OBJECT_UNLISTED] = EVENT_OBJECT_UNLISTED,
	    [ROWS_ACCEPTED] = EVENT_ROWS_ACCEPTED,   [ROWS_FLUSHED] = EVENT_ROWS_FLUSHED,
	    [STREAM_REWOUND] = EVENT_STREAM_REWOUND, [INVALIDATED] = EVENT_SNAPSHOT_INVALID,
	    [COPY_STARTED] = EVENT_COPY_STARTED,     [COPY_RELEASED] = EVENT_COPY_SUSPENDED,
	    [COPY_FINISHED] = EVENT_COPY_FINISHED,   [COPY_FAILED] = EVENT_COPY_FINISHED,
	    [ROWS_WAITING] = EVENT_ROWS_WAITING,     [BATCH_WRITTEN] = EVENT_BATCH_WRITTEN,
	    [KEYS_CHANGED] = EVENT_KEYS_CHANGED,     [WRITE_RETRY] = EVENT_WRITE_FAILED,
	    [WRITE_DENIED] = EVENT_WRITE_FAILED,     [ROWS_DROPPED] = EVENT_ROWS_DROPPED,
	    [SAVE_REQUESTED] = EVENT_SAVE_REQUESTED, [WRITE_STARTED] = EVENT_JOURNAL_WRITE_STARTED,
	    [COMMITTED] = EVENT_JOURNAL_COMMITTED,   [BUDGET_ALLOCATED] = EVENT_BUDGET_ALLOCATED,
	    [BYTES_BILLED] = EVENT_BYTES_BILLED,     [COLUMNS_ASSUMED] = EVENT_DDL_REPORTED,
	    [UNION_UPDATED] = EVENT_UNION_UPDATED,   [REPAIR] = EVENT_SUBSET_REQUESTED};
	g_autoptr(TableSchema) schema = input == COLUMN_ADDED   ? parse_schema(NOTE_COLUMN("STRING") "," ADDED_COLUMN, 3)
	                                : input == TYPE_CHANGED ? parse_schema(NOTE_COLUMN("INT64"), 2)
	                                                        : table_schema_ref(f->schema);
	const Error *error = input == WRITE_RETRY || input == TASK_RETRY                             ? &transient_error
	                     : input == WRITE_DENIED || input == TASK_DENIED || input == COPY_FAILED ? &permanent_error
	                                                                                             : nullptr;
	g_autoptr(GArray) commits = g_array_new(false, false, sizeof(CommitRows));

	g_array_append_vals(commits, &(CommitRows){INPUT_LSN, 1}, 1);
	if (input == REOPENED)
		open_table(f, table_record_copy(f->table->record), &(ResumeInfo){});
	else if (input == UNION_UPDATED)
		send_event(f, (TableEvent){kinds[input], .union_update = &(UnionUpdate){UNION_CHECK_POLICY}});
	else if (input == TIMER)
		send_timer(f);
	else if (input == COPY_REPORTED)
		send_event(f, (TableEvent){EVENT_COPY_REPORTED, .reason = "waiting"});
	else if (input == COPY_FLUSHED)
		send_flushed_range(f);
	else if (input == COPY_STARTED)
		send_copy_started(f, INPUT_LSN);
	else if (input >= TASK_SUCCEEDED && input <= TASK_DENIED)
	{
		send_timer(f);
		finish_task(f, error);
	}
	else
		send_event(f, (TableEvent){kinds[input], .lsn = INPUT_LSN, .last_lsn = INPUT_LSN,
		                           .position = slot_get_position(&f->slot, INPUT_LSN),
		                           .oid = input == REMOVED || input == COLUMNS_ASSUMED ? TABLE_OID : 0,
		                           .report = &(DdlReport){.assumed_natts = 1}, .schema = schema, .reason = "a reason",
		                           .error = error, .retry = &(WriteRetry){}, .row_count = 1, .commits = commits,
		                           .erase_scope = &(EraseScope){f->table->record, .count_changes.total = -1},
		                           .request = &(AdminRequest){"id", REQUEST_ERASE, .key = "1"},
		                           .summary = &(BatchSummary){1, .last_commit_lsn = {INPUT_LSN}}});
}

typedef struct Outcome
{
	SourcePhase source_phase;
	ReplicaPhase replica_phase;
	TableStatus status;
	Lsn gap_limit;
	const char *actions;
} Outcome;

typedef struct ExpectedTransition
{
	Start start;
	Input input;
	Outcome outcome;
} ExpectedTransition;

/* clang-format off */
#define OUTCOME(source, replica, status, ...) {SOURCE_##source, REPLICA_##replica, STATUS_##status, __VA_ARGS__}

static const Outcome start_outcomes[START_COUNT] = {
	[ABSENT]         = OUTCOME(NEEDS_COPY,  ABSENT,         COPYING,      0),
	[UPDATING_VIEWS] = OUTCOME(STREAMING,   UPDATING_VIEWS, COPYING,      NO_GAP),
	[REBUILDING]     = OUTCOME(STREAMING,   REBUILDING,     COPYING,      NO_GAP),
	[PURGING]        = OUTCOME(STREAMING,   PURGING,        COPYING,      NO_GAP),
	[UPSERT_READY]   = OUTCOME(STREAMING,   READY,          CURRENT,      NO_GAP),
	[READY]          = OUTCOME(STREAMING,   READY,          CURRENT,      NO_GAP),
	[INACTIVE]       = OUTCOME(INACTIVE,    READY,          NOT_FOLLOWED, GAP_LSN),
	[DISCARDING]     = OUTCOME(DISCARDING,  READY,          SET_ASIDE,    GAP_LSN),
	[NEEDS_COPY]     = OUTCOME(NEEDS_COPY,  READY,          FROZEN,       GAP_LSN),
	[QUEUED]         = OUTCOME(COPYING,     READY,          FROZEN,       GAP_LSN),
	[READING]        = OUTCOME(COPYING,     READY,          FROZEN,       GAP_LSN),
	[LOADED]         = OUTCOME(COPY_LOADED, READY,          FROZEN,       GAP_LSN)};

/* Any other valid input leaves the outcome of its start, and causes no action. */
static const ExpectedTransition transitions[] = {
	/* With no schema yet, a removal is left for the first copy to confirm. */
	{ABSENT, TIMER,        OUTCOME(COPYING,    ABSENT, COPYING,   0, "start_copy")},
	{ABSENT, WRITE_DENIED, OUTCOME(DISCARDING, ABSENT, SET_ASIDE, 0, "resume_writes")},

	{UPDATING_VIEWS, TIMER,          OUTCOME(STREAMING,  UPDATING_VIEWS, COPYING,      NO_GAP, "update_views")},
	{UPDATING_VIEWS, TYPE_CHANGED,   OUTCOME(NEEDS_COPY, UPDATING_VIEWS, FROZEN,       INPUT_LSN)},
	{UPDATING_VIEWS, REMOVED,        OUTCOME(INACTIVE,   UPDATING_VIEWS, COPYING,      INPUT_LSN, "check_catalog")},
	{UPDATING_VIEWS, LOG_GAP,        OUTCOME(NEEDS_COPY, UPDATING_VIEWS, FROZEN,       INPUT_LSN)},
	{UPDATING_VIEWS, MISSING,        OUTCOME(NEEDS_COPY, UPDATING_VIEWS, COPYING,      NO_GAP)},
	{UPDATING_VIEWS, RESYNC,         OUTCOME(NEEDS_COPY, UPDATING_VIEWS, COPYING,      NO_GAP)},
	{UPDATING_VIEWS, WRITE_DENIED,   OUTCOME(DISCARDING, UPDATING_VIEWS, SET_ASIDE,    INPUT_LSN, "resume_writes")},
	{UPDATING_VIEWS, TASK_SUCCEEDED, OUTCOME(STREAMING,  REBUILDING,     COPYING,      NO_GAP)},
	{UPDATING_VIEWS, TASK_DENIED,    OUTCOME(STREAMING,  UPDATING_VIEWS, SET_ASIDE,    NO_GAP)},

	{REBUILDING, TIMER,          OUTCOME(STREAMING,  REBUILDING,     COPYING,      NO_GAP, "rebuild")},
	{REBUILDING, COLUMN_ADDED,   OUTCOME(STREAMING,  UPDATING_VIEWS, COPYING,      NO_GAP)},
	{REBUILDING, KEYS_CHANGED,   OUTCOME(STREAMING,  UPDATING_VIEWS, COPYING,      NO_GAP)},
	{REBUILDING, TYPE_CHANGED,   OUTCOME(NEEDS_COPY, REBUILDING,     FROZEN,       INPUT_LSN)},
	{REBUILDING, REMOVED,        OUTCOME(INACTIVE,   REBUILDING,     COPYING,      INPUT_LSN, "check_catalog")},
	{REBUILDING, LOG_GAP,        OUTCOME(NEEDS_COPY, REBUILDING,     FROZEN,       INPUT_LSN)},
	{REBUILDING, MISSING,        OUTCOME(NEEDS_COPY, REBUILDING,     COPYING,      NO_GAP)},
	{REBUILDING, RESYNC,         OUTCOME(NEEDS_COPY, REBUILDING,     COPYING,      NO_GAP)},
	{REBUILDING, WRITE_DENIED,   OUTCOME(DISCARDING, REBUILDING,     SET_ASIDE,    INPUT_LSN, "resume_writes")},
	{REBUILDING, TASK_SUCCEEDED, OUTCOME(STREAMING,  READY,          CURRENT,      NO_GAP)},
	{REBUILDING, TASK_DENIED,    OUTCOME(STREAMING,  REBUILDING,     SET_ASIDE,    NO_GAP)},

	{PURGING, TIMER,          OUTCOME(STREAMING,  PURGING,        COPYING,      NO_GAP, "purge")},
	{PURGING, COLUMN_ADDED,   OUTCOME(STREAMING,  UPDATING_VIEWS, COPYING,      NO_GAP)},
	{PURGING, TYPE_CHANGED,   OUTCOME(NEEDS_COPY, PURGING,        FROZEN,       INPUT_LSN)},
	{PURGING, REMOVED,        OUTCOME(INACTIVE,   PURGING,        COPYING,      INPUT_LSN, "check_catalog")},
	{PURGING, LOG_GAP,        OUTCOME(NEEDS_COPY, PURGING,        FROZEN,       INPUT_LSN)},
	{PURGING, MISSING,        OUTCOME(NEEDS_COPY, PURGING,        COPYING,      NO_GAP)},
	{PURGING, RESYNC,         OUTCOME(NEEDS_COPY, PURGING,        COPYING,      NO_GAP)},
	{PURGING, WRITE_DENIED,   OUTCOME(DISCARDING, PURGING,        SET_ASIDE,    INPUT_LSN, "resume_writes")},
	{PURGING, TASK_SUCCEEDED, OUTCOME(STREAMING,  READY,          CURRENT,      NO_GAP)},
	{PURGING, TASK_DENIED,    OUTCOME(STREAMING,  PURGING,        SET_ASIDE,    NO_GAP)},

	{UPSERT_READY, COLUMN_ADDED, OUTCOME(STREAMING,  UPDATING_VIEWS, CURRENT,      NO_GAP)},
	{UPSERT_READY, TRUNCATED,    OUTCOME(STREAMING,  PURGING,        COPYING,      NO_GAP)},
	{UPSERT_READY, TYPE_CHANGED, OUTCOME(NEEDS_COPY, READY,          FROZEN,       INPUT_LSN)},
	{UPSERT_READY, REMOVED,      OUTCOME(INACTIVE,   READY,          COPYING,      INPUT_LSN, "check_catalog")},
	{UPSERT_READY, LOG_GAP,      OUTCOME(NEEDS_COPY, READY,          FROZEN,       INPUT_LSN)},
	{UPSERT_READY, MISSING,      OUTCOME(NEEDS_COPY, READY,          COPYING,      NO_GAP)},
	{UPSERT_READY, RESYNC,       OUTCOME(NEEDS_COPY, READY,          COPYING,      NO_GAP)},
	{UPSERT_READY, WRITE_DENIED, OUTCOME(DISCARDING, READY,          SET_ASIDE,    INPUT_LSN, "resume_writes")},

	{READY, COLUMN_ADDED, OUTCOME(STREAMING,  UPDATING_VIEWS, CURRENT,      NO_GAP)},
	{READY, KEYS_CHANGED, OUTCOME(STREAMING,  UPDATING_VIEWS, CURRENT,      NO_GAP)},
	{READY, TYPE_CHANGED, OUTCOME(NEEDS_COPY, READY,          FROZEN,       INPUT_LSN)},
	{READY, REMOVED,      OUTCOME(INACTIVE,   READY,          COPYING,      INPUT_LSN, "check_catalog")},
	{READY, LOG_GAP,      OUTCOME(NEEDS_COPY, READY,          FROZEN,       INPUT_LSN)},
	{READY, MISSING,      OUTCOME(NEEDS_COPY, READY,          COPYING,      NO_GAP)},
	{READY, RESYNC,       OUTCOME(NEEDS_COPY, READY,          COPYING,      NO_GAP)},
	{READY, WRITE_DENIED, OUTCOME(DISCARDING, READY,          SET_ASIDE,    INPUT_LSN, "resume_writes")},

	{INACTIVE, SAME_SCHEMA,  OUTCOME(NEEDS_COPY, READY,          FROZEN,       GAP_LSN)},
	{INACTIVE, COLUMN_ADDED, OUTCOME(NEEDS_COPY, READY,          FROZEN,       GAP_LSN)},
	{INACTIVE, TYPE_CHANGED, OUTCOME(NEEDS_COPY, READY,          FROZEN,       GAP_LSN)},
	{INACTIVE, LISTED,       OUTCOME(NEEDS_COPY, READY,          FROZEN,       GAP_LSN)},
	{INACTIVE, KEYS_CHANGED, OUTCOME(INACTIVE,   UPDATING_VIEWS, NOT_FOLLOWED, GAP_LSN)},
	{INACTIVE, WRITE_DENIED, OUTCOME(INACTIVE,   READY,          NOT_FOLLOWED, GAP_LSN, "resume_writes")},

	/* A restart forgets the error, and keeps the gap. */
	{DISCARDING, REOPENED,     OUTCOME(NEEDS_COPY, READY,          FROZEN,       GAP_LSN)},
	{DISCARDING, TIMER,        OUTCOME(COPYING,    READY,          SET_ASIDE,    GAP_LSN, "start_copy")},
	{DISCARDING, COLUMN_ADDED, OUTCOME(DISCARDING, UPDATING_VIEWS, SET_ASIDE,    GAP_LSN)},
	{DISCARDING, KEYS_CHANGED, OUTCOME(DISCARDING, UPDATING_VIEWS, SET_ASIDE,    GAP_LSN)},
	{DISCARDING, REMOVED,      OUTCOME(INACTIVE,   READY,          COPYING,      GAP_LSN, "check_catalog")},

	{NEEDS_COPY, TIMER,        OUTCOME(COPYING,    READY,          FROZEN,       GAP_LSN, "start_copy")},
	{NEEDS_COPY, COLUMN_ADDED, OUTCOME(NEEDS_COPY, UPDATING_VIEWS, FROZEN,       GAP_LSN)},
	{NEEDS_COPY, KEYS_CHANGED, OUTCOME(NEEDS_COPY, UPDATING_VIEWS, FROZEN,       GAP_LSN)},
	{NEEDS_COPY, REMOVED,      OUTCOME(INACTIVE,   READY,          COPYING,      GAP_LSN, "check_catalog")},
	{NEEDS_COPY, WRITE_DENIED, OUTCOME(DISCARDING, READY,          SET_ASIDE,    GAP_LSN, "resume_writes")},

	/* A cancelled copy keeps its phase until its workers have ended. With no snapshot yet, DDL does not cancel it. */
	{QUEUED, REOPENED,     OUTCOME(NEEDS_COPY,  READY,          FROZEN,       GAP_LSN)},
	{QUEUED, COLUMN_ADDED, OUTCOME(COPYING,     UPDATING_VIEWS, FROZEN,       GAP_LSN)},
	{QUEUED, KEYS_CHANGED, OUTCOME(COPYING,     UPDATING_VIEWS, FROZEN,       GAP_LSN)},
	{QUEUED, REMOVED,      OUTCOME(INACTIVE,    READY,          COPYING,      GAP_LSN, "check_catalog")},
	{QUEUED, RESYNC,       OUTCOME(COPYING,     READY,          FROZEN,       GAP_LSN, "cancel_copy")},
	{QUEUED, INVALIDATED,  OUTCOME(COPYING,     READY,          FROZEN,       GAP_LSN, "cancel_copy")},
	{QUEUED, COPY_FAILED,  OUTCOME(COPY_LOADED, READY,          FROZEN,       GAP_LSN)},
	{QUEUED, WRITE_DENIED, OUTCOME(DISCARDING,  READY,          SET_ASIDE,    GAP_LSN, "cancel_copy resume_writes")},

	{READING, REOPENED,      OUTCOME(NEEDS_COPY,  READY,          FROZEN,       GAP_LSN)},
	{READING, COLUMN_ADDED,  OUTCOME(COPYING,     UPDATING_VIEWS, FROZEN,       GAP_LSN)},
	{READING, KEYS_CHANGED,  OUTCOME(COPYING,     UPDATING_VIEWS, FROZEN,       GAP_LSN)},
	{READING, TYPE_CHANGED,  OUTCOME(COPYING,     READY,          FROZEN,       GAP_LSN, "cancel_copy")},
	{READING, REMOVED,       OUTCOME(INACTIVE,    READY,          COPYING,      GAP_LSN, "cancel_copy check_catalog")},
	{READING, RESYNC,        OUTCOME(COPYING,     READY,          FROZEN,       GAP_LSN, "cancel_copy")},
	{READING, INVALIDATED,   OUTCOME(COPYING,     READY,          FROZEN,       GAP_LSN, "cancel_copy")},
	{READING, COPY_RELEASED, OUTCOME(COPY_LOADED, READY,          FROZEN,       GAP_LSN)},
	{READING, COPY_FINISHED, OUTCOME(COPY_LOADED, READY,          FROZEN,       GAP_LSN)},
	{READING, COPY_FAILED,   OUTCOME(COPY_LOADED, READY,          FROZEN,       GAP_LSN)},
	{READING, WRITE_DENIED,  OUTCOME(DISCARDING,  READY,          SET_ASIDE,    GAP_LSN, "cancel_copy resume_writes")},

	{LOADED, REOPENED,       OUTCOME(NEEDS_COPY,  READY,          FROZEN,       GAP_LSN)},
	{LOADED, TIMER,          OUTCOME(COPY_LOADED, READY,          FROZEN,       GAP_LSN, "commit_copy")},
	{LOADED, COLUMN_ADDED,   OUTCOME(COPY_LOADED, UPDATING_VIEWS, FROZEN,       GAP_LSN)},
	{LOADED, KEYS_CHANGED,   OUTCOME(COPY_LOADED, UPDATING_VIEWS, FROZEN,       GAP_LSN)},
	{LOADED, REMOVED,        OUTCOME(INACTIVE,    READY,          COPYING,      GAP_LSN, "check_catalog")},
	{LOADED, WRITE_DENIED,   OUTCOME(DISCARDING,  READY,          SET_ASIDE,    GAP_LSN, "resume_writes")},
	{LOADED, TASK_SUCCEEDED, OUTCOME(STREAMING,   UPDATING_VIEWS, COPYING,      NO_GAP)},
	{LOADED, TASK_DENIED,    OUTCOME(DISCARDING,  READY,          SET_ASIDE,    GAP_LSN, "resume_writes")}};

/* These inputs show their effect only after the next timer. */
static const ExpectedTransition transitions_after_timer[] = {
	{QUEUED,         COPY_STARTED, OUTCOME(COPYING,     READY,          FROZEN,    GAP_LSN, "resume_copy")},
	{QUEUED,         COPY_FAILED,  OUTCOME(NEEDS_COPY,  READY,          SET_ASIDE, GAP_LSN)},
	{READING,        COPY_FAILED,  OUTCOME(NEEDS_COPY,  READY,          SET_ASIDE, GAP_LSN)},
	{LOADED,         TYPE_CHANGED, OUTCOME(NEEDS_COPY,  READY,          FROZEN,    GAP_LSN)},
	{LOADED,         RESYNC,       OUTCOME(NEEDS_COPY,  READY,          FROZEN,    GAP_LSN)},
	{LOADED,         INVALIDATED,  OUTCOME(NEEDS_COPY,  READY,          FROZEN,    GAP_LSN)},
	{LOADED,         LOG_GAP,      OUTCOME(COPY_LOADED, READY,          FROZEN,    GAP_LSN, "commit_copy")},
	{LOADED,         TASK_RETRY,   OUTCOME(COPY_LOADED, READY,          FROZEN,    GAP_LSN, "commit_copy")},
	{UPDATING_VIEWS, TASK_RETRY,   OUTCOME(STREAMING,   UPDATING_VIEWS, COPYING,   NO_GAP,  "update_views")},
	{REBUILDING,     TASK_RETRY,   OUTCOME(STREAMING,   REBUILDING,     COPYING,   NO_GAP,  "rebuild")},
	{PURGING,        TASK_RETRY,   OUTCOME(STREAMING,   PURGING,        COPYING,   NO_GAP,  "purge")},
	{READY,          RESYNC,       OUTCOME(COPYING,     READY,          COPYING,   NO_GAP,  "start_copy")},
	{READY,          MISSING,      OUTCOME(NEEDS_COPY,  READY,          COPYING,   NO_GAP)},
	{READY,          ERASE,        OUTCOME(STREAMING,   READY,          CURRENT,   NO_GAP,  "request_flush")},
	{READY,          ROWS_WAITING, OUTCOME(STREAMING,   READY,          CURRENT,   NO_GAP,  "resume_writes")},
	{READY,          COLUMN_ADDED, OUTCOME(STREAMING,   UPDATING_VIEWS, CURRENT,   NO_GAP,  "prepare")},
	{READY,          KEYS_CHANGED, OUTCOME(STREAMING,   UPDATING_VIEWS, CURRENT,   NO_GAP,  "update_views")}};
/* clang-format on */

static char *
format_outcome(Outcome outcome)
{
	return g_strdup_printf("source phase %d, replica phase %d, %s, gap limit %" PRId64 ", actions \"%s\"",
	                       outcome.source_phase, outcome.replica_phase, table_status_get_name(outcome.status),
	                       (int64_t) outcome.gap_limit, outcome.actions ?: "");
}

static bool
has_outcome(Fixture *f, ExpectedTransition transition)
{
	const TableState *table = f->table;
	g_autofree char *expected = format_outcome(transition.outcome);
	g_autofree char *actual = format_outcome((Outcome){table_get_source_phase(table), table_get_replica_phase(table),
	                                                   table_state_get_status(table, &f->slot),
	                                                   table->record->gap_limit.lsn, buffer_text(&f->actions)});

	if (!string_equal(expected, actual))
		fprintf(stderr, "start %d, input %s\nexpected: %s\n  actual: %s\n", transition.start,
		        input_names[transition.input], expected, actual);
	return string_equal(expected, actual);
}

static ExpectedTransition
get_expected_transition(Start start, Input input)
{
	/* It differs from a missing table only in its status. */
	if (input == BLOCKED)
	{
		Outcome outcome = get_expected_transition(start, MISSING).outcome;

		outcome.status = STATUS_BLOCKED;
		return (ExpectedTransition){start, input, outcome};
	}

	/* The input assumes fewer columns than the table has, which is a gap. */
	if (input == COLUMNS_ASSUMED)
		return (ExpectedTransition){start, input, get_expected_transition(start, LOG_GAP).outcome};
	for (int i = 0; i < COUNT_OF(transitions); i++)
		if (transitions[i].start == start && transitions[i].input == input)
			return transitions[i];
	return (ExpectedTransition){start, input, start_outcomes[start]};
}

static void
test_every_phase_and_event()
{
	uint64_t event_mask = 0;
	int failure_count = 0;
	Fixture f;

	for (Start start = 0; start < START_COUNT; start++)
		for (Input input = 0; input < INPUT_COUNT; input++)
		{
			if (!is_input_valid(start, input))
				continue;
			create_fixture(&f, start);
			failure_count += !has_outcome(&f, (ExpectedTransition){start, input, start_outcomes[start]});
			send_input(&f, input);
			failure_count += !has_outcome(&f, get_expected_transition(start, input));
			event_mask |= UINT64_C(1) << f.event;
			clear_fixture(&f);
		}
	for (int i = 0; i < COUNT_OF(transitions_after_timer); i++)
	{
		create_fixture(&f, transitions_after_timer[i].start);
		send_input(&f, transitions_after_timer[i].input);
		send_timer(&f);
		failure_count += !has_outcome(&f, transitions_after_timer[i]);
		clear_fixture(&f);
	}
	assert(failure_count == 0);
	assert(event_mask == (UINT64_C(1) << EVENT_KIND_COUNT) - 1);
}

static void
test_gap_above_snapshot_freezes_table_at_snapshot()
{
	Fixture f;

	create_fixture(&f, LOADED);
	send_input(&f, LOG_GAP);
	run_task(&f, TASK_COMMIT_COPY, nullptr);
	assert(has_outcome(
	    &f, (ExpectedTransition){LOADED, LOG_GAP, OUTCOME(NEEDS_COPY, UPDATING_VIEWS, FROZEN, SECOND_COPY_LSN)}));
	clear_fixture(&f);
}

static bool
has_detail(const Fixture *f, const char *expected)
{
	g_autofree char *detail = table_format_detail(f->table, &f->slot);

	if (detail == nullptr || !g_str_has_suffix(detail, expected))
		fprintf(stderr, "expected a detail that ends with: %s\n  actual: %s\n", expected, detail ?: "none");
	return detail != nullptr && g_str_has_suffix(detail, expected);
}

static void
test_detail_has_the_percentage_rate_and_time_left()
{
	Fixture f;

	create_fixture(&f, READING);
	f.slot.now = f.table->copy.rate.sampled_at + 10;
	f.table->copy.row_count = 25'000;
	send_event(&f,
	           (TableEvent){EVENT_COPY_REPORTED, .counts = &(CopyCounts){400 << 20, 300 << 20, 25'000, 50'000'000}});
	send_event(&f, (TableEvent){EVENT_TIMER});
	assert(has_detail(&f, "25% copied, 2,500 rows/s (5.0 MB/s), about 30s left"));
	clear_fixture(&f);
}

static void
test_no_pass_starts_outside_the_copy_window()
{
	Fixture f;

	create_fixture(&f, READING);
	f.config.copy_window = (DailyWindow){22 * 3600, 23 * 3600};
	send_flushed_range(&f);
	send_event(&f, (TableEvent){EVENT_COPY_SUSPENDED});
	commit_journal(&f, SECOND_COPY_LSN);
	send_timer(&f);
	send_timer(&f);
	assert(f.table->copy.phase == COPY_SUSPENDED && f.table->record->copy_progress != nullptr);
	assert(has_detail(&f, "% copied, waiting for the copy window, 22:00-23:00 UTC"));
	assert(!table_has_work(f.table, &f.slot));

	f.slot.wall_time = INT64_C(22) * 3600 * G_USEC_PER_SEC;
	send_timer(&f);
	assert(f.table->copy.phase == COPY_QUEUED && !f.table->is_awaiting_copy_window);
	clear_fixture(&f);
}

static void
test_suspension_without_progress_is_no_failure_and_is_not_rate_limited()
{
	Fixture f;

	create_fixture(&f, READING);
	send_event(&f, (TableEvent){EVENT_COPY_SUSPENDED, .read_seconds = 100});
	send_timer(&f);
	send_timer(&f);
	assert(f.table->copy.phase == COPY_QUEUED);
	assert(f.table->max_failure_count == 0 && f.table->automatic_copies.used_tokens == 0);
	clear_fixture(&f);
}

static void
test_resumed_copy_keeps_its_dead_letters_and_counts_only_flushed_rows()
{
	g_autoptr(GArray) key_events = g_array_new(false, false, sizeof(KeyEvent));
	KeyEvent rejection = {KEY_REJECTED, .key_digest = 7};
	Error error;
	Fixture f;

	create_fixture(&f, READING);
	memset(rejection.pos, '0', POS_DIGITS);
	g_array_append_val(key_events, rejection);
	send_event(&f, (TableEvent){EVENT_BATCH_WRITTEN, .schema = f.table->copy.schema, .row_count = 9,
	                            .summary = &(BatchSummary){.dead_letter_count = 1, .key_events = key_events}});
	send_flushed_range(&f);
	send_input(&f, COPY_RELEASED);
	send_timer(&f);

	g_autoptr(json_object) json = table_record_to_json(f.table->record);

	open_table(&f, table_record_parse(json_dump(json), slot_get_flushed(&f.slot), &error), &(ResumeInfo){});
	commit_copy(&f, SECOND_COPY_LSN + 50);
	assert(position_to_watermark(f.table->record->base_copy).lsn == SECOND_COPY_LSN - 1);
	assert(f.table->record->copy_progress == nullptr);
	assert(dead_letter_set_find(&f.table->record->dead_letters, 7) != nullptr);

	/* Five rows, of which one may be the rejected one, and the replace rows of the first and the last snapshot. */
	assert(f.table->record->log_counts.total == 6);
	clear_fixture(&f);
}

static void
test_permanent_error_before_a_pass_starts_keeps_the_progress()
{
	Fixture f;

	create_fixture(&f, READING);
	send_flushed_range(&f);
	send_input(&f, COPY_RELEASED);
	send_timer(&f);
	send_event(&f, (TableEvent){EVENT_COPY_FINISHED, .error = &permanent_error});
	assert(table_state_get_status(f.table, &f.slot) == STATUS_SET_ASIDE && f.table->record->copy_progress != nullptr);

	commit_copy(&f, SECOND_COPY_LSN + 50);
	assert(position_to_watermark(f.table->record->base_copy).lsn == SECOND_COPY_LSN - 1);
	clear_fixture(&f);
}

static void
test_failover_discards_the_progress()
{
	Fixture f;

	create_fixture(&f, READING);
	send_flushed_range(&f);
	send_input(&f, COPY_RELEASED);
	send_timer(&f);
	assert(f.table->record->copy_progress != nullptr);
	f.slot.epoch++;
	open_table(&f, table_record_copy(f.table->record), &(ResumeInfo){.is_failover = true});
	assert(f.table->copy.is_cancelled && f.table->record->copy_progress == nullptr);
	clear_fixture(&f);
}

/* The stream has a column that a poll from poll_lsn lacks. Applying the poll's schema would drop it. */
static void
test_outdated_poll_is_repeated_and_not_applied(Lsn poll_lsn, int polled_natts)
{
	g_autoptr(TableSchema) streamed = parse_schema(NOTE_COLUMN("STRING") "," ADDED_COLUMN, 3);
	g_autoptr(TableSchema) polled = parse_schema(NOTE_COLUMN("STRING"), polled_natts);
	Fixture f;

	create_fixture(&f, READY);
	f.slot.needs_catalog_polling = true;
	f.slot.catalog_checked_lsn = GAP_LSN;
	send_event(
	    &f, (TableEvent){EVENT_SCHEMA_RECEIVED, .schema = streamed, .position = slot_get_position(&f.slot, INPUT_LSN)});
	send_event(&f, (TableEvent){EVENT_CATALOG_LISTED, .schema = polled, .lsn = poll_lsn, .last_lsn = INPUT_LSN + 20});
	f.slot.received_lsn = INPUT_LSN + 20;
	send_timer(&f);
	assert(strstr(buffer_text(&f.actions), "check_catalog") != nullptr);
	assert(f.table->polled_schemas.length == 0);
	assert(table_schema_columns_equal(f.table->record->source_schema, streamed));
	clear_fixture(&f);
}

static void
test_replayed_rows_of_another_relation_lower_the_gap_limit()
{
	g_autoptr(TableSchema) swapped = parse_schema(NOTE_COLUMN("STRING"), 2);
	TableEvent event = {EVENT_SCHEMA_RECEIVED, .schema = swapped};
	Fixture f;

	create_fixture(&f, READY);
	f.slot.needs_catalog_polling = true;
	f.slot.catalog_checked_lsn = INPUT_LSN;
	swapped->oid++;
	event.position = slot_get_position(&f.slot, INPUT_LSN);
	send_event(&f, event);
	assert(f.table->record->gap_limit.lsn == INPUT_LSN);

	send_input(&f, REOPENED);
	event.position = slot_get_position(&f.slot, INPUT_LSN - 10);
	send_event(&f, event);
	assert(f.table->record->gap_limit.lsn == INPUT_LSN - 10);
	clear_fixture(&f);
}

static void
test_resumed_copy_takes_a_snapshot_above_its_polled_schema()
{
	constexpr Lsn pass_lsn = SECOND_COPY_LSN + 50;
	Fixture f;

	create_fixture(&f, READING);
	send_flushed_range(&f);
	send_input(&f, COPY_RELEASED);
	send_timer(&f);
	assert(f.table->copy.phase == COPY_QUEUED);

	/* The DDL precedes the second snapshot, and a later poll reaches the table first. */
	f.slot.needs_catalog_polling = true;
	f.slot.received_lsn = INPUT_LSN;
	f.table->record->schema_position = slot_get_position(&f.slot, INPUT_LSN - 1);
	send_copy_started(&f, pass_lsn);
	send_timer(&f);
	send_input(&f, COPY_FINISHED);
	commit_journal(&f, INPUT_LSN);
	send_timer(&f);
	assert(f.task == nullptr && f.table->copy.phase == COPY_QUEUED && !f.table->copy.is_cancelled);

	commit_copy(&f, INPUT_LSN + 10);
	assert(table_record_get_base_watermark(f.table->record).lsn == INPUT_LSN + 9);
	clear_fixture(&f);
}

static void
test_inactive_upsert_table_stops_its_tasks_once_its_replica_is_deleted(bool has_view_update)
{
	static const Error not_found_error = {ERROR_NOT_FOUND, "not found"};
	Fixture f;

	create_fixture(&f, has_view_update ? UPSERT_READY : PURGING);
	if (has_view_update)
		send_input(&f, COLUMN_ADDED);
	send_event(&f, (TableEvent){EVENT_TABLE_REMOVED, .oid = TABLE_OID, .reason = "it was dropped",
	                            .position = slot_get_position(&f.slot, INPUT_LSN + 10)});
	commit_journal(&f, INPUT_LSN + 20);
	run_task(&f, has_view_update ? TASK_PREPARE : TASK_PURGE, &not_found_error);
	if (has_view_update)
		run_task(&f, TASK_PREPARE, &not_found_error);
	f.slot.now += 1000;
	send_timer(&f);
	assert(f.task == nullptr && f.table->last_error == nullptr);
	assert(table_get_replica_phase(f.table) == REPLICA_READY);
	clear_fixture(&f);
}

static void
test_due_merge_does_not_delay_a_repair()
{
	Fixture f;

	create_fixture(&f, READY);
	send_input(&f, BATCH_WRITTEN);
	commit_journal(&f, INPUT_LSN + 1);
	send_input(&f, REPAIR);
	run_task(&f, TASK_READ_KEYS, nullptr);
	send_timer(&f);
	assert(f.task == nullptr && f.table->copy.keys != nullptr);
	clear_fixture(&f);
}

/* Advances both clocks, and then finishes every task that becomes due. */
static void
run_tasks_after(Fixture *f, int seconds)
{
	f->slot.now += seconds;
	f->slot.wall_time += (int64_t) seconds * G_USEC_PER_SEC;
	for (send_timer(f); f->task != nullptr; send_timer(f))
		finish_task(f, nullptr);
}

static void
test_verification_longer_than_the_interval_is_followed_by_a_delay()
{
	Fixture f;

	create_fixture(&f, READY);
	f.config.verify_interval = 60;
	run_tasks_after(&f, 60);
	assert(table_is_verifying(f.table));
	send_copy_started(&f, SECOND_COPY_LSN);
	commit_journal(&f, INPUT_LSN);
	run_tasks_after(&f, 0);
	run_tasks_after(&f, 1600);
	send_event(&f, (TableEvent){EVENT_COPY_FINISHED});
	run_tasks_after(&f, 0);
	assert(f.table->record->verified_at != 0 && !table_is_verifying(f.table));
	run_tasks_after(&f, 100);
	assert(table_is_verifying(f.table));
	clear_fixture(&f);
}

static void
test_failing_scrub_delays_no_merge_or_erase()
{
	g_autoptr(GPtrArray) excluded_columns = g_ptr_array_new();
	g_autoptr(GPtrArray) records = g_ptr_array_new();
	Rule rule = {"public.item", {.exclude_columns = excluded_columns}};
	Fixture f;

	/* A restart excludes a column that the log has held. */
	create_fixture(&f, READY);
	g_ptr_array_add(excluded_columns, "note");
	g_ptr_array_add(f.config.rules, &rule);
	column_policy_free(f.slot.column_policy);
	f.slot.column_policy = column_policy_new(&f.config, (PolicyLock){});
	g_ptr_array_add(records, f.table->record);
	column_policy_load(f.slot.column_policy, nullptr, records, true);
	table_schema_unref(f.schema);
	f.schema = parse_schema(ADDED_COLUMN, 3);
	send_input(&f, REOPENED);
	commit_copy(&f, SECOND_COPY_LSN);
	run_task(&f, TASK_UPDATE_VIEWS, nullptr);
	commit_journal(&f, INPUT_LSN);
	run_task(&f, TASK_REBUILD, nullptr);

	/* Merges that outlast the freshness let it run. After five failures it backs off for 16 seconds. */
	send_input(&f, BATCH_WRITTEN);
	commit_journal(&f, INPUT_LSN + 1);
	f.table->merge_duration = 2 * G_USEC_PER_SEC;
	for (int i = 0; i < 5; i++)
	{
		f.slot.now += 60;
		run_task(&f, TASK_SCRUB, &transient_error);
	}
	run_task(&f, TASK_MERGE, nullptr);
	send_input(&f, ERASE);
	run_task(&f, TASK_ERASE, nullptr);
	assert(string_equal(buffer_text(&f.actions), "complete_request"));

	/* Their success has not reset the scrub's backoff, and it is retried afterwards. */
	send_timer(&f);
	assert(f.task == nullptr);
	f.slot.now += 16;
	run_task(&f, TASK_SCRUB, nullptr);
	send_timer(&f);
	assert(f.task == nullptr);
	clear_fixture(&f);
}

int
main()
{
	test_every_phase_and_event();
	test_gap_above_snapshot_freezes_table_at_snapshot();
	test_detail_has_the_percentage_rate_and_time_left();
	test_no_pass_starts_outside_the_copy_window();
	test_suspension_without_progress_is_no_failure_and_is_not_rate_limited();
	test_resumed_copy_keeps_its_dead_letters_and_counts_only_flushed_rows();
	test_permanent_error_before_a_pass_starts_keeps_the_progress();
	test_failover_discards_the_progress();
	test_outdated_poll_is_repeated_and_not_applied(INPUT_LSN - 10, 3); /* read before the commit */
	test_outdated_poll_is_repeated_and_not_applied(INPUT_LSN + 10, 2); /* read before it was visible */
	test_replayed_rows_of_another_relation_lower_the_gap_limit();
	test_resumed_copy_takes_a_snapshot_above_its_polled_schema();
	test_inactive_upsert_table_stops_its_tasks_once_its_replica_is_deleted(false);
	test_inactive_upsert_table_stops_its_tasks_once_its_replica_is_deleted(true);
	test_due_merge_does_not_delay_a_repair();
	test_verification_longer_than_the_interval_is_followed_by_a_delay();
	test_failing_scrub_delays_no_merge_or_erase();
}
