#include "bigquery.h"

#include <inttypes.h>

#include "coverage.h"
#include "differences.h"
#include "drift.h"
#include "history.h"
#include "invariants.h"

BigQuery bigquery;

void
bigquery_init()
{
	bigquery = (BigQuery){.journal.flushed_lsn = source.confirmed_lsn};
	drift_init();
	for (int name = 0; name < NAME_COUNT; name++)
	{
		bigquery.destinations[name].entries = g_array_new(false, false, sizeof(LogEntry));
		bigquery.destinations[name].hash_tables = g_array_new(false, false, sizeof(HashTable));
	}
}

void
bigquery_clear()
{
	g_free(bigquery.journal.column_policy);
	for (int name = 0; name < NAME_COUNT; name++)
	{
		table_record_free(bigquery.journal.rows[name].record);
		table_schema_unref(bigquery.destinations[name].view.schema);
		g_array_unref(bigquery.destinations[name].entries);
		g_array_unref(bigquery.destinations[name].hash_tables);
	}
}

void
bigquery_write_journal(const JournalWrite *write)
{
	Journal *journal = &bigquery.journal;
	int64_t version = write->first_version;

	TRACE("bigquery: journal write of generation %" PRId64 ", watermark %" PRIu64, version >> GENERATION_SHIFT,
	      write->flushed.lsn);
	ARRAY_EACH (const JournalEntry, entry, write->entries)
	{
		JournalRow *row = &journal->rows[table_name_get_index(entry->record->name)];

		TRACE("bigquery:   %s is %s, base copy %" PRIu64 ", read limit %" PRId64, entry->record->name,
		      table_status_get_name(entry->status), record_get_base_lsn(entry->record),
		      (int64_t) table_record_get_read_limit(entry->record).lsn);
		coverage_add(COVERAGE_STATUS, entry->status);
		invariants_check_journal_entry(entry, write);
		if (version > row->version)
		{
			table_record_free(row->record);
			*row = (JournalRow){version, table_record_copy(entry->record), entry->status};
		}
		version++;
	}
	if (write->column_policy != nullptr && version > journal->policy_version)
	{
		journal->policy_version = version;
		string_assign(&journal->column_policy, write->column_policy);
	}
	version += write->column_policy != nullptr;
	if (version > journal->version)
	{
		journal->version = version;
		journal->flushed_lsn = write->flushed.lsn;
	}
	bigquery.is_changed = true;
}

LogEntry *
destination_add_entry(Destination *destination, LogEntry entry)
{
	GArray *entries = destination->entries;
	unsigned index = 0;

	for (; index < entries->len; index++)
	{
		LogEntry *stored = &g_array_index(entries, LogEntry, index);

		if (stored->lsn == entry.lsn && stored->ordinal == entry.ordinal)
		{
			stored->added |= entry.added;
			stored->removed |= entry.removed;
			return stored;
		}
		if (stored->lsn > entry.lsn || (stored->lsn == entry.lsn && stored->ordinal > entry.ordinal))
			break;
	}
	g_array_insert_val(entries, index, entry);
	return &g_array_index(entries, LogEntry, index);
}

ErrorKind
bigquery_write_rows(int name, const Payload *payload)
{
	Destination *destination = &bigquery.destinations[name];

	if (!destination->has_log)
		return ERROR_NOT_FOUND;
	if (simulation.mode != MODE_UPSERT && destination->column_count < payload->column_count)
		return ERROR_INVALID;

	TRACE("bigquery: %s has commits %" PRIx64 ", other rows at %" PRIu64, table_names[name], payload->commit_mask,
	      payload->entry.lsn);
	for (int i = 0; i < source.commit_count; i++)
	{
		const Commit *commit = &source.commits[i];

		if ((payload->commit_mask >> i & 1) != 0 && commit->kind < COMMIT_STALE)
			destination_add_entry(destination,
			                      (LogEntry){commit->lsn, 0,
			                                 commit->kind == COMMIT_DELETE ? CHANGE_REMOVAL : CHANGE_TRUNCATION,
			                                 commit->removed, commit->added});
	}
	if (payload->has_entry)
		destination_add_entry(destination, payload->entry);
	destination->commit_mask |= payload->commit_mask;
	bigquery.is_changed = true;
	return ERROR_NONE;
}

RowSet
destination_apply_log(const Destination *destination, RowSet rows, Lsn from_lsn, Lsn to_lsn, const bool *has_changes)
{
	for (unsigned i = 0; i < destination->entries->len; i++)
	{
		const LogEntry *entry = &g_array_index(destination->entries, LogEntry, i);

		if (entry->lsn < from_lsn || entry->lsn >= to_lsn || entry->is_uncommitted_copy)
			continue;
		if (has_changes == nullptr || has_changes[entry->kind])
			rows &= ~entry->removed;
		rows |= entry->added;
	}
	return rows;
}

