#include "commands/repair.h"

#include "commands/commands.h"
#include "commands/request_client.h"
#include "common/clock.h"

/* A key change after a comparison can carry a wrong TOAST value to a key that the comparison did not name. */
constexpr int MAX_REPAIRS = 3;

/* BigQuery would reject the dead letters of a repair again. */
static bool
needs_repair(const VerifyResult *result, int repair_count)
{
	return result->outcome == OUTCOME_DIFFERENT && repair_count < MAX_REPAIRS &&
	       (repair_count == 0 || verify_result_count_differences(result) > result->dead_letter_count);
}

static bool
build_requests(RequestClient *client, Error *)
{
	const GPtrArray *results = client->context;

	ARRAY_EACH (const VerifyResult, result, results)
		request_client_add(client, REQUEST_REPAIR, result->base_name, result->difference_table);
	return true;
}

/* A table that cannot be deleted expires after a day. */
static void
drop_difference_tables(const Config *config, const GPtrArray *results)
{
	g_autoptr(ChangesDataset) dataset = nullptr;
	Error error;

	ARRAY_EACH (VerifyResult, result, results)
	{
		g_autofree char *name = g_steal_pointer(&result->difference_table);

		if (name == nullptr)
			continue;
		dataset = dataset ?: changes_dataset_open(config, &error);
		if (dataset == nullptr ||
		    !bigquery_delete_table(dataset->bq, changes_dataset_get_table_id(dataset, name), &error))
			log_warning("the table %s.%s is left to expire: %s", config->changes_dataset, name, error.message);
	}
}

/* Exchanges each of results with the later one of its table, if there is one. */
static void
update_results(GPtrArray *results, const GPtrArray *later_results)
{
	g_autoptr(GHashTable) by_table = g_hash_table_new(g_str_hash, g_str_equal);

	ARRAY_EACH (VerifyResult, result, results)
		if (result->base_name != nullptr)
			g_hash_table_insert(by_table, result->base_name, result);
	ARRAY_EACH (VerifyResult, later, later_results)
	{
		VerifyResult *result = g_hash_table_lookup(by_table, later->base_name);
		VerifyResult earlier = *result;
		int64_t difference_count = earlier.repaired_row_count + verify_result_count_differences(&earlier);

		*result = *later;
		*later = earlier;
		result->bytes_billed += earlier.bytes_billed;
		if (result->outcome == OUTCOME_EQUAL || result->outcome == OUTCOME_DIFFERENT)
			result->repaired_row_count = MAX(difference_count - verify_result_count_differences(result), 0);
	}
}

/* differing borrows from results. Returns EXIT_SUCCESS unless it has logged an error. */
static int
repair_and_compare(const Config *config, GHashTable *conditions, GPtrArray *results, const GPtrArray *differing)
{
	g_autoptr(GHashTable) selected = g_hash_table_new(g_str_hash, g_str_equal);
	Error error = {};

	if (!daily_window_is_open(config->copy_window, clock_get_wall_time()))
		log_warning("a repair starts only within the copy window, %s. A running service waits for it; with none, leave "
		            "out --copy-window to repair now",
		            daily_window_format(config->copy_window).text);

	int exit_code = request_client_run_with_context(config, build_requests, differing, nullptr);

	/* A request that stays stored still needs its table. */
	if (exit_code != EXIT_SUCCESS && exit_code != EXIT_NOT_CURRENT)
		return exit_code;
	drop_difference_tables(config, differing);
	ARRAY_EACH (VerifyResult, result, differing)
		g_hash_table_insert(selected, result->base_name,
		                    conditions != nullptr ? g_hash_table_lookup(conditions, result->base_name) : nullptr);

	g_autoptr(GPtrArray) later_results = verify_tables(config, &(VerifyOptions){true, selected}, &error);

	if (later_results == nullptr)
		return command_report_error(&error);
	update_results(results, later_results);
	return EXIT_SUCCESS;
}

GPtrArray *
repair_tables(const Config *config, GHashTable *conditions, int *exit_code)
{
	Error error = {};
	g_autoptr(GPtrArray) results = verify_tables(config, &(VerifyOptions){true, conditions}, &error);

	*exit_code = results != nullptr ? EXIT_SUCCESS : command_report_error(&error);
	for (int repair_count = 0; *exit_code == EXIT_SUCCESS; repair_count++)
	{
		g_autoptr(GPtrArray) differing = g_ptr_array_new();

		ARRAY_EACH (VerifyResult, result, results)
			if (needs_repair(result, repair_count))
				g_ptr_array_add(differing, result);
		if (differing->len == 0)
		{
			drop_difference_tables(config, results);
			return g_steal_pointer(&results);
		}
		*exit_code = repair_and_compare(config, conditions, results, differing);
	}
	return nullptr;
}
