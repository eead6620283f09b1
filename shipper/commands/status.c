/* wal2bq status: builds one JSON document from both databases, and prints it as JSON or as text. */
#include <stdio.h>
#include <unistd.h>

#include "commands/commands.h"
#include "commands/tables_view.h"
#include "common/cancellation.h"
#include "common/clock.h"
#include "common/text_table.h"
#include "common/units.h"
#include "model/freshness.h"
#include "model/naming.h"
#include "model/table_status.h"
#include "postgres/source.h"
#include "runtime/preflight.h"

/* Each refresh is a query, which bills at least 10 MB. */
constexpr double WATCH_INTERVAL_SECONDS = 10;

/* Of a selected table that no shipper has seen. The journal never holds it. */
static const char PENDING_STATE[] = "pending";

static void
put_masked(json_object *object, const char *name, const char *text)
{
	g_auto(Buffer) masked = {};

	log_mask_secrets(&masked, text ?: "");
	json_put(object, name, masked.len > 0 ? json_object_new_string(buffer_text(&masked)) : nullptr);
}

static void
put_error(json_object *object, const Error *error)
{
	put_masked(object, "error", error->message);
	put_masked(object, "hint", error->hint);
}

static void
put_dollars(json_object *object, int64_t bytes_billed)
{
	double dollars = bytes_to_dollars((double) bytes_billed);
	g_autofree char *text = g_strdup_printf("%.4f", dollars);

	json_put(object, "estimated_dollars", json_object_new_double_s(dollars, text));
}

/*
 * False if the slot is known to be unusable, or the source is configured and could not be queried. Sets *slot_source if
 * the slot exists.
 */
static bool
describe_slot(const Config *config, json_object *out, Source **slot_source)
{
	Error error = config->secrets_error;
	bool is_configured = source_secrets_are_set(&config->source_secrets) || error.kind != ERROR_NONE ||
	                     getenv("PGHOST") != nullptr || getenv("PGDATABASE") != nullptr ||
	                     getenv("PGSERVICE") != nullptr;
	SlotInfo slot;

	json_put_string(out, "name", config->slot);
	if (!is_configured)
		return true;

	g_autoptr(Source) source = error.kind == ERROR_NONE ? source_open(config, &error) : nullptr;

	if (source == nullptr || !source_get_slot_info(source, &slot, &error))
	{
		put_error(out, &error);
		return false;
	}
	json_put_boolean(out, "exists", slot.exists);
	if (!slot.exists)
		return false;

	g_autofree char *confirmed = g_strdup_printf(LSN_FORMAT, LSN_ARGS(slot.confirmed_lsn));

	json_put_boolean(out, "active", slot.is_active);
	json_put_string(out, "decoder", slot.decoder == DECODER_PGOUTPUT ? "pgoutput" : "wal2bq");
	json_put_string(out, "confirmed_lsn", confirmed);
	json_put_integer(out, "wal_retained_bytes", slot.retained_bytes);
	put_masked(out, "invalid", slot.invalidation_reason);
	*slot_source = g_steal_pointer(&source);
	return slot.invalidation_reason[0] == '\0';
}

/* Without the journal's policy, a renamed column that a rule names would look like a reason to block its table. */
static bool
load_column_policy(const Config *config, Source *source, Error *error)
{
	if (!column_policy_is_enabled(source_get_column_policy(source)))
		return true;

	g_autoptr(ChangesDataset) dataset = changes_dataset_open(config, error);
	g_auto(Journal) journal = {};

	return dataset != nullptr && journal_read(dataset, &journal, error) &&
	       preflight_load_column_policy(source, &journal, error);
}

static void
put_timestamp(json_object *out, json_object *row, const char *name, const char *age_name)
{
	int64_t time = json_get_integer(row, name);
	int64_t age = json_get_integer(row, "now") / G_USEC_PER_SEC - time / G_USEC_PER_SEC;
	bool is_known = json_get_member(row, name) != nullptr;

	json_put(out, name, is_known ? json_object_new_string(format_timestamp(time).text) : nullptr);
	json_put(out, age_name, is_known ? json_object_new_int64(MAX(age, 0)) : nullptr);
}

