#include "state/journal_schedule.h"

#include "state/slot_counts.h"

/* Minimum seconds between writes: while rows are flushed, while only the server's LSN moves, and while nothing does. */
constexpr double BUSY_INTERVAL = 0.15;
constexpr double QUIET_INTERVAL = 2;
constexpr double HEARTBEAT_INTERVAL = 60;

/* The views read the journal, so it is kept short. */
constexpr int64_t MAX_JOURNAL_ROWS = 100000;

/* DDL that pgoutput does not report may lie above the last catalog poll. */
static StreamPoint
get_max_flush_point(const SlotState *slot)
{
	return slot->view.needs_catalog_polling ? (StreamPoint){slot->view.catalog_checked_lsn, slot->catalog_checked_time}
	                                        : (StreamPoint){slot->view.received_lsn, slot->received_time};
}

/* The highest watermark below which every row is in BigQuery, or is covered by its table's read limit. */
static StreamPoint
get_flush_point(const SlotState *slot)
{
	const SlotView *view = &slot->view;
	StreamPoint point = get_max_flush_point(slot);
	GTreeNode *node = g_tree_node_first(slot->view_updates);

	for (RangeKind kind = 0; kind < RANGE_KIND_COUNT; kind++)
		point = flush_tracker_get_min(&slot->flush, kind, point);

	/* A table whose view update is overdue stays in the tree until its next timer. */
	while (node != nullptr && !table_blocks_flush(g_tree_node_value(node), view))
		node = g_tree_node_next(node);

	const TableState *table = node != nullptr ? g_tree_node_value(node) : nullptr;

	if (table != nullptr && table->record->view_limit.lsn < point.lsn)
		point = (StreamPoint){table->record->view_limit.lsn, view->flushed_time};
	return (StreamPoint){MAX(point.lsn, view->pending_flush_lsn), MAX(point.time, view->flushed_time)};
}

/* Seconds from the last write to the next. */
static double
get_write_interval(const SlotState *slot, Lsn flush_lsn)
{
	const SlotView *view = &slot->view;
	SavePriority priority = slot->journal.priority;
	bool is_advanced = flush_lsn > view->flushed_lsn;

	if (slot->journal.is_requested ||
	    (view->flushed_lsn < view->requested_flush_lsn && flush_lsn >= view->requested_flush_lsn))
		return view->config->load_only ? BUSY_INTERVAL / 3 : 0;
	if (priority == SAVE_IMMEDIATELY)
		return BUSY_INTERVAL;
	if (view->config->load_only)
		return priority == SAVE_SOON ? slot->load_interval : fmax(slot->load_interval, HEARTBEAT_INTERVAL);
	if (priority == SAVE_SOON || (is_advanced && slot->flush.has_recent_rows))
		return BUSY_INTERVAL;
	return is_advanced ? QUIET_INTERVAL : HEARTBEAT_INTERVAL;
}

static void
free_entry(void *entry)
{
	table_record_free(((JournalEntry *) entry)->record);
	g_free(((JournalEntry *) entry)->detail);
	g_free(entry);
}

static void
add_unsaved_records(SlotState *slot, JournalWrite *write)
{
	g_autoptr(GPtrArray) tables = slot->journal.unsaved_tables;

	write->entries = g_ptr_array_new_with_free_func(free_entry);
	slot->journal.unsaved_tables = g_ptr_array_new();
	slot->journal.priority = SAVE_NONE;
	ARRAY_EACH (TableState, table, tables)
	{
		JournalEntry *entry = g_new(JournalEntry, 1);

		slot_apply_event(slot, table, &(TableEvent){EVENT_JOURNAL_WRITE_STARTED});
		*entry = (JournalEntry){table, table_record_copy(table->record), table->written_status,
		                        table_format_detail(table, &slot->view)};
		g_ptr_array_add(write->entries, entry);
	}
}

