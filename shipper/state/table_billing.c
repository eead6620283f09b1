#include "state/table_billing.h"

#include <limits.h>
#include <math.h>

#include "common/units.h"
#include "model/freshness.h"

/* Failures that have billed less than this in a row, about half a cent, have only the usual backoff. */
constexpr int64_t MIN_FAILED_BYTES = INT64_C(1) << 30;

/* --once cannot wait, and must not pay again each time that it is scheduled. Any other start retries at once. */
void
billing_handle_opened(Transition *t)
{
	double delay = (double) (t->record->billed_retry_at - t->slot->wall_time) / G_USEC_PER_SEC;
	Error error = {};

	if (t->slot->config->daily_budget == 0)
		t->record->budget_seconds = 0;
	if (!t->slot->config->once || delay <= 0)
	{
		t->record->billed_retry_at = 0;
		return;
	}
	error_set(&error, ERROR_REPAIR, "a costly query has failed, so run --once waits another %s before it pays again",
	          format_duration(delay).text);
	error_set_hint(&error, "Fix the cause, which the earlier run logged. To retry now, run wal2bq without --once.");
	transition_record_failure(t, &(RetrySchedule){}, &error);
	t->table->max_failure_count = INT_MAX;
}

/* The delay covers all the failures in a row, so it grows with each. A transient one gets one prompt retry. */
void
billing_handle_failure(Transition *t, RetrySchedule *retry, const TaskResult *result)
{
	bool is_retried_promptly = retry->failed_bytes < MIN_FAILED_BYTES && error_is_transient(&result->error);

	if (result->error.kind == ERROR_STOPPED || result->bytes_billed == 0)
		return;
	retry->failed_bytes += result->bytes_billed;

	double delay = freshness_get_amortization_seconds(&t->table->settings, retry->failed_bytes);

	if (is_retried_promptly || retry->failed_bytes < MIN_FAILED_BYTES || delay == 0)
		return;
	transition_log(t, LOG_LEVEL_WARNING, "%s: its failed queries have billed %s, so the next attempt is in %s",
	               t->table->label, format_bytes(retry->failed_bytes).text, format_duration(delay).text);
	retry->retry_at = fmax(retry->retry_at, t->slot->now + delay);
	t->record->billed_retry_at = t->slot->wall_time + (int64_t) (delay * G_USEC_PER_SEC);
	if (t->slot->once)
		t->table->max_failure_count = INT_MAX;
}

void
billing_handle_budget(Transition *t, int64_t seconds)
{
	t->record->budget_seconds = seconds;
	transition_save_record(t);
}

void
billing_add_bytes(Transition *t, int64_t bytes)
{
	t->record->bytes_billed += bytes;
	transition_save_record(t);
}
