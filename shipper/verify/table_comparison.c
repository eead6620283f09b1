#include "verify/table_comparison.h"

#include "common/log.h"
#include "common/random_id.h"
#include "destination/governance.h"
#include "destination/key_table.h"
#include "destination/replica.h"
#include "destination/sql.h"
#include "model/naming.h"
#include "model/union_schema.h"
#include "destination/canonical.h"
#include "verify/checksum_table.h"
#include "verify/condition_filter.h"

static const char differences_sql[] = {
#embed "bigquery/verify_differences.sql" suffix(, )
    0};
static const char report_sql[] = {
#embed "bigquery/verify_report.sql" suffix(, )
    0};

#define MAX_KEYS_PER_KIND "20"

/* For each round, how long the comparison may take before partitions expire that it did not skip. */
static const int expiry_margin_hours[MAX_ROUNDS] = {1, 6, 24, 72};

TableComparison *
table_comparison_new(const Config *config, const char *schema, const char *name)
{
	TableComparison *comparison = g_new0(TableComparison, 1);
	g_autofree char *id = random_id_new(8);

	comparison->schema = g_strdup(schema);
	comparison->name = g_strdup(name);
	comparison->result = verify_result_new(schema, name);
	comparison->checksum_table = g_strconcat("wal2bq_verify_", id, nullptr);
	comparison->difference_table = table_get_object_name(comparison->checksum_table, "differences");
	config_get_table_settings(config, schema, name, &comparison->settings);
	return comparison;
}

void
table_comparison_free(void *item)
{
	TableComparison *comparison = item;

	verify_result_free(comparison->result);
	table_settings_clear(&comparison->settings);
	table_schema_unref(comparison->source_schema);
	g_free(comparison->schema);
	g_free(comparison->name);
	g_free(comparison->checksum_table);
	g_free(comparison->difference_table);
	g_free(comparison);
}

/* The one whose log and replica have the table's rows. */
static const TableRecord *
get_stored_record(const TableComparison *comparison)
{
	return comparison->union_record ?: comparison->record;
}

static TableContext *
create_member_context(ChangesDataset *dataset, TableComparison *comparison)
{
	g_autoptr(TableSchema) schema = union_project_schema(comparison->union_record, comparison->record->target_schema);

	comparison->settings.mode = MODE_MERGE;

	TableContext *context = table_context_new(dataset, comparison->union_record, schema, &comparison->settings);

	table_context_select_member(context, comparison->record);
	return context;
}

bool
table_comparison_has_columns(const TableComparison *comparison)
{
	const TableRecord *record = comparison->record;

	if (record == nullptr || record->target_schema == nullptr)
		return false;
	if (!table_record_is_member(record))
		return true;
	if (comparison->union_record == nullptr || comparison->union_record->target_schema == nullptr)
		return false;

	g_autoptr(TableSchema) schema = union_project_schema(comparison->union_record, record->target_schema);

	return schema != nullptr;
}

/* The record's mode applies, since a running service may have other settings than verify was given. A compacted table
 * is verified as a replica is. */
static TableContext *
create_context(ChangesDataset *dataset, TableComparison *comparison)
{
	if (comparison->union_record != nullptr)
		return create_member_context(dataset, comparison);
	comparison->settings.mode = table_record_reads_replica(comparison->record) ? MODE_MERGE : comparison->record->mode;
	return table_context_new(dataset, comparison->record, comparison->record->target_schema, &comparison->settings);
}

static bool
inspect_replica(TableContext *context, Error *error)
{
	return context->settings->mode == MODE_APPEND || replica_inspect(context, error);
}

/* Errors are ignored: the replica may not exist yet, and table_comparison_run inspects it again. */
void
table_comparison_find_expiry(ChangesDataset *dataset, TableComparison *comparison)
{
	comparison->expiry = (Expiry){};
	if (!table_comparison_has_columns(comparison))
		return;

	g_autoptr(TableContext) context = create_context(dataset, comparison);
	Expiry expiry;
	Error error;

	if (inspect_replica(context, &error) &&
	    expiry_find(context, expiry_margin_hours[comparison->round], &expiry, &error))
		comparison->expiry = expiry;
	comparison->result->bytes_billed += context->bytes_billed;
}

