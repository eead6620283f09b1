#include "state/table_tasks.h"

#include "model/freshness.h"
#include "state/table_billing.h"
#include "state/table_compaction.h"
#include "state/table_copy.h"
#include "state/table_difference.h"
#include "state/table_erase.h"
#include "state/table_index.h"
#include "state/table_scrub.h"
#include "state/table_subset.h"
#include "state/table_writes.h"
#include "state/task_schedule.h"
#include "state/log_counts.h"
#include "state/table_repair.h"

/* A longer chain of key changes needs a copy, which ends it. */
constexpr int MAX_KEY_CHAIN_LENGTH = 400;

/* Seconds between attempts to prepare the destination for waiting rows. */
constexpr double PREPARE_RETRY_DELAY = 1;

static bool
can_start_task(const SlotView *slot)
{
	return slot->is_leader && !slot->has_orphaned_jobs;
}

/* The caller may add inputs to the task that this returns. */
static Task *
start_task(Transition *t, TaskKind kind, bool awaits_journal)
{
	Task *task = g_new(Task, 1);

	g_assert(t->slot->is_leader);
	g_assert(kind == TASK_PREPARE ? !t->table->is_preparing : t->table->running_task == TASK_NONE);
	*task = (Task){.kind = kind,
	               .record =
	                   table_record_copy(kind == TASK_COMMIT_COPY ? table_get_log_owner(t->table)->record : t->record),
	               .settings = &t->table->settings,
	               .epoch = t->slot->epoch,
	               .journal_version = t->slot->journal_version,
	               .scheduled_at = t->slot->wall_time,
	               .flushed = slot_get_flushed(t->slot),
	               .flushed_time = t->slot->flushed_time,
	               .counted_below = slot_get_watermark(t->slot, t->slot->pending_flush_lsn),
	               .merge_limit = table_get_merge_limit(t->table, t->slot)};
	if (kind == TASK_PREPARE)
		t->table->is_preparing = true;
	else
		t->table->running_task = kind;
	transition_emit(t, (Action){ACTION_RUN_TASK, .awaits_journal = awaits_journal, .task = task});
	return task;
}

static bool
has_rows_to_write(const TableState *table)
{
	return table->has_waiting_rows || (table->copy.phase == COPY_READING && !table->copy.is_cancelled);
}

static void
prepare_destination(Transition *t)
{
	const TableState *table = t->table;
	bool is_upsert = t->record->mode == MODE_UPSERT;

	/* Rows block the flush watermark of every table, so they do not wait for a task's backoff. */
	double retry_at = has_rows_to_write(table) ? table->prepare_retry_at : table->task_retries[TASK_PREPARE].retry_at;

	/* An upsert table's view update drops columns. A rebuild must not find a recreated, empty log. */
	bool is_conflicting = is_upsert ? table->running_task == TASK_UPDATE_VIEWS || t->slot->has_orphaned_jobs
	                                : table->running_task == TASK_REBUILD && !t->record->has_destination;

	/*
	 * The journal must have a log column before BigQuery does, or after a crash its name could go to another; and it
	 * must record a lost log before an empty one replaces it.
	 */
	if (t->slot->is_leader && !table_record_is_member(t->record) && !table->is_preparing && !is_conflicting &&
	    t->slot->now >= retry_at)
		start_task(t, TASK_PREPARE, !is_upsert);
}

/* A table recovers once it has nothing left to redo. */
static void
recover_if_healthy(Transition *t, TaskKind succeeded)
{
	const TableState *table = t->table;
	ReplicaPhase phase = table_get_replica_phase(table);

	if (table->is_discarding || table_is_copy_needed(table, t->slot) || phase == REPLICA_UPDATING_VIEWS ||
	    phase == REPLICA_REBUILDING)
		return;
	t->table->task_retries[succeeded] = (RetrySchedule){};
	for (TaskKind kind = 0; kind < TASK_KIND_COUNT; kind++)
		if (table->task_retries[kind].failure_count > 0 && task_get_need(table, t->slot, kind) != TASK_NOT_NEEDED)
			return;
	transition_recover(t);
}