void
bigquery_delete_object(int name, TaskKind kind)
{
	Destination *destination = &bigquery.destinations[name];

	if (simulation.mode != MODE_UPSERT && (kind == TASK_MERGE || kind == TASK_UPDATE_VIEWS) && random_test_percent(70))
	{
		TRACE("bigquery: the replica of %s is deleted", table_names[name]);
		destination->has_replica = false;
	}
	else if (destination->has_log)
	{
		TRACE("bigquery: the log of %s is deleted", table_names[name]);
		destination->has_log = false;
		destination->column_count = 0;
		destination->commit_mask = 0;
		destination->deleted_lsn = source.lsn;
		g_array_set_size(destination->entries, 0);
	}
}

static ErrorKind
prepare_destination(Destination *destination, Task *task)
{
	const TableRecord *record = task->record;
	bool is_upsert = record->mode == MODE_UPSERT;

	g_assert(!is_upsert || record->source_schema != nullptr);
	destination->has_log |=
	    is_upsert ? record->needs_copy || record->replica_schema == nullptr : !record->has_destination;
	if (!destination->has_log)
		return ERROR_NOT_FOUND;
	destination->column_count = MAX(destination->column_count, (int) record->log_columns->len);
	if (is_upsert)
		task->result.column_kinds = g_new0(ValueKind, record->source_schema->columns->len);
	return ERROR_NONE;
}

static void
commit_copy(Destination *destination, const Task *task)
{
	for (unsigned i = 0; i < task->replacements->len; i++)
	{
		const CopyReplacement *row = &g_array_index(task->replacements, CopyReplacement, i);
		RowSet replaced = row->leaf == 0                   ? ALL_ROWS
		                  : row->leaf <= BASE_COPY_NO_LEAF ? 0
		                                                   : source_get_inserted_rows(row->leaf);

		destination_add_entry(destination,
		                      (LogEntry){position_to_watermark(row->prefix).lsn, 0, CHANGE_TRUNCATION, replaced})
		    ->is_uncommitted_copy = false;
	}
}

static void
replace_view(Destination *destination, const TableRecord *record, bool reads_replica)
{
	table_schema_assign(&destination->view.schema, record->target_schema);
	destination->view.base_lsn = record_get_base_lsn(record);
	destination->view.base_end_lsn = table_record_get_base_watermark(record).lsn;
	destination->view.reads_replica = reads_replica;
}

static ErrorKind
update_views(Destination *destination, const TableRecord *record)
{
	bool reads_replica = table_record_reads_replica(record);

	if (reads_replica && !destination->has_replica)
		return ERROR_NOT_FOUND;
	replace_view(destination, record, reads_replica);
	return ERROR_NONE;
}

static ErrorKind
rebuild_replica(Destination *destination, Task *task)
{
	/* The view is replaced in a request of its own. */
	replace_view(destination, task->record, false);
	if (simulation_inject_fault(FAULT_TRANSIENT))
		return ERROR_RETRY;

	destination->has_replica = destination->view.reads_replica = true;
	destination->merged_lsn = task->merge_limit.lsn;
	destination->replica_rows =
	    destination_apply_log(destination, 0, record_get_base_lsn(task->record), task->merge_limit.lsn, nullptr);
	task->result.merged = task->merge_limit;
	invariants_check_replica(task->record);
	return ERROR_NONE;
}

static ErrorKind
merge_log(Destination *destination, Task *task)
{
	const TableRecord *record = task->record;
	Lsn from_lsn = destination->merged_lsn;
	bool has_changes[CHANGE_KIND_COUNT];

	if (!destination->has_replica || from_lsn <= record_get_base_lsn(record))
		return ERROR_NOT_FOUND;
	for (ChangeKind kind = 0; kind < CHANGE_KIND_COUNT; kind++)
		has_changes[kind] = from_lsn < record->merged.lsn || table_record_has_unmerged(record, kind);
	destination->replica_rows =
	    destination_apply_log(destination, destination->replica_rows, from_lsn, task->merge_limit.lsn, has_changes);
	destination->merged_lsn = MAX(from_lsn, task->merge_limit.lsn);
	task->result.merged = (Watermark){EPOCH, destination->merged_lsn};
	invariants_check_replica(record);
	return ERROR_NONE;
}

static void
purge_replica(Destination *destination, Lsn below_lsn)
{
	destination_add_entry(destination, (LogEntry){below_lsn, -1, CHANGE_REMOVAL,
	                                              destination_apply_log(destination, 0, 0, below_lsn, nullptr)});
}

