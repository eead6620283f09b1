#include "state/table_state.h"
#include "model/batch_summary.h"
#include "model/record_history.h"

constexpr int ONCE_MAX_FAILURES = 4;

static const char dead_letter_detail[] =
    "some of its rows could not be stored; wal2bq_dead_letters has each key and reason. Correct or delete them at the "
    "source, or exclude the column; if the table stays blocked, run \"wal2bq resync\" on the table";

TableState *
table_state_new(unsigned id, TableRecord *record, const Config *config)
{
	TableState *table = g_new0(TableState, 1);

	table->id = id;
	table->label = g_strdup_printf("%s.%s", record->schema, record->name);
	table->record = record;
	table->oid = record->source_schema != nullptr ? record->source_schema->oid : 0;
	table->written_limit = table->committed_limit = table_record_get_read_limit(record);
	table->next_view_limit = WATERMARK_NONE;
	table->first_unmerged = record->merged;
	table->pending_commits = g_array_new(false, false, sizeof(CommitRows));
	config_get_table_settings(config, record->schema, record->name, &table->settings);
	if (!table_record_is_union(record))
		return table;
	table->union_state = g_memdup2(&(UnionState){g_ptr_array_new(), .is_dirty = true}, sizeof(UnionState));

	/* A union that no rule defines any more must not take the defaults. */
	table->settings.mode = MODE_MERGE;
	table->settings.deletes = DELETES_HARD;
	return table;
}

void
copy_state_clear(CopyState *copy)
{
	g_clear_pointer(&copy->leaves, g_array_unref);
	g_clear_pointer(&copy->key_events, g_array_unref);
	dead_letter_set_clear(&copy->dead_letters);
	key_set_unref(copy->keys);
	row_hashes_unref(copy->hashes);
	table_schema_unref(copy->compared_schema);
	copy_progress_free(copy->progress);
	g_free(copy->error);
	table_schema_unref(copy->schema);
	table_schema_unref(copy->pending_schema);
	*copy = (CopyState){};
}

int64_t
copy_state_count_log_rows(const CopyState *copy)
{
	return copy->row_count - copy->rejected_row_count + MAX(copy->leaves->len, 1) + copy->progress->replacements->len;
}

void
pending_erase_free(PendingErase *erase)
{
	admin_request_free(erase->request);
	g_free(erase);
}

void
pending_subset_free(PendingSubset *subset)
{
	admin_request_free(subset->request);
	key_set_unref(subset->keys);
	g_free(subset);
}

void
polled_schema_free(PolledSchema *polled)
{
	table_schema_unref(polled->schema);
	g_free(polled);
}

void
table_state_free(TableState *table)
{
	g_clear_pointer(&table->created_leaves, g_hash_table_unref);
	g_queue_clear_full(&table->polled_schemas, (GDestroyNotify) polled_schema_free);
	g_queue_clear_full(&table->erase_requests, (GDestroyNotify) pending_erase_free);
	g_queue_clear_full(&table->subset_requests, (GDestroyNotify) pending_subset_free);
	copy_state_clear(&table->copy);
	table_schema_unref(table->prepared_schema);
	table_schema_unref(table->judged_schema);
	table_schema_unref(table->bound_schema);
	table_schema_unref(table->union_schema);
	table_schema_unref(table->newest_schema);
	if (table->union_state != nullptr)
		g_ptr_array_unref(table->union_state->members);
	g_free(table->union_state);
	table_settings_clear(&table->settings);
	table_record_free(table->record);
	g_free(table->prepared_kinds);
	g_array_unref(table->pending_commits);
	g_clear_pointer(&table->key_events, g_array_unref);
	g_clear_pointer(&table->leaf_gap_lsns, g_hash_table_unref);
	g_free(table->label);
	g_free(table->last_error);
	g_free(table->last_gap_reason);
	g_free(table->copy_wait_reason);
	g_free(table->delay.detail);
	g_free(table->delay.write_error);
	for (TaskKind kind = 0; kind < TASK_KIND_COUNT; kind++)
		g_free(table->delay.task_errors[kind]);
	g_free(table->copy_detail);
	g_free(table);
}

unsigned
table_count_key_events(const TableState *table)
{
	return (table->key_events != nullptr ? table->key_events->len : 0) +
	       (table->copy.key_events != nullptr ? table->copy.key_events->len : 0);
}

SourcePhase
table_get_source_phase(const TableState *table)
{
	const TableRecord *record = table->record;

	if (!record->is_active)
		return SOURCE_INACTIVE;
	if (table->is_discarding)
		return SOURCE_DISCARDING;
	if (table->copy.phase != COPY_NONE)
		return table->copy.phase == COPY_LOADED ? SOURCE_COPY_LOADED : SOURCE_COPYING;
	return record->needs_copy || record->leaves_to_copy->len > 0 ? SOURCE_NEEDS_COPY : SOURCE_STREAMING;
}