static void
start_copy_commit(Transition *t)
{
	const CopyState *copy = &t->table->copy;
	bool replaces_leaves =
	    table_record_is_member(t->record) || copy->leaves->len > 0 || copy->progress->replacements->len > 0;

	/* An upsert table has no log to write replace rows to. */
	if (t->record->mode == MODE_UPSERT)
	{
		copy_commit(t);
		return;
	}

	/* Even after a crash, a merge must know that its range may hold these replace rows. */
	for (ChangeKind kind = 0; replaces_leaves && kind < CHANGE_KIND_COUNT; kind++)
		transition_add_unmerged(t, kind, MIN(t->record->gap_limit.lsn, copy->lsn - 1), copy->last_lsn - 1);

	/* After a crash, no pass must add rows to ranges that are committed. */
	start_task(t, TASK_COMMIT_COPY, replaces_leaves || t->record->copy_progress != nullptr)->replacements =
	    copy_list_replacements(copy, (Oid) t->record->union_leaf);
}

static void
start_subset_commit(Transition *t)
{
	const CopyState *copy = &t->table->copy;

	/* Even after a crash, a merge must know that its range may hold these rows. */
	transition_add_unmerged(t, CHANGE_ANY, copy->lsn - 1, copy->lsn - 1);
	transition_add_unmerged(t, CHANGE_REMOVAL, copy->lsn - 1, copy->lsn - 1);

	Task *task = start_task(t, TASK_COMMIT_SUBSET, true);

	task->keys = key_set_ref(copy->keys);
	task->copy_prefix = copy->prefix;
	task->copy_time = copy->time;
	task->copy_row_count = copy->row_count - copy->rejected_row_count;
}

static void
start_difference_task(Transition *t, TaskKind kind)
{
	difference_prepare_task(t, kind);
	difference_fill_task(t, start_task(t, kind, true));
}

static void
start_view_update(Transition *t)
{
	const TableRecord *record = t->record;

	if (table_record_reads_replica(record) &&
	    (record->replica_schema == nullptr ||
	     table_record_requires_rebuild(record, record->replica_schema, record->target_schema)))
		repair_require_rebuild(t);
	if (task_get_need(t->table, t->slot, TASK_UPDATE_VIEWS) != TASK_DUE)
		return;
	t->table->next_view_limit = WATERMARK_NONE;
	start_task(t, TASK_UPDATE_VIEWS, false)->is_copy_recent = t->table->has_unviewed_copy;
}

/* The journal's older rows are scrubbed too, so its latest must have no restricted missing value. */
static void
start_scrub(Transition *t)
{
	scrub_prepare_record(t);
	start_task(t, TASK_SCRUB, true);
}

