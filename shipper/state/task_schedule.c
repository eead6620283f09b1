#include "state/task_schedule.h"

#include "model/freshness.h"
#include "state/table_compaction.h"
#include "state/table_copy.h"
#include "state/table_difference.h"
#include "state/table_erase.h"
#include "state/table_scrub.h"
#include "state/table_subset.h"

static TaskNeed
get_need(bool is_due)
{
	return is_due ? TASK_DUE : TASK_WAITING;
}

static bool
is_flushed(const SlotView *slot, Position position)
{
	return watermark_is_below(position_to_watermark(position), slot_get_flushed(slot));
}

/* Removals wait for this, so that no view, rebuild or copy still depends on the rows that they delete. */
static bool
is_log_quiescent(const TableState *table)
{
	return table->record->mode != MODE_UPSERT && table->record->replica_schema != nullptr &&
	       table_get_replica_phase(table) == REPLICA_READY && table->copy.phase == COPY_NONE;
}

static TaskNeed
get_view_update_need(const TableState *table, const SlotView *slot)
{
	const TableRecord *record = table->record;
	bool reads_log_alone = record->mode != MODE_UPSERT && !table_record_reads_replica(record);

	if (table_get_replica_phase(table) != REPLICA_UPDATING_VIEWS || (reads_log_alone && record->is_trimmed))
		return TASK_NOT_NEEDED;
	if (table_record_has_gap_in_base(record) || table_record_awaits_members(record))
		return TASK_NOT_NEEDED;
	if (record->mode != MODE_UPSERT)
		return TASK_DUE;

	/* It drops columns, so none may be newer than target_schema, or be named by rows that are still in flight. */
	if (record->target_schema != record->source_schema)
		return TASK_NOT_NEEDED;
	return get_need(table->has_unviewed_copy || record->replica_schema == nullptr ||
	                is_flushed(slot, record->schema_position));
}

double
task_get_merge_delay(const TableState *table, const SlotView *slot)
{
	const TableRecord *record = table->record;
	int64_t elapsed = slot->wall_time - record->merged_at;

	if (!record->is_active || elapsed < 0)
		return 0;
	return freshness_get_effective_seconds(&table->settings, record) -
	       (double) (elapsed + table->merge_duration) / G_USEC_PER_SEC;
}

static TaskKind
find_due_task(const TableState *table, const SlotView *slot, TaskKind first)
{
	for (TaskKind kind = first; kind < TASK_KIND_COUNT; kind++)
		if (slot->now >= table->task_retries[kind].retry_at && task_get_need(table, slot, kind) == TASK_DUE)
			return kind;
	return TASK_NONE;
}

/* A merge that takes half the freshness is due again when it ends, and would starve every task of lower priority. */
static bool
yields_to_other_task(const TableState *table, const SlotView *slot)
{
	double seconds = (double) table->merge_duration / G_USEC_PER_SEC;

	return 2 * seconds >= freshness_get_effective_seconds(&table->settings, table->record) &&
	       find_due_task(table, slot, TASK_MERGE + 1) != TASK_NONE;
}

/* The first merge in append mode is a rebuild, so it needs a complete log. */
static TaskNeed
get_first_compaction_need(const TableState *table, const SlotView *slot)
{
	const TableRecord *record = table->record;

	if (!record->is_active || record->needs_copy || record->is_trimmed || !watermark_is_none(record->gap_limit) ||
	    slot->skip_merges || !is_log_quiescent(table) || !compaction_is_due(record, slot->config))
		return TASK_NOT_NEEDED;
	return get_need(!slot->once || slot->flushed_lsn >= slot->end_lsn);
}

static TaskNeed
get_merge_need(const TableState *table, const SlotView *slot)
{
	const PendingErase *erase = table_get_next_erase(table);
	Watermark limit = table_get_merge_limit(table, slot);
	bool can_progress = table_has_unmerged_below(table, limit);

	if (table->record->mode == MODE_APPEND && !table_record_is_merged(table->record))
		return get_first_compaction_need(table, slot);
	if (table_get_replica_phase(table) != REPLICA_READY || !table_has_unmerged_below(table, table->record->gap_limit))
		return TASK_NOT_NEEDED;
	if (subset_is_copying(table))
		return TASK_NOT_NEEDED;
	if (subset_awaits_merge(table, slot) ||
	    (!slot->skip_merges && table_has_unmerged_below(table, table->merge_due_below)))
		return get_need(can_progress);
	if (erase != nullptr && table_has_unmerged_below(table, slot_get_watermark(slot, erase->lsn)))
		return get_need(can_progress && slot->flushed_lsn >= erase->lsn);
	if (table->record->mode == MODE_APPEND && !compaction_is_due(table->record, slot->config))
		return TASK_NOT_NEEDED;
	if (!slot->once && task_get_merge_delay(table, slot) > 0)
		return TASK_NOT_NEEDED;
	if (!slot->once)
		return get_need(can_progress && !yields_to_other_task(table, slot));

	/* --once pays for one merge, at its end. */
	Watermark end = watermark_min(slot_get_watermark(slot, slot->end_lsn), table->record->gap_limit);
	bool is_over_budget = table->record->budget_seconds > 0 &&
	                      slot->wall_time < table->record->merged_at + table->record->budget_seconds * G_USEC_PER_SEC;

	if (slot->skip_merges || is_over_budget || !table_has_unmerged_below(table, end) ||
	    (table_is_copy_needed(table, slot) && !table_awaits_copy_window(table, slot)))
		return TASK_NOT_NEEDED;
	return get_need(!watermark_is_below(limit, end));
}

