#include "state/table_copy.h"

#include <inttypes.h>

#include "state/table_leaves.h"
#include "model/freshness.h"
#include "model/naming.h"
#include "model/record_history.h"
#include "model/replica_rules.h"
#include "state/table_copy_detail.h"
#include "state/table_copy_progress.h"
#include "state/table_ddl.h"
#include "state/table_dead_letters.h"
#include "state/table_difference.h"
#include "state/table_policy.h"
#include "state/table_scrub.h"
#include "state/table_polled_schemas.h"
#include "state/table_subset.h"
#include "state/table_union.h"

/* After an automatic copy, the next waits this many times as long as the source was read: a duty cycle of 5%. */
constexpr int IDLE_FACTOR = 19;

/* After this many in a row, automatic copies are as rare as merges that bill this many times the table's size. */
constexpr int AUTOMATIC_COPY_BURST = 10;
constexpr int BILLED_SIZE_FACTOR = 3;

/* Seconds after an aborted copy. */
constexpr double RESTART_DELAY = 0.2;

/* After this many, the next copy takes one snapshot, so that readers get at least that. */
constexpr int MAX_GAP_RESTARTS = 2;

/* An erase waits for a suspended copy through at most this many consecutive failures. */
constexpr int MAX_FAILURES_BEFORE_ERASE = 3;

bool
copy_is_due(const TableState *table, const SlotView *slot)
{
	/* --once ignores the rate limit, but not RESTART_DELAY. */
	bool is_rate_limited =
	    slot->now < table->min_copy_time && !(slot->once && table->min_copy_time > slot->now + RESTART_DELAY);

	return slot->is_leader && table->running_task == TASK_NONE && table_is_copy_needed(table, slot) &&
	       slot->received_lsn >= table->min_copy_lsn && slot->now >= table->copy_retry.retry_at && !is_rate_limited &&
	       !table_awaits_copy_window(table, slot);
}

static bool
can_start_copy(const TableState *table, const SlotView *slot)
{
	if (table_record_is_member(table->record) &&
	    (table->record->union_leaf == 0 || !table_accepts_members(table->union_table)))
		return false;
	return copy_is_due(table, slot);
}

static bool
is_copy_automatic(const TableRecord *record)
{
	return record->base_copy.is_set &&
	       (!watermark_is_none(record->gap_limit) || dead_letter_set_needs_copy(&record->dead_letters));
}

static void
start_copy(Transition *t)
{
	TableState *table = t->table;
	const TableRecord *record = t->record;
	bool is_resumable = table->gap_restart_count < MAX_GAP_RESTARTS;

	table->copy = (CopyState){.phase = COPY_QUEUED,
	                          .is_automatic = is_copy_automatic(record),
	                          .leaves = oid_set_copy(record->needs_copy ? nullptr : record->leaves_to_copy),
	                          .progress = copy_progress_new(),
	                          .initial_key_change_count = table->key_change_count};
	if (!is_resumable)
		table->gap_restart_count = 0;

	/* The snapshot is taken after this, so it holds every row that has been dropped. */
	table->is_discarding = false;
	transition_emit(t, (Action){ACTION_START_COPY, .leaves = oid_set_copy(table->copy.leaves),
	                            .progress = is_resumable ? copy_progress_new() : nullptr});
}

static void
start_subset_copy(Transition *t)
{
	CopyState *copy = &t->table->copy;

	*copy = (CopyState){.phase = COPY_QUEUED,
	                    .leaves = oid_set_new(),
	                    .keys = key_set_ref(table_get_next_subset(t->table)->keys),
	                    .queued_flush_lsn = t->slot->flushed_lsn,
	                    .progress = copy_progress_new()};
	transition_emit(t, (Action){ACTION_START_COPY, .leaves = oid_set_new(), .keys = key_set_ref(copy->keys)});
}

static void
start_verification(Transition *t)
{
	CopyState *copy = &t->table->copy;

	*copy = (CopyState){.phase = COPY_QUEUED,
	                    .leaves = oid_set_new(),
	                    .queued_flush_lsn = t->slot->flushed_lsn,
	                    .queued_merge_limit = table_get_merge_limit(t->table, t->slot),
	                    .progress = copy_progress_new()};
	copy->progress->difference = DIFFERENCE_VERIFICATION;
	difference_handle_started(t);
	transition_emit(t, (Action){ACTION_START_COPY, .leaves = oid_set_new(), .progress = copy_progress_new()});
}

