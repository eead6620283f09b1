/* Runs the rounds. Each takes one snapshot of the tables whose result is pending, and compares those that are ready. */
#include "verify/verify.h"

#include <inttypes.h>

#include "common/cancellation.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/parallel.h"
#include "common/random_id.h"
#include "destination/requests.h"
#include "format/pattern.h"
#include "model/union_schema.h"
#include "verify/table_comparison.h"
#include "verify/verify_context.h"

constexpr int WORKER_COUNT = 8;

/* How long a service has to make a table comparable, as after DDL, before the table is reported as not current. */
constexpr double READY_TIMEOUT_SECONDS = 15;
constexpr double READY_POLL_SECONDS = 1;

/* The steps mostly wait for BigQuery. */
static void
run_in_parallel(ChangesDataset *dataset, const GPtrArray *comparisons, ComparisonStep *step)
{
	parallel_for_each(comparisons, WORKER_COUNT, (GFunc) step, dataset);
}

static bool
matches_patterns(const GPtrArray *patterns, const char *schema, const char *name)
{
	ARRAY_EACH (const char, pattern, patterns)
		if (pattern_matches_table(pattern, schema, name))
			return true;
	return patterns == nullptr || patterns->len == 0;
}

static bool
add_comparisons(const VerifyContext *context, const GPtrArray *patterns, GPtrArray *comparisons, Error *error)
{
	const Config *config = context->config;
	bool has_selection = config->tables->len > 0 || config->publication != nullptr;
	g_autoptr(GPtrArray) catalog = source_read_tables(context->source, false, error);
	g_autoptr(GHashTable) records_in_catalog = g_hash_table_new(nullptr, nullptr);

	ARRAY_EACH (const TableSchema, table, catalog)
	{
		const TableRecord *record = verify_context_find_record(context, table->schema, table->name);

		g_hash_table_add(records_in_catalog, (void *) record);
		if (!(has_selection || (record != nullptr && (record->is_active || record->block_reason != nullptr))) ||
		    !matches_patterns(patterns, table->schema, table->name))
			continue;

		TableComparison *comparison = table_comparison_new(config, table->schema, table->name);

		g_ptr_array_add(comparisons, comparison);
		if (table->skip_reason == nullptr)
			comparison->source_schema = table_schema_ref(table);
		else
			verify_result_set(comparison->result, OUTCOME_NOT_CURRENT, table->skip_reason);
	}

	/* These include the tables that were just dropped, until the journal records it. */
	ARRAY_EACH (const TableRecord, record, context->journal.records)
		if (record->is_active && !table_record_is_union(record) && !g_hash_table_contains(records_in_catalog, record) &&
		    matches_patterns(patterns, record->schema, record->name))
		{
			TableComparison *comparison = table_comparison_new(config, record->schema, record->name);

			g_ptr_array_add(comparisons, comparison);
			comparison->is_unselected = true;
			verify_result_set(comparison->result, OUTCOME_NOT_CURRENT,
			                  "it is replicated, but these settings select no such table");
		}
	return catalog != nullptr;
}

/* A misspelt name must not be reported as success. */
static bool
check_patterns(const GPtrArray *patterns, const GPtrArray *comparisons, Error *error)
{
	ARRAY_EACH (const char, pattern, patterns)
	{
		const char *syntax_error = pattern_check_list(pattern, 2);
		bool has_match = false;

		if (syntax_error != nullptr)
			return error_set(error, ERROR_USAGE, "could not read a table's name: %s", syntax_error);
		ARRAY_EACH (const TableComparison, comparison, comparisons)
			has_match = has_match || pattern_matches_table(pattern, comparison->schema, comparison->name);
		if (!has_match)
		{
			error_set(error, ERROR_USAGE, "no replicated table matches \"%s\"", pattern);
			return error_set_hint(error, "\"wal2bq status\" lists the tables.");
		}
	}
	return true;
}

static void
select_by_base_name(const VerifyContext *context, GPtrArray *comparisons, GHashTable *conditions)
{
	for (unsigned i = comparisons->len; conditions != nullptr && i-- > 0;)
	{
		TableComparison *comparison = comparisons->pdata[i];
		const TableRecord *record = verify_context_find_record(context, comparison->schema, comparison->name);

		if (record == nullptr || !g_hash_table_contains(conditions, record->base_name))
			g_ptr_array_remove_index(comparisons, i);
		else
			comparison->condition = g_hash_table_lookup(conditions, record->base_name);
	}
}

/* A new array that borrows the comparisons with a pending result. */
static GPtrArray *
select_pending(const GPtrArray *comparisons)
{
	GPtrArray *pending = g_ptr_array_new();

	ARRAY_EACH (TableComparison, comparison, comparisons)
		if (comparison->result->outcome == OUTCOME_PENDING)
			g_ptr_array_add(pending, comparison);
	return pending;
}

