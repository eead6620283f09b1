/* The status of a running shipper, and the monitor that exposes it. */
#pragma once

#include "model/table_status.h"

typedef struct TableReport
{
	char *table; /* schema.table */
	TableStatus status;
	char *detail;   /* why it is overdue or later than its freshness; NULL if it is neither, or the cause is unknown */
	double log_lag; /* seconds that its live view is behind */
	double replica_lag;       /* seconds that its replica is behind */
	bool is_overdue;          /* frozen, set aside, blocked, or later than its freshness allows */
	int64_t copied_row_count; /* these six are totals over the table's lifetime */
	int64_t change_count;
	int64_t dead_letter_count;
	int64_t bytes_billed;
	int64_t repaired_row_count;
	int64_t unexplained_row_count;
	int64_t verified_time; /* seconds since 1970; 0 if it has never been verified */

	/* The copy in progress; copy_seconds is 0 if there is none. */
	int64_t copy_row_count;
	int64_t copy_row_estimate;
	double copy_seconds;
} TableReport;

typedef struct Report
{
	bool is_standby;   /* waiting for another shipper to release the slot */
	bool is_connected; /* to the slot */
	double lag;        /* seconds that the flush watermark is behind */
	int64_t retained_wal_bytes;
	int64_t retry_count;
	int64_t bytes_billed; /* by this process */
	GPtrArray *tables;    /* of TableReport; owns each one and its strings */
} Report;

/* Fills in a zeroed report, whose tables array exists and is empty. Called from the monitor's threads. */
typedef void (*Reporter)(void *context, Report *report);

/* Serves /metrics and /healthz if address is not NULL, and shows the progress of copies. */
typedef struct Monitor Monitor;

[[nodiscard]] Monitor *monitor_start(const char *address, const char *slot, Reporter reporter, void *context,
                                     Error *error);
void monitor_stop(Monitor *monitor); /* takes NULL */

/* Notifies systemd, if NOTIFY_SOCKET is set, that the service is ready. A later call updates the status string. */
void service_notify_ready(const char *status);