ReplicaPhase
table_get_replica_phase(const TableState *table)
{
	const TableRecord *record = table->record;

	if (record->target_schema == nullptr)
		return REPLICA_ABSENT;
	if (!watermark_is_none(record->view_limit))
		return REPLICA_UPDATING_VIEWS;
	if (record->needs_rebuild)
		return REPLICA_REBUILDING;
	return record->purge_below.is_set ? REPLICA_PURGING : REPLICA_READY;
}

static bool
is_view_update_overdue(const TableState *table, const SlotView *slot)
{
	return !watermark_is_none(table->record->view_limit) && slot->now >= table->view_limit_set_at + VIEW_UPDATE_TIMEOUT;
}

static bool
is_catalog_limit_overdue(const TableState *table, const SlotView *slot)
{
	return !watermark_is_none(watermark_min(table->record->catalog_limit, table->record->member_limit)) &&
	       slot->now >= table->catalog_limit_set_at + VIEW_UPDATE_TIMEOUT;
}

TableStatus
table_state_get_status(const TableState *table, const SlotView *slot)
{
	return table_get_status(table->record,
	                        (TableHealth){.has_permanent_error = table->last_error != nullptr,
	                                      .is_view_update_overdue = is_view_update_overdue(table, slot) ||
	                                                                is_catalog_limit_overdue(table, slot),
	                                      .is_removal_unconfirmed = table->is_removal_unconfirmed,
	                                      .has_unviewed_copy = table->has_unviewed_copy});
}

TableStatus
table_state_get_final_status(const TableState *table, const SlotView *slot)
{
	Watermark end = slot_get_watermark(slot, slot->end_lsn);

	return table_get_status(
	    table->record,
	    (TableHealth){.has_permanent_error = table_is_abandoned(table, slot),
	                  .is_view_update_overdue = watermark_is_below(
	                      watermark_min(table->record->view_limit,
	                                    watermark_min(table->record->catalog_limit, table->record->member_limit)),
	                      end),
	                  .is_removal_unconfirmed = table->is_removal_unconfirmed,
	                  .as_of = &end});
}

/* NULL if there is none. */
static const char *
get_status_reason(const TableState *table, TableStatus status)
{
	const TableRecord *record = table->record;

	if (status == STATUS_BLOCKED)
		return record->block_reason ?: record->union_conflict ?: dead_letter_detail;
	if (status == STATUS_SET_ASIDE)
		return table->last_error;
	if (record->needs_scrub && (!record->is_active || watermark_is_none(record->gap_limit)))
		return record->row_filter_digest != nullptr
		           ? "its filtered rows, or the past values of its excluded and hashed columns, are being deleted"
		           : "the past values of its excluded and hashed columns are being deleted";
	if (record->reason != nullptr && !watermark_is_none(record->gap_limit))
		return record->reason;
	if (status != STATUS_CURRENT && !watermark_is_none(record->member_limit))
		return record->member_limit_reason;
	if (status == STATUS_FROZEN && !watermark_is_none(record->catalog_limit))
		return "it was altered, and the stream has not reached that change yet";
	if (status == STATUS_FROZEN)
		return "its views are being updated";
	return dead_letter_set_is_empty(&record->dead_letters) ? nullptr : dead_letter_detail;
}

char *
table_format_detail(const TableState *table, const SlotView *slot)
{
	const char *parts[] = {get_status_reason(table, table_state_get_status(table, slot)), table->copy_detail,
	                       table->delay.detail};
	g_auto(Buffer) detail = {};

	for (int i = 0; i < COUNT_OF(parts); i++)
		if (parts[i] != nullptr)
			buffer_printf(&detail, "%s%s", detail.len > 0 ? "; " : "", parts[i]);
	return detail.len > 0 ? g_strdup(buffer_text(&detail)) : nullptr;
}

bool
table_is_verifying(const TableState *table)
{
	return table->copy.phase != COPY_NONE && table->copy.progress->difference == DIFFERENCE_VERIFICATION;
}

bool
table_is_abandoned(const TableState *table, const SlotView *slot)
{
	return slot->once && (table->max_failure_count >= ONCE_MAX_FAILURES ||
	                      (table->union_table != nullptr && table_is_abandoned(table->union_table, slot)));
}

bool
table_accepts_members(const TableState *union_table)
{
	const TableRecord *record = union_table->record;

	return record->is_active && record->base_copy.is_set && !record->needs_copy;
}

TableState *
table_get_log_owner(TableState *table)
{
	return table->union_table ?: table;
}

bool
table_is_copy_needed(const TableState *table, const SlotView *slot)
{
	const TableRecord *record = table->record;

	if (!record->is_active || (!record->needs_copy && record->leaves_to_copy->len == 0) ||
	    table_is_abandoned(table, slot) || record->union_conflict != nullptr)
		return false;

	/* A union's limit is cleared only once every member is complete. */
	if (table->union_table != nullptr && record->union_leaf != 0 &&
	    watermark_is_below(table->union_table->record->member_limit, slot_get_watermark(slot, slot->end_lsn)))
		return true;

	/* --once makes no copy for a gap that came after its start, unless a scrub needs the copy. */
	return !slot->once || watermark_is_none(record->gap_limit) ||
	       record_restricts_schema(record, record->target_schema, false) ||
	       watermark_is_below(watermark_min(record->gap_limit, record->catalog_limit),
	                          slot_get_watermark(slot, slot->end_lsn));
}

