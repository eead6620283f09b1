#include "state/table_delay.h"

#include "common/units.h"
#include "state/task_schedule.h"

/* Seconds. A shorter delay is routine, and is not worth a journal write. */
constexpr double MIN_REPORTED_WAIT = 30;
constexpr double MIN_REPORTED_WRITE_FAILURE = 5;

static const char *
get_task_name(TaskKind kind)
{
	static const char *const names[TASK_KIND_COUNT] = {[TASK_COMMIT_COPY] = "copy's commit",
	                                                   [TASK_COMMIT_SUBSET] = "repair",
	                                                   [TASK_CHECK_OBJECTS] = "check for deleted tables",
	                                                   [TASK_MEASURE_CHAINS] = "view update",
	                                                   [TASK_UPDATE_VIEWS] = "view update",
	                                                   [TASK_REBUILD] = "rebuild",
	                                                   [TASK_PURGE] = "purge",
	                                                   [TASK_MERGE] = "merge",
	                                                   [TASK_SCRUB] = "scrub",
	                                                   [TASK_ERASE] = "erase",
	                                                   [TASK_READ_KEYS] = "repair",
	                                                   [TASK_FIND_EXPIRED] = "log retention",
	                                                   [TASK_TRIM] = "log retention",
	                                                   [TASK_CHECK_LOG] = "log check"};

	return names[kind] ?: "job in BigQuery";
}

static Quantity
format_monotonic_time(const SlotView *slot, double time)
{
	return format_timestamp(slot->wall_time + llround((time - slot->now) * G_USEC_PER_SEC));
}

/* A stream's batch, or its destination's preparation, is retried until it succeeds or the table is set aside. */
static void
update_write_failure(Transition *t, const TableEvent *event)
{
	TableDelay *delay = &t->table->delay;
	const WriteRetry *retry = event->kind == EVENT_WRITE_FAILED ? event->retry : &t->table->prepare_retry;
	const Error *error = event->kind == EVENT_WRITE_FAILED ? event->error : nullptr;

	if (event->kind == EVENT_TASK_FINISHED && event->task->kind == TASK_PREPARE)
		error = &event->task->result.error;
	if (error != nullptr && error->kind != ERROR_NONE && error->kind != ERROR_STOPPED && retry->first_failure_at > 0 &&
	    t->slot->now >= retry->first_failure_at + MIN_REPORTED_WRITE_FAILURE)
	{
		string_assign(&delay->write_error, error->message);
		delay->write_failed_at = retry->first_failure_at;
		delay->write_lsn = event->kind == EVENT_WRITE_FAILED ? event->lsn : t->slot->received_lsn;
	}

	/* A copy's batches have no LSN. */
	bool is_resolved =
	    delay->write_lsn != 0 ? t->slot->flushed_lsn > delay->write_lsn : t->table->copy.phase == COPY_NONE;

	if (is_resolved || t->table->is_discarding ||
	    (event->kind == EVENT_BATCH_WRITTEN && event->lsn <= delay->write_lsn))
		g_clear_pointer(&delay->write_error, g_free);
}

