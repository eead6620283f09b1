#include "state/table_difference.h"

#include <inttypes.h>

#include "common/backoff.h"
#include "model/record_history.h"
#include "state/table_dead_letters.h"
#include "state/table_index.h"

/* A difference copy is given up after this many transient failures of its tasks. */
constexpr int MAX_TASK_FAILURES = 5;

/* Seconds. */
constexpr double INITIAL_RETRY_DELAY = 1;
constexpr double MAX_TASK_RETRY_DELAY = 60;

/* A recovery becomes a plain copy once most rows so far differ, and those exceed this share of the stored rows. */
constexpr double MIN_SAMPLED_SHARE = 0.1;

/* After a verification, the table has no other for this share of its duration, or of verify_interval if that is longer.
 */
constexpr double MIN_IDLE_SHARE = 1.0 / 16;

/* Whether a row has the same hash, and the same columns in the log, under both. */
static bool
has_same_stored_columns(const TableSchema *a, const TableSchema *b)
{
	if (a == b || a == nullptr || b == nullptr)
		return a != nullptr && b != nullptr;
	if (!table_schema_columns_equal(a, b))
		return false;
	for (unsigned i = 0; i < a->columns->len; i++)
	{
		const Column *x = a->columns->pdata[i];
		const Column *y = b->columns->pdata[i];

		if (x->log_index != y->log_index || !string_equal(x->added_at.digits, y->added_at.digits))
			return false;
	}
	return true;
}

/* Rows are matched by a unique key. A scrub needs a copy that replaces every row, and an expired row is no difference.
 */
static bool
is_comparable(const TableState *table)
{
	const TableRecord *record = table->record;
	const TableSchema *schema = record->source_schema;

	if (table_record_is_union(record) || table_record_is_member(record))
		return false;
	return record->is_active && record->mode != MODE_UPSERT && record->has_destination &&
	       has_same_stored_columns(record->target_schema, schema) && schema->key->len > 0 &&
	       !table_schema_has_leaf_in_key(schema) && record->replica_schema != nullptr && !record->needs_rebuild &&
	       record->leaves_to_copy->len == 0 && !record->needs_scrub && record->expiry_days == 0 &&
	       !table_record_has_gap_in_base(record) && !record_has_stale_oids(record) && !table->is_discarding &&
	       table->last_error == nullptr && !table->is_missing_from_catalog;
}

/*
 * In append mode a plain copy bills nothing. Only a rebuild applies another setting for deletes. After a change of the
 * key, even one that was undone, erase can trace no row until a base copy has lowered rekeyed_below and rehashed_below.
 */
static bool
can_recover(const TableState *table)
{
	const TableRecord *record = table->record;

	return record->needs_copy && record->allows_difference && record->mode == MODE_MERGE &&
	       record->has_soft_deletes == (table->settings.deletes == DELETES_SOFT) &&
	       !position_is_below(record->base_copy, record->rekeyed_below) &&
	       !position_is_below(record->base_copy, record->rehashed_below) && !watermark_is_none(record->gap_limit) &&
	       is_comparable(table);
}

/* Removals and requests wait for every copy, and a verification can take days. With no_copy, rows are missing on
 * purpose. */
static bool
can_verify(const TableState *table, const SlotView *slot)
{
	const TableRecord *record = table->record;

	return slot->config->verify_interval > 0 && !slot->once && !table->settings.no_copy && !record->needs_copy &&
	       watermark_is_none(record->gap_limit) && table->erase_requests.length == 0 &&
	       table->subset_requests.length == 0 && record->rescrub_at == 0 && record->erased_versions->len == 0 &&
	       !record->dead_letters.last_untracked.is_set && (table_record_is_merged(record) || !record->is_trimmed) &&
	       is_comparable(table);
}

static int64_t
get_last_comparison_time(const TableRecord *record)
{
	return MAX(record->verified_at, record->copied_at);
}

static bool
is_verification_due(const TableState *table, const SlotView *slot)
{
	double age = (double) (slot->wall_time - get_last_comparison_time(table->record)) / G_USEC_PER_SEC;

	return age >= slot->config->verify_interval && slot->now >= table->verify_retry.retry_at &&
	       table->copy.phase == COPY_NONE && table->record->hash_table == nullptr &&
	       table_get_replica_phase(table) == REPLICA_READY && can_verify(table, slot);
}

