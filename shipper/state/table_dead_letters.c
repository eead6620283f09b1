#include "state/table_dead_letters.h"

#include <stdlib.h>

/*
 * Over all tables: 16 MB. A table takes no more than it leaves free. Beyond that, and up to twice the limit, it keeps
 * only the events that are known to concern a dead letter. A dropped event can leave a table blocked, never current.
 */
constexpr unsigned MAX_KEY_EVENTS = 1 << 18;

static Position
get_position(const Transition *t, const KeyEvent *event)
{
	return position_from_line(t->slot->epoch, event->pos, POS_DIGITS);
}

static DeadLetter
make_letter(const Transition *t, const KeyEvent *event)
{
	return (DeadLetter){event->key_digest, get_position(t, event), event->leaf};
}

static void
append_event(GArray **events, const KeyEvent *event)
{
	if (*events == nullptr)
		*events = g_array_new(false, false, sizeof(KeyEvent));
	g_array_append_vals(*events, event, 1);
}

static bool
is_rejection(const KeyEvent *event)
{
	return event->kind == KEY_REJECTED || event->kind == KEY_STALE;
}

/* slot_count is the slot's key_event_count, with the events that this transition has added. */
static void
queue_event(Transition *t, const KeyEvent *event, unsigned slot_count)
{
	TableState *table = t->table;
	bool is_required = is_rejection(event) || event->kind == KEY_TRUNCATED ||
	                   dead_letter_set_find(&t->record->dead_letters, event->key_digest) != nullptr ||
	                   dead_letter_set_find(&table->copy.dead_letters, event->key_digest) != nullptr;

	if (is_required ? slot_count < 2 * MAX_KEY_EVENTS : slot_count + table_count_key_events(table) < MAX_KEY_EVENTS)
		append_event(&table->key_events, event);
	else if (is_required && event->kind != KEY_TRUNCATED)
	{
		dead_letter_set_add_untracked(&t->record->dead_letters, get_position(t, event));
		transition_save_record(t);
	}
	else if (event->kind == KEY_MOVED && position_is_below(table->last_dropped_move, get_position(t, event)))
		table->last_dropped_move = get_position(t, event);
}

void
dead_letters_handle_batch(Transition *t, const TableEvent *event)
{
	const GArray *events = event->summary->key_events;
	unsigned other_count = t->slot->key_event_count - table_count_key_events(t->table);

	for (unsigned i = 0; events != nullptr && i < events->len; i++)
	{
		const KeyEvent *key_event = &g_array_index(events, KeyEvent, i);

		/* A copy's batch has no commit, and only rejections. */
		if (event->lsn == 0)
			dead_letter_set_add(&t->table->copy.dead_letters, make_letter(t, key_event));
		else
			queue_event(t, key_event, other_count + table_count_key_events(t->table));
	}
}

void
dead_letters_handle_truncation(Transition *t, Position position, Oid leaf)
{
	KeyEvent event = {KEY_TRUNCATED, leaf};

	memcpy(event.pos, position.digits + EPOCH_DIGITS, POS_DIGITS);
	queue_event(t, &event, t->slot->key_event_count);
}

/* If the row may have moved to an unknown key without its TOAST values, superseding this key is not enough. */
static void
add_letter(Transition *t, DeadLetterSet *letters, DeadLetter letter)
{
	dead_letter_set_add(letters, letter);
	if (position_is_below(letter.position, t->table->last_dropped_move))
		dead_letter_set_add_untracked(letters, t->table->last_dropped_move);
}

static void
record_lost_value(Transition *t, Position position)
{
	transition_record_gap(t, MAX(position_to_watermark(position).lsn, t->slot->pending_flush_lsn),
	                      "an update omitted the TOAST values of a row that could not be stored");
}

/*
 * An update that omits TOAST values needs a copy to supply them. If that copy rejects the row again, one of them is the
 * cause, and the next copy would be futile until an update sends one of them.
 */
static void
apply_change(Transition *t, DeadLetterSet *letters, DeadLetter *letter, const KeyEvent *event)
{
	uint32_t common_mask = letter->unchanged_mask & event->unchanged_mask;
	Position position = get_position(t, event);

	if (!position_is_below(letter->position, position) || (common_mask != 0 && common_mask == letter->unchanged_mask))
		return;
	if (event->kind == KEY_UPDATED || event->kind == KEY_MOVED)
		record_lost_value(t, position);
	else if (event->kind == KEY_DECREMENTED)
		dead_letter_set_add_untracked(letters, position);
	if (event->kind == KEY_UPDATED)
		letter->unchanged_mask = common_mask ?: event->unchanged_mask;
	else
		dead_letter_set_remove(letters, letter);
	transition_save_record(t);
}

static void
apply_event(Transition *t, DeadLetterSet *letters, const KeyEvent *event)
{
	DeadLetter *letter = dead_letter_set_find(letters, event->key_digest);

	if (event->kind == KEY_REJECTED)
		add_letter(t, letters, make_letter(t, event));
	else if (event->kind == KEY_STALE)
		dead_letter_set_add_untracked(letters, get_position(t, event));
	else if (event->kind == KEY_TRUNCATED)
		dead_letter_set_remove_below(letters, get_position(t, event), event->leaf);
	if (is_rejection(event) || event->kind == KEY_TRUNCATED)
		transition_save_record(t);
	if (letter != nullptr && event->kind != KEY_REJECTED && event->kind != KEY_TRUNCATED)
		apply_change(t, letters, letter, event);
}