/* The subset has every key, so a copy that is incomplete, or is of another table, changes what readers see. */
static ErrorKind
commit_subset(Destination *destination, const Task *task)
{
	Lsn lsn = position_to_watermark(task->copy_prefix).lsn;

	if (simulation.mode == MODE_UPSERT)
	{
		purge_replica(destination, lsn);
		drift_handle_repaired(table_name_get_index(task->record->name), lsn);
		return ERROR_NONE;
	}
	if (table_record_is_merged(task->record) && destination->merged_lsn > lsn)
		history_fail("contents: %s was merged past the snapshot of its subset copy", task->record->name);

	/* The real task counts the copied rows. */
	if (destination->deleted_lsn > lsn)
		return ERROR_RETRY;

	RowSet stored =
	    table_record_is_merged(task->record) && destination->has_replica
	        ? destination_apply_log(destination, destination->replica_rows, destination->merged_lsn, lsn, nullptr)
	        : destination_apply_log(destination, 0, record_get_base_lsn(task->record), lsn, nullptr);
	RowSet copied = destination_add_entry(destination, (LogEntry){lsn, .is_uncommitted_copy = true})->added;

	destination_add_entry(destination, (LogEntry){lsn, 1, CHANGE_REMOVAL, stored & ~copied, copied & ~stored});
	drift_handle_repaired(table_name_get_index(task->record->name), lsn);
	return ERROR_NONE;
}

bool
bigquery_find_deleted_objects(const TableRecord *record, bool is_deleted[REQUIRED_KIND_COUNT])
{
	const Destination *destination = &bigquery.destinations[table_name_get_index(record->name)];
	g_autoptr(GPtrArray) objects = required_objects_list(record, simulation.config);

	ARRAY_EACH (const RequiredObject, object, objects)
		if (object->kind == REQUIRED_LOG || (object->kind == REQUIRED_REPLICA && record->mode == MODE_UPSERT))
			is_deleted[object->kind] = !destination->has_log;
		else if (object->kind == REQUIRED_REPLICA)
			is_deleted[object->kind] = !destination->has_replica;
	return is_deleted[REQUIRED_LOG] || is_deleted[REQUIRED_REPLICA];
}

/* Row counts are not modelled, so a proof fails at random. */
static bool
fails_proof(const Task *task)
{
	return (task->kind == TASK_REBUILD || task->kind == TASK_MERGE || task->kind == TASK_CHECK_LOG) &&
	       !simulation.is_recovering && random_test_percent(3);
}

ErrorKind
bigquery_run_task(Task *task)
{
	const TableRecord *record = task->record;
	Destination *destination = &bigquery.destinations[table_name_get_index(record->name)];

	TRACE("bigquery: %s runs %s", record->name, coverage_get_name(COVERAGE_TASK, task->kind));
	bigquery.is_changed = true;
	if (!destination->has_log && task->kind != TASK_PREPARE && task->kind != TASK_CHECK_OBJECTS &&
	    task->kind != TASK_ERASE && task->kind != TASK_SCRUB && task->kind != TASK_DROP_HASHES)
		return ERROR_NOT_FOUND;
	if ((task->result.is_log_incomplete = fails_proof(task)))
		return ERROR_NOT_FOUND;

	switch (task->kind)
	{
		case TASK_PREPARE:
			return prepare_destination(destination, task);
		case TASK_UPDATE_VIEWS:
			return update_views(destination, record);
		case TASK_REBUILD:
			return rebuild_replica(destination, task);
		case TASK_MERGE:
			return merge_log(destination, task);
		case TASK_COMMIT_COPY:
			commit_copy(destination, task);
			break;
		case TASK_MEASURE_CHAINS:
			task->result.chain_length = !simulation.is_recovering && random_test_percent(30) ? 401 : 2;
			break;
		case TASK_PURGE:
			purge_replica(destination, position_to_watermark(record->purge_below).lsn);
			break;
		case TASK_ERASE:
			bigquery.requests[g_ascii_digit_value(task->request->id[0])].is_erased = true;
			break;
		case TASK_FIND_EXPIRED:
			task->result.trim_below = random_test_percent(60) ? record->merged : WATERMARK_NONE;
			break;
		case TASK_CHECK_OBJECTS:
			bigquery_find_deleted_objects(record, task->result.is_deleted);
			break;
		case TASK_COMMIT_SUBSET:
			return commit_subset(destination, task);
		case TASK_READ_HASHES:
			return differences_read_hashes(destination, task);
		case TASK_COMMIT_DIFFERENCE:
			return differences_commit(destination, task);
		case TASK_DROP_HASHES:
		case TASK_READ_KEYS:
		case TASK_TRIM: /* the log yields the same rows afterwards */
		case TASK_CHECK_LOG:
			break;
		case TASK_SCRUB: /* values are not modelled */
			break;
		case TASK_NONE:
		case TASK_KIND_COUNT:
			g_assert_not_reached();
	}
	return ERROR_NONE;
}
