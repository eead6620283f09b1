#include "commands/tables_view.h"

#include <signal.h>
#include <unistd.h>

#include "bigquery/bigquery.h"
#include "common/cancellation.h"

constexpr int FIRST_REQUEST_TIMEOUT_SECONDS = 10;

static volatile sig_atomic_t has_timed_out;

static void
handle_alarm(int)
{
	has_timed_out = true;
	cancellation_cancel_process();
}

/* The commands are interactive, so an unreachable BigQuery is reported well before the usual retry timeout. */
static json_object *
get_changes_dataset(BigQuery *bq, const Config *config, Error *error)
{
	sigaction(SIGALRM, &(struct sigaction){.sa_handler = handle_alarm}, nullptr);
	alarm(FIRST_REQUEST_TIMEOUT_SECONDS);

	json_object *dataset = bigquery_get_dataset(bq, config->changes_dataset, error);

	alarm(0);
	if (dataset == nullptr && has_timed_out)
		error_set(error, ERROR_RETRY, "could not reach BigQuery at %s within %d seconds", config->endpoint,
		          FIRST_REQUEST_TIMEOUT_SECONDS);
	return dataset;
}

static json_object *
select_slot_rows(const Config *config, json_object *rows, Error *error)
{
	g_autoptr(json_object) selected = json_object_new_array();

	JSON_ARRAY_EACH (row, rows)
		if (string_equal(json_get_string(row, "slot"), config->slot))
			json_push(selected, json_object_get(row));
	if (json_get_length(selected) > 0)
		return g_steal_pointer(&selected);
	error_set(error, ERROR_REPAIR, "%s.wal2bq_tables lists no table for the slot \"%s\"", config->changes_dataset,
	          config->slot);
	if (json_get_length(rows) > 0)
		error_set_hint(error, "It has other slots; try --slot %s.", json_get_string(json_get_item(rows, 0), "slot"));
	else
		error_set_hint(error, "\"wal2bq check\" shows which tables are selected.");
	return nullptr;
}

json_object *
tables_view_read(const Config *config, char **location, Error *error)
{
	g_autoptr(BigQuery) bq = bigquery_open(config, error);

	if (bq == nullptr)
		return nullptr;

	g_autoptr(json_object) dataset = get_changes_dataset(bq, config, error);
	g_autofree char *sql = g_strdup_printf("SELECT *, CURRENT_TIMESTAMP() AS now FROM `%s.%s.wal2bq_tables` "
	                                       "ORDER BY source_schema, source_table",
	                                       config->project, config->changes_dataset);
	Query query = {.sql = sql, .purpose = "status", .fetch_rows = true};

	*location = g_strdup(json_get_string(dataset, "location"));
	if (dataset != nullptr)
		bigquery_set_location(bq, *location);

	bool ok = dataset != nullptr && bigquery_query(bq, &query, error);
	g_autoptr(json_object) rows = query.rows;

	if (!ok && error->kind == ERROR_NOT_FOUND)
		error_set_hint(error,
		               "Give the --dataset, --dataset-prefix or --changes-dataset that \"wal2bq run\" was given, "
		               "or run it first.");
	return ok ? select_slot_rows(config, rows, error) : nullptr;
}
