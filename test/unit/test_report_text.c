/* Report formatting, in states that are hard to reproduce in a running shipper. */
#include <assert.h>
#include <stdio.h>

#include "monitor/report_text.h"
#include "common/units.h"

static void
assert_output(Buffer *out, const char *expected)
{
	if (!string_equal(buffer_text(out), expected))
	{
		fprintf(stderr, "expected: %s\n     got: %s\n", expected, out->data);
		abort();
	}
	buffer_free(out);
}

static void
test_quantities()
{
	assert(string_equal(format_count(999).text, "999") && string_equal(format_count(-123456).text, "-123,456"));
	assert(string_equal(format_count(INT64_MAX).text, "9,223,372,036,854,775,807"));
	assert(string_equal(format_bytes(1023).text, "1023 B") && string_equal(format_bytes(3LL << 29).text, "1.5 GiB"));
	assert(string_equal(format_duration(-1).text, "0s") && string_equal(format_duration(900).text, "15m"));
	assert(string_equal(format_duration(7500).text, "2h05m") && string_equal(format_duration(90000).text, "1d01h"));
}

static void
test_progress()
{
	TableReport table = {"public.t", STATUS_COPYING, .copy_row_count = 250000, .copy_row_estimate = 1000000,
	                     .copy_seconds = 25};
	Buffer out = {};

	report_add_progress(&out, &table, true);
	assert_output(&out, "[#####---------------] public.t: 250,000 rows (25%), 10,000/s, about 1m15s left");

	table.copy_row_estimate = 1000;
	report_add_progress(&out, &table, false);
	assert_output(&out, "public.t: 250,000 rows, 10,000/s");

	table.copy_row_count = 0;
	report_add_progress(&out, &table, false);
	assert_output(&out, "public.t: 0 rows (0%), 0/s");
}

static void
test_health()
{
	TableReport table = {"public.\033t", STATUS_FROZEN, .replica_lag = 61};
	Report report = {.is_connected = true, .tables = &(GPtrArray){(void *[]){&table}, 1}};
	Buffer out = {};

	assert(report_add_health(&out, &report));
	assert_output(&out, "ok\n");

	table.is_overdue = true;
	report.is_connected = false;
	assert(!report_add_health(&out, &report));
	assert_output(&out, "not connected to the slot\npublic.\\x1bt is overdue: frozen, 1m01s behind\n");

	report.is_standby = true;
	assert(report_add_health(&out, &report));
	assert_output(&out, "standby\n");
}

static void
test_label_values_are_escaped()
{
	TableReport table = {"s.a\"}\\\n", STATUS_CURRENT, .change_count = 9007199254740992};
	Report report = {.tables = &(GPtrArray){(void *[]){&table}, 1}};
	Buffer out = {};

	report_add_metrics(&out, &report, "x");
	assert(strstr(buffer_text(&out),
	              "\nwal2bq_table_changes_total{slot=\"x\",table=\"s.a\\\"}\\\\\\n\"} 9007199254740992\n"));
	buffer_free(&out);
}

int
main()
{
	test_quantities();
	test_progress();
	test_health();
	test_label_values_are_escaped();
	return 0;
}