/* The stream reader changes the policy before it reports progress, so no watermark is saved without those changes. */
static char *
save_column_policy(SlotState *slot, bool is_trim)
{
	ColumnPolicy *policy = slot->view.column_policy;
	unsigned revision = column_policy_get_revision(policy);
	bool is_first_write = slot->view.started_write + 1 == slot->journal.first_write;

	if (!column_policy_is_enabled(policy) || (revision == slot->journal.policy_revision && !is_trim && !is_first_write))
		return nullptr;
	slot->journal.policy_revision = revision;
	return column_policy_save(policy);
}

static void
start_write(SlotState *slot, StreamPoint point)
{
	JournalSchedule *journal = &slot->journal;
	SlotView *view = &slot->view;
	JournalWrite *write = g_new0(JournalWrite, 1);

	g_assert(point.lsn >= view->pending_flush_lsn && point.lsn <= view->received_lsn);
	write->first_version = view->journal_version + 1;
	write->flushed = slot_get_watermark(view, point.lsn);
	write->flushed_time = point.time;
	write->load_interval = view->config->load_only ? (int) ceil(slot->load_interval) : 0;
	write->trim = view->is_leader && journal->row_count > MAX_JOURNAL_ROWS + 2 * slot->tables.all->len;
	if (write->trim)
		slot_broadcast_event(slot, EVENT_SAVE_REQUESTED);
	add_unsaved_records(slot, write);

	/* A crash can store the records without the watermark, so only the watermark counts the rows that it passes. */
	slot_counts_flush(slot, point.lsn);
	write->unsaved_row_counts = slot_counts_collect_unsaved(slot);
	write->column_policy = save_column_policy(slot, write->trim);

	unsigned row_count = write->entries->len + (write->column_policy != nullptr) + 1;

	view->journal_version += row_count;
	view->pending_flush_lsn = point.lsn;
	view->started_write++;
	journal->row_count = write->trim ? 0 : journal->row_count + row_count;
	journal->is_requested = false;
	journal->last_write_at = view->now;
	journal->in_progress = journal->deferred;
	g_queue_init(&journal->deferred);
	slot->flush.has_recent_rows = point.lsn < get_max_flush_point(slot).lsn || point.lsn < slot->last_row_lsn;
	slot_emit(slot, (Action){ACTION_WRITE_JOURNAL, .journal_write = write});
}

double
journal_schedule_advance(SlotState *slot)
{
	const SlotView *view = &slot->view;

	if (view->started_write > view->committed_write)
		return INFINITY;

	StreamPoint point = get_flush_point(slot);
	double due_at = fmax(slot->journal.last_write_at + get_write_interval(slot, point.lsn),
	                     view->now + load_quota_get_delay(&slot->journal.load_quota, view->now, view->config));

	if (due_at > view->now)
		return due_at;
	start_write(slot, point);
	return INFINITY;
}

void
journal_schedule_handle_committed(SlotState *slot, const JournalWrite *write, int load_job_count)
{
	SlotView *view = &slot->view;

	g_assert(view->started_write == view->committed_write + 1 && write->flushed.lsn == view->pending_flush_lsn);
	view->committed_write++;
	view->flushed_lsn = write->flushed.lsn;
	view->flushed_time = write->flushed_time;
	view->is_leader = slot->is_connected && view->committed_write >= slot->journal.first_write;
	slot->journal.load_quota.used_tokens += load_job_count;
	ARRAY_EACH (const JournalEntry, entry, write->entries)
		slot_apply_event(slot, entry->table, &(TableEvent){EVENT_JOURNAL_COMMITTED});
	while (slot->journal.in_progress.length > 0)
		g_queue_push_tail(&slot->actions, g_queue_pop_head(&slot->journal.in_progress));
	slot_wake_waiting_tables(slot);
}

void
journal_schedule_start_generation(SlotState *slot, int64_t first_version)
{
	g_assert(first_version > slot->view.journal_version);
	slot->view.journal_version = first_version;
	slot->journal.first_write = slot->view.started_write + 1;
	slot->journal.is_requested = true;
	slot_broadcast_event(slot, EVENT_SAVE_REQUESTED);
}