static void
start_next_task(Transition *t)
{
	TableState *table = t->table;
	TaskKind kind = task_select_next(table, t->slot);
	bool is_for_difference = kind == TASK_READ_HASHES || kind == TASK_COMMIT_DIFFERENCE;
	bool has_unsaved_record = table->save_priority >= SAVE_SOON || t->slot->started_write > t->slot->committed_write;

	if ((kind == TASK_COMMIT_COPY || kind == TASK_COMMIT_SUBSET || is_for_difference || kind == TASK_UPDATE_VIEWS) &&
	    !table_is_destination_ready(table))
		prepare_destination(t);
	else if (kind == TASK_COMMIT_COPY)
		start_copy_commit(t);
	else if (kind == TASK_COMMIT_SUBSET)
		start_subset_commit(t);
	else if (is_for_difference)
		start_difference_task(t, kind);
	else if (kind == TASK_READ_KEYS)
		start_task(t, kind, false)->keys = key_set_new(table_get_next_subset(table)->request->key);
	else if (kind == TASK_UPDATE_VIEWS && t->record->key_chain_bound > KEY_CHAIN_MEASURE_THRESHOLD)
		start_task(t, TASK_MEASURE_CHAINS, false);
	else if (kind == TASK_UPDATE_VIEWS)
		start_view_update(t);
	else if (kind == TASK_REBUILD)
		start_task(t, kind, has_unsaved_record); /* a crash must find needs_rebuild set */
	else if (kind == TASK_PURGE)
		start_task(t, kind, t->record->saved_staleness != nullptr);
	else if (kind == TASK_MERGE && !table_record_is_merged(t->record))
		compaction_start(t);
	else if (kind == TASK_MERGE) /* the view's constant lower bound only saves money, so it may be a day old */
		start_task(t, kind, false)->refresh_view =
		    t->record->mode == MODE_APPEND || t->slot->wall_time > t->record->views_updated_at + USEC_PER_DAY;
	else if (kind == TASK_SCRUB)
		start_scrub(t);
	else if (kind == TASK_ERASE) /* the journal's latest record must lack the digest of the key */
		erase_fill_task(t, start_task(t, kind, t->record->dead_letter_count > 0));
	else if (kind != TASK_NONE)
		start_task(t, kind, false);
}

void
tasks_advance(Transition *t)
{
	TableState *table = t->table;

	if (has_rows_to_write(table) && !table_is_destination_ready(table))
		prepare_destination(t);
	else
	{
		if (table->has_waiting_rows)
			transition_emit(t, (Action){ACTION_RESUME_WRITES});
		table->has_waiting_rows = false;
		table->prepare_retry = (WriteRetry){};
	}
	if (can_start_task(t->slot) && table->running_task == TASK_NONE && !table->is_preparing)
		start_next_task(t);
}

static void
finish_prepare(Transition *t, const Task *task)
{
	TableState *table = t->table;
	const TableSchema *schema = task->record->source_schema;

	if (!repair_check_prepared_destination(t, task))
		return;
	t->record->has_destination = true;
	if (t->record->mode != MODE_UPSERT)
	{
		t->record->log_column_count = (int) task->record->log_columns->len;
		return;
	}
	table_schema_assign(&table->prepared_schema, schema);
	g_free(table->prepared_kinds);
	table->prepared_kinds = g_memdup2(task->result.column_kinds, sizeof(ValueKind) * schema->columns->len);
}

static void
finish_chain_measurement(Transition *t, const Task *task)
{
	TableRecord *record = t->record;

	/* Key changes that were written during the query add to its result. */
	if (task->result.chain_length <= MAX_KEY_CHAIN_LENGTH)
		record->key_chain_bound += task->result.chain_length - task->record->key_chain_bound;
	else
	{
		transition_record_gap(t, t->slot->received_lsn,
		                      "one row's key has changed too often for its unchanged TOAST values to be traced");
		record->gap_limit = watermark_min(record->gap_limit, record->view_limit);
	}
	if (can_start_task(t->slot) && table_is_destination_ready(t->table) && !t->table->is_preparing)
		start_view_update(t);
}

/* Until a replica is rebuilt, its live view reads only the log, and replica_schema stays as it was. */
static void
finish_view_update(Transition *t, const Task *task)
{
	t->record->view_limit = t->table->next_view_limit;
	t->record->views_updated_at = t->slot->wall_time;
	t->table->view_limit_set_at = t->slot->now;
	t->table->has_unviewed_copy = false;
	if (!t->record->needs_rebuild)
		table_schema_assign(&t->record->replica_schema, task->record->target_schema);
}

