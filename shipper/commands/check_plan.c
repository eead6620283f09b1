#include "commands/check_plan.h"

#include <stdio.h>

#include "common/text_table.h"
#include "common/units.h"
#include "model/freshness.h"
#include "model/merge_budget.h"

constexpr double SECONDS_PER_MONTH = 30 * SECONDS_PER_DAY;

/* In dollars. */
typedef struct MonthlyCost
{
	double merges;
	double storage;
} MonthlyCost;

/* As the scheduler would have it if the table changed in every interval, and each merge rewrote all of it. */
static MergeDemand
get_max_demand(const Config *config, const TableRecord *record)
{
	g_auto(TableSettings) settings = {};

	config_get_table_settings(config, record->schema, record->name, &settings);

	int64_t merge_bytes =
	    settings.mode == MODE_MERGE ? freshness_get_max_merge_bytes(record->source_schema->byte_count) : 0;

	return (MergeDemand){merge_bytes, freshness_get_seconds(&settings, merge_bytes), settings.freshness == 0};
}

static void
add_table_row(GPtrArray *cells, const Config *config, const TableRecord *record, MergeDemand demand,
              unsigned table_count, MonthlyCost *total)
{
	g_auto(TableSettings) settings = {};

	config_get_table_settings(config, record->schema, record->name, &settings);

	bool is_append = settings.mode == MODE_APPEND;
	bool is_upsert = settings.mode == MODE_UPSERT;
	int64_t table_bytes = record->source_schema->byte_count;

	/* BigQuery applies upserts itself, outside the budget and the reservation. The other modes store a log too. */
	int64_t merge_bytes = is_upsert                         ? MAX(table_bytes, MIN_BILLED_BYTES)
	                      : settings.reservation != nullptr ? 0
	                                                        : demand.merge_bytes;
	bool starts_early = !is_upsert && demand.seconds == freshness_get_seconds(&settings, demand.merge_bytes);
	int period = starts_early ? freshness_estimate_period(demand.seconds, table_count) : demand.seconds;
	MonthlyCost cost = {bytes_to_dollars((double) merge_bytes) * SECONDS_PER_MONTH / period,
	                    (is_upsert ? 1 : 2) * (double) table_bytes / 0x1p30 * STORAGE_DOLLARS_PER_GIB_MONTH};
	g_autofree char *name = g_strdup_printf("%s.%s", record->schema, record->name);
	g_autofree char *target = is_append ? g_strdup_printf("%s.%s__live", config->changes_dataset, record->base_name)
	                                    : g_strdup_printf("%s.%s", record->dataset, record->replica);
	g_autofree char *mode =
	    g_strconcat(mode_get_name(settings.mode), settings.deletes == DELETES_SOFT ? ", soft deletes" : "", nullptr);
	g_autofree char *dollars = g_strdup_printf("$%.2f", cost.merges + cost.storage);

	text_table_add_row(cells, name, target, mode, format_bytes(table_bytes).text,
	                   is_append ? "-" : format_duration(demand.seconds).text, dollars, nullptr);
	total->merges += cost.merges;
	total->storage += cost.storage;
}

void
check_plan_print(const Config *config, const GPtrArray *planned)
{
	g_autoptr(GPtrArray) cells = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GArray) demands = g_array_new(false, false, sizeof(MergeDemand));
	MonthlyCost total = {};

	ARRAY_EACH (const TableRecord, record, planned)
		g_array_append_vals(demands, (MergeDemand[]){get_max_demand(config, record)}, 1);
	if (config->daily_budget > 0)
		merge_budget_allocate(demands, config->daily_budget);
	else if (config->defaults.reservation == nullptr)
		merge_budget_allocate_default(demands);
	text_table_add_row(cells, "TABLE", "IN BIGQUERY", "MODE", "SIZE", "FRESHNESS", "A MONTH", nullptr);
	for (unsigned i = 0; i < planned->len; i++)
		add_table_row(cells, config, planned->pdata[i], g_array_index(demands, MergeDemand, i), planned->len, &total);
	text_table_print(cells, "lllrrr");
	printf("\nModelled total: $%.2f a month, at US list prices.\n"
	       "  Merges:  $%.2f at $%.2f a TiB, if every table changes constantly and each merge rewrites all of it.\n"
	       "  Storage: $%.2f at $%.2f a GiB, for the tables and their logs at the present size.\n"
	       "It omits %sthe logs' growth and compaction, streaming, and your own queries.\n\n",
	       total.merges + total.storage, total.merges, DOLLARS_PER_TIB, total.storage, STORAGE_DOLLARS_PER_GIB_MONTH,
	       config->defaults.reservation != nullptr ? "the reservation's slots, " : "");
}