/* Daily, for as long as a merge since the last trim may have left rows to remove. */
static TaskNeed
get_trim_need(const TableState *table, const SlotView *slot)
{
	const TableRecord *record = table->record;
	int64_t retention = table->settings.log_retention_days * USEC_PER_DAY;

	if (retention == 0 || record->mode != MODE_MERGE || slot->skip_merges || !is_log_quiescent(table) ||
	    slot->wall_time <= record->trimmed_at + USEC_PER_DAY ||
	    record->merged_at + retention + 2 * USEC_PER_DAY <= record->trimmed_at)
		return TASK_NOT_NEEDED;
	return get_need(!slot->once || (slot->flushed_lsn >= slot->end_lsn &&
	                                !table_has_unmerged_below(table, slot_get_watermark(slot, slot->end_lsn))));
}

/* In append mode the log is the only copy, and no merge or rebuild would notice a loss. */
static bool
is_log_check_due(const TableState *table, const SlotView *slot)
{
	const TableRecord *record = table->record;

	return record->mode == MODE_APPEND && slot->now >= table->next_log_check_at && record->is_active &&
	       !record->needs_copy && !record->is_trimmed && is_log_quiescent(table);
}

/* Such a task reads the stored rows at a snapshot, as the views do. */
static TaskNeed
get_comparison_need(const TableState *table, const SlotView *slot)
{
	return get_need(copy_can_commit(table, slot) && table_get_replica_phase(table) == REPLICA_READY);
}

TaskNeed
task_get_need(const TableState *table, const SlotView *slot, TaskKind kind)
{
	const TableRecord *record = table->record;

	if (table_is_abandoned(table, slot))
		return TASK_NOT_NEEDED;
	switch (kind)
	{
		case TASK_COMMIT_COPY:
			if (table->copy.phase != COPY_LOADED || table->copy.is_cancelled || table->copy.keys != nullptr ||
			    difference_get_kind(table) != DIFFERENCE_NONE)
				return TASK_NOT_NEEDED;
			return get_need(copy_can_commit(table, slot));
		case TASK_COMMIT_DIFFERENCE:
			if (table->copy.phase != COPY_LOADED || table->copy.is_cancelled || table->copy.hashes == nullptr)
				return TASK_NOT_NEEDED;
			return get_comparison_need(table, slot);
		case TASK_READ_HASHES:
			return difference_needs_hashes(table) ? get_comparison_need(table, slot) : TASK_NOT_NEEDED;
		case TASK_DROP_HASHES:
			return difference_has_unused_hashes(table) ? TASK_DUE : TASK_NOT_NEEDED;
		case TASK_COMMIT_SUBSET:
			if (table->copy.phase != COPY_LOADED || !subset_is_copying(table))
				return TASK_NOT_NEEDED;
			return get_comparison_need(table, slot);
		case TASK_READ_KEYS:
			return subset_needs_keys(table, slot) ? TASK_DUE : TASK_NOT_NEEDED;
		case TASK_CHECK_OBJECTS:
			return table->needs_object_check ? TASK_DUE : TASK_NOT_NEEDED;
		case TASK_UPDATE_VIEWS:
			return get_view_update_need(table, slot);
		case TASK_REBUILD:
			if (table_get_replica_phase(table) != REPLICA_REBUILDING || record->is_trimmed)
				return TASK_NOT_NEEDED;
			return get_need(
			    watermark_is_below(table_record_get_base_watermark(record), table_get_merge_limit(table, slot)));
		case TASK_PURGE:
			if (table_get_replica_phase(table) != REPLICA_PURGING || record->target_schema != record->source_schema)
				return TASK_NOT_NEEDED;
			/* A copy's rows may be older than the truncation, and still to be written. */
			return get_need(table->copy.phase == COPY_NONE && is_flushed(slot, record->purge_below));
		case TASK_MERGE:
			return get_merge_need(table, slot);
		case TASK_SCRUB:
			if (!scrub_is_ready(table, slot))
				return TASK_NOT_NEEDED;
			return get_need(slot->flushed_lsn >= scrub_get_flush_lsn(table, slot));
		case TASK_ERASE:
			return table_get_next_erase(table) != nullptr ? get_need(erase_is_due(table, slot)) : TASK_NOT_NEEDED;
		case TASK_FIND_EXPIRED:
			return get_trim_need(table, slot);
		case TASK_CHECK_LOG:
			if (!is_log_check_due(table, slot))
				return TASK_NOT_NEEDED;
			/* --once has only one check, and rows that are written but not counted yet could hide a loss. */
			return get_need(!slot->once || slot->flushed_lsn >= slot->end_lsn);
		case TASK_NONE:
		case TASK_PREPARE:
		case TASK_MEASURE_CHAINS:
		case TASK_TRIM:
		case TASK_KIND_COUNT:
			break;
	}
	return TASK_NOT_NEEDED;
}

TaskNeed
task_get_highest_need(const TableState *table, const SlotView *slot)
{
	TaskNeed highest = TASK_NOT_NEEDED;

	for (TaskKind kind = 0; kind < TASK_KIND_COUNT; kind++)
	{
		TaskNeed need = task_get_need(table, slot, kind);

		highest = MAX(highest, need);
	}
	return highest;
}

/* Each kind backs off separately, so that a failing scrub cannot starve an erase or a merge. */
TaskKind
task_select_next(const TableState *table, const SlotView *slot)
{
	return find_due_task(table, slot, 0);
}
