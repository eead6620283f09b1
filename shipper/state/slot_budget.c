#include "state/slot_budget.h"

#include "model/freshness.h"
#include "model/merge_budget.h"

/* Seconds between allocations, each of which visits every table. */
constexpr double ALLOCATION_INTERVAL = 60;

/* A table that has stopped changing gives up its share once its last merge is paid for. */
static bool
has_demand(const TableRecord *record, const SlotView *view)
{
	int64_t paid_at = record->merged_at + MAX(record->budget_seconds, SECONDS_PER_DAY) * G_USEC_PER_SEC;

	return table_record_is_merged(record) && record->mean_merge_bytes > 0 &&
	       (view->wall_time < paid_at || table_record_has_unmerged(record, CHANGE_ANY));
}

/* --once merges whatever the freshness, so only the budget limits how often. */
static MergeDemand
get_demand(const TableState *table, const SlotView *view)
{
	int64_t merge_bytes = table->record->mean_merge_bytes;

	return (MergeDemand){has_demand(table->record, view) ? merge_bytes : 0,
	                     view->once ? 1 : freshness_get_seconds(&table->settings, merge_bytes),
	                     table->settings.freshness == 0};
}

void
slot_allocate_budget(SlotState *slot)
{
	const SlotView *view = &slot->view;
	const GPtrArray *tables = slot->tables.all;
	double daily_budget = view->config->daily_budget;

	/* The default limit only replaces auto's interval, which --once ignores, and a reservation has no price per byte.
	 */
	if (view->now < slot->next_allocation_at ||
	    (daily_budget == 0 && (view->once || view->config->defaults.reservation != nullptr)))
		return;

	g_autoptr(GArray) demands = g_array_sized_new(false, false, sizeof(MergeDemand), tables->len);

	slot->next_allocation_at = view->now + ALLOCATION_INTERVAL;
	ARRAY_EACH (const TableState, table, tables)
		g_array_append_vals(demands, (MergeDemand[]){get_demand(table, view)}, 1);
	if (daily_budget > 0)
		merge_budget_allocate(demands, daily_budget);
	else
		merge_budget_allocate_default(demands);
	for (unsigned i = 0; i < demands->len; i++)
	{
		TableState *table = tables->pdata[i];
		int allocated = g_array_index(demands, MergeDemand, i).seconds;
		int seconds = allocated > get_demand(table, view).seconds ? allocated : 0;

		if (seconds != table->record->budget_seconds)
			slot_apply_event(slot, table, &(TableEvent){EVENT_BUDGET_ALLOCATED, .amount = seconds});
	}
}