/* The view shows the status that the shipper last wrote to the journal. */
static bool
has_status(json_object *table, TableStatus status)
{
	return string_equal(json_get_string(table, "state"), table_status_get_name(status));
}

static json_object *
describe_table(json_object *row, bool is_slot_lost)
{
	static const char *const string_columns[] = {"source_schema", "source_table",    "mode",      "state",
	                                             "replica",       "log_table",       "live_view", "history_view",
	                                             "landed_lsn",    "freshness_reason"};
	static const char *const integer_columns[] = {"copies",       "rows_copied",       "changes",
	                                              "dead_letters", "rows_repaired",     "unexplained_repairs",
	                                              "bytes_billed", "freshness_seconds", "load_interval_seconds"};
	json_object *out = json_object_new_object();
	g_autofree char *name =
	    g_strdup_printf("%s.%s", json_get_string(row, "source_schema"), json_get_string(row, "source_table"));

	/* NULL, where the view cannot compute it, counts as overdue. */
	bool is_overdue = !string_equal(json_get_string(row, "overdue"), "false");

	json_put_string(out, "table", name);
	json_put_boolean(out, "healthy", has_status(row, STATUS_CURRENT) && !is_overdue && !is_slot_lost);
	json_put_boolean(out, "overdue", is_overdue);
	json_put_boolean(out, "late", string_equal(json_get_string(row, "late"), "true"));
	put_masked(out, "detail", json_get_string(row, "detail"));
	for (int i = 0; i < COUNT_OF(string_columns); i++)
		json_put(out, string_columns[i], json_object_get(json_get_member(row, string_columns[i])));
	for (int i = 0; i < COUNT_OF(integer_columns); i++)
		json_put(out, integer_columns[i],
		         json_get_member(row, integer_columns[i])
		             ? json_object_new_int64(json_get_integer(row, integer_columns[i]))
		             : nullptr);
	put_dollars(out, json_get_integer(row, "bytes_billed"));
	put_timestamp(out, row, "log_time", "log_lag_seconds");
	put_timestamp(out, row, "replica_time", "replica_lag_seconds");
	put_timestamp(out, row, "verified_at", "verified_age_seconds");
	put_timestamp(out, row, "reported_at", "report_age_seconds");
	return out;
}

/* The journal shows that a table is new, selected again or blocked only once a shipper has read the catalog. */
static void
apply_catalog(json_object *rows, const GPtrArray *catalog)
{
	g_autoptr(GHashTable) rows_by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);

	JSON_ARRAY_EACH (row, rows)
	{
		char *key =
		    table_name_to_key(json_get_string(row, "source_schema") ?: "", json_get_string(row, "source_table") ?: "");

		g_hash_table_insert(rows_by_name, key, row);
	}
	ARRAY_EACH (const TableSchema, schema, catalog)
	{
		g_autofree char *key = table_name_to_key(schema->schema, schema->name);
		json_object *row = g_hash_table_lookup(rows_by_name, key);

		if (row != nullptr && !has_status(row, STATUS_NOT_FOLLOWED) && schema->skip_reason == nullptr)
			continue;
		row = row ?: json_push(rows, json_object_new_object());
		json_put_string(row, "source_schema", schema->schema);
		json_put_string(row, "source_table", schema->name);
		json_put_string(row, "state", schema->skip_reason ? table_status_get_name(STATUS_BLOCKED) : PENDING_STATE);
		json_put_string(row, "overdue", schema->skip_reason ? "true" : "false");
		json_put_string(row, "detail",
		                schema->skip_reason ?: "it is selected, but no shipper has started to replicate it");
	}
}

