#include "state/table_copy_detail.h"

#include "common/units.h"

/* Seconds. A shorter copy causes no journal write for its detail. */
constexpr double FIRST_DETAIL_DELAY = 3;
constexpr double DETAIL_INTERVAL = 5;

/* The weight of a sample in the rate falls by a factor of e in this many seconds. */
constexpr double RATE_DECAY_SECONDS = 120;

/* Of the table. Less of it is too small a sample to replace the planner's row estimate. */
constexpr double MIN_SAMPLED_SHARE = 0.001;

void
copy_detail_set_wait_reason(Transition *t, const char *reason)
{
	if (g_strcmp0(t->table->copy_wait_reason, reason) == 0)
		return;
	string_assign(&t->table->copy_wait_reason, reason);
	t->table->copy_detail_due_at = 0;
}

/* The planner's estimate can be far off, as for a table that was never analyzed. */
static void
apply_counts(CopyState *copy, const CopyCounts *counts)
{
	double read_share = 1 - (double) counts->unread_bytes / (double) MAX(counts->table_bytes, 1);
	int64_t row_count = copy->earlier_row_count + counts->row_count;

	if (counts->row_count > 0)
		copy->rate.bytes_per_row = (double) counts->received_bytes / (double) counts->row_count;
	if (copy->progress->method == COPY_METHOD_MODIFIED_ROWS)
		copy->rescanned_share = read_share;
	else if (counts->row_count > 0 && read_share >= MIN_SAMPLED_SHARE)
		copy->progress->row_estimate = llround((double) row_count / read_share);
}

void
copy_detail_handle_reported(Transition *t, const TableEvent *event)
{
	if (event->counts != nullptr)
		apply_counts(&t->table->copy, event->counts);
	else if (event->reason == nullptr)
		copy_detail_set_wait_reason(t, nullptr);
	else if (t->table->copy_wait_reason == nullptr || !g_str_has_prefix(t->table->copy_wait_reason, event->reason))
	{
		g_autofree char *reason =
		    g_strdup_printf("%s (since %s)", event->reason, format_timestamp(t->slot->wall_time).text);

		copy_detail_set_wait_reason(t, reason);
	}
}

/* A permanent error is the table's last_error. */
void
copy_detail_handle_pass_ended(Transition *t, const Error *error)
{
	bool is_retried = error != nullptr && error_is_transient(error) && error->kind != ERROR_STOPPED;
	g_autofree char *reason = is_retried ? g_strconcat("retrying after an error: ", error->message,
	                                                   error->hint[0] ? ". " : "", error->hint, nullptr)
	                                     : nullptr;

	copy_detail_set_wait_reason(t, reason);
}

/* The time of a wait that the detail names is left out. */
static void
sample_rate(CopyState *copy, double now, bool is_waiting)
{
	CopyRate *rate = &copy->rate;

	if (rate->sampled_at > 0)
	{
		double weight = exp((rate->sampled_at - now) / RATE_DECAY_SECONDS);

		rate->seconds = weight * rate->seconds + now - rate->sampled_at;
		rate->row_count = weight * rate->row_count + (double) MAX(copy->row_count - rate->sampled_row_count, 0);
	}
	rate->sampled_at = is_waiting || copy->schema == nullptr ? 0 : now;
	rate->sampled_row_count = copy->row_count;
}

static void
add_rate(Buffer *detail, const CopyState *copy, const SlotView *slot)
{
	const CopyRate *rate = &copy->rate;
	int64_t remaining_row_count = copy->progress->row_estimate - copy->row_count;

	if (rate->row_count < 1 || rate->seconds < 1)
		return;

	double rows_per_second = rate->row_count / rate->seconds;
	double bytes_per_second = rows_per_second * rate->bytes_per_row;

	buffer_printf(detail, ", %s rows/s", format_count(llround(rows_per_second)).text);
	if (bytes_per_second >= 1e6)
		buffer_printf(detail, " (%.1f MB/s)", bytes_per_second / 1e6);
	else if (bytes_per_second > 0)
		buffer_printf(detail, " (%.0f kB/s)", bytes_per_second / 1e3);
	if (remaining_row_count <= 0)
		return;

	/* What cannot be resumed continues after the window has closed. */
	DailyWindow window = copy->progress->method != COPY_METHOD_WHOLE ? slot->config->copy_window : (DailyWindow){};
	double seconds = (double) remaining_row_count / rows_per_second;

	buffer_printf(detail, ", about %s left",
	              format_duration(ceil(daily_window_get_elapsed_seconds(window, slot->wall_time, seconds))).text);
}

