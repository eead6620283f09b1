#include "writes.h"

#include "copies.h"
#include "jobs.h"

static bool
try_join(Shipper *shipper, const PendingRows *rows)
{
	ARRAY_EACH (PendingRows, queued, shipper->pending_rows)
	{
		if (queued->schema != rows->schema || queued->payload.has_entry || rows->payload.has_entry ||
		    queued->is_running || queued->is_spooled || queued->range->start.lsn > rows->range->start.lsn)
			continue;
		queued->payload.commit_mask |= rows->payload.commit_mask;
		queued->last_lsn = MAX(queued->last_lsn, rows->last_lsn);
		flush_tracker_remove(&shipper->slot->flush, rows->range);
		return true;
	}
	return false;
}

void
writes_enqueue(Shipper *shipper, PendingRows rows)
{
	if (try_join(shipper, &rows))
		return;
	table_schema_ref(rows.schema);
	ARRAY_EACH (const Column, column, rows.schema->columns)
		rows.payload.column_count = MAX(rows.payload.column_count, column->log_index + 1);
	rows.retry_at = simulation.now + 0.1 * random_get_integer(3);
	g_ptr_array_add(shipper->pending_rows, g_memdup2(&rows, sizeof(rows)));
}

void
writes_truncate_leaf(Shipper *shipper, const Action *action)
{
	RemovedLeaf removed = action->removed_leaf;
	LogEntry entry = {removed.commit_lsn, (int) removed.leaf, CHANGE_TRUNCATION,
	                  source_get_inserted_rows(removed.leaf)};

	writes_enqueue(
	    shipper,
	    (PendingRows){
	        action->table, action->schema, action->range, removed.commit_lsn, {.has_entry = true, .entry = entry}});
}

void
writes_unblock(Shipper *shipper, const TableState *table)
{
	ARRAY_EACH (PendingRows, rows, shipper->pending_rows)
		rows->is_blocked &= rows->table != table;
}

static void
free_rows(PendingRows *rows)
{
	table_schema_unref(rows->schema);
	g_free(rows);
}

static void
release_rows(Shipper *shipper, PendingRows *rows)
{
	g_ptr_array_remove(shipper->pending_rows, rows);
	if (rows->range == nullptr)
		copies_release_chunk(shipper, rows);
	else
		flush_tracker_remove(&shipper->slot->flush, rows->range);
	free_rows(rows);
}

void
writes_clear(Shipper *shipper)
{
	ARRAY_EACH (PendingRows, rows, shipper->pending_rows)
		free_rows(rows);
	g_ptr_array_unref(shipper->pending_rows);
}

static bool
try_drop(Shipper *shipper, PendingRows *rows)
{
	TableState *table = rows->table;

	if (rows->range == nullptr ? !table->copy.is_cancelled
	                           : !table_drops_rows(table, rows->schema, rows->range->start.lsn))
		return false;
	if (rows->range != nullptr)
		slot_apply_event(shipper->slot, table,
		                 &(TableEvent){EVENT_ROWS_DROPPED, .lsn = rows->range->start.lsn, .last_lsn = rows->last_lsn});
	release_rows(shipper, rows);
	return true;
}

/* columns must have an element for each of the schema's. */
static BatchSummary
summarize_rows(const PendingRows *rows, ColumnSummary *columns)
{
	BatchSummary summary = {.columns = columns};

	for (int i = 0; i < source.commit_count; i++)
	{
		const Commit *commit = &source.commits[i];

		if ((rows->payload.commit_mask >> i & 1) == 0)
			continue;
		summary.change_count++;
		summary.toast_key_change_count += commit->key_change_count;
		summary.last_commit_lsn[CHANGE_ANY] = commit->lsn;
		if (commit->kind != COMMIT_INSERT)
			summary.last_commit_lsn[commit->kind == COMMIT_DELETE ? CHANGE_REMOVAL : CHANGE_TRUNCATION] = commit->lsn;
		columns[1].has_unchanged_toast |= commit->has_unchanged_toast;
	}
	if (rows->payload.has_entry && rows->range != nullptr)
		summary.last_commit_lsn[CHANGE_ANY] = summary.last_commit_lsn[CHANGE_TRUNCATION] = rows->last_lsn;
	return summary;
}

/* A spooled batch is reported when it is encoded, and its key changes only when they are in the log. */
static void
report_rows(Shipper *shipper, const PendingRows *rows, bool is_in_log)
{
	ColumnSummary columns[MAX_ATTNUM] = {};
	BatchSummary summary = summarize_rows(rows, columns);

	if (!rows->is_spooled)
		slot_apply_event(shipper->slot, rows->table,
		                 &(TableEvent){EVENT_BATCH_WRITTEN, .schema = rows->schema, .summary = &summary,
		                               .lsn = rows->range != nullptr ? rows->range->start.lsn : 0,
		                               .row_count = rows->range == nullptr,
		                               .matched_row_count = rows->range == nullptr &&
		                                                    rows->table->copy.hashes != nullptr &&
		                                                    random_test_percent(90)});
	if (is_in_log && summary.toast_key_change_count > 0)
		slot_apply_event(shipper->slot, rows->table,
		                 &(TableEvent){EVENT_KEYS_CHANGED, .row_count = summary.toast_key_change_count});
}

static void
spool_rows(Shipper *shipper, PendingRows *rows)
{
	UnflushedRange *batch_range = rows->range;

	report_rows(shipper, rows, false);
	rows->is_spooled = true;
	if (batch_range == nullptr)
		return;
	rows->range = flush_tracker_add(&shipper->slot->flush, RANGE_LOAD_FILE, batch_range->start);
	flush_tracker_remove(&shipper->slot->flush, batch_range);
}

void
writes_dispatch(Shipper *shipper)
{
	/* Backwards, since dropped rows leave the array. */
	for (unsigned i = shipper->pending_rows->len; i-- > 0;)
	{
		PendingRows *rows = shipper->pending_rows->pdata[i];

		if (rows->is_running || rows->is_blocked || rows->retry_at > simulation.now || try_drop(shipper, rows) ||
		    !shipper->is_connected)
			continue;
		if (!rows->is_spooled && simulation.mode != MODE_UPSERT &&
		    (rows->range == nullptr || simulation.config->load_only))
			spool_rows(shipper, rows);
		else if (table_is_destination_ready(rows->table))
		{
			rows->is_running = true;
			jobs_submit((Job){JOB_WRITE, shipper, rows->table, .rows = rows, .payload = rows->payload});
		}
		else
		{
			rows->is_blocked = true;
			slot_apply_event(shipper->slot, rows->table, &(TableEvent){EVENT_ROWS_WAITING});
		}
	}
}

void
writes_handle_result(Shipper *shipper, PendingRows *rows, const Error *error)
{
	const SlotView *view = &shipper->slot->view;

	rows->is_running = false;
	if (error == nullptr)
	{
		report_rows(shipper, rows, true);
		release_rows(shipper, rows);
	}
	else if (error->kind != ERROR_STOPPED)
	{
		write_retry_add_failure(&rows->retry, view);
		slot_apply_event(shipper->slot, rows->table,
		                 &(TableEvent){EVENT_WRITE_FAILED, .error = error, .retry = &rows->retry,
		                               .lsn = rows->range != nullptr ? rows->range->start.lsn : view->received_lsn});
		if (!try_drop(shipper, rows))
			rows->retry_at = simulation.now + 1;
	}
}
