#include "model/task.h"

void
task_free(Task *task)
{
	table_record_free(task->record);
	g_clear_pointer(&task->replacements, g_array_unref);
	g_clear_pointer(&task->request, admin_request_free);
	g_clear_pointer(&task->erase_scopes, g_ptr_array_unref);
	key_set_unref(task->keys);
	row_hashes_unref(task->hashes);
	copy_progress_free(task->progress);
	g_free(task->result.erase_warning);
	g_free(task->result.partition_column);
	g_free(task->result.column_kinds);
	g_free(task->result.staleness_to_save);
	g_free(task);
}
