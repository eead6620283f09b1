#include "destination/difference_hashes.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "destination/canonical.h"
#include "destination/compaction.h"
#include "destination/key_table.h"
#include "destination/merge.h"
#include "destination/replica.h"
#include "destination/row_replacement.h"
#include "destination/sql.h"
#include "rows/gzip.h"

static const char hashes_sql[] = {
#embed "bigquery/difference_hashes.sql" suffix(, )
    0};
static const char buckets_sql[] = {
#embed "bigquery/difference_buckets.sql" suffix(, )
    0};

/* A comparison that is limited by copy_rate and copy_window can take weeks. */
constexpr int HASH_TABLE_EXPIRY_DAYS = 30;

typedef struct HashDownload
{
	RowHashes *hashes;
	FILE *file;
} HashDownload;

char *
difference_hashes_quote_table(const TableContext *context, const Task *task)
{
	return changes_dataset_quote_table(context->dataset,
	                                   changes_dataset_get_table_id(context->dataset, task->record->hash_table));
}

char *
difference_hashes_format_gap_count(const TableContext *context, const Task *task)
{
	if (task->progress->difference != DIFFERENCE_RECOVERY)
		return g_strdup("0");

	g_autofree char *from_gap = table_context_format_log_range(context, watermark_to_position(task->record->gap_limit));

	return sql_format("(SELECT COUNT(DISTINCT l._pos) FROM %s AS l WHERE %s AND l._pos < %W AND l._op != 'copy')",
	                  context->log_sql, from_gap, position_to_watermark(task->progress->prefix));
}

bool
difference_hashes_drop(TableContext *context, const Task *task, Error *error)
{
	TableId id = changes_dataset_get_table_id(context->dataset, task->record->hash_table);

	return bigquery_delete_table(context->dataset->bq, id, error);
}

/* Appends the CTEs that yield the rows which a merge up to the first snapshot would leave. */
static bool
add_stored_row_ctes(Buffer *out, TableContext *context, const Task *task, Error *error)
{
	Watermark position = position_to_watermark(task->progress->prefix);
	g_autofree char *high = sql_format("%W", position);
	Compaction compaction = {COMPACTION_LOG, high};
	Watermark merged;

	if (table_record_is_merged(task->record))
	{
		if (!replica_inspect(context, error) || !merge_read_watermark(context, &merged, error))
			return false;
		if (context->partitions.expiry_ms > 0)
			return error_set(error, ERROR_INVALID, "the partitions of its replica expire");
		if (watermark_is_below(position, merged) || !watermark_is_below(context->base_watermark, merged))
			return error_set(error, ERROR_INVALID, "its merged watermark is not between its copy and the snapshot");
		compaction = (Compaction){COMPACTION_REPLICA, high, .low = watermark_to_position(merged)};
	}
	compaction_add_ctes(out, context, &compaction);
	return true;
}

static bool
store_hashes(TableContext *context, const Task *task, const char *bucket_count, Error *error)
{
	g_autofree char *gap = sql_format("%W", task->record->gap_limit);
	g_autofree char *gap_count = difference_hashes_format_gap_count(context, task);
	g_autoptr(GPtrArray) key_columns = g_ptr_array_new_with_free_func(g_free);
	g_auto(Buffer) definitions = {};
	g_auto(Buffer) ctes = {};
	g_auto(Buffer) row = {};
	g_auto(Buffer) key_names = {};
	g_auto(Buffer) key_nulls = {};
	g_auto(Buffer) key_values = {};
	g_auto(Buffer) foreign_rows = {};
	g_auto(Buffer) sql = {};

	static_assert(ROW_HASH_DIGITS == 15 && ROW_BUCKET_DIGITS == 8, "difference_hashes.sql assumes these lengths");

	buffer_add_text(&definitions, "id INT64, h INT64, k STRING, _leaf INT64");

	/* A replica's _exact is compared even for a column whose log has never had an inexact value. */
	for (int i = 0; i < context->column_count; i++)
	{
		const Column *column = context->columns[i].column;

		context->columns[i].has_inexact_values = true;
		if (!column->is_key)
			continue;
		g_ptr_array_add(key_columns, sql_format("c%d", i));
		sql_add(&definitions, ", c%d ", i);
		sql_add_type(&definitions, column->kind, column->is_array);
		sql_add(&key_names, ", c%d", i);
		buffer_add_text(&key_nulls, ", NULL");
	}
	if (!add_stored_row_ctes(&ctes, context, task, error))
		return false;
	canonical_row_add_sql(&row, context);
	if (task->hashes->includes_leaf)
		buffer_add_text(&row, " || CAST(IFNULL(e._leaf, 0) AS STRING)");
	row_replacement_add_key_columns(&key_values, context);
	if (table_record_is_merged(task->record))
		sql_add(&foreign_rows, "\nUNION ALL SELECT NULL, -1, NULL, NULL%s FROM %s AS t WHERE %s AND %s",
		        buffer_text(&key_nulls), context->replica_sql, row_replacement_get_foreign_condition(context),
		        context->all_partitions_sql);
	sql_add_template(&sql, hashes_sql, "with", buffer_text(&ctes), "bucket_count", bucket_count, "gap", gap, "text",
	                 buffer_text(&row), "key_names", buffer_text(&key_names), "key_values", buffer_text(&key_values),
	                 "gap_count", gap_count, "key_nulls", buffer_text(&key_nulls), "foreign_rows",
	                 buffer_text(&foreign_rows), nullptr);

	KeyTable table = {task->record->hash_table, buffer_text(&definitions), "verify", HASH_TABLE_EXPIRY_DAYS,
	                  key_columns};

	return key_table_replace(context, table, buffer_text(&sql), error);
}