static bool
can_start_next_pass(const TableState *table, const SlotView *slot)
{
	const CopyState *copy = &table->copy;

	return copy->phase == COPY_SUSPENDED && !copy->is_cancelled && !copy->has_unsaved_progress && slot->is_leader &&
	       slot->received_lsn >= table->min_copy_lsn && slot->now >= table->copy_retry.retry_at &&
	       !table_is_abandoned(table, slot) && !table_awaits_copy_window(table, slot);
}

static void
start_next_pass(Transition *t)
{
	CopyState *copy = &t->table->copy;

	if (++copy->progress->pass_index >= MAX_COPY_PASSES)
	{
		transition_cancel_copy(t);
		return;
	}
	copy->queued_merge_limit = table_get_merge_limit(t->table, t->slot);
	copy->queued_flush_lsn = table_is_verifying(t->table) ? t->slot->flushed_lsn : 0;
	copy->phase = COPY_QUEUED;
	copy_progress_save(t);
	transition_emit(t, (Action){ACTION_START_COPY, .awaits_journal = true, .leaves = oid_set_copy(copy->leaves),
	                            .progress = copy_progress_copy(copy->progress)});
}

void
copy_handle_opened(Transition *t)
{
	copy_progress_restore(t);
	difference_handle_started(t);
	if (t->table->copy.phase != COPY_NONE)
		t->table->copy.is_automatic = is_copy_automatic(t->record);
}

static void
fail_copy(Transition *t, const Error *error)
{
	if (!t->table->copy.is_cancelled)
		t->table->copy.error = g_memdup2(error, sizeof(Error));
	transition_cancel_copy(t);
}

static void
record_first_pass(CopyState *copy, const CopyPass *pass)
{
	CopyProgress *progress = copy->progress;

	copy->lsn = copy->last_lsn;
	copy->prefix = progress->prefix = copy->last_prefix;
	copy->time = progress->time = copy->last_time;
	progress->snapshot = pass->snapshot;
	progress->method = pass->method;
	progress->table = copy->schema->oid;
	progress->object_names_digest = copy->schema->object_names_digest;
	progress->row_estimate = copy->schema->row_count;
}

/* Any other change of the table between two passes reaches the stream, and is a gap unless the rows stay valid. */
static bool
matches_earlier_passes(const CopyState *copy, const CopyPass *pass)
{
	const CopyProgress *progress = copy->progress;

	return pass->method == progress->method && copy->schema->oid == progress->table &&
	       table_schema_keeps_object_names(copy->schema, progress->object_names_digest);
}

void
copy_handle_started(Transition *t, const TableEvent *event)
{
	CopyState *copy = &t->table->copy;

	g_assert(copy->phase == COPY_QUEUED);
	copy->phase = COPY_AWAITING_STREAM;
	copy->last_lsn = event->pass->snapshot.lsn;
	copy->last_prefix = position_from_line(t->slot->epoch, event->pass->prefix.digits, COPY_DIGITS);
	copy->last_time = t->slot->wall_time;
	copy->omits_updates = event->pass->omits_updates;
	copy->earlier_row_count = copy->progress->row_count;
	copy_detail_set_wait_reason(t, nullptr);
	table_schema_assign(&copy->schema, event->schema ?: t->record->source_schema);
	if (copy->lsn == 0)
		record_first_pass(copy, event->pass);
	if (!string_equal(copy->schema->schema, t->record->schema) || !string_equal(copy->schema->name, t->record->name))
		fail_copy(t, &(Error){ERROR_NOT_FOUND, "it was renamed"});
	else if (t->table->last_incompatible_lsn >= copy->lsn || copy->last_lsn <= copy->queued_flush_lsn)
		transition_cancel_copy(t);
	else if (!matches_earlier_passes(copy, event->pass))
	{
		t->table->gap_restart_count++;
		transition_cancel_copy(t);
	}
	else
		copy->progress->object_names_digest = copy->schema->object_names_digest;
}