bool
table_awaits_copy_window(const TableState *table, const SlotView *slot)
{
	if (daily_window_is_open(slot->config->copy_window, slot->wall_time) || table->union_state != nullptr)
		return false;
	if (table->copy.phase != COPY_NONE)
		return table->copy.phase == COPY_SUSPENDED && !table->copy.is_cancelled;

	/* The copy that confirms a table's removal reads no row, and neither does that of an empty new partition. */
	return table_is_copy_needed(table, slot) && !table->is_missing_from_catalog &&
	       (table->record->needs_copy || table->has_leaf_rows_to_copy);
}

bool
table_has_polled_ddl(const TableState *table)
{
	return table->polled_schemas.length > 0 || !watermark_is_none(table->record->catalog_limit);
}

bool
table_accepts_rows(const TableState *table, const SlotView *slot, Lsn commit_lsn)
{
	const TableRecord *record = table->record;

	if (table->is_discarding || (table_record_is_member(record) && record->union_leaf == 0))
		return false;

	/* An inactive table still takes the rows from before its removal, and all rows while a copy may reactivate it. */
	return record->is_active || table->copy.phase != COPY_NONE || !record->schema_position.is_set ||
	       !watermark_is_below(position_to_watermark(record->schema_position), slot_get_watermark(slot, commit_lsn));
}

bool
table_drops_rows(const TableState *table, const TableSchema *schema, Lsn commit_lsn)
{
	const TableRecord *record = table->record;

	if (table_record_is_member(record) && record->union_leaf == 0)
		return true;

	/* An upsert table that has had only replayed schemas has no columns to prepare. Its first copy covers the rows. */
	if (record->mode == MODE_UPSERT && record->source_schema == nullptr)
		return true;

	/* After an incompatible change, an upsert table's columns may not fit older rows, which the copy replaces. */
	return table->is_discarding || (record->mode == MODE_UPSERT && schema != record->source_schema &&
	                                commit_lsn <= table->last_incompatible_lsn && record->needs_copy);
}

bool
table_is_destination_ready(const TableState *table)
{
	const TableRecord *record = table->record;

	/* No row may have a leaf that a crash would make the union forget. */
	if (table->union_table != nullptr)
		return table->leaf_write == 0 && table_is_destination_ready(table->union_table);
	if (!record->has_destination)
		return false;
	if (record->mode == MODE_UPSERT)
		return table->prepared_schema != nullptr && table->prepared_schema == record->source_schema;
	return record->log_column_count >= (int) record->log_columns->len;
}

bool
table_blocks_flush(const TableState *table, const SlotView *slot)
{
	const TableRecord *record = table->record;

	return watermark_is_below(record->view_limit, watermark_min(record->gap_limit, record->member_limit)) &&
	       !table_record_awaits_members(record) &&
	       !watermark_is_below(record->view_limit, slot_get_watermark(slot, slot->pending_flush_lsn)) &&
	       record->mode != MODE_UPSERT && table->last_error == nullptr && !is_view_update_overdue(table, slot);
}

bool
table_has_unmerged_below(const TableState *table, Watermark watermark)
{
	const TableRecord *record = table->record;

	return table_record_is_merged(record) && table_record_has_unmerged(record, CHANGE_ANY) &&
	       watermark_is_below(watermark_max(record->merged, table->first_unmerged), watermark);
}

Watermark
table_get_merge_limit(const TableState *table, const SlotView *slot)
{
	Watermark read_limit = watermark_min(table_record_get_read_limit(table->record), table->committed_limit);
	const CopyState *copy = &table->copy;

	/* A verification reads the stored rows at its first snapshot, and any pass may be the one that commits at its own.
	 */
	if (table_is_verifying(table) && copy->phase != COPY_SUSPENDED)
		read_limit = watermark_min(read_limit, copy->queued_merge_limit);
	return watermark_min(read_limit, slot_get_flushed(slot));
}

const PendingErase *
table_get_next_erase(const TableState *table)
{
	return table->erase_requests.head != nullptr ? table->erase_requests.head->data : nullptr;
}

PendingSubset *
table_get_next_subset(const TableState *table)
{
	return table->subset_requests.head != nullptr ? table->subset_requests.head->data : nullptr;
}

void
write_retry_add_failure(WriteRetry *retry, const SlotView *slot)
{
	if (retry->first_failure_at == 0)
		*retry = (WriteRetry){.first_failure_at = slot->now, .last_write = slot->committed_write};
	retry->isolated_count += slot->committed_write > retry->last_write;
	retry->last_write = slot->committed_write;
}