/* Corrects rows from the source's catalog, if the settings select any table. Returns the exit code. */
static int
compare_with_catalog(const Config *config, Source *source, json_object *rows, json_object *status)
{
	Error error = {};

	if (source == nullptr || (config->tables->len == 0 && config->publication == nullptr))
		return EXIT_SUCCESS;

	g_autoptr(GPtrArray) catalog =
	    load_column_policy(config, source, &error) ? source_list_tables(source, &error) : nullptr;

	if (catalog == nullptr)
	{
		put_error(json_get_member(status, "slot"), &error);
		return EXIT_NOT_CURRENT;
	}
	apply_catalog(rows, catalog);
	return EXIT_SUCCESS;
}

/* Returns the exit code for the state of the tables. source may be NULL. */
static int
describe_tables(const Config *config, Source *source, json_object *status)
{
	json_object *slot = json_get_member(status, "slot");
	bool is_slot_lost = json_get_member(slot, "exists") != nullptr &&
	                    (!json_get_boolean(slot, "exists") || json_get_member(slot, "invalid"));
	json_object *bigquery = json_put(status, "bigquery", json_object_new_object());
	json_object *tables = json_put(status, "tables", json_object_new_array());
	g_autofree char *location = nullptr;
	Error error = {};
	g_autoptr(json_object) rows = tables_view_read(config, &location, &error);
	int code = rows != nullptr ? EXIT_SUCCESS : error_get_exit_code(&error);
	int64_t bytes_billed = 0;

	json_put_string(bigquery, "project", config->project);
	json_put_string(bigquery, "changes_dataset", config->changes_dataset);
	json_put_string(bigquery, "location", location);
	if (code != EXIT_SUCCESS)
		put_error(bigquery, &error);
	else
		code = compare_with_catalog(config, source, rows, status);
	JSON_ARRAY_EACH (row, rows)
	{
		json_object *table = json_push(tables, describe_table(row, is_slot_lost));

		bytes_billed += json_get_integer(table, "bytes_billed");

		/* A table that was dropped or deselected stays listed, and is not an error. */
		if (!json_get_boolean(table, "healthy") &&
		    (json_get_boolean(table, "overdue") || !has_status(table, STATUS_NOT_FOLLOWED)))
			code = EXIT_NOT_CURRENT;
	}
	if (json_get_length(tables) > 0)
	{
		json_put_integer(bigquery, "bytes_billed", bytes_billed);
		put_dollars(bigquery, bytes_billed);
	}
	return code;
}

static void
print_line(const char *label, const char *text)
{
	g_auto(Buffer) line = {};

	if (text == nullptr)
		return;
	log_add_printable(&line, label, " ");
	buffer_add_text(&line, ": ");
	log_add_printable(&line, text, "\n    ");
	puts(buffer_text(&line));
}

static void
print_error(const char *label, json_object *section)
{
	print_line(label, json_get_string(section, "error"));
	print_line("  hint", json_get_string(section, "hint"));
}

static void
print_slot(json_object *slot)
{
	printf("Slot %s: ", json_get_string(slot, "name"));
	if (json_get_member(slot, "error") != nullptr)
		print_error("unknown", slot);
	else if (json_get_member(slot, "exists") == nullptr)
		puts("not queried; --source adds the WAL that it retains");
	else if (!json_get_boolean(slot, "exists"))
		puts("DOES NOT EXIST, so no table is being kept current");
	else if (json_get_member(slot, "invalid") != nullptr)
		print_line("LOST, so no table is being kept current", json_get_string(slot, "invalid"));
	else
		printf("%s, retains %s of WAL\n", json_get_boolean(slot, "active") ? "in use" : "no shipper is connected",
		       format_bytes(json_get_integer(slot, "wal_retained_bytes")).text);
}

static Quantity
format_seconds(json_object *table, const char *name)
{
	return json_get_member(table, name) ? format_duration((double) json_get_integer(table, name)) : (Quantity){"-"};
}