/* A schema that has come only with rows has no version. */
static bool
has_copied_version(const TableSchema *known, const TableSchema *copied)
{
	return known->is_commit_time ? table_schema_has_same_version(known, copied)
	                             : string_equal(known->storage, copied->storage);
}

/* The copy's schema can enter the stream only if no later one has arrived; otherwise the two must be equal. */
static void
validate_schema(Transition *t)
{
	CopyState *copy = &t->table->copy;
	const TableRecord *record = t->record;
	bool is_overtaken = !position_is_below(record->schema_position, copy->last_prefix);
	Error error;

	copy->phase = COPY_AWAITING_SCHEMA;
	if (!replica_check_settings(&t->table->settings, copy->schema, &error))
	{
		fail_copy(t, &error);
		return;
	}
	if (!column_policy_permits_schema(t->slot->column_policy, copy->schema))
	{
		transition_cancel_copy(t);
		return;
	}
	if (!is_overtaken)
	{
		polled_schemas_handle_copy_schema(t, copy->schema);
		copy->pending_schema = table_schema_ref(copy->schema);
		ddl_apply_copy_schema(t, t->slot->received_lsn);
	}
	else if (record->source_schema == nullptr || !table_schema_equal(record->source_schema, copy->schema) ||
	         (t->slot->needs_catalog_polling && !has_copied_version(record->source_schema, copy->schema)))
		transition_cancel_copy(t);
	else if (!record->source_schema->is_commit_time)
		ddl_update_commit_time_fields(t, copy->schema, false);

	/* A poll has put DDL that precedes this snapshot above it, and with it the truncation of a detached leaf. */
	copy->needs_later_snapshot = t->slot->needs_catalog_polling && is_overtaken && copy->last_lsn > copy->lsn;
	if (t->slot->needs_catalog_polling)
		transition_emit(t, (Action){ACTION_CHECK_CATALOG});
}

/* A union's own copy has no rows. It only takes a snapshot, below which it replaces its leaves with nothing. */
static void
start_empty_copy(Transition *t)
{
	t->table->copy.phase = COPY_READING;
	t->table->copy.started_at = t->slot->now;
	transition_emit(t, (Action){ACTION_RESUME_COPY, .schema = table_schema_ref(t->table->copy.schema)});
}

static void
start_reading(Transition *t)
{
	CopyState *copy = &t->table->copy;
	g_autoptr(TableSchema) bound = table_schema_copy(copy->schema);

	table_record_bind_schema(t->record, bound, t->record->source_schema);
	table_schema_assign(&copy->schema, bound);
	copy->phase = COPY_READING;
	if (copy->progress->pass_index == 0)
		copy->started_at = t->slot->now;
	transition_save_record(t);
	transition_log(t, LOG_LEVEL_DEBUG, "copying %s as of " LSN_FORMAT, t->table->label, LSN_ARGS(copy->last_lsn));
	transition_emit(t, (Action){ACTION_RESUME_COPY, .schema = table_schema_ref(bound)});
}

/* The rows of unfinished ranges will be read again, and may not be committed. */
static void
suspend_copy(CopyState *copy)
{
	copy->phase = COPY_SUSPENDED;
	copy->row_count = copy->progress->row_count;
	copy->has_unsaved_progress = true;
}

/*
 * error is NULL if the pass was suspended. One that could not start, as with a rejected password or the wrong standby,
 * shows nothing wrong with the earlier passes.
 */
static bool
can_resume(const TableState *table, const Error *error, bool has_started)
{
	const CopyState *copy = &table->copy;
	bool is_fatal = error != nullptr && !error_is_transient(error) && (has_started || error->kind == ERROR_NOT_FOUND);
	bool delays_erase =
	    table->erase_requests.length > 0 && table->copy_retry.failure_count >= MAX_FAILURES_BEFORE_ERASE;

	return !copy->is_cancelled && (copy->progress->ranges->len > 0 || copy->progress->pass_index > 0) &&
	       (error == nullptr || (!is_fatal && !delays_erase));
}

