#include "state/action.h"

void
action_list_add(ActionList *actions, Action action)
{
	g_queue_push_tail(actions, g_memdup2(&action, sizeof(action)));
}

void
action_list_clear(ActionList *actions)
{
	g_queue_clear_full(actions, (GDestroyNotify) action_free);
}

void
action_free(Action *action)
{
	g_free(action->text);
	copy_progress_free(action->progress);
	key_set_unref(action->keys);
	table_schema_unref(action->schema);
	g_clear_pointer(&action->task, task_free);
	g_clear_pointer(&action->leaves, g_array_unref);
	g_clear_pointer(&action->journal_write, journal_write_free);
	g_clear_pointer(&action->request_ids, g_ptr_array_unref);
	g_free(action);
}

void
journal_write_free(JournalWrite *write)
{
	g_ptr_array_unref(write->entries);
	g_free(write->column_policy);
	json_object_put(write->unsaved_row_counts);
	g_free(write);
}
