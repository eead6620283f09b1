/* wal2bq resync */
#include "commands/commands.h"
#include "commands/repair.h"
#include "commands/request_client.h"
#include "common/log.h"
#include "common/units.h"
#include "format/pattern.h"
#include "postgres/row_condition.h"

/* A shipper that holds the slot has resumed from the journal, so there is no gap to skip. */
static bool
require_inactive_slot(const RequestClient *client, Error *error)
{
	SlotInfo slot;

	if (!source_get_slot_info(client->source, &slot, error))
		return false;
	if (!slot.is_active)
		return true;
	error_set(error, ERROR_USAGE, "could not start a new epoch with --no-copy: a running shipper holds the slot %s",
	          client->config->slot);
	return error_set_hint(error, "Stop it first. To copy every table again instead, leave out --no-copy.");
}

/* The context maps a base_name to the condition for the rows to repair. Each of several conditions adds its rows. */
static bool
add_condition(const RequestClient *client, const TableRecord *record, const char *sql, Error *error)
{
	GHashTable *conditions = (GHashTable *) client->context;
	const char *earlier = g_hash_table_lookup(conditions, record->base_name);

	if (record->source_schema == nullptr)
		return error_set(error, ERROR_USAGE, "could not replace some rows of %s.%s: its first copy has not started",
		                 record->schema, record->name);

	g_autoptr(RowCondition) condition = row_condition_open(client->config, record->source_schema, sql, error);

	if (condition == nullptr)
		return false;
	g_hash_table_insert(conditions, g_strdup(record->base_name),
	                    earlier != nullptr ? g_strdup_printf("(%s\n) OR (%s\n)", earlier, sql) : g_strdup(sql));
	return true;
}

static bool
add_condition_tables(RequestClient *client, const char *pattern, Error *error)
{
	g_autoptr(GPtrArray) records = request_client_find_tables(client, pattern, error);

	if (records == nullptr)
		return error_set_hint(error, "With --where, name a table that \"wal2bq status\" lists, not its partition.");
	ARRAY_EACH (const TableRecord, record, records)
	{
		if (table_record_is_union(record) || table_record_is_member(record))
		{
			error_set(error, ERROR_USAGE,
			          "resync takes no --where for %s.%s: a union replaces all the rows of a member", record->schema,
			          record->name);
			return error_set_hint(error, "Omit --where.");
		}
		if (!add_condition(client, record, client->config->where, error))
			return false;
	}
	return true;
}

/* Adds the number of matching leaves to *match_count. */
static bool
add_leaf_requests(RequestClient *client, const TableRecord *record, const char *pattern, unsigned *match_count,
                  Error *error)
{
	if (!record->is_active || record->source_schema == nullptr || record->source_schema->leaves->len == 0)
		return true;

	g_autoptr(OidSet) leaves = source_find_leaves(client->source, record->source_schema->leaves, pattern, error);

	if (leaves == nullptr)
		return false;
	*match_count += leaves->len;

	/* Its stored rows have no _leaf, so only their values show their partition. */
	if (leaves->len > 0 && record->mode == MODE_UPSERT)
	{
		g_autofree char *sql = source_get_partition_condition(client->source, leaves, error);

		return sql != nullptr && add_condition(client, record, sql, error);
	}
	OID_SET_EACH (leaf, leaves)
	{
		g_autofree char *oid = g_strdup_printf("%u", leaf);

		request_client_add(client, REQUEST_RESYNC_LEAF, record->base_name, oid);
	}
	return true;
}

/* A pattern names partitions and inheritance children only if it matches no table. */
static bool
add_pattern_requests(RequestClient *client, const char *pattern, Error *error)
{
	Error lookup_error = {};
	g_autoptr(GPtrArray) records = request_client_find_tables(client, pattern, &lookup_error);
	bool may_name_leaves = records == nullptr && pattern_check(pattern, 2) == nullptr;
	unsigned match_count = records != nullptr ? records->len : 0;

	ARRAY_EACH (const TableRecord, record, records)
		request_client_add(client, REQUEST_RESYNC, record->base_name, nullptr);
	ARRAY_EACH (const TableRecord, record, may_name_leaves ? client->journal->records : nullptr)
		if (!add_leaf_requests(client, record, pattern, &match_count, error))
			return false;
	if (match_count > 0)
		return true;
	*error = lookup_error;
	return false;
}

static bool
build_requests(RequestClient *client, Error *error)
{
	const Config *config = client->config;

	if (config->all == (config->arguments->len > 0))
		return error_set(error, ERROR_USAGE, "name the tables to copy again, or give --all, but not both");
	if (config->all && config->where != nullptr)
		return error_set(error, ERROR_USAGE, "resync takes --where only with the names of tables, not with --all");

	/* Only the flag counts. The file's no_copy applies to first copies, and must not turn a recovery into a gap. */
	if (config->no_copy_flag && !config->all)
		return error_set(error, ERROR_USAGE, "resync takes --no-copy only with --all, after a major upgrade");
	if (config->no_copy_flag && !require_inactive_slot(client, error))
		return false;
	client->options.allow_new_epoch = config->all;
	client->options.keep_rows = config->no_copy_flag;
	if (config->all && !config->no_copy_flag)
		request_client_add(client, REQUEST_RESYNC, nullptr, nullptr);
	ARRAY_EACH (const char, pattern, config->arguments)
		if (!(config->where != nullptr ? add_condition_tables : add_pattern_requests)(client, pattern, error))
			return false;
	return true;
}

/* Returns whether its matching rows are now equal to the source's. */
static bool
report_repair(const VerifyResult *result)
{
	if (result->outcome == OUTCOME_EQUAL)
		log_info("%s: the matching rows are equal; rows replaced: %s", result->table,
		         format_count(result->repaired_row_count).text);
	else if (result->outcome == OUTCOME_DIFFERENT)
		log_write(LOG_LEVEL_ERROR,
		          "%s: matching rows that still differ: %s, of which dead letters: %s; \"wal2bq verify\" names them",
		          result->table, format_count(verify_result_count_differences(result)).text,
		          format_count(result->dead_letter_count).text);
	else
		log_write(LOG_LEVEL_ERROR, "could not replace the matching rows of %s: %s", result->table, result->detail);
	return result->outcome == OUTCOME_EQUAL;
}

static int
repair_matching_rows(const Config *config, GHashTable *conditions)
{
	int exit_code;
	g_autoptr(GPtrArray) results = repair_tables(config, conditions, &exit_code);

	ARRAY_EACH (const VerifyResult, result, results)
		if (!report_repair(result))
			exit_code = EXIT_NOT_CURRENT;
	return exit_code;
}

int
command_resync(const Config *config)
{
	g_autoptr(GHashTable) conditions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	int exit_code = request_client_run_with_context(config, build_requests, conditions,
	                                                "the service is copying; \"wal2bq status\" shows when it is done");

	/* A table that is not current does not keep the others from being repaired. */
	if (g_hash_table_size(conditions) == 0 || (exit_code != EXIT_SUCCESS && exit_code != EXIT_NOT_CURRENT))
		return exit_code;
	return repair_matching_rows(config, conditions) ?: exit_code;
}