bool
difference_can_start_verification(const TableState *table, const SlotView *slot)
{
	if (!slot->is_leader || table->running_task != TASK_NONE || !is_verification_due(table, slot) ||
	    !daily_window_is_open(slot->config->copy_window, slot->wall_time))
		return false;
	ARRAY_EACH (const TableState, other, slot->tables->all)
		if (table_is_verifying(other) ||
		    (get_last_comparison_time(other->record) < get_last_comparison_time(table->record) &&
		     other->running_task == TASK_NONE && is_verification_due(other, slot)))
			return false;
	return true;
}

void
difference_handle_started(Transition *t)
{
	if (difference_get_kind(t->table) != DIFFERENCE_NONE)
		table_schema_assign(&t->table->copy.compared_schema, t->record->target_schema);
}

/* Why the pass's rows cannot be compared with the stored ones; NULL if they can. */
static const char *
get_pass_mismatch(const Transition *t)
{
	const CopyState *copy = &t->table->copy;

	if (copy->omits_updates)
		return "its publication omits updates or deletes";
	if (!table_schema_columns_equal(copy->schema, t->record->target_schema) ||
	    table_schema_has_leaf_in_key(copy->schema) || copy->progress->method == COPY_METHOD_LEAVES ||
	    !table_schema_keeps_object_names(copy->schema, t->record->object_names_digest))
		return "it was altered";
	return nullptr;
}

/* The next copy of a table with a gap is then a plain one. It does not wait, since this one has made no difference. */
static void
give_up(Transition *t, const char *reason)
{
	if (difference_get_kind(t->table) == DIFFERENCE_RECOVERY)
	{
		if (t->record->is_active)
			transition_log(t, LOG_LEVEL_INFO, "%s will be copied in full: %s", t->table->label, reason);
		t->record->allows_difference = false;
		t->table->copy.is_interrupted = true;
		transition_save_record(t);
	}
	else
		transition_log(t, LOG_LEVEL_WARNING, "could not verify %s: %s", t->table->label, reason);
	transition_cancel_copy(t);
}

bool
difference_prepare_pass(Transition *t)
{
	CopyState *copy = &t->table->copy;
	CopyProgress *progress = copy->progress;

	/* Below that size, the minimum bills of the added queries outweigh the rebuild. */
	if (progress->difference == DIFFERENCE_NONE && progress->pass_index == 0 && copy->keys == nullptr &&
	    copy->leaves->len == 0 && copy->schema->byte_count > (int64_t) t->slot->config->min_difference_mb << 20 &&
	    can_recover(t->table) && get_pass_mismatch(t) == nullptr)
	{
		transition_log(t, LOG_LEVEL_INFO, "%s is compared with its replica, and only the rows that differ are sent",
		               t->table->label);
		progress->difference = DIFFERENCE_RECOVERY;
		difference_handle_started(t);
	}
	if (progress->difference == DIFFERENCE_NONE)
		return true;
	if (get_pass_mismatch(t) != nullptr)
		give_up(t, get_pass_mismatch(t));
	else if (copy->hashes == nullptr && t->slot->requested_flush_lsn < copy->last_lsn)
		transition_emit(t, (Action){ACTION_REQUEST_FLUSH, .lsn = copy->last_lsn});
	return copy->hashes != nullptr && !copy->is_cancelled;
}

static bool
has_mostly_different_rows(const CopyState *copy)
{
	return copy->phase == COPY_READING && copy->progress->method != COPY_METHOD_MODIFIED_ROWS &&
	       2 * copy->uploaded_row_count > copy->row_count &&
	       (double) copy->uploaded_row_count > MIN_SAMPLED_SHARE * (double) copy->hashes->row_count;
}