/* Uploads the source's keys of the differing buckets: a load job is free, and BigQuery can join any number of rows. */
static bool
store_differences(const ChecksumTable *table, const TableComparison *comparison, const bool differs[BUCKET_COUNT],
                  const char *difference_table, Error *error)
{
	ChangesDataset *dataset = table->context->dataset;
	g_autofree char *bucket_count = sql_format("%d", BUCKET_COUNT);
	g_autofree char *key = canonical_key_get_sql(table->context, "s.k");
	g_auto(Buffer) differing = {};
	g_auto(Buffer) confirmed = {};
	g_auto(Buffer) sql = {};

	for (int i = 0; i < BUCKET_COUNT; i++)
		if (differs[i])
			sql_add(&differing, differing.len ? ", %d" : "%d", i);
	if (comparison->unconfirmed_count > 0)
		sql_add(&confirmed, " AND d.h IN (SELECT h FROM %s)", difference_table);
	sql_add_template(&sql, differences_sql, "key", key, "checksums", table->sql, "buckets", bucket_count, "differing",
	                 buffer_text(&differing), "confirmed", buffer_text(&confirmed), nullptr);
	return source_checksum_load(comparison->checksum, "source", differs, dataset->bq,
	                            changes_dataset_get_table_id(dataset, comparison->checksum_table), error) &&
	       key_table_replace(table->context,
	                         (KeyTable){comparison->difference_table, "k STRING, h INT64, net INT64", "verify"},
	                         buffer_text(&sql), error);
}

static bool
read_differences(TableContext *context, const char *difference_table, VerifyResult *result, Error *error)
{
	const ChangesDataset *dataset = context->dataset;
	TableId dead_letters_id = changes_dataset_get_table_id(dataset, dataset->dead_letters.name);
	g_autoptr(json_object) resource = bigquery_get_table(dataset->bq, dead_letters_id, error);
	g_auto(Buffer) dead_letters = {};
	g_auto(Buffer) sql = {};

	if (resource != nullptr)
		sql_add(&dead_letters,
		        "SELECT d.key AS k, MAX(d.reason) AS reason FROM %s AS d"
		        " WHERE d.slot = %Q AND d.source_table = %Q GROUP BY 1",
		        dataset->dead_letters.sql, dataset->config->slot, context->source_name);
	else if (error->kind == ERROR_NOT_FOUND)
		buffer_add_text(&dead_letters, "SELECT CAST(NULL AS STRING) AS k, CAST(NULL AS STRING) AS reason");
	else
		return false;
	sql_add_template(&sql, report_sql, "differences", difference_table, "dead_letters", buffer_text(&dead_letters),
	                 "limit", MAX_KEYS_PER_KIND, nullptr);
	if (!table_context_run_query(context, "verify", buffer_text(&sql), &result->differences, error))
		return false;
	result->dead_letter_count = json_get_integer(json_get_item(result->differences, 0), "dead_letters");
	JSON_ARRAY_EACH (row, result->differences)
		for (int kind = 0; kind < DIFFERENCE_KIND_COUNT; kind++)
			if (string_equal(json_get_string(row, "kind"), difference_kind_names[kind]))
				result->difference_counts[kind] = json_get_integer(row, "total");
	return true;
}