void
copy_handle_pass_ended(Transition *t, const TableEvent *event)
{
	CopyState *copy = &t->table->copy;
	bool is_complete = event->kind == EVENT_COPY_FINISHED && event->error == nullptr;
	bool has_started = copy->phase != COPY_QUEUED;

	g_assert(copy->phase != COPY_NONE && copy->phase != COPY_SUSPENDED && copy->phase != COPY_LOADED);
	g_assert(copy->phase == COPY_READING || copy->is_cancelled || !is_complete);
	if (event->kind == EVENT_COPY_SUSPENDED && !daily_window_is_open(t->slot->config->copy_window, t->slot->wall_time))
		t->table->has_leaf_rows_to_copy = true;
	copy_detail_handle_pass_ended(t, event->error);
	copy->phase = COPY_LOADED;
	copy->read_seconds += event->read_seconds;
	copy->min_interval = fmax(IDLE_FACTOR * copy->read_seconds, event->load_delay);
	if (is_complete)
	{
		copy_progress_record_last_snapshot(copy);
		copy->has_unsaved_progress = t->record->copy_progress != nullptr;
	}
	else if (can_resume(t->table, event->error, has_started))
	{
		suspend_copy(copy);
		transition_log(t, LOG_LEVEL_DEBUG,
		               "the copy of %s has released its snapshot, and will continue after %" PRId64 " rows",
		               t->table->label, copy->row_count);
		if (event->error != nullptr)
			transition_record_failure(t, &t->table->copy_retry, event->error);
	}
	else if (event->error != nullptr)
		fail_copy(t, event->error);
	else
	{
		copy->is_interrupted = !copy->is_cancelled;
		transition_cancel_copy(t);
	}
}

static void
start_reading_modified_rows(Transition *t)
{
	CopyState *copy = &t->table->copy;

	transition_log(t, LOG_LEVEL_INFO, "the copy of %s will now read the rows that were modified since it started",
	               t->table->label);
	copy->progress->method = COPY_METHOD_MODIFIED_ROWS;
	g_array_set_size(copy->progress->ranges, 0);
	suspend_copy(copy);
}

static void
delay_next_copy(Transition *t, double seconds)
{
	t->table->min_copy_time = fmax(t->table->min_copy_time, t->slot->now + seconds);
}

static void
apply_rate_limit(Transition *t)
{
	TableState *table = t->table;

	if (!table->copy.is_automatic || table->copy.is_interrupted || table->copy.schema == nullptr)
		return;

	/* Routine maintenance adds empty partitions, which cost nothing to merge. */
	if (table->copy.leaves->len > 0 && table->copy.row_count == 0 && !table->copy.is_cancelled)
		return;

	int period = freshness_get_seconds(&table->settings, BILLED_SIZE_FACTOR * table->copy.schema->byte_count);

	token_bucket_get_delay(&table->automatic_copies, t->slot->now, AUTOMATIC_COPY_BURST, period);
	table->automatic_copies.used_tokens++;
	table->min_copy_time = t->slot->now + table->copy.min_interval;
	delay_next_copy(t, token_bucket_get_delay(&table->automatic_copies, t->slot->now, AUTOMATIC_COPY_BURST, period));
}

static void
abort_copy(Transition *t)
{
	CopyState *copy = &t->table->copy;
	Lsn received_lsn = t->slot->received_lsn;

	if (difference_get_kind(t->table) != DIFFERENCE_NONE)
		difference_handle_aborted(t);
	if (table_is_verifying(t->table))
	{
		copy_state_clear(copy);
		return;
	}
	if (copy->keys != nullptr)
		subset_handle_aborted(t);
	else if (copy->error == nullptr)
		transition_log(t, LOG_LEVEL_DEBUG, "the copy of %s was cancelled: %s", t->table->label,
		               copy->is_interrupted ? "it made no progress" : "the table changed");
	else if (copy->error->kind == ERROR_NOT_FOUND && copy->leaves->len == 0)
		transition_remove_table(t, slot_get_position(t->slot, received_lsn), copy->error->message);
	else
	{
		transition_record_failure(t, &t->table->copy_retry, copy->error);
		if (copy->leaves->len > 0 && !error_is_transient(copy->error))
			transition_record_gap(t, received_lsn, "its new partition could not be copied separately");
	}
	apply_rate_limit(t);
	delay_next_copy(t, RESTART_DELAY);
	copy_state_clear(copy);
}