static void
advance_merged_watermark(Transition *t, const Task *task)
{
	TableRecord *record = t->record;
	Watermark merged = task->result.merged;
	bool is_at_read_limit = watermark_is_below(merged, slot_get_flushed(t->slot)) &&
	                        watermark_equal(merged, table_record_get_read_limit(record));

	record->merged = t->table->first_unmerged = merged;
	record->merged_commit_time = is_at_read_limit ? record->limit_time : task->flushed_time;
	record->merged_at = task->scheduled_at;
	record->replica_row_count = task->result.replica_row_count;
	record->segment_cursor = task->result.segment_cursor;

	/* The next merge starts early by this much. A budget allows no extra merges. */
	int64_t freshness = (int64_t) freshness_get_effective_seconds(task->settings, record) * G_USEC_PER_SEC;
	int64_t duration = t->slot->wall_time - task->scheduled_at;

	t->table->merge_duration =
	    record->budget_seconds > 0 ? 0 : freshness_get_lead_time(freshness, duration, t->slot->tables->all->len);
}

static void
finish_merge(Transition *t, const Task *task)
{
	TableRecord *record = t->record;
	int64_t bytes = task->result.merge_bytes;

	advance_merged_watermark(t, task);
	if (task->result.is_view_refreshed)
		record->views_updated_at = task->scheduled_at;
	record->mean_merge_bytes = record->mean_merge_bytes > 0 ? (3 * record->mean_merge_bytes + bytes) / 4 : bytes;
	transition_log(t, LOG_LEVEL_DEBUG, "merged %s up to " LSN_FORMAT, t->table->label, LSN_ARGS(record->merged.lsn));
}

static void
finish_purge(Transition *t, const Task *task)
{
	string_assign(&t->record->saved_staleness, task->result.staleness_to_save);
	if (task->result.staleness_to_save == nullptr &&
	    !position_is_below(task->record->purge_below, t->record->purge_below))
		t->record->purge_below = (Position){};
}

static void
finish_expiry_search(Transition *t, Watermark trim_below)
{
	if (watermark_is_none(trim_below))
		t->record->trimmed_at = t->slot->wall_time;
	else if (can_start_task(t->slot)) /* the journal must have the merged watermark and the lowered count first */
		start_task(t, TASK_TRIM, true)->trim_below = trim_below;
}

static void
apply_result(Transition *t, const Task *task)
{
	if (compaction_apply_row_policy(t, task))
		return;
	switch (task->kind)
	{
		case TASK_PREPARE:
			finish_prepare(t, task);
			break;
		case TASK_COMMIT_COPY:
			if (t->table->copy.is_cancelled)
				break;
			log_counts_add_copy(t);
			copy_commit(t);
			break;
		case TASK_CHECK_OBJECTS:
			repair_handle_checked_objects(t, task);
			break;
		case TASK_MEASURE_CHAINS:
			finish_chain_measurement(t, task);
			break;
		case TASK_UPDATE_VIEWS:
			finish_view_update(t, task);
			break;
		case TASK_REBUILD:
			advance_merged_watermark(t, task);
			table_schema_assign(&t->record->replica_schema, task->record->target_schema);
			t->record->needs_rebuild = false;
			t->record->replica_created_at = task->result.created_at[REQUIRED_REPLICA];
			t->record->mark_created_at = task->result.created_at[REQUIRED_MARK];
			break;
		case TASK_PURGE:
			finish_purge(t, task);
			break;
		case TASK_MERGE:
			finish_merge(t, task);
			break;
		case TASK_SCRUB:
			scrub_finish(t, task);
			break;
		case TASK_ERASE:
			erase_finish(t, task);
			break;
		case TASK_FIND_EXPIRED:
			finish_expiry_search(t, task->result.trim_below);
			break;
		case TASK_TRIM:
			t->record->trimmed_below = watermark_to_position(task->trim_below);
			t->record->trimmed_at = t->slot->wall_time;
			break;
		case TASK_CHECK_LOG:
			log_counts_finish_check(t, task);
			break;
		case TASK_DROP_HASHES:
			string_assign(&t->record->hash_table, nullptr);
			break;
		case TASK_COMMIT_DIFFERENCE:
		case TASK_READ_HASHES:
		case TASK_COMMIT_SUBSET:
		case TASK_READ_KEYS:
		case TASK_NONE:
		case TASK_KIND_COUNT:
			g_assert_not_reached();
	}
}

