#include "runtime/metrics.h"

#include "common/clock.h"
#include "common/units.h"
#include "model/freshness.h"
#include "runtime/runtime.h"

typedef struct ReportCall
{
	BlockingCall call;
	Report *report;
} ReportCall;

/* Seconds since a wall-clock time, which is 0 if it is unknown. */
static double
get_age(int64_t time)
{
	return time > 0 ? fmax(0, (double) (clock_get_wall_time() - time) / G_USEC_PER_SEC) : 0;
}

/* With no cause of its own, a table is late because the flush watermark is. */
static char *
format_detail(const TableState *table, const SlotView *view)
{
	char *detail = table_format_detail(table, view);

	if (detail != nullptr || get_age(view->flushed_time) <= OVERDUE_GRACE)
		return detail;
	return g_strdup_printf("the checkpoint has not advanced past %s", format_timestamp(view->flushed_time).text);
}

/* The lags and is_overdue follow the same rules as sql/bigquery/tables.sql. */
static TableReport *
create_table_report(Runtime *runtime, const TableState *table)
{
	const SlotView *view = &runtime->slot->view;
	const TableRecord *record = table->record;
	TableReport *report = g_new0(TableReport, 1);
	bool is_at_read_limit = watermark_is_below(table_record_get_read_limit(record), slot_get_flushed(view));
	double max_lag = OVERDUE_GRACE + (view->config->load_only ? 2 * runtime->slot->load_interval : 0) +
	                 (record->mode == MODE_APPEND ? 0 : freshness_get_effective_seconds(&table->settings, record));

	report->table = g_strdup(table->label);
	report->status = table_state_get_status(table, view);
	report->log_lag = get_age(is_at_read_limit ? record->limit_time : view->flushed_time);
	report->replica_lag =
	    table_record_is_replica_behind(record) ? get_age(record->merged_commit_time) : report->log_lag;
	report->is_overdue = report->status == STATUS_FROZEN || report->status == STATUS_SET_ASIDE ||
	                     report->status == STATUS_BLOCKED ||
	                     (report->status != STATUS_NOT_FOLLOWED && report->replica_lag > max_lag);
	if (report->is_overdue || (table_record_is_replica_behind(record) &&
	                           report->replica_lag > max_lag - OVERDUE_GRACE && report->status != STATUS_NOT_FOLLOWED))
		report->detail = format_detail(table, view);
	report->copied_row_count = record->copied_row_count;
	report->change_count = record->change_count;
	report->dead_letter_count = record->dead_letter_count;
	report->bytes_billed = record->bytes_billed;
	report->repaired_row_count = record->repaired_row_count;
	report->unexplained_row_count = record->unexplained_row_count;
	report->verified_time = record->verified_at / G_USEC_PER_SEC;
	if (table->copy.started_at != 0 && table->copy.keys == nullptr && !table_is_verifying(table) &&
	    table->copy.phase != COPY_LOADED && !table->copy.is_cancelled)
	{
		report->copy_row_count = table->copy.row_count;
		report->copy_row_estimate = table->copy.progress->row_estimate;
		report->copy_seconds = clock_get_monotonic() - table->copy.started_at;
	}
	return report;
}

static void
handle_report(Runtime *runtime, void *data)
{
	ReportCall *call = data;
	Report *report = call->report;
	const SlotState *slot = runtime->slot;

	report->is_standby = runtime->session.is_standby;
	if (slot != nullptr)
	{
		report->is_connected = slot->is_connected;
		report->lag = get_age(slot->view.flushed_time);
		report->retained_wal_bytes = runtime->retained_wal_bytes;
		report->retry_count = bigquery_get_retry_count(runtime->session.dataset->bq);
		report->bytes_billed = bigquery_get_billed_bytes(runtime->session.dataset->bq);
		ARRAY_EACH (const TableState, table, slot->tables.all)
			g_ptr_array_add(report->tables, create_table_report(runtime, table));
	}
	blocking_call_return(&call->call, true);
}

void
metrics_collect(void *executor, Report *report)
{
	ReportCall call = {.report = report};

	executor_call(executor, handle_report, &call.call);
}