void
difference_validate(Transition *t)
{
	const TableState *table = t->table;
	const CopyState *copy = &table->copy;
	DifferenceKind kind = difference_get_kind(table);

	if (kind == DIFFERENCE_NONE || copy->is_cancelled)
		return;

	bool is_unchanged = has_same_stored_columns(copy->compared_schema, t->record->target_schema) &&
	                    (copy->lsn == 0 || table->last_gap_lsn < copy->lsn);

	if (kind == DIFFERENCE_VERIFICATION && !(is_unchanged && can_verify(table, t->slot)))
		transition_cancel_copy(t);
	else if (kind == DIFFERENCE_RECOVERY && !(is_unchanged && can_recover(table)))
		give_up(t, "it changed while it was compared");
	else if (kind == DIFFERENCE_RECOVERY && has_mostly_different_rows(copy))
		give_up(t, "most of its rows differ");
}

void
difference_handle_aborted(Transition *t)
{
	TableState *table = t->table;
	RetrySchedule *retry = &table->verify_retry;

	/* The job of a failed commit may yet finish, after another comparison has read the stored rows. */
	if (table->copy.phase == COPY_LOADED && table->copy.task_failure_count > 0)
	{
		t->record->allows_difference = false;
		transition_save_record(t);
	}
	if (!table_is_verifying(table))
		return;
	if (table->copy.error != nullptr && table->copy.error->kind != ERROR_STOPPED)
		transition_log(t, LOG_LEVEL_WARNING, "could not verify %s: %s", table->label, table->copy.error->message);

	/* An attempt may have billed a scan of the replica, so the delay starts at a share of the interval. */
	double interval = t->slot->config->verify_interval;

	retry->retry_at = t->slot->now + backoff_get_delay(retry->failure_count++, interval / 64, interval);
}

/* A job of an earlier attempt, which may finish late, writes to another name. */
static char *
format_hash_table_name(const CopyProgress *progress)
{
	return g_strdup_printf("wal2bq_hashes_%u_%s", progress->table, progress->prefix.digits);
}

bool
difference_has_unused_hashes(const TableState *table)
{
	if (table->record->hash_table == nullptr)
		return false;
	if (difference_get_kind(table) == DIFFERENCE_NONE)
		return true;

	g_autofree char *name = format_hash_table_name(table->copy.progress);

	return !string_equal(name, table->record->hash_table);
}

bool
difference_needs_hashes(const TableState *table)
{
	const CopyState *copy = &table->copy;

	return difference_get_kind(table) != DIFFERENCE_NONE && copy->phase == COPY_AWAITING_SCHEMA &&
	       !copy->is_cancelled && copy->hashes == nullptr && !difference_has_unused_hashes(table);
}

/* Readers wait at a recovery's gap. A verification lets merges continue, so its rows must be above those. */
static bool
commits_at_first_snapshot(const CopyState *copy)
{
	return copy->progress->difference == DIFFERENCE_RECOVERY;
}

static void
add_unmerged(Transition *t, ChangeKind kind)
{
	const CopyState *copy = &t->table->copy;

	transition_add_unmerged(t, kind, (commits_at_first_snapshot(copy) ? copy->lsn : copy->last_lsn) - 1,
	                        copy->last_lsn - 1);
}

void
difference_prepare_task(Transition *t, TaskKind kind)
{
	CopyState *copy = &t->table->copy;

	transition_save_record(t);
	if (kind == TASK_READ_HASHES && copy->progress->pass_index == 0)
		copy->progress->bucket_count = row_hashes_get_bucket_count(copy->schema->row_count, copy->schema->byte_count);
	if (kind == TASK_READ_HASHES)
	{
		g_free(t->record->hash_table);
		t->record->hash_table = format_hash_table_name(copy->progress);
		return;
	}

	/* Even after a crash, a merge must know that its range may hold these rows. */
	add_unmerged(t, CHANGE_ANY);
	add_unmerged(t, CHANGE_REMOVAL);
}

void
difference_fill_task(Transition *t, Task *task)
{
	const CopyState *copy = &t->table->copy;

	/* Only in a gap can a row change its partition unnoticed, and pgoutput may omit the _leaf of a correct row. */
	bool includes_leaf = copy->progress->difference == DIFFERENCE_RECOVERY;

	task->progress = copy_progress_copy(copy->progress);
	task->hashes = row_hashes_ref(copy->hashes) ?: row_hashes_new(copy->progress->bucket_count, includes_leaf);
	task->copy_prefix = commits_at_first_snapshot(copy) ? copy->prefix : copy->last_prefix;
	task->copy_time = commits_at_first_snapshot(copy) ? copy->time : copy->last_time;
	task->copy_row_count = copy->row_count - copy->rejected_row_count;
}

