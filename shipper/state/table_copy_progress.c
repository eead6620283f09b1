#include "state/table_copy_progress.h"

#include <inttypes.h>

#include "state/table_copy_detail.h"

/* Minimum seconds between saves during a pass. Each save writes every range, so the interval grows with their number.
 */
constexpr double MIN_SAVE_INTERVAL = 0.5;
constexpr double SAVE_INTERVAL_PER_RANGE = 0.001;

void
copy_progress_restore(Transition *t)
{
	TableState *table = t->table;
	const CopyProgress *saved = t->record->copy_progress;

	if (saved == nullptr)
		return;
	table->copy =
	    (CopyState){.phase = COPY_SUSPENDED,
	                .leaves = oid_set_copy(saved->leaves),
	                .progress = copy_progress_copy(saved),
	                .is_restored = true,
	                .lsn = saved->snapshot.lsn,
	                .prefix = saved->prefix,
	                .time = saved->time,
	                .last_lsn = saved->snapshot.lsn,
	                .initial_key_change_count = -t->record->key_chain_bound,
	                .row_count = saved->row_count,
	                .rejected_row_count = saved->rejected_row_count,
	                .dead_letters = dead_letter_set_copy(&saved->dead_letters),
	                .started_at = t->slot->now - (double) (t->slot->wall_time - saved->time) / G_USEC_PER_SEC};
	copy_detail_refresh(t);

	/* A predecessor that has not noticed the loss of the slot can start one more pass. */
	table->copy.progress->pass_index++;
	if (saved->has_unchanged_toast)
		table->last_unchanged_toast_lsn = saved->snapshot.lsn;

	/* The key events since the first snapshot are lost. */
	if (!dead_letter_set_is_empty(&saved->dead_letters))
		table->last_dropped_move = slot_get_position(t->slot, t->slot->flushed_lsn);

	/* After a failover or with a new slot, the stream no longer continues from those snapshots. */
	if (position_to_watermark(saved->prefix).epoch != t->slot->epoch)
		transition_cancel_copy(t);
}

static Oid
get_placeholder_leaf(const CopyState *copy)
{
	return copy->leaves->len > 0 ? COPY_NO_LEAF : BASE_COPY_NO_LEAF;
}

void
copy_progress_record_last_snapshot(CopyState *copy)
{
	CopyProgress *progress = copy->progress;
	g_autofree char *digits = g_strdup_printf("%s%016" PRIx64, copy->prefix.digits, copy->last_lsn);

	if (progress->method != COPY_METHOD_RANGES || progress->pass_index == 0)
		return;
	g_array_set_size(progress->replacements, 0);
	g_array_append_vals(progress->replacements,
	                    &(CopyReplacement){position_parse(digits), get_placeholder_leaf(copy), copy->time}, 1);
}

static void
add_replacement(CopyState *copy, Oid leaf)
{
	GArray *replacements = copy->progress->replacements;
	const CopyReplacement *last =
	    replacements->len > 0 ? &g_array_index(replacements, CopyReplacement, replacements->len - 1) : nullptr;

	if (last == nullptr || last->leaf != leaf || position_is_below(last->prefix, copy->last_prefix))
		g_array_append_vals(replacements, &(CopyReplacement){copy->last_prefix, leaf, copy->last_time}, 1);
}

void
copy_progress_handle_flushed(Transition *t, const TableEvent *event)
{
	CopyState *copy = &t->table->copy;
	CopyProgress *progress = copy->progress;

	if (copy->is_cancelled)
		return;
	g_assert(copy->phase == COPY_READING && progress->method != COPY_METHOD_WHOLE);
	for (unsigned i = 0; i < event->ranges->len; i++)
	{
		CopyRange range = g_array_index(event->ranges, CopyRange, i);

		copy_progress_add_range(progress, range);
		if (progress->method != COPY_METHOD_RANGES && progress->pass_index > 0)
			add_replacement(copy, progress->method == COPY_METHOD_LEAVES ? range.leaf : get_placeholder_leaf(copy));
	}
	progress->row_count += event->range_row_count;
	copy->has_unsaved_progress |= t->slot->now >= fmax(copy->saved_at, copy->started_at) + MIN_SAVE_INTERVAL +
	                                                  SAVE_INTERVAL_PER_RANGE * progress->ranges->len;
	t->table->copy_retry.failure_count = 0;
}

/* A copy of the whole table survives the gap of a leaf, which is copied again afterwards. */
static bool
has_gap(const TableState *table)
{
	const OidSet *leaves = table->leaf_gap_lsns != nullptr ? table->copy.leaves : nullptr;

	OID_SET_EACH (leaf, leaves)
	{
		const Lsn *lsn = g_hash_table_lookup(table->leaf_gap_lsns, GUINT_TO_POINTER(leaf));

		if (lsn != nullptr && *lsn >= table->copy.lsn)
			return true;
	}
	return table->last_gap_lsn >= table->copy.lsn;
}

static bool
has_unchanged_toast(const TableState *table)
{
	return table->last_unchanged_toast_lsn >= table->copy.lsn;
}

void
copy_progress_save(Transition *t)
{
	CopyState *copy = &t->table->copy;
	CopyProgress *progress = copy->progress;

	copy->has_unsaved_progress = false;
	copy->saved_at = t->slot->now;
	if (has_gap(t->table))
		return;
	g_array_unref(progress->leaves);
	progress->leaves = oid_set_copy(copy->leaves);
	progress->rejected_row_count = copy->rejected_row_count;
	dead_letter_set_clear(&progress->dead_letters);
	progress->dead_letters = dead_letter_set_copy(&copy->dead_letters);
	progress->has_unchanged_toast = has_unchanged_toast(t->table);
	copy_progress_free(t->record->copy_progress);
	t->record->copy_progress = copy_progress_copy(progress);
	copy_detail_refresh(t);
	transition_save_record(t);
}

void
copy_progress_validate(Transition *t)
{
	TableState *table = t->table;
	const CopyState *copy = &table->copy;
	CopyProgress *saved = t->record->copy_progress;

	/* The rows of several snapshots agree only above the last, and only if the stream is complete from the first. */
	if (copy->lsn != 0 && !copy->is_cancelled && (copy->phase == COPY_SUSPENDED || copy->progress->pass_index > 0) &&
	    has_gap(table))
	{
		table->gap_restart_count++;
		transition_cancel_copy(t);
	}
	if (saved == nullptr)
		return;
	if (copy->phase == COPY_NONE || copy->is_cancelled || has_gap(table))
	{
		g_clear_pointer(&t->record->copy_progress, copy_progress_free);
		transition_save_record(t);
	}
	else if (has_unchanged_toast(table) && !saved->has_unchanged_toast)
	{
		saved->has_unchanged_toast = true;
		transition_save_record(t);
	}
}

/* Between two passes, an update can move a row from an unread page to a flushed one. */
bool
copy_progress_needs_modified_rows(const TableState *table)
{
	const CopyState *copy = &table->copy;

	return copy->progress->method == COPY_METHOD_RANGES && copy->progress->pass_index > 0 &&
	       (copy->omits_updates || has_unchanged_toast(table));
}