/* The copy is not complete before it is committed, and the rows may exceed their estimate. */
static int
get_percentage(double share)
{
	return (int) fmin(99, round(100 * share));
}

static void
add_progress(Buffer *detail, const CopyState *copy, const SlotView *slot, bool is_waiting)
{
	if (copy->progress->method == COPY_METHOD_MODIFIED_ROWS)
	{
		buffer_printf(detail, "99%% copied, and %d%% scanned again for modified rows",
		              get_percentage(copy->rescanned_share));
		return;
	}
	buffer_printf(detail, "%d%% %s",
	              get_percentage((double) copy->row_count / (double) MAX(copy->progress->row_estimate, 1)),
	              copy->progress->difference != DIFFERENCE_NONE ? "compared" : "copied");
	if (!is_waiting && copy->phase != COPY_LOADED)
		add_rate(detail, copy, slot);
}

static bool
has_visible_progress(const TableState *table, const SlotView *slot)
{
	const CopyState *copy = &table->copy;

	return copy->phase != COPY_NONE && !copy->is_cancelled && copy->keys == nullptr &&
	       (table->record->copy_progress != nullptr ||
	        (copy->started_at != 0 && slot->now >= copy->started_at + FIRST_DETAIL_DELAY));
}

static bool
has_wait_reason(const TableState *table, const SlotView *slot)
{
	return table->copy_wait_reason != nullptr && (table->copy.phase != COPY_NONE || table_is_copy_needed(table, slot));
}

/* NULL if there is nothing to say. */
static char *
format_detail(const TableState *table, const SlotView *slot, bool is_waiting)
{
	g_auto(Buffer) detail = {};

	if (has_visible_progress(table, slot))
		add_progress(&detail, &table->copy, slot, is_waiting);
	if (is_waiting && detail.len > 0)
		buffer_add_text(&detail, ", ");
	if (table->is_awaiting_copy_window)
		buffer_printf(&detail, "waiting for the copy window, %s", daily_window_format(slot->config->copy_window).text);
	else if (is_waiting)
		buffer_add_text(&detail, table->copy_wait_reason);
	return detail.len > 0 ? g_strdup(buffer_text(&detail)) : nullptr;
}

void
copy_detail_refresh(Transition *t)
{
	TableState *table = t->table;
	bool is_waiting = table->is_awaiting_copy_window || has_wait_reason(table, t->slot);

	sample_rate(&table->copy, t->slot->now, is_waiting);
	table->copy_detail_due_at = t->slot->now + DETAIL_INTERVAL;

	g_autofree char *detail = format_detail(table, t->slot, is_waiting);

	if (g_strcmp0(detail, table->copy_detail) == 0)
		return;
	string_assign(&table->copy_detail, detail);
	transition_save_record(t);
}

void
copy_detail_advance(Transition *t)
{
	TableState *table = t->table;
	bool is_awaiting_window = table_awaits_copy_window(table, t->slot);
	bool has_detail = is_awaiting_window || has_wait_reason(table, t->slot) || has_visible_progress(table, t->slot);
	bool is_due = is_awaiting_window != table->is_awaiting_copy_window ||
	              has_detail != (table->copy_detail != nullptr) ||
	              (has_detail && t->slot->now >= table->copy_detail_due_at);

	if (is_awaiting_window && !table->is_awaiting_copy_window)
		transition_log(t, LOG_LEVEL_INFO, "the copy of %s waits for the copy window, %s", table->label,
		               daily_window_format(t->slot->config->copy_window).text);
	table->is_awaiting_copy_window = is_awaiting_window;
	if (is_due || (table->copy.phase == COPY_READING && table->copy.rate.sampled_at == 0))
		copy_detail_refresh(t);
}