/* A task that is one step of a sequence shares the backoff of the kind that task_select_next returns for it. */
static TaskKind
get_scheduled_kind(TaskKind kind)
{
	return kind == TASK_MEASURE_CHAINS ? TASK_UPDATE_VIEWS : kind == TASK_TRIM ? TASK_FIND_EXPIRED : kind;
}

static void
handle_task_error(Transition *t, const Task *task)
{
	const Error *error = &task->result.error;
	const TableRecord *record = t->record;
	RetrySchedule *retry = &t->table->task_retries[get_scheduled_kind(task->kind)];
	bool is_for_copy = task->kind == TASK_COMMIT_COPY ||
	                   (task->kind == TASK_PREPARE && table_get_source_phase(t->table) == SOURCE_COPY_LOADED);
	bool reads_replica =
	    task->kind == TASK_MERGE || (task->kind == TASK_UPDATE_VIEWS && table_record_reads_replica(record));

	if (repair_discard_inactive_tasks(t, task))
		return;
	if (is_for_copy && !error_is_transient(error))
		writes_handle_failure(t, &(WriteRetry){}, t->slot->received_lsn, error);
	transition_record_failure(t, retry, error);
	billing_handle_failure(t, retry, &task->result);
	if (error->kind != ERROR_NOT_FOUND)
		return;

	/* The missing table may be the replica or the log. */
	t->table->needs_object_check |= record->mode == MODE_UPSERT;
	if (reads_replica)
		repair_require_rebuild(t);
	if (record->mode != MODE_UPSERT && record->has_destination)
		prepare_destination(t);
}

static void
handle_prepare_error(Transition *t, const Task *task)
{
	TableState *table = t->table;
	const Error *error = &task->result.error;

	if (error->kind == ERROR_NOT_FOUND && task->record->has_destination)
		repair_handle_lost_destination(t);
	else if (has_rows_to_write(table))
	{
		write_retry_add_failure(&table->prepare_retry, t->slot);
		writes_handle_failure(t, &table->prepare_retry, t->slot->received_lsn, error);
		table->prepare_retry_at = t->slot->now + PREPARE_RETRY_DELAY;
	}
	else
		handle_task_error(t, task);
}

/* It counts as a failure, so that a log which loses every copy at once is not copied in a tight loop. */
static void
handle_failed_proof(Transition *t, const Task *task)
{
	repair_handle_incomplete_log(t, task);
	transition_record_failure(
	    t, &t->table->task_retries[task->kind],
	    &(Error){ERROR_RETRY, "its log cannot be read until a copy has replaced the missing rows"});
}

void
tasks_handle_finished(Transition *t, const Task *task)
{
	const TaskResult *result = &task->result;
	bool is_prepare = task->kind == TASK_PREPARE;

	g_assert(is_prepare ? t->table->is_preparing : t->table->running_task == task->kind);
	if (is_prepare)
		t->table->is_preparing = false;
	else
		t->table->running_task = TASK_NONE;
	billing_add_bytes(t, result->bytes_billed);
	if (result->is_inspected)
		string_assign(&t->record->partition_column, result->partition_column);
	transition_add_dead_letters(t, result->dead_letter_count);
	log_counts_apply_task(t, task);
	transition_save_record(t);

	if (task->keys != nullptr && !result->is_log_incomplete)
		subset_handle_task_finished(t, task);
	else if (task->hashes != nullptr && !result->is_log_incomplete)
		difference_handle_task_finished(t, task);
	else if (result->error.kind == ERROR_NONE)
	{
		apply_result(t, task);
		if (!is_prepare && t->table->running_task == TASK_NONE)
			recover_if_healthy(t, get_scheduled_kind(task->kind));
	}
	else if (result->is_log_incomplete)
		handle_failed_proof(t, task);
	else if (is_prepare)
		handle_prepare_error(t, task);
	else
		handle_task_error(t, task);
}