/* Whether the running task is a step of the copy. */
static bool
has_copy_task(const TableState *table)
{
	TaskKind kind = table->running_task;

	return kind == TASK_COMMIT_COPY || kind == TASK_COMMIT_SUBSET || kind == TASK_COMMIT_DIFFERENCE ||
	       kind == TASK_READ_HASHES;
}

/* Once the stream has passed a snapshot, it has shown every gap below it, and the flush watermark keeps that so. */
static void
advance_between_passes(Transition *t)
{
	TableState *table = t->table;
	CopyState *copy = &table->copy;

	if (copy->phase == COPY_LOADED && !has_copy_task(table) && !table_is_verifying(table) &&
	    copy_progress_needs_modified_rows(table))
		start_reading_modified_rows(t);
	else if (copy->phase == COPY_LOADED && copy->needs_later_snapshot)
		suspend_copy(copy);
	if (copy->has_unsaved_progress && copy_can_commit(table, t->slot))
		copy_progress_save(t);
	if ((copy->phase == COPY_LOADED || copy->has_unsaved_progress) && t->slot->requested_flush_lsn < copy->last_lsn)
		transition_emit(t, (Action){ACTION_REQUEST_FLUSH, .lsn = copy->last_lsn});
	if (can_start_next_pass(table, t->slot))
		start_next_pass(t);
}

void
copy_advance(Transition *t)
{
	const CopyState *copy = &t->table->copy;
	const SlotView *slot = t->slot;

	ddl_apply_copy_schema(t, slot->received_lsn);
	if (copy->phase == COPY_NONE && can_start_copy(t->table, slot))
		start_copy(t);
	else if (copy->phase == COPY_NONE && subset_can_start_copy(t->table, slot))
		start_subset_copy(t);
	else if (difference_can_start_verification(t->table, slot))
		start_verification(t);

	if (copy->phase == COPY_AWAITING_STREAM && !copy->is_cancelled && table_record_is_union(t->record))
		start_empty_copy(t);

	/*
	 * Only the stream can show whether the snapshot's rows once belonged to a table with restricted columns. A subset
	 * copy waits for it too: no other copy would follow a failover, and remove upserts that were ahead of the stream.
	 */
	if (copy->phase == COPY_AWAITING_STREAM && !copy->is_cancelled &&
	    ((!column_policy_is_enabled(slot->column_policy) && copy->keys == nullptr) ||
	     slot->received_lsn >= copy->last_lsn))
		validate_schema(t);

	/* An upsert goes directly into the replica, whose columns are those of source_schema. */
	if (copy->phase == COPY_AWAITING_SCHEMA && !copy->is_cancelled &&
	    (t->record->mode != MODE_UPSERT || copy->pending_schema == nullptr) && difference_prepare_pass(t))
		start_reading(t);

	/* The schema of this pass may have caused a gap. */
	difference_validate(t);
	copy_progress_validate(t);
	subset_validate(t);
	if (!copy->is_cancelled)
		advance_between_passes(t);
	else if ((copy->phase == COPY_LOADED || copy->phase == COPY_SUSPENDED) && !has_copy_task(t->table))
		abort_copy(t);
}

bool
copy_can_commit(const TableState *table, const SlotView *slot)
{
	const CopyState *copy = &table->copy;

	return copy->pending_schema == nullptr && slot->flushed_lsn >= copy->last_lsn &&
	       (!slot->needs_catalog_polling || (!slot->is_catalog_check_pending && !table_has_polled_ddl(table)));
}

GArray *
copy_list_replacements(const CopyState *copy, Oid union_leaf)
{
	const GArray *later = copy->progress->replacements;
	GArray *replacements = g_array_new(false, false, sizeof(CopyReplacement));

	if (copy->leaves->len == 0)
		g_array_append_vals(replacements, &(CopyReplacement){copy->prefix, union_leaf, copy->time}, 1);
	OID_SET_EACH (leaf, copy->leaves)
		g_array_append_vals(replacements, &(CopyReplacement){copy->prefix, leaf, copy->time}, 1);
	g_array_append_vals(replacements, later->data, later->len);

	/* To a union, the whole of a member is a leaf. */
	for (unsigned i = 1; union_leaf != 0 && i < replacements->len; i++)
		g_array_index(replacements, CopyReplacement, i).leaf = COPY_NO_LEAF;
	return replacements;
}

