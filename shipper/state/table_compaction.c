#include "state/table_compaction.h"

#include "model/naming.h"
#include "state/table_index.h"
#include "state/table_repair.h"

/*
 * Seconds between checks for a row access policy on the log. Each is a query that bills nothing. Between the two limits
 * the interval is a second for each table, so the slot starts at most one check a second.
 */
constexpr unsigned MIN_ROW_POLICY_CHECK_INTERVAL = 30;
constexpr unsigned MAX_ROW_POLICY_CHECK_INTERVAL = 300;

bool
compaction_is_due(const TableRecord *record, const Config *config)
{
	const LogCounts *counts = &record->log_counts;

	if (record->has_log_row_policy)
		return false;
	if (record->compacted_name != nullptr)
		return counts->unmerged >= MAX(config->min_compaction_rows, record->replica_row_count / 2);

	/* An estimate of the base copy's rows. Each argument is an upper bound. */
	int64_t copy_row_count = MIN(record->copied_row_count, counts->total - counts->unmerged);

	return counts->total - copy_row_count >= MAX(config->min_compaction_rows, copy_row_count / 2);
}

void
compaction_start(Transition *t)
{
	TableRecord *record = t->record;

	record->compacted_dataset = g_strdup(t->slot->config->changes_dataset);
	record->compacted_name = table_get_object_name(record->base_name, "compacted");
	repair_require_rebuild(t);
}

void
compaction_schedule_row_policy_check(Transition *t)
{
	if (!table_record_tracks_row_policy(t->record) || t->slot->now < t->table->next_row_policy_check_at)
		return;

	unsigned interval = CLAMP(t->slot->tables->all->len, MIN_ROW_POLICY_CHECK_INTERVAL, MAX_ROW_POLICY_CHECK_INTERVAL);

	/* --once ends only when no table has work, which repeated checks of many tables could prevent. */
	t->table->next_row_policy_check_at = t->slot->once ? INFINITY : t->slot->now + interval;
	t->table->needs_object_check = true;
}

bool
compaction_apply_row_policy(Transition *t, const Task *task)
{
	TableRecord *record = t->record;

	if (task->kind != TASK_CHECK_OBJECTS && task->kind != TASK_REBUILD)
		return false;
	record->has_log_row_policy = task->result.has_log_row_policy;
	if (!record->has_log_row_policy || record->compacted_name == nullptr)
		return false;
	transition_log(t, LOG_LEVEL_WARNING,
	               "%s is not compacted while its log has a row access policy, so its live view reads the whole log",
	               t->table->label);
	g_clear_pointer(&record->compacted_dataset, g_free);
	g_clear_pointer(&record->compacted_name, g_free);
	record->needs_rebuild = false;
	transition_require_view_update(t, 0);
	return true;
}
