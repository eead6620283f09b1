/* wal2bq check: tests both databases, lists every problem with its hint, and prints the plan. It creates nothing. */
#include <stdio.h>

#include "bigquery/encryption.h"
#include "commands/check_plan.h"
#include "commands/commands.h"
#include "destination/governance.h"
#include "postgres/event_triggers.h"
#include "runtime/preflight.h"
#include "runtime/slot_ownership.h"

static void
print_errors(const char *severity, const GPtrArray *errors)
{
	ARRAY_EACH (const Error, error, errors)
	{
		Error masked = *error;

		log_mask_error(&masked);
		printf("%s: %s\n", severity, masked.message);
		if (masked.hint[0] != '\0')
			printf("  hint: %s\n", masked.hint);
	}
}

/* Returns NULL if the changes dataset cannot be opened. */
static ChangesDataset *
check_bigquery(const Config *config, Journal *journal, GPtrArray *problems)
{
	Error error = {};
	ChangesDataset *dataset = changes_dataset_open(config, &error);

	/* A dry run is free, and needs the same permission as any job. */
	if (dataset == nullptr ||
	    !bigquery_query(dataset->bq, &(Query){.sql = "SELECT 1", .purpose = "check", .dry_run = true}, &error))
		preflight_add_error(problems, &error);
	if (dataset != nullptr && !journal_read(dataset, journal, &error))
		preflight_add_error(problems, &error);
	return dataset;
}

/* dataset may be NULL. */
static void
check_slot(Source *source, const Config *config, ChangesDataset *dataset, const Journal *journal, GPtrArray *problems)
{
	Error error = {};
	ServerInfo server;
	SlotInfo slot;

	if (!source_get_server_info(source, &server, &error) || !source_get_slot_info(source, &slot, &error))
	{
		preflight_add_error(problems, &error);
		return;
	}

	/* An active slot's service may have confirmed past the watermark that was just read. */
	if (!slot.is_active &&
	    !preflight_check_continuity(source, config, journal, journal->flushed.lsn, &server, &slot, &error))
		preflight_add_error(problems, &error);
	if (dataset != nullptr && !slot_ownership_check(source, dataset, journal, &slot, &error))
		preflight_add_error(problems, &error);
}

/* Returns the selected tables, or NULL if they cannot be read. */
static GPtrArray *
check_source(Source *source, const Config *config, ChangesDataset *dataset, const Journal *journal, GPtrArray *problems,
             GPtrArray *warnings)
{
	Error error = {};
	GPtrArray *catalog = nullptr;

	source_check_server(source, problems, warnings);
	if (preflight_load_column_policy(source, journal, &error))
	{
		source_check_tables(source, problems, warnings);
		check_slot(source, config, dataset, journal, problems);
		catalog = source_read_tables(source, true, &error);
	}
	if (catalog == nullptr)
		preflight_add_error(problems, &error);
	return catalog;
}

static void
print_row_filters(Source *source, const GPtrArray *catalog)
{
	ARRAY_EACH (const TableSchema, table, catalog)
	{
		g_autofree char *filter =
		    column_policy_get_row_filter(source_get_column_policy(source), table->oid, table->schema, table->name);

		if (filter != nullptr)
			printf("Row filter of %s.%s: %s\n\n", table->schema, table->name, filter);
	}
}

static void
print_event_triggers(Source *source, GPtrArray *problems)
{
	static const char *const descriptions[] = {
	    [EVENT_TRIGGERS_ABSENT] =
	        "not installed. They are optional: with ddl_messages.sql, fewer migrations cost a copy.",
	    [EVENT_TRIGGERS_DISABLED] =
	        "installed, but one is disabled or missing, so none is used. Run ddl_messages.sql again.",
	    [EVENT_TRIGGERS_UNREADABLE] =
	        "installed, but this role cannot read their key, so they are not used. Run ddl_messages.sql again.",
	    [EVENT_TRIGGERS_ENABLED] = "installed and enabled."};
	g_auto(EventTriggers) triggers = {};
	Error error = {};

	if (event_triggers_read(source, &triggers, &error))
		printf("The event triggers are %s\n\n", descriptions[triggers.status]);
	else
		preflight_add_error(problems, &error);
}

static void
check_governance(ChangesDataset *dataset, const GPtrArray *planned, GPtrArray *problems)
{
	const MetadataTable *metadata_tables[] = {&dataset->journal, &dataset->requests, &dataset->dead_letters};
	Error error = {};

	for (int i = 0; i < COUNT_OF(metadata_tables) && dataset->config->kms_key != nullptr; i++)
	{
		TableId id = changes_dataset_get_table_id(dataset, metadata_tables[i]->name);
		g_autoptr(json_object) resource = bigquery_get_table(dataset->bq, id, &error);

		if (resource != nullptr && !encryption_check_table(id, resource, dataset->config->kms_key, &error))
			preflight_add_error(problems, &error);
	}
	ARRAY_EACH (const TableRecord, record, planned)
	{
		g_autoptr(TableContext) context = table_context_new(dataset, record, nullptr, nullptr);

		if (!governance_check_table(context, record, &error))
			preflight_add_error(problems, &error);
	}
}

int
command_check(const Config *config)
{
	g_autoptr(GPtrArray) problems = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GPtrArray) planned = g_ptr_array_new_with_free_func((GDestroyNotify) table_record_free);
	g_auto(Journal) journal = {};
	g_autoptr(ChangesDataset) dataset = check_bigquery(config, &journal, problems);
	Error source_error = {};
	g_autoptr(Source) source = source_open(config, &source_error);
	g_autoptr(GPtrArray) catalog =
	    source ? check_source(source, config, dataset, &journal, problems, warnings) : nullptr;

	if (source == nullptr)
		preflight_add_error(problems, &source_error);
	preflight_check_tables(config, source ? source_get_column_policy(source) : nullptr, dataset, &journal, catalog,
	                       problems, warnings, planned);
	if (dataset != nullptr)
		check_governance(dataset, planned, problems);
	if (planned->len > 0)
		check_plan_print(config, planned);
	print_row_filters(source, catalog);
	if (dataset != nullptr && dataset->location == nullptr)
		printf("The datasets do not exist yet. Creating them takes roles/bigquery.dataEditor on the project, which "
		       "cannot be\ntested beforehand.\n\n");
	if (catalog != nullptr && source_get_decoder(source) == DECODER_PGOUTPUT)
		print_event_triggers(source, problems);
	print_errors("warning", warnings);
	print_errors("problem", problems);
	if (problems->len == 0)
	{
		puts("No problems found.");
		return EXIT_SUCCESS;
	}
	printf("%u %s found.\n", problems->len, problems->len == 1 ? "problem" : "problems");
	ARRAY_EACH (const Error, problem, problems)
		if (!error_is_transient(problem))
			return EXIT_REPAIR;
	return EXIT_RETRY;
}