static void
assign_records(const VerifyContext *context, const GPtrArray *comparisons)
{
	ARRAY_EACH (TableComparison, comparison, comparisons)
	{
		const TableRecord *record = verify_context_find_record(context, comparison->schema, comparison->name);

		comparison->record = record;
		comparison->union_record = record != nullptr && table_record_is_member(record)
		                               ? verify_context_find_record(context, UNION_SCHEMA, record->union_name)
		                               : nullptr;
	}
}

/* At the snapshot's position or, before a snapshot, at the flush watermark. */
static const char *
get_skip_reason(const VerifyContext *context, const TableComparison *comparison)
{
	Watermark position = comparison->checksum ? comparison->position : context->journal.flushed;
	const char *reason = verify_get_skip_reason(comparison->record, comparison->source_schema, position);

	if (reason != nullptr || !table_record_is_member(comparison->record))
		return reason;
	if (!table_comparison_has_columns(comparison) ||
	    verify_get_skip_reason(comparison->union_record, comparison->union_record->source_schema, position) != nullptr)
		return "its union is not current";
	return nullptr;
}

/* A timeout is not an error. On success, each comparison has its current record. */
static bool
wait_until_ready(VerifyContext *context, const GPtrArray *comparisons, Error *error)
{
	for (double deadline = clock_get_monotonic() + READY_TIMEOUT_SECONDS;;)
	{
		bool is_ready = true;

		assign_records(context, comparisons);
		ARRAY_EACH (const TableComparison, comparison, comparisons)
			is_ready &= get_skip_reason(context, comparison) == nullptr;
		if (is_ready || !context->is_service_running || clock_get_monotonic() > deadline)
			return true;
		if (!cancellation_sleep(READY_POLL_SECONDS))
			return error_set(error, ERROR_STOPPED, "stopped");
		if (!verify_context_refresh(context, error))
			return false;
	}
}

/* Avoids scanning a source table that the running service has not made comparable. */
static bool
skip_unready_tables(VerifyContext *context, const GPtrArray *comparisons, Error *error)
{
	g_autoptr(GPtrArray) pending = select_pending(comparisons);

	if (!wait_until_ready(context, pending, error))
		return false;
	ARRAY_EACH (TableComparison, comparison, pending)
		if (context->is_service_running && get_skip_reason(context, comparison) != nullptr)
			verify_result_set(comparison->result, OUTCOME_NOT_CURRENT, get_skip_reason(context, comparison));
	return true;
}

/* Adds the tables that were read completely to scanned, and returns the snapshot's LSN. */
static Lsn
scan_source(const VerifyContext *context, const GPtrArray *pending, GPtrArray *scanned)
{
	g_autofree CopyRequest *requests = g_new0(CopyRequest, 2 * (size_t) pending->len);
	int count = 0;
	Lsn snapshot_lsn = 0;

	ARRAY_EACH (TableComparison, comparison, pending)
	{
		comparison->checksum = source_checksum_new(comparison->expiry);
		if (comparison->record != nullptr ? table_record_is_member(comparison->record) : comparison->settings.is_union)
		{
			MemberTag *member = &comparison->checksum->member;

			member->source = union_format_source(context->config, comparison->schema, comparison->name);
			member->key_prefix = union_format_key(member->source, "");
		}
		requests[count++] = (CopyRequest){.table = comparison->source_schema->oid, .context = comparison->checksum};
		if (comparison->condition == nullptr)
			continue;
		comparison->matching_rows = source_checksum_new(comparison->expiry);
		requests[count++] = (CopyRequest){.table = comparison->source_schema->oid,
		                                  .context = comparison->matching_rows,
		                                  .condition = comparison->condition};
	}
	source_copy(context->source, requests, count, &source_checksum_sink);
	ARRAY_EACH (TableComparison, comparison, pending)
	{
		const Error *error = &comparison->checksum->error;

		if (error->kind == ERROR_NONE && comparison->matching_rows != nullptr)
			error = &comparison->matching_rows->error;
		if (error->kind == ERROR_NONE)
		{
			snapshot_lsn = comparison->checksum->snapshot_lsn;
			table_schema_assign(&comparison->source_schema, comparison->checksum->schema);
			g_ptr_array_add(scanned, comparison);
		}
		else if (error->kind == ERROR_NOT_FOUND)
			verify_result_set_error(comparison->result, OUTCOME_NOT_CURRENT, error);
		else
			verify_result_set_error(comparison->result, error->kind == ERROR_RETRY ? OUTCOME_PENDING : OUTCOME_FAILED,
			                        error);
	}
	return snapshot_lsn;
}

