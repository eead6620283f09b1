#include "state/table_scrub.h"

#include "model/record_history.h"

/* Microseconds. An append cannot be awaited as a job can, so this must exceed the life of a dead shipper's request. */
constexpr int64_t RESCRUB_DELAY = (int64_t) 15 * 60 * G_USEC_PER_SEC;

/* A column that was hashed after it was added may have inherited the plain value. No current row predates it. */
static bool
has_restricted_missing_value(const TableRecord *record, const Column *column)
{
	if (column->is_hashed && column->added_at.is_set && position_is_below(column->added_at, record->base_copy))
		return true;
	return table_record_get_log_column(record, column)->is_restricted &&
	       (column->added_at.is_set || column->missing_value != nullptr || column->missing_value_exact != nullptr);
}

static void
clear_missing_values(Transition *t, const TableSchema *schema)
{
	g_autoptr(TableSchema) cleared = nullptr;

	ARRAY_EACH (const Column, column, schema != nullptr ? schema->columns : nullptr)
		if (has_restricted_missing_value(t->record, column))
		{
			cleared = cleared ?: table_schema_copy(schema);
			column_clear_missing_value(table_schema_find_attnum(cleared, column->attnum));
		}
	if (cleared == nullptr)
		return;
	if (schema == t->record->target_schema && t->record->mode != MODE_UPSERT)
		transition_require_view_update(t, 0);
	transition_replace_schema(t, schema, cleared);
}

/* A schema's missing values are in the journal and in the definitions of the views. */
static void
require_scrub(Transition *t)
{
	TableRecord *record = t->record;

	record->needs_scrub = true;
	t->table->scrub_lsn = MAX(t->table->scrub_lsn, MAX(t->slot->received_lsn, t->table->copy.last_lsn));
	clear_missing_values(t, record->source_schema);
	clear_missing_values(t, record->target_schema);
	clear_missing_values(t, record->replica_schema);
	transition_save_record(t);
}

void
scrub_restrict_column(Transition *t, LogColumn *column)
{
	if (column->is_restricted)
		return;
	column->is_restricted = true;
	t->record->needs_key_scrub |= column->is_in_key;
	require_scrub(t);
}

/* BigQuery cannot evaluate the filter, so every row below the base copy is deleted, as for a restricted key. */
void
scrub_handle_base_copy(Transition *t)
{
	if (!t->record->has_unfiltered_rows || t->record->needs_copy)
		return;
	t->record->has_unfiltered_rows = false;
	t->record->needs_key_scrub = true;
	require_scrub(t);
}

void
scrub_handle_opened(Transition *t)
{
	ARRAY_EACH (const LogColumn, column, t->record->hash_key_digest == nullptr ? t->record->log_columns : nullptr)
		if (column->is_restricted)
			require_scrub(t);
}

void
scrub_add_erased_versions(Transition *t, const GArray *positions)
{
	GArray *versions = t->record->erased_versions;

	if (positions == nullptr || positions->len == 0)
		return;

	/* The erase counts as this run's deletion, unless an earlier run has left one to repeat. */
	t->table->has_scrubbed |= versions->len == 0 && t->record->rescrub_at == 0;
	for (unsigned i = 0; i < positions->len; i++)
		g_array_append_vals(
		    versions, &(ErasedVersion){g_array_index(positions, Position, i), t->slot->wall_time + RESCRUB_DELAY}, 1);
	if (versions->len > MAX_ERASED_VERSIONS)
		g_array_remove_range(versions, 0, versions->len - MAX_ERASED_VERSIONS);
	transition_save_record(t);
}

/* Zero if no erased version awaits a second deletion. */
static int64_t
get_erase_repeat_time(const TableRecord *record)
{
	return record->erased_versions->len > 0 ? g_array_index(record->erased_versions, ErasedVersion, 0).repeat_at : 0;
}

/* A deletion is also repeated at each start until then, since --once may not run again for long. */
static bool
is_repeat_due(const TableState *table, const SlotView *slot, int64_t repeat_at)
{
	return repeat_at > 0 && (slot->wall_time >= repeat_at || !table->has_scrubbed);
}

bool
scrub_is_ready(const TableState *table, const SlotView *slot)
{
	const TableRecord *record = table->record;
	bool is_due = record->needs_scrub || is_repeat_due(table, slot, record->rescrub_at) ||
	              is_repeat_due(table, slot, get_erase_repeat_time(record));

	if (!is_due || table->copy.phase != COPY_NONE)
		return false;

	/* An active table's readers keep the old rows until a copy has replaced them. An inactive one gets no copy. */
	return !record->is_active ||
	       ((record->replica_schema != nullptr || table_record_is_member(record)) &&
	        table_get_replica_phase(table) == REPLICA_READY && !table_is_copy_needed(table, slot) &&
	        !record_restricts_schema(record, record->target_schema, false));
}

Lsn
scrub_get_flush_lsn(const TableState *table, const SlotView *slot)
{
	/* An earlier run's rows, and the snapshots of its copies, are below end_lsn. */
	return MAX(table->scrub_lsn, slot->end_lsn);
}

void
scrub_prepare_record(Transition *t)
{
	TableRecord *record = t->record;
	Position flushed = slot_get_position(t->slot, t->slot->flushed_lsn);
	bool has_restricted_key = record_restricts_schema(record, record->source_schema, true) ||
	                          record_restricts_schema(record, record->target_schema, true);

	transition_save_record(t);
	if (!record->needs_scrub)
		return;
	record->scrub_below = record->is_active ? record->base_copy : flushed;
	if (record->needs_key_scrub)
		record->key_scrub_below = has_restricted_key ? record->scrub_below : record->base_copy;
}

void
scrub_finish(Transition *t, const Task *task)
{
	TableRecord *record = t->record;

	t->table->has_scrubbed = true;

	/* The replica has lost the deleted rows whose _key held a restricted value. */
	if (record->has_soft_deletes && record->key_scrub_below.is_set)
		record->replica_row_count = 0;
	while (record->erased_versions->len > 0 && task->scheduled_at >= get_erase_repeat_time(record))
		g_array_remove_index(record->erased_versions, 0);
	if (!task->record->needs_scrub)
	{
		if (task->scheduled_at >= record->rescrub_at)
			record->rescrub_at = 0;
		return;
	}
	transition_log(t, LOG_LEVEL_INFO, "%s: the past values of its excluded and hashed columns%s are deleted",
	               t->table->label, record->row_filter_digest != nullptr ? " and its filtered rows" : "");
	record->rescrub_at = t->slot->wall_time + RESCRUB_DELAY;
	record->needs_scrub = record->needs_key_scrub = false;

	/* A column may have been restricted while the task ran. */
	for (unsigned i = 0; i < record->log_columns->len; i++)
	{
		const GPtrArray *task_columns = task->record->log_columns;
		LogColumn *column = record->log_columns->pdata[i];

		column->is_scrubbed = i < task_columns->len && ((const LogColumn *) task_columns->pdata[i])->is_restricted;
		if (column->is_restricted && !column->is_scrubbed)
		{
			record->needs_scrub = true;
			record->needs_key_scrub |= column->is_in_key;
		}
	}
}