static void
print_tables(json_object *tables)
{
	g_autoptr(GPtrArray) cells = g_ptr_array_new_with_free_func(g_free);

	text_table_add_row(cells, "TABLE", "MODE", "STATE", "LOG LAG", "REPLICA LAG", "COPIED", "CHANGES", "DEAD", "BILLED",
	                   "FRESHNESS", nullptr);
	JSON_ARRAY_EACH (table, tables)
	{
		const char *state = json_get_string(table, "state") ?: "unknown";
		const char *reason = json_get_string(table, "freshness_reason");
		Quantity interval = format_duration((double) json_get_integer(table, "freshness_seconds"));
		g_autofree char *freshness = reason ? g_strdup_printf("%s (%s)", interval.text, reason) : g_strdup("-");

		if (has_status(table, STATUS_CURRENT) && !json_get_boolean(table, "healthy"))
			state = json_get_boolean(table, "overdue") ? "OVERDUE" : "STOPPED";
		else if (has_status(table, STATUS_CURRENT) && json_get_boolean(table, "late"))
			state = "LATE";
		text_table_add_row(cells, json_get_string(table, "table"), json_get_string(table, "mode") ?: "-", state,
		                   format_seconds(table, "log_lag_seconds").text,
		                   format_seconds(table, "replica_lag_seconds").text,
		                   format_count(json_get_integer(table, "rows_copied")).text,
		                   format_count(json_get_integer(table, "changes")).text,
		                   format_count(json_get_integer(table, "dead_letters")).text,
		                   format_bytes(json_get_integer(table, "bytes_billed")).text, freshness, nullptr);
	}
	text_table_print(cells, "lllrrrrrrl");
}

static void
print_verification(json_object *table)
{
	if (json_get_member(table, "verified_at") == nullptr)
		return;

	g_autofree char *text = g_strdup_printf("verified %s ago; rows repaired in all: %s, of which unexplained: %s",
	                                        format_seconds(table, "verified_age_seconds").text,
	                                        format_count(json_get_integer(table, "rows_repaired")).text,
	                                        format_count(json_get_integer(table, "unexplained_repairs")).text);

	print_line(json_get_string(table, "table"), text);
}

static void
print_text(json_object *status)
{
	json_object *bigquery = json_get_member(status, "bigquery");
	json_object *tables = json_get_member(status, "tables");
	int64_t load_interval = 0;

	print_slot(json_get_member(status, "slot"));
	print_error("Tables: unknown", bigquery);
	if (json_get_length(tables) == 0)
		return;
	putchar('\n');
	print_tables(tables);
	putchar('\n');
	JSON_ARRAY_EACH (table, tables)
	{

		print_line(json_get_string(table, "table"), json_get_string(table, "detail"));
		print_verification(table);
		load_interval = MAX(load_interval, json_get_integer(table, "load_interval_seconds"));
	}
	if (load_interval > 0)
		printf("A table's load jobs are %s apart.\n", format_duration((double) load_interval).text);
	printf("Queries have billed %s in all, about $%.2f at $%.2f a TiB.\n",
	       format_bytes(json_get_integer(bigquery, "bytes_billed")).text,
	       json_object_get_double(json_get_member(bigquery, "estimated_dollars")), DOLLARS_PER_TIB);
}

static int
show_status(const Config *config)
{
	g_autoptr(json_object) status = json_object_new_object();
	g_autoptr(Source) source = nullptr;
	bool is_slot_healthy = describe_slot(config, json_put(status, "slot", json_object_new_object()), &source);
	int code = describe_tables(config, source, status);

	if (code == EXIT_SUCCESS && !is_slot_healthy)
		code = EXIT_NOT_CURRENT;
	json_put_boolean(status, "healthy", code == EXIT_SUCCESS);

	/* The screen is cleared only now, so that the previous status stays visible during the query. */
	if (config->watch && !config->json)
		printf("%s%s\n", isatty(STDOUT_FILENO) ? "\033[H\033[2J" : "\n", format_timestamp(clock_get_wall_time()).text);
	if (config->json)
		puts(json_dump_pretty(status));
	else
		print_text(status);
	return code;
}

int
command_status(const Config *config)
{
	int code = show_status(config);

	while (config->watch && code != EXIT_USAGE && fflush(stdout) == 0 && cancellation_sleep(WATCH_INTERVAL_SECONDS))
		code = show_status(config);
	return code;
}
