#include "monitor/report_text.h"

#include "common/log.h"
#include "common/units.h"

constexpr int BAR_WIDTH = 20;

static const TableStatus statuses[] = {STATUS_COPYING,   STATUS_CURRENT, STATUS_FROZEN,
                                       STATUS_SET_ASIDE, STATUS_BLOCKED, STATUS_NOT_FOLLOWED};

static void
add_family(Buffer *out, const char *name, const char *help)
{
	buffer_printf(out, "# HELP wal2bq_%s %s\n# TYPE wal2bq_%s %s\n", name, help, name,
	              g_str_has_suffix(name, "_total") ? "counter" : "gauge");
}

static void
add_label(Buffer *out, const char *name, const char *value)
{
	if (value == nullptr)
		return;
	buffer_printf(out, ",%s=\"", name);
	for (; *value != '\0'; value++)
		if (strchr("\\\"\n", *value) != nullptr)
			buffer_printf(out, "\\%c", *value == '\n' ? 'n' : *value);
		else
			buffer_add_char(out, *value);
	buffer_add_char(out, '"');
}

static void
add_sample(Buffer *out, const char *name, const char *slot, const char *table, const char *state, double value)
{
	buffer_printf(out, "wal2bq_%s{slot=\"%s\"", name, slot);
	add_label(out, "table", table);
	add_label(out, "state", state);
	buffer_printf(out, "} %.16g\n", value);
}

static void
add_slot_metric(Buffer *out, const char *name, const char *help, const char *slot, double value)
{
	add_family(out, name, help);
	add_sample(out, name, slot, nullptr, nullptr, value);
}

void
report_add_metrics(Buffer *out, const Report *report, const char *slot)
{
	add_family(out, "build_info", "Always 1.");
	buffer_printf(out, "wal2bq_build_info{slot=\"%s\",version=\"" WAL2BQ_VERSION "\"} 1\n", slot);
	add_slot_metric(out, "standby", "1 while waiting for another shipper to release the slot.", slot,
	                report->is_standby);
	add_slot_metric(out, "connected", "1 while reading the slot.", slot, report->is_connected);
	add_slot_metric(out, "billed_bytes_total", "Bytes billed for all queries of this process.", slot,
	                (double) report->bytes_billed);
	add_slot_metric(out, "retries_total", "Requests that were retried.", slot, (double) report->retry_count);

	/* A standby's values for the other metrics are stale, and would trigger alerts or be counted twice. */
	if (report->is_standby)
		return;
	add_slot_metric(out, "lag_seconds", "How far BigQuery is behind the source.", slot, report->lag);
	add_slot_metric(out, "wal_retained_bytes", "WAL that the source retains for the slot.", slot,
	                (double) report->retained_wal_bytes);

	add_family(out, "table_state", "1 for the state that the table is in.");
	ARRAY_EACH (const TableReport, table, report->tables)
		for (int i = 0; i < COUNT_OF(statuses); i++)
			add_sample(out, "table_state", slot, table->table, table_status_get_name(statuses[i]),
			           table->status == statuses[i]);

#define ADD_TABLE_METRIC(name, member, help)                                                                           \
	add_family(out, name, help);                                                                                       \
	ARRAY_EACH (const TableReport, table, report->tables)                                                              \
	add_sample(out, name, slot, table->table, nullptr, (double) table->member)

	ADD_TABLE_METRIC("table_overdue", is_overdue,
	                 "1 if the table is frozen, set aside, blocked or later than its freshness allows.");
	ADD_TABLE_METRIC("table_log_lag_seconds", log_lag, "How far the table's log and live view are behind.");
	ADD_TABLE_METRIC("table_replica_lag_seconds", replica_lag, "How far the replica is behind.");
	ADD_TABLE_METRIC("table_rows_copied_total", copied_row_count, "Rows written by copies.");
	ADD_TABLE_METRIC("table_changes_total", change_count, "Changes written from the slot.");
	ADD_TABLE_METRIC("table_dead_letters_total", dead_letter_count, "Rows that BigQuery rejected.");
	ADD_TABLE_METRIC("table_billed_bytes_total", bytes_billed, "Bytes billed for the table's queries.");
	ADD_TABLE_METRIC("table_verified_timestamp_seconds", verified_time,
	                 "When the service last compared the table with its source; 0 if it never has.");
	ADD_TABLE_METRIC("table_rows_repaired_total", repaired_row_count, "Rows that those comparisons have repaired.");
	ADD_TABLE_METRIC("table_unexplained_repairs_total", unexplained_row_count,
	                 "Repaired rows that no known gap or dead letter explains.");
	ADD_TABLE_METRIC("table_copy_rows", copy_row_count, "Rows read by the copy in progress.");
	ADD_TABLE_METRIC("table_copy_estimated_rows", copy_row_estimate,
	                 "Rows that the copy in progress is expected to read.");
#undef ADD_TABLE_METRIC
}

static void
add_table_health(Buffer *out, const TableReport *table)
{
	g_auto(Buffer) detail = {};

	log_add_printable(out, table->table, " ");
	if (table->status == STATUS_BLOCKED)
		buffer_add_text(out, " is blocked");
	else if (table->is_overdue)
		buffer_printf(out, " is overdue: %s, %s behind", table_status_get_name(table->status),
		              format_duration(table->replica_lag).text);
	else
		buffer_printf(out, " is late: %s behind", format_duration(table->replica_lag).text);
	if (table->detail != nullptr)
	{
		log_mask_secrets(&detail, table->detail);
		buffer_add_text(out, ": ");
		log_add_printable(out, buffer_text(&detail), " ");
	}
	buffer_add_char(out, '\n');
}

bool
report_add_health(Buffer *out, const Report *report)
{
	bool is_healthy = report->is_connected;

	if (report->is_standby)
	{
		buffer_add_text(out, "standby\n");
		return true;
	}
	if (!report->is_connected)
		buffer_add_text(out, "not connected to the slot\n");
	ARRAY_EACH (const TableReport, table, report->tables)
		is_healthy &= !table->is_overdue;
	if (is_healthy)
		buffer_add_text(out, "ok\n");
	ARRAY_EACH (const TableReport, table, report->tables)
		if (table->is_overdue || table->detail != nullptr)
			add_table_health(out, table);
	return is_healthy;
}

void
report_add_progress(Buffer *out, const TableReport *table, bool with_bar)
{
	double rate = (double) table->copy_row_count / table->copy_seconds;

	/* The estimate is the planner's: it may be missing, or already exceeded. */
	int64_t remaining = table->copy_row_estimate - table->copy_row_count;
	double fraction = remaining > 0 ? (double) table->copy_row_count / (double) table->copy_row_estimate : 0;

	if (with_bar)
	{
		buffer_add_char(out, '[');
		for (int i = 0; i < BAR_WIDTH; i++)
			buffer_add_char(out, remaining <= 0 ? '?' : i < (int) (fraction * BAR_WIDTH) ? '#' : '-');
		buffer_add_text(out, "] ");
	}
	log_add_printable(out, table->table, " ");
	buffer_printf(out, ": %s rows", format_count(table->copy_row_count).text);
	if (remaining > 0)
		buffer_printf(out, " (%d%%)", (int) (fraction * 100));
	buffer_printf(out, ", %s/s", format_count((int64_t) rate).text);
	if (remaining > 0 && rate > 0)
		buffer_printf(out, ", about %s left", format_duration((double) remaining / rate).text);
}