static DelayCause
find_cause(const TableState *table, const SlotView *slot)
{
	const RetrySchedule *copy_retry = &table->copy_retry;
	bool awaits_copy =
	    table->copy.phase == COPY_SUSPENDED || (table->copy.phase == COPY_NONE && table_is_copy_needed(table, slot));

	if (table->delay.write_error != nullptr)
		return (DelayCause){DELAY_WRITE_FAILED, .since = table->delay.write_failed_at};
	for (TaskKind kind = 0; kind < TASK_KIND_COUNT; kind++)
	{
		const RetrySchedule *retry = &table->task_retries[kind];

		if (retry->failure_count > 0 && task_get_need(table, slot, kind) != TASK_NOT_NEEDED)
			return (DelayCause){DELAY_TASK_FAILED, kind, retry->failure_count, retry->first_failure_at,
			                    retry->retry_at};
	}
	if (awaits_copy && copy_retry->failure_count > 0)
		return (DelayCause){DELAY_COPY_FAILED, TASK_NONE, copy_retry->failure_count, copy_retry->first_failure_at,
		                    fmax(copy_retry->retry_at, table->min_copy_time)};
	if (table->running_task != TASK_NONE && slot->now >= table->delay.task_started_at + MIN_REPORTED_WAIT)
		return (DelayCause){DELAY_TASK_RUNNING, table->running_task, .since = table->delay.task_started_at};

	/* Once reported, it stays until the copy starts. */
	double min_wait = table->delay.cause.kind == DELAY_COPY_RATE_LIMITED ? 0 : MIN_REPORTED_WAIT;

	if (awaits_copy && table->copy.phase == COPY_NONE && !slot->once && table->min_copy_time > slot->now + min_wait)
		return (DelayCause){DELAY_COPY_RATE_LIMITED, .retry_at = table->min_copy_time};
	return (DelayCause){};
}

/* The error of a table that is set aside, or of a copy, is in another part of the detail. */
static char *
format_failures(const TableState *table, const SlotView *slot, DelayCause cause)
{
	bool is_task = cause.kind == DELAY_TASK_FAILED;
	const char *message = is_task && table->last_error == nullptr ? table->delay.task_errors[cause.task] : nullptr;
	g_autofree char *retry =
	    g_strconcat("; the next attempt is at ", format_monotonic_time(slot, cause.retry_at).text, nullptr);

	return g_strdup_printf("its %s has failed %d %s since %s%s%s%s", is_task ? get_task_name(cause.task) : "copy",
	                       cause.failure_count, cause.failure_count == 1 ? "time" : "times",
	                       format_monotonic_time(slot, cause.since).text, message != nullptr ? ": " : "", message ?: "",
	                       slot->once ? "" : retry);
}

/* The times are absolute, since the text may stay in the journal for long. */
static char *
format_cause(const TableState *table, const SlotView *slot, DelayCause cause)
{
	switch (cause.kind)
	{
		case DELAY_NONE:
			break;
		case DELAY_WRITE_FAILED:
			return g_strdup_printf("writes of its rows have failed since %s, and are being retried: %s",
			                       format_monotonic_time(slot, cause.since).text, table->delay.write_error);
		case DELAY_TASK_FAILED:
		case DELAY_COPY_FAILED:
			return format_failures(table, slot, cause);
		case DELAY_TASK_RUNNING:
			return g_strdup_printf("its %s has been queued or running since %s", get_task_name(cause.task),
			                       format_monotonic_time(slot, cause.since).text);
		case DELAY_COPY_RATE_LIMITED:
			return g_strdup_printf(
			    "automatic copies are rate-limited; the next starts at %s, or after \"wal2bq resync\"",
			    format_monotonic_time(slot, cause.retry_at).text);
	}
	return nullptr;
}

static bool
is_same_cause(DelayCause a, DelayCause b)
{
	return a.kind == b.kind && a.task == b.task && a.failure_count == b.failure_count && a.since == b.since &&
	       a.retry_at == b.retry_at;
}

void
delay_handle_event(Transition *t, const TableEvent *event)
{
	TableDelay *delay = &t->table->delay;

	update_write_failure(t, event);
	if (event->kind != EVENT_TIMER && event->kind != EVENT_TASK_FINISHED)
		return;
	if (t->table->running_task == TASK_NONE ||
	    (event->kind == EVENT_TASK_FINISHED && event->task->kind != TASK_PREPARE))
		delay->task_started_at = 0;
	if (t->table->running_task != TASK_NONE && delay->task_started_at == 0)
		delay->task_started_at = t->slot->now;

	DelayCause cause = find_cause(t->table, t->slot);

	if (is_same_cause(cause, delay->cause))
		return;
	delay->cause = cause;
	g_free(delay->detail);
	delay->detail = format_cause(t->table, t->slot, cause);
	transition_save_record(t);
}