static bool
compare_at_lsn(VerifyContext *context, const GPtrArray *scanned, Lsn snapshot_lsn, Error *error)
{
	g_autoptr(GPtrArray) ready = g_ptr_array_new();

	if (!verify_context_wait_for_lsn(context, snapshot_lsn, error))
		return false;
	ARRAY_EACH (TableComparison, comparison, scanned)
		comparison->position = (Watermark){context->journal.flushed.epoch, snapshot_lsn};
	if (!wait_until_ready(context, scanned, error))
		return false;
	ARRAY_EACH (TableComparison, comparison, scanned)
	{
		const TableRecord *record = comparison->record;
		const char *skip_reason = get_skip_reason(context, comparison);

		if (skip_reason == nullptr)
			g_ptr_array_add(ready, comparison);
		/* If the table is comparable at the flush watermark, a later snapshot can succeed. */
		else if (record != nullptr &&
		         verify_get_skip_reason(record, record->source_schema, context->journal.flushed) == nullptr)
			verify_result_set(comparison->result, OUTCOME_PENDING, skip_reason);
		else
			verify_result_set(comparison->result, OUTCOME_NOT_CURRENT, skip_reason);
	}
	run_in_parallel(context->dataset, ready, table_comparison_run);
	return true;
}

static bool
run_round(VerifyContext *context, const GPtrArray *comparisons, int round, Error *error)
{
	g_autoptr(GPtrArray) pending = select_pending(comparisons);
	g_autoptr(GPtrArray) scanned = g_ptr_array_new();

	if (pending->len == 0)
		return true;
	ARRAY_EACH (TableComparison, comparison, pending)
		comparison->round = round;
	assign_records(context, pending);
	run_in_parallel(context->dataset, pending, table_comparison_find_expiry);

	Lsn snapshot_lsn = scan_source(context, pending, scanned);
	bool ok = scanned->len == 0 || compare_at_lsn(context, scanned, snapshot_lsn, error);

	ARRAY_EACH (TableComparison, comparison, pending)
	{
		g_clear_pointer(&comparison->checksum, source_checksum_free);
		g_clear_pointer(&comparison->matching_rows, source_checksum_free);
	}
	return ok && (!cancellation_is_requested() || error_set(error, ERROR_STOPPED, "stopped"));
}

/* Only the shipper writes the journal, so it is asked to add them to each table's total. */
static void
report_billed_bytes(ChangesDataset *dataset, const GPtrArray *comparisons)
{
	g_autoptr(GPtrArray) requests = g_ptr_array_new_with_free_func((GDestroyNotify) admin_request_free);
	Error error = {};

	ARRAY_EACH (const TableComparison, comparison, comparisons)
	{
		g_autofree char *id = random_id_new(8);
		g_autofree char *bytes = g_strdup_printf("%" PRId64, comparison->result->bytes_billed);

		if (comparison->record != nullptr && comparison->result->bytes_billed > 0)
			g_ptr_array_add(requests, admin_request_new(id, REQUEST_ADD_BILL, comparison->record->base_name, bytes));
	}
	if (requests->len > 0 && !requests_post(dataset, requests, &error))
		log_warning("status will not include the cost of this comparison: %s", error.message);
}

static void
finish_results(const VerifyContext *context, const GPtrArray *comparisons, bool keeps_differences)
{
	assign_records(context, comparisons);
	ARRAY_EACH (TableComparison, comparison, comparisons)
	{
		VerifyResult *result = comparison->result;

		result->base_name = comparison->record != nullptr ? g_strdup(comparison->record->base_name) : nullptr;
		if (keeps_differences && result->outcome == OUTCOME_DIFFERENT)
		{
			result->difference_table = g_strdup(comparison->difference_table);
			comparison->has_difference_table = false;
		}
	}
}

GPtrArray *
verify_tables(const Config *config, const VerifyOptions *options, Error *error)
{
	g_auto(VerifyContext) context = {};
	g_autoptr(GPtrArray) comparisons = g_ptr_array_new_with_free_func(table_comparison_free);
	g_autoptr(GPtrArray) results = g_ptr_array_new_with_free_func(verify_result_free);
	const GPtrArray *patterns = options->conditions == nullptr ? config->arguments : nullptr;
	bool ok = verify_context_open(&context, config, error) && add_comparisons(&context, patterns, comparisons, error) &&
	          check_patterns(patterns, comparisons, error);

	select_by_base_name(&context, comparisons, options->conditions);
	ok = ok && skip_unready_tables(&context, comparisons, error);
	for (int round = 0; ok && round < MAX_ROUNDS; round++)
		ok = run_round(&context, comparisons, round, error);
	finish_results(&context, comparisons, ok && options->keeps_differences);
	run_in_parallel(context.dataset, comparisons, table_comparison_drop_tables);
	report_billed_bytes(context.dataset, comparisons);
	if (!ok)
		return nullptr;
	ARRAY_EACH (TableComparison, comparison, comparisons)
	{
		if (comparison->result->outcome == OUTCOME_PENDING)
			comparison->result->outcome = OUTCOME_NOT_CURRENT;

		/* A dropped table that the journal has deactivated meanwhile is not reported. */
		if (!comparison->is_unselected || comparison->record == nullptr || comparison->record->is_active)
			g_ptr_array_add(results, g_steal_pointer(&comparison->result));
	}
	if (results->len > 0)
		return g_steal_pointer(&results);
	error_set(error, ERROR_USAGE, "could not verify: no table is replicated");
	return nullptr;
}