static void
end_gap(Transition *t)
{
	TableState *table = t->table;
	TableRecord *record = t->record;

	/* The comparison was with the replica. If someone had corrected that by hand, the log lacks those corrections. */
	record->is_trimmed = true;
	record->needs_copy = record->allows_difference = false;
	record->gap_limit = WATERMARK_NONE;
	record->copy_count++;
	table->gap_restart_count = 0;
	if (record->target_schema == record->source_schema)
		return;
	table_schema_assign(&record->target_schema, record->source_schema);
	transition_require_view_update(t, 0);
}

/* A dead letter that now fits is a known difference. */
static void
report_verification(Transition *t, int64_t repaired_count, int64_t resolved_letter_count)
{
	int64_t unexplained_count = MAX(repaired_count - resolved_letter_count, 0);
	double duration = t->slot->now - t->table->copy.started_at;

	t->record->unexplained_row_count += unexplained_count;

	/* Trims, compactions and log checks wait for every copy, so consecutive verifications would starve them. */
	t->table->verify_retry =
	    (RetrySchedule){.retry_at = t->slot->now + MIN_IDLE_SHARE * MAX(t->slot->config->verify_interval, duration)};
	if (unexplained_count > 0)
		transition_log(t, LOG_LEVEL_ERROR,
		               "%s differed from its source in %" PRId64 " rows that no known gap explains; they are repaired",
		               t->table->label, unexplained_count);
}

static void
commit_difference(Transition *t, const TaskResult *result)
{
	TableState *table = t->table;
	TableRecord *record = t->record;
	CopyState *copy = &table->copy;
	int64_t letter_count = dead_letter_set_count_tracked(&record->dead_letters);

	transition_log(t, LOG_LEVEL_INFO, "compared %s: %" PRId64 " rows in %.1f s, %" PRId64 " repaired", table->label,
	               copy->row_count, t->slot->now - copy->started_at, result->repaired_row_count);
	log_counts_add_rows(&record->log_counts, result->committed_row_count);
	dead_letters_handle_copy(t);
	record->verified_at = copy->time;
	record->repaired_row_count += result->repaired_row_count;
	if (result->has_unmerged_truncation)
		add_unmerged(t, CHANGE_TRUNCATION);
	if (copy->progress->difference == DIFFERENCE_RECOVERY)
		end_gap(t);
	else
		report_verification(t, result->repaired_row_count,
		                    MAX(letter_count - dead_letter_set_count_tracked(&record->dead_letters), 0));

	/* The rows that someone has deleted from the replica are restored, and need no rebuild. */
	if (result->repaired_row_count > 0)
		record->replica_row_count = 0;
	if (result->repaired_row_count > 0 || copy->progress->difference == DIFFERENCE_RECOVERY)
		table->merge_due_below = slot_get_watermark(t->slot, copy->last_lsn);
	dead_letters_request_copy(t);
	copy_state_clear(copy);
}

static void
handle_task_error(Transition *t, const Task *task)
{
	const Error *error = &task->result.error;
	int failure_count = ++t->table->copy.task_failure_count;

	if (error->kind != ERROR_STOPPED && (!error_is_transient(error) || failure_count >= MAX_TASK_FAILURES))
		give_up(t, error->message);
	else
		t->table->task_retries[task->kind].retry_at =
		    t->slot->now + backoff_get_delay(failure_count - 1, INITIAL_RETRY_DELAY, MAX_TASK_RETRY_DELAY);
}

void
difference_handle_task_finished(Transition *t, const Task *task)
{
	CopyState *copy = &t->table->copy;
	bool has_failed = task->result.error.kind != ERROR_NONE;

	/* Deleting such rows lowers numRows with no merge. */
	if (task->kind == TASK_COMMIT_DIFFERENCE && task->hashes->foreign_row_count > 0)
		t->record->replica_row_count = 0;
	if (copy->is_cancelled)
		copy->task_failure_count += has_failed;
	else if (has_failed)
		handle_task_error(t, task);
	else if (task->kind == TASK_READ_HASHES)
		copy->hashes = row_hashes_ref(task->hashes);
	else
		commit_difference(t, &task->result);
}