static void
set_base_copy(Transition *t)
{
	const TableState *table = t->table;
	const CopyState *copy = &table->copy;
	TableRecord *record = t->record;

	record->base_copy = copy->prefix;
	record->base_copy_end = copy->last_lsn > copy->lsn ? copy->last_prefix : (Position){};
	record_note_base_copy(record, copy->schema);
	table_schema_assign(&record->target_schema, record->source_schema);
	if (!table_record_is_union(record))
		policy_prune_bindings(t);
	record->has_soft_deletes = table->settings.deletes == DELETES_SOFT;
	record->is_trimmed = record->allows_difference = false;
	record->copied_at = copy->time;
	record->has_unchanged_toast = table->last_unchanged_toast_lsn >= copy->lsn;
	record->key_chain_bound = table->key_change_count - copy->initial_key_change_count;
	record->needs_rebuild = table_record_is_merged(record);
	record->needs_copy = table->last_gap_lsn >= copy->lsn;
	if (record->mode == MODE_UPSERT)
		transition_require_purge(t, position_pad(copy->prefix));
	scrub_handle_base_copy(t);

	/* An object may have been renamed since the snapshot. */
	record->object_names_digest = copy->schema->object_names_digest;
	if (record->object_names_digest != 0)
		transition_emit(t, (Action){ACTION_CHECK_CATALOG});
}

/*
 * There is a gap above the last snapshot. Readers get that snapshot, and the table stays frozen there. A leaf's gap may
 * lie between two snapshots, and readers then keep the old rows until that leaf is copied.
 */
static void
freeze_at_snapshot(Transition *t)
{
	TableState *table = t->table;

	const char *reason =
	    t->record->needs_copy ? table->last_gap_reason : "a partition or child changed during the copy";

	if (t->record->needs_copy)
		transition_log(t, LOG_LEVEL_WARNING, "%s will be copied again: %s", table->label, reason ?: "it has a gap");
	string_assign(&t->record->reason, reason);
	t->record->gap_limit = slot_get_watermark(t->slot, table->copy.last_lsn);
	t->record->limit_time = table->copy.last_time;
	delay_next_copy(t, t->slot->config->load_interval);
}

void
copy_commit(Transition *t)
{
	TableState *table = t->table;
	TableRecord *record = t->record;
	CopyState *copy = &table->copy;

	g_assert(copy->phase == COPY_LOADED && !copy->is_cancelled && t->slot->flushed_lsn >= copy->last_lsn);
	transition_log(t, table_record_is_union(record) ? LOG_LEVEL_DEBUG : LOG_LEVEL_INFO,
	               "copied %s: %" PRId64 " rows in %.1f s", table->label, copy->row_count,
	               t->slot->now - copy->started_at);
	apply_rate_limit(t);
	dead_letters_handle_copy(t);
	if (copy->leaves->len == 0)
		set_base_copy(t);
	else if (table_record_has_gap_in_base(record))
		record->base_copy_end = copy->last_prefix;

	/* The read limit passes from the gap to the views, which show the copy once they are updated. */
	transition_require_view_update(t, 0);
	if (!table_record_is_member(record))
	{
		record->view_limit = watermark_min(record->view_limit, record->gap_limit);
		table->view_limit_set_at = t->slot->now;
		table->has_unviewed_copy = true;
	}
	union_handle_copy(t);
	leaves_handle_copy(t);
	if (!record->needs_copy && record->leaves_to_copy->len == 0)
		record->gap_limit = WATERMARK_NONE;
	else if (copy->leaves->len == 0 && (copy->last_lsn == copy->lsn || record->leaves_to_copy->len == 0))
		freeze_at_snapshot(t);
	dead_letters_request_copy(t);
	record->copy_count++;
	table->gap_restart_count = 0;
	table->has_leaf_rows_to_copy = false;
	transition_save_record(t);
	copy_state_clear(copy);
}
