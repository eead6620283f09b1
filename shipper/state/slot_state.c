#include "state/slot_state.h"

#include "model/settings_digest.h"
#include "state/table_union.h"

static void
free_route(void *route)
{
	table_schema_unref(((Route *) route)->schema);
	g_free(route);
}

static int
compare_ids(const void *a, const void *b)
{
	return (GPOINTER_TO_UINT(a) > GPOINTER_TO_UINT(b)) - (GPOINTER_TO_UINT(a) < GPOINTER_TO_UINT(b));
}

static int
compare_view_limits(const void *a, const void *b)
{
	const TableState *x = a;
	const TableState *y = b;
	Lsn x_lsn = x->record->view_limit.lsn;
	Lsn y_lsn = y->record->view_limit.lsn;

	return (x_lsn > y_lsn) - (x_lsn < y_lsn) ?: compare_ids(GUINT_TO_POINTER(x->id), GUINT_TO_POINTER(y->id));
}

SlotState *
slot_state_new(const SlotView *view, const GPtrArray *records, int64_t journal_row_count)
{
	SlotState *slot = g_new0(SlotState, 1);
	SlotView *own = &slot->view;

	*own = *view;
	own->received_lsn = own->pending_flush_lsn = own->requested_flush_lsn = own->catalog_checked_lsn = own->flushed_lsn;
	slot->policy_revision = column_policy_get_revision(view->column_policy);
	own->patterns_digest = settings_digest_table_patterns(view->config);
	own->tables = &slot->tables;
	slot->received_time = slot->catalog_checked_time = view->flushed_time;
	slot->load_interval = view->config->load_interval;
	table_index_init(&slot->tables);
	slot->names = name_registry_new(records);
	slot->routes = g_hash_table_new_full(nullptr, nullptr, nullptr, free_route);
	slot->timers = g_sequence_new(nullptr);
	slot->timer_entries = g_ptr_array_new();
	slot->unions = g_ptr_array_new();
	slot->view_updates = g_tree_new(compare_view_limits);
	slot->counted_tables = g_tree_new(compare_ids);
	flush_tracker_init(&slot->flush);
	slot->journal.unsaved_tables = g_ptr_array_new();
	slot->journal.row_count = journal_row_count;
	slot->request_ids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
	slot->completed_request_ids = g_ptr_array_new_with_free_func(g_free);
	return slot;
}

void
slot_state_free(SlotState *slot)
{
	action_list_clear(&slot->actions);
	action_list_clear(&slot->journal.deferred);
	action_list_clear(&slot->journal.in_progress);
	g_ptr_array_unref(slot->completed_request_ids);
	g_hash_table_unref(slot->request_ids);
	g_ptr_array_unref(slot->journal.unsaved_tables);
	flush_tracker_clear(&slot->flush);
	g_tree_unref(slot->counted_tables);
	g_tree_unref(slot->view_updates);
	g_ptr_array_unref(slot->timer_entries);
	g_ptr_array_unref(slot->unions);
	g_sequence_free(slot->timers);
	g_hash_table_unref(slot->routes);
	g_free(slot->view.patterns_digest);
	name_registry_free(slot->names);
	table_index_clear(&slot->tables);
	g_free(slot);
}

/* Ties go by ID, so that the order of actions is deterministic. */
static int
compare_timers(const void *a, const void *b, void *)
{
	const TableState *x = a;
	const TableState *y = b;

	if (x->wake_at != y->wake_at)
		return x->wake_at < y->wake_at ? -1 : 1;
	return (x->id > y->id) - (x->id < y->id);
}

TableState *
slot_open_table(SlotState *slot, TableRecord *record, const ResumeInfo *resume)
{
	TableState *table = table_state_new(slot->tables.all->len, record, slot->view.config);
	bool is_renamed = name_registry_assign(slot->names, record, slot->view.config, &table->settings);

	table->wake_at = slot->view.now + POLL_INTERVAL;
	table_index_add(&slot->tables, table);
	if (table->union_state != nullptr)
		g_ptr_array_add(slot->unions, table);
	g_ptr_array_add(slot->timer_entries, g_sequence_insert_sorted(slot->timers, table, compare_timers, nullptr));
	slot_apply_event(slot, table, &(TableEvent){EVENT_OPENED, .is_renamed = is_renamed, .resume = resume});
	if (resume == nullptr)
		slot_link_member(slot, table);
	return table;
}

void
slot_link_member(SlotState *slot, TableState *table)
{
	const char *name = table->record->union_name;

	if (name == nullptr)
		return;
	table->union_table = table_index_find_name(&slot->tables, UNION_SCHEMA, name)
	                         ?: slot_open_table(slot, table_record_new(UNION_SCHEMA, name), nullptr);
	g_ptr_array_add(table->union_table->union_state->members, table);
	table->union_table->union_state->is_dirty = true;
}

TableState *
slot_find_or_add_table(SlotState *slot, const TableSchema *schema)
{
	return table_index_find_name(&slot->tables, schema->schema, schema->name)
	           ?: slot_open_table(slot, table_record_new(schema->schema, schema->name), nullptr);
}

void
slot_request_flush(SlotState *slot, Lsn lsn)
{
	if (slot->view.received_lsn >= lsn && slot->view.requested_flush_lsn < lsn)
		slot->view.requested_flush_lsn = slot->view.received_lsn;
}