static bool
set_file_error(Error *error, const char *cause)
{
	error_set(error, ERROR_REPAIR, "could not keep the row hashes in a temporary file: %s", cause);
	return error_set_hint(error, "Point TMPDIR at a directory with 8 bytes of space for each row.");
}

/* list has the bucket's hashes in decimal, separated by commas. */
static bool
add_bucket(HashDownload *download, int64_t index, const char *list, Error *error)
{
	RowHashes *hashes = download->hashes;

	if (index < 0 || index >= hashes->bucket_count)
		return error_set(error, ERROR_INVALID, "the table of row hashes has an invalid bucket");
	hashes->buckets[index] = (HashBucket){hashes->row_count};
	for (char *end = nullptr; end == nullptr || *end == ','; list = end + 1)
	{
		uint64_t hash = g_ascii_strtoull(list, &end, 10);

		if (fwrite(&hash, sizeof(hash), 1, download->file) != 1)
			return set_file_error(error, strerror(errno));
		hashes->buckets[index].count++;
		hashes->row_count++;
	}
	return true;
}

static bool
add_bucket_page(json_object *rows, void *argument, Error *error)
{
	HashDownload *download = argument;

	JSON_ARRAY_EACH (row, rows)
		if (json_get_member(row, "bucket") == nullptr)
			download->hashes->foreign_row_count = json_get_integer(row, "foreign_count");
		else if (!add_bucket(download, json_get_integer(row, "bucket"), json_get_string(row, "hashes") ?: "", error))
			return false;
	return true;
}

/* The mapping outlives the file's descriptor, and the kernel can evict its pages. */
static bool
map_hashes(const HashDownload *download, Error *error)
{
	g_autoptr(GError) cause = nullptr;

	if (fflush(download->file) != 0)
		return set_file_error(error, strerror(errno));

	g_autoptr(GMappedFile) mapping = g_mapped_file_new_from_fd(fileno(download->file), false, &cause);

	if (mapping == nullptr)
		return set_file_error(error, cause->message);
	download->hashes->values = g_mapped_file_get_bytes(mapping);
	return true;
}

static bool
download_hashes(TableContext *context, RowHashes *hashes, const char *table, const char *bucket_count, Error *error)
{
	int descriptor = temporary_file_open(error);

	if (descriptor < 0)
		return false;

	HashDownload download = {hashes, fdopen(descriptor, "w+")};
	g_auto(Buffer) sql = {};

	if (download.file == nullptr)
	{
		set_file_error(error, strerror(errno));
		close(descriptor);
		return false;
	}
	sql_add_template(&sql, buckets_sql, "hashes", table, "bucket_count", bucket_count, nullptr);

	Query query = {buffer_text(&sql), "verify", .handle_page = add_bucket_page, .argument = &download};
	bool is_read = table_context_execute(context, &query, error) && map_hashes(&download, error);

	fclose(download.file);
	return is_read;
}

bool
difference_hashes_read(TableContext *context, Task *task, Error *error)
{
	g_autofree char *table = difference_hashes_quote_table(context, task);
	g_autofree char *bucket_count = sql_format("%L", task->hashes->bucket_count);

	return (task->progress->pass_index > 0 || store_hashes(context, task, bucket_count, error)) &&
	       download_hashes(context, task->hashes, table, bucket_count, error);
}
