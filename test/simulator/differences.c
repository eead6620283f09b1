#include "differences.h"

#include <inttypes.h>

#include "coverage.h"
#include "drift.h"
#include "history.h"

/* The committed rows lie above the uploaded ones. */
constexpr int COMMITTED_ORDINAL = 2;

static Lsn
get_prefix_lsn(Position prefix)
{
	return position_to_watermark(prefix).lsn;
}

/* NULL if the copy has none. */
static const HashTable *
find_hash_table(const Destination *destination, const Task *task)
{
	for (unsigned i = destination->hash_tables->len; i-- > 0;)
		if (g_array_index(destination->hash_tables, HashTable, i).lsn == get_prefix_lsn(task->progress->prefix))
			return &g_array_index(destination->hash_tables, HashTable, i);
	return nullptr;
}

static void
check_unmerged(const Destination *destination, const Task *task, Lsn lsn)
{
	if (table_record_is_merged(task->record) && destination->merged_lsn > lsn)
		history_fail("contents: %s was merged past %" PRIu64 ", a snapshot of its difference copy", task->record->name,
		             lsn);
}

ErrorKind
differences_read_hashes(Destination *destination, const Task *task)
{
	bool is_merged = table_record_is_merged(task->record);
	Lsn lsn = get_prefix_lsn(task->progress->prefix);
	Lsn from_lsn = is_merged ? destination->merged_lsn : record_get_base_lsn(task->record);

	if (task->progress->pass_index > 0)
		return find_hash_table(destination, task) != nullptr ? ERROR_NONE : ERROR_NOT_FOUND;
	if (is_merged && !destination->has_replica)
		return ERROR_NOT_FOUND;
	check_unmerged(destination, task, lsn);

	RowSet rows = destination_apply_log(destination, is_merged ? destination->replica_rows : 0, from_lsn, lsn, nullptr);

	g_array_append_vals(destination->hash_tables, &(HashTable){lsn, rows}, 1);
	return ERROR_NONE;
}

/* The rows that the log adds or removes in that range, or with is_uploaded those that copies have uploaded there. */
static RowSet
collect_rows(const Destination *destination, Lsn from_lsn, Lsn to_lsn, bool is_uploaded)
{
	RowSet rows = 0;

	for (unsigned i = 0; i < destination->entries->len; i++)
	{
		const LogEntry *entry = &g_array_index(destination->entries, LogEntry, i);

		if (entry->lsn >= from_lsn && entry->lsn < to_lsn && entry->is_uncommitted_copy == is_uploaded)
			rows |= entry->added | entry->removed;
	}
	return rows;
}

static void
commit_modified_rows(Destination *destination, const GArray *replacements)
{
	for (unsigned i = 1; i < replacements->len; i++)
	{
		Lsn lsn = get_prefix_lsn(g_array_index(replacements, CopyReplacement, i).prefix);

		destination_add_entry(destination, (LogEntry){lsn, COMMITTED_ORDINAL, CHANGE_REMOVAL,
		                                              .added = collect_rows(destination, lsn, lsn + 1, true)});
	}
}

ErrorKind
differences_commit(Destination *destination, Task *task)
{
	const CopyProgress *progress = task->progress;
	const HashTable *stored = find_hash_table(destination, task);
	bool is_recovery = progress->difference == DIFFERENCE_RECOVERY;
	Lsn lsn = get_prefix_lsn(task->copy_prefix);

	/* The real task counts the uploaded rows. */
	if (stored == nullptr || destination->deleted_lsn > stored->lsn)
		return ERROR_INVALID;
	check_unmerged(destination, task, lsn);

	RowSet copied = collect_rows(destination, stored->lsn, stored->lsn + 1, true);
	RowSet changed = collect_rows(destination, stored->lsn, copy_progress_get_last_range_lsn(progress), false);
	RowSet differing = (copied ^ stored->rows) & ~changed;

	/* The repair of a row that has not drifted would be a false alert. */
	if (!is_recovery && (differing & ~drift_get_rows(table_name_get_index(task->record->name), stored->lsn)) != 0 &&
	    destination->deleted_lsn <= record_get_base_lsn(task->record))
		history_fail("contents: a verification of %s repairs the rows %" PRIx64, task->record->name, differing);
	destination_add_entry(destination,
	                      (LogEntry){lsn, COMMITTED_ORDINAL, CHANGE_REMOVAL, differing & ~copied, differing & copied});
	commit_modified_rows(destination, progress->replacements);
	if (is_recovery)
		destination->recovered_lsn = MAX(destination->recovered_lsn, lsn);
	if (is_recovery && differing != 0)
		coverage_add(COVERAGE_SCENARIO, SCENARIO_RECOVERED_BY_DIFFERENCE);
	if (progress->pass_index > 0)
		coverage_add(COVERAGE_SCENARIO, is_recovery ? SCENARIO_RECOVERY_RESUMED : SCENARIO_VERIFICATION_RESUMED);
	task->result.repaired_row_count = __builtin_popcountll(differing);
	return ERROR_NONE;
}
