#include "runtime/runtime.h"

TableWriter *
runtime_get_writer(Runtime *runtime, const TableState *table)
{
	while (runtime->writers->len <= table->id)
		g_ptr_array_add(runtime->writers, g_new0(TableWriter, 1));
	return runtime->writers->pdata[table->id];
}

LoadUsage
runtime_get_load_usage(Runtime *runtime, const TableState *table)
{
	return (LoadUsage){&runtime_get_writer(runtime, table)->load_usage, &runtime->project_load_usage,
	                   runtime->slot->view.now, runtime->session.config};
}

double
runtime_get_quota_delay(Runtime *runtime, const TableState *table)
{
	return load_quota_get_delay(&runtime_get_writer(runtime, table)->load_quota, runtime->slot->view.now,
	                            runtime->session.config);
}

void
runtime_stop(Runtime *runtime, const Error *error)
{
	if (error != nullptr && !runtime->is_stopping)
		runtime->failure = *error;
	runtime->is_stopping = true;
	cancellation_cancel(runtime->run_token);
	cancellation_cancel(runtime->slot_token);
}

/* While stopping, rows are released unwritten. No event may then reach the state, which is never saved again. */
void
runtime_apply_event(Runtime *runtime, TableState *table, TableEvent event)
{
	if (!runtime->is_stopping)
		slot_apply_event(runtime->slot, table, &event);
}