static bool
compare_rows(const ChecksumTable *table, TableComparison *comparison, const bool differs[BUCKET_COUNT], Error *error)
{
	TableContext *context = table->context;
	VerifyResult *result = comparison->result;
	TableId id = changes_dataset_get_table_id(context->dataset, comparison->difference_table);
	g_autofree char *difference_table = changes_dataset_quote_table(context->dataset, id);
	Expiry expiry;

	if (!expiry_find(context, 0, &expiry, error))
		return false;
	if (expiry.attnum != table->expiry.attnum || expiry.below > table->expiry.below)
	{
		verify_result_set(result, OUTCOME_PENDING, "a partition expired while it was compared");
		return true;
	}
	comparison->has_difference_table = true;
	if (!store_differences(table, comparison, differs, difference_table, error) ||
	    (comparison->condition != nullptr &&
	     !condition_filter_apply(table, comparison->condition, comparison->matching_rows, differs, difference_table,
	                             error)) ||
	    !read_differences(context, difference_table, result, error))
		return false;

	/* In upsert mode a row deleted after the snapshot looks missing, so a difference must persist across two rounds. */
	int64_t total = verify_result_count_differences(result);
	int64_t previous = comparison->unconfirmed_count;
	bool is_confirmed = total == previous || (previous > 0 && comparison->round == MAX_ROUNDS - 1);

	if (total == 0 || comparison->settings.mode != MODE_UPSERT || is_confirmed)
		verify_result_set(result, total == 0 ? OUTCOME_EQUAL : OUTCOME_DIFFERENT, nullptr);
	else
		verify_result_set(result, OUTCOME_PENDING, "it seems to differ, but kept changing while it was compared");
	comparison->unconfirmed_count = total;
	return true;
}

static bool
compare_buckets(const ChecksumTable *table, TableComparison *comparison, Error *error)
{
	VerifyResult *result = comparison->result;
	bool differs[BUCKET_COUNT];
	const Bucket *source_buckets = comparison->checksum->buckets;

	result->row_count = comparison->checksum->row_count;
	result->expired_row_count = comparison->checksum->expired_row_count;
	result->skipped_key_count = table->skipped_key_count;
	result->is_log_only = table->is_log_only;
	for (int i = 0; i < BUCKET_COUNT; i++)
		differs[i] = memcmp(&table->buckets[i], &source_buckets[i], sizeof(Bucket)) != 0;
	if (table->is_position_lost)
		verify_result_set(result, OUTCOME_PENDING, "it was truncated or copied again while it was compared");
	else if (memcmp(table->buckets, source_buckets, sizeof(table->buckets)) == 0)
		verify_result_set(result, OUTCOME_EQUAL, nullptr);
	else
		return compare_rows(table, comparison, differs, error);
	return true;
}

void
table_comparison_run(ChangesDataset *dataset, TableComparison *comparison)
{
	g_autoptr(TableContext) context = create_context(dataset, comparison);
	g_autofree char *sql =
	    changes_dataset_quote_table(dataset, changes_dataset_get_table_id(dataset, comparison->checksum_table));
	ChecksumTable table = {context,
	                       sql,
	                       comparison->position,
	                       comparison->expiry,
	                       .is_log_complete = !get_stored_record(comparison)->is_trimmed,
	                       .name = comparison->checksum_table};
	Error error = {};

	g_clear_pointer(&comparison->result->differences, json_object_put);
	memset(comparison->result->difference_counts, 0, sizeof(comparison->result->difference_counts));
	comparison->result->dead_letter_count = 0;
	comparison->has_checksum_table = true;
	if (!governance_check_table(context, get_stored_record(comparison), &error) || !inspect_replica(context, &error) ||
	    !checksum_table_fill(&table, &error) || !compare_buckets(&table, comparison, &error))
		verify_result_set_error(comparison->result, OUTCOME_FAILED, &error);
	comparison->result->bytes_billed += context->bytes_billed;
}

static void
drop_table(ChangesDataset *dataset, const char *name)
{
	Error error;

	if (!bigquery_delete_table(dataset->bq, changes_dataset_get_table_id(dataset, name), &error))
		log_warning("the table %s.%s is left to expire: %s", dataset->config->changes_dataset, name, error.message);
}

void
table_comparison_drop_tables(ChangesDataset *dataset, TableComparison *comparison)
{
	if (comparison->has_checksum_table)
		drop_table(dataset, comparison->checksum_table);
	if (comparison->has_difference_table)
		drop_table(dataset, comparison->difference_table);
}
