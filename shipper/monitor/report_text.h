/* Formats a Report for Prometheus, health checks and the terminal. */
#pragma once

#include "monitor/report.h"

/* Prometheus's text format. */
void report_add_metrics(Buffer *out, const Report *report, const char *slot);

/* Appends "ok" or "standby" if it returns true, and a line for each problem or late table. */
bool report_add_health(Buffer *out, const Report *report);

/* One line, with no newline, about a copy in progress: rows, rate and remaining time. */
void report_add_progress(Buffer *out, const TableReport *table, bool with_bar);