static int
compare_events(const void *left, const void *right)
{
	const KeyEvent *x = left;
	const KeyEvent *y = right;

	return memcmp(x->pos, y->pos, POS_DIGITS) ?: (int) x->kind - (int) y->kind;
}

static bool
is_below(const KeyEvent *event, const Position *watermark)
{
	return memcmp(event->pos, watermark->digits + EPOCH_DIGITS, 2 * sizeof(Lsn)) < 0;
}

/* Applies the events at first_index and above, from the commit first_lsn on. events may be NULL. */
static void
apply_events(Transition *t, DeadLetterSet *letters, GArray *events, unsigned first_index, Lsn first_lsn)
{
	if (events == nullptr || events->len == first_index)
		return;

	Position start = slot_get_position(t->slot, first_lsn);
	KeyEvent *items = &g_array_index(events, KeyEvent, first_index);
	unsigned count = events->len - first_index;
	bool has_letters = !dead_letter_set_is_empty(letters);

	for (unsigned i = 0; i < count && !has_letters; i++)
		has_letters = is_rejection(&items[i]);
	if (!has_letters)
		return;
	qsort(items, count, sizeof(KeyEvent), compare_events);
	for (unsigned i = 0; i < count; i++)
		if (!is_below(&items[i], &start))
			apply_event(t, letters, &items[i]);
}

/* Moves the events below watermark to the end of the array, in place, and returns the index of the first. */
static unsigned
partition_events(GArray *events, Position watermark)
{
	KeyEvent *items = (KeyEvent *) events->data;
	unsigned unflushed_count = 0;

	for (unsigned i = 0; i < events->len; i++)
	{
		if (is_below(&items[i], &watermark))
			continue;

		KeyEvent unflushed = items[i];

		items[i] = items[unflushed_count];
		items[unflushed_count++] = unflushed;
	}
	return unflushed_count;
}

static void
apply_flushed_events(Transition *t, Lsn lsn)
{
	TableState *table = t->table;
	GArray *events = table->key_events;
	unsigned first_index = partition_events(events, slot_get_position(t->slot, lsn));

	/* A queued copy's snapshot may be older than these events. */
	for (unsigned i = first_index; table->copy.phase != COPY_NONE && i < events->len; i++)
		append_event(&table->copy.key_events, &g_array_index(events, KeyEvent, i));
	apply_events(t, &t->record->dead_letters, events, first_index, 0);
	g_array_set_size(events, first_index);
	if (first_index == 0)
		g_clear_pointer(&table->key_events, g_array_unref);
}

void
dead_letters_handle_flush(Transition *t, Lsn lsn)
{
	if (t->table->key_events != nullptr)
		apply_flushed_events(t, lsn);
	dead_letters_request_copy(t);
}

/* The subset copy has stored each of these rows, or rejected it again. */
static void
remove_replaced_letters(DeadLetterSet *letters, const CopyState *copy)
{
	for (unsigned i = dead_letter_set_count_tracked(letters); i-- > 0;)
	{
		const DeadLetter *letter = &g_array_index(letters->tracked, DeadLetter, i);

		if (position_is_below(letter->position, copy->prefix) && key_set_has_digest(copy->keys, letter->key_digest))
			dead_letter_set_remove(letters, letter);
	}
}

void
dead_letters_handle_copy(Transition *t)
{
	CopyState *copy = &t->table->copy;
	DeadLetterSet *letters = &t->record->dead_letters;
	DeadLetterSet *copied = &copy->dead_letters;

	for (unsigned i = 0; i < dead_letter_set_count_tracked(copied); i++)
	{
		DeadLetter *letter = &g_array_index(copied->tracked, DeadLetter, i);
		const DeadLetter *previous = dead_letter_set_find(letters, letter->key_digest);

		letter->unchanged_mask = previous != nullptr ? previous->unchanged_mask : 0;
	}
	if (!dead_letter_set_is_empty(copied) && position_is_below(copy->prefix, t->table->last_dropped_move))
		dead_letter_set_add_untracked(copied, t->table->last_dropped_move);
	if (!dead_letter_set_is_empty(copied))
		apply_events(t, copied, copy->key_events, 0, copy->lsn);
	if (copy->keys != nullptr)
		remove_replaced_letters(letters, copy);
	else if (copy->leaves->len == 0)
		dead_letter_set_remove_below(letters, copy->prefix, 0);
	for (unsigned i = 0; i < dead_letter_set_count_tracked(copied); i++)
		dead_letter_set_add(letters, g_array_index(copied->tracked, DeadLetter, i));
	dead_letter_set_add_untracked(letters, copied->last_untracked);
}

void
dead_letters_request_copy(Transition *t)
{
	TableRecord *record = t->record;
	Watermark end = t->slot->once ? slot_get_watermark(t->slot, t->slot->end_lsn) : WATERMARK_NONE;

	/* --once makes no copy for a change above end_lsn, and so ends even under live writes. */
	if (!dead_letter_set_needs_copy(&record->dead_letters) || !record->is_active || record->needs_copy ||
	    !watermark_is_below(position_to_watermark(record->dead_letters.last_untracked), end))
		return;
	transition_log(t, LOG_LEVEL_INFO, "%s will be copied again: a row that could not be stored may have changed since",
	               t->table->label);
	record->needs_copy = true;
	transition_save_record(t);
}