void
slot_complete_request(SlotState *slot, const char *id)
{
	/* A request that came from the command line has no row in BigQuery, and is not in request_ids. */
	if (!g_hash_table_contains(slot->request_ids, id))
		return;
	g_ptr_array_add(slot->completed_request_ids, g_strdup(id));
	slot->unremoved_request_count++;
	slot->request_poll.is_requested = true;
}

void
slot_emit(SlotState *slot, Action action)
{
	slot->journal.is_requested |= action.awaits_journal;
	action_list_add(action.awaits_journal ? &slot->journal.deferred : &slot->actions, action);
}

/* Takes the action. */
static void
handle_table_action(SlotState *slot, Action *action)
{
	if (action->kind == ACTION_SET_ROUTE)
		g_hash_table_insert(slot->routes, GUINT_TO_POINTER(action->schema->oid),
		                    g_memdup2(&(Route){action->table, table_schema_ref(action->schema)}, sizeof(Route)));
	else if (action->kind == ACTION_REQUEST_FLUSH)
		slot_request_flush(slot, action->lsn);
	else if (action->kind == ACTION_CHECK_CATALOG)
		slot->catalog_poll.is_requested = slot->view.is_catalog_check_pending = true;
	else if (action->kind == ACTION_COMPLETE_REQUEST)
		slot_complete_request(slot, action->text);
	else
	{
		/* The range must exist before the next journal write is planned, which may precede the action. */
		if (action->kind == ACTION_TRUNCATE_LEAF)
			action->range = flush_tracker_add(&slot->flush, RANGE_BATCH,
			                                  (StreamPoint){action->removed_leaf.commit_lsn, slot->received_time});
		if (action->kind == ACTION_RUN_TASK && action->task->kind == TASK_COMMIT_COPY &&
		    action->table->union_table != nullptr)
			slot_apply_event(slot, action->table->union_table,
			                 &(TableEvent){EVENT_UNION_UPDATED,
			                               .union_update = &(UnionUpdate){UNION_ADD_COPY, .member = action->table}});
		slot->running_task_count += action->kind == ACTION_RUN_TASK;
		slot_emit(slot, *action);
		*action = (Action){};
	}
	action_free(action);
}

void
slot_apply_event(SlotState *slot, TableState *table, const TableEvent *event)
{
	ActionList actions = G_QUEUE_INIT;
	bool was_saved = table->save_priority == SAVE_NONE || event->kind == EVENT_JOURNAL_WRITE_STARTED;
	double wake_at = table->wake_at;
	unsigned key_event_count = table_count_key_events(table);
	ForwardedEvent forwarded;

	if (union_forward_event(table, event, &forwarded))
		slot_apply_event(slot, table->union_table, &forwarded.event);
	if (event_has_source_schema(event) && event->schema != nullptr)
		table_index_add_schema(&slot->tables, table, event->schema);
	slot->running_task_count -= event->kind == EVENT_TASK_FINISHED;
	g_tree_remove(slot->view_updates, table);
	table_apply_event(table, event, &slot->view, &actions);
	if (table_blocks_flush(table, &slot->view))
		g_tree_insert(slot->view_updates, table, table);

	slot->view.key_event_count += table_count_key_events(table) - key_event_count;
	if (table_count_key_events(table) > key_event_count)
		g_tree_insert(slot->counted_tables, GUINT_TO_POINTER(table->id), table);
	if (was_saved && table->save_priority != SAVE_NONE)
		g_ptr_array_add(slot->journal.unsaved_tables, table);
	slot->journal.priority = MAX(slot->journal.priority, table->save_priority);
	if (table->wake_at != wake_at)
		g_sequence_sort_changed(slot->timer_entries->pdata[table->id], compare_timers, nullptr);
	while (actions.length > 0)
		handle_table_action(slot, g_queue_pop_head(&actions));
	ARRAY_EACH (const EraseScope, scope, event->kind == EVENT_TASK_FINISHED ? event->task->erase_scopes : nullptr)
		slot_apply_event(slot, table_index_find_name(&slot->tables, scope->record->schema, scope->record->name),
		                 &(TableEvent){EVENT_ROWS_ERASED, .erase_scope = scope});
}

void
slot_broadcast_event(SlotState *slot, EventKind kind)
{
	ARRAY_EACH (TableState, table, slot->tables.all)
		slot_apply_event(slot, table, &(TableEvent){kind});
}

void
slot_wake_waiting_tables(SlotState *slot)
{
	slot->timer_horizon = fmax(slot->timer_horizon, slot->view.now + POLL_INTERVAL);
}

double
slot_run_timers(SlotState *slot)
{
	g_autoptr(GPtrArray) due = g_ptr_array_new();
	double horizon = fmax(slot->view.now, slot->timer_horizon);

	/* An event moves its table within the sequence, so the tables are collected first. */
	slot->timer_horizon = 0;
	for (GSequenceIter *entry = g_sequence_get_begin_iter(slot->timers);
	     !g_sequence_iter_is_end(entry) && ((TableState *) g_sequence_get(entry))->wake_at <= horizon;
	     entry = g_sequence_iter_next(entry))
		g_ptr_array_add(due, g_sequence_get(entry));
	ARRAY_EACH (TableState, table, due)
		slot_apply_event(slot, table, &(TableEvent){EVENT_TIMER});
	if (g_sequence_is_empty(slot->timers))
		return INFINITY;
	return ((TableState *) g_sequence_get(g_sequence_get_begin_iter(slot->timers)))->wake_at;
}
