#include "verify/checksum_table.h"

#include "common/log.h"
#include "destination/compaction.h"
#include "destination/key_table.h"
#include "destination/merge.h"
#include "destination/sql.h"
#include "destination/upsert.h"
#include "destination/canonical.h"

static const char rows_sql[] = {
#embed "bigquery/verify_rows.sql" suffix(, )
    0};
static const char sums_sql[] = {
#embed "bigquery/verify_sums.sql" suffix(, )
    0};
static const char later_changes_sql[] = {
#embed "bigquery/verify_later_changes.sql" suffix(, )
    0};
static const char changed_keys_sql[] = {
#embed "bigquery/verify_changed_keys.sql" suffix(, )
    0};

/* Takes the placeholders of sql/bigquery/verify_rows.sql. With keys, a query, hashes only the rows with those keys. */
static bool
store_rows(ChecksumTable *table, Buffer *with, const char *side, const char *keys, Buffer *more, Error *error)
{
	g_auto(Buffer) row = {};
	g_auto(Buffer) filter = {};
	g_auto(Buffer) sql = {};

	canonical_row_add_sql(&row, table->context);
	if (keys != nullptr)
		sql_add(&filter, "e._key IN (%s) AND ", keys);
	if (table->context->own_key_prefix != nullptr)
		sql_add(&filter, "STARTS_WITH(e._key, %Q) AND ", table->context->own_key_prefix);
	expiry_add_filter(&filter, table->context, &table->expiry);
	sql_add_template(&sql, rows_sql, "with", buffer_text(with), "side", side, "text", buffer_text(&row), "filter",
	                 buffer_text(&filter), "more", buffer_text(more), nullptr);
	return key_table_replace(table->context, (KeyTable){table->name, "side STRING, k STRING, h INT64", "verify"},
	                         buffer_text(&sql), error);
}

/* Sets *merged only if the table has a row with the merged watermark. */
static bool
read_sums(ChecksumTable *table, Watermark *merged, Error *error)
{
	g_autofree char *bucket_count = sql_format("%d", BUCKET_COUNT);
	g_autoptr(json_object) rows = nullptr;
	g_auto(Buffer) sql = {};

	sql_add_template(&sql, sums_sql, "checksums", table->sql, "buckets", bucket_count, nullptr);
	if (!table_context_run_query(table->context, "verify", buffer_text(&sql), &rows, error))
		return false;
	memset(table->buckets, 0, sizeof(table->buckets));
	JSON_ARRAY_EACH (row, rows)
		if (string_equal(json_get_string(row, "side"), "merged"))
			*merged = watermark_parse(json_get_string(row, "merged"));
		else if (string_equal(json_get_string(row, "side"), "skip"))
			table->skipped_key_count += json_get_integer(row, "n");
		else
			table->buckets[(uint64_t) json_get_integer(row, "bucket") % BUCKET_COUNT] =
			    (Bucket){json_get_integer(row, "n"), json_get_integer(row, "low"), json_get_integer(row, "high")};
	return true;
}

/* Rows without a _key or a _pos were not written by wal2bq. Compaction ignores them, but readers see them. */
static void
add_foreign_rows(Buffer *out, const TableContext *context)
{
	sql_add(out, "\nUNION ALL SELECT 'replica', t._key, 0 FROM %s AS t WHERE ", context->replica_sql);
	buffer_add_text(out, "(t._key IS NULL OR IFNULL(t._pos, '') = '') AND ");
	compaction_add_all_partitions_filter(out, context);
}

/* With keys, a query, replaces only the rows with those keys. */
static bool
fill_from_log(ChecksumTable *table, const char *keys, Error *error)
{
	g_autofree char *high = sql_format("%W", table->position);
	g_auto(Buffer) with = {};
	g_auto(Buffer) more = {};

	compaction_add_ctes(&with, table->context, &(Compaction){COMPACTION_LOG, .high = high});
	if (keys != nullptr)
		sql_add(&more, "\nUNION ALL SELECT s.side, s.k, s.h FROM %s AS s WHERE s.k IS NULL OR s.k NOT IN (%s)",
		        table->sql, keys);
	return store_rows(table, &with, "'replica'", keys, &more, error) && read_sums(table, &(Watermark){}, error);
}

/* The replica was read at merged, above position. Rows changed in between come from the log, or else are skipped. */
static bool
undo_later_changes(ChecksumTable *table, Watermark merged, Error *error)
{
	g_autofree char *range = table_context_format_log_range(table->context, watermark_to_position(table->position));
	g_autofree char *to = sql_format("%W", merged);
	g_autoptr(json_object) rows = nullptr;
	g_auto(Buffer) sql = {};
	g_auto(Buffer) keys = {};

	sql_add_template(&sql, later_changes_sql, "log", table->context->log_sql, "range", range, "to", to, nullptr);
	if (!table_context_run_query(table->context, "verify", buffer_text(&sql), &rows, error))
		return false;
	if (json_get_integer(json_get_item(rows, 0), "truncations") > 0)
	{
		table->is_log_only = table->is_log_complete;
		table->is_position_lost = !table->is_log_complete;
		return table->is_position_lost || fill_from_log(table, nullptr, error);
	}
	if (json_get_integer(json_get_item(rows, 0), "changes") == 0)
		return true;
	sql_add_template(&keys, changed_keys_sql, "log", table->context->log_sql, "range", range, "to", to, nullptr);
	if (table->is_log_complete)
		return fill_from_log(table, buffer_text(&keys), error);
	sql.len = 0;
	sql_add(&sql, "DELETE FROM %s AS s WHERE s.k IN (%s);\n", table->sql, buffer_text(&keys));
	sql_add(&sql, "INSERT INTO %s (side, k, h) SELECT 'skip', k, 0 FROM (%s)", table->sql, buffer_text(&keys));
	return table_context_run_query(table->context, "verify", buffer_text(&sql), nullptr, error) &&
	       read_sums(table, &(Watermark){}, error);
}

static char *
format_merged_subquery(const TableContext *context)
{
	return sql_format("(SELECT MAX(merged) FROM %s)", context->watermark_sql);
}

/* One statement reads the replica and its merged watermark, so the two agree however often the service merges. */
static bool
add_merged_ctes(Buffer *out, const ChecksumTable *table, Watermark *merged, Error *error)
{
	g_autofree char *low = format_merged_subquery(table->context);
	g_autofree char *high = sql_format("%W", table->position);

	if (!merge_read_watermark(table->context, merged, error))
		return false;
	compaction_add_ctes(
	    out, table->context,
	    &(Compaction){COMPACTION_REPLICA, high, .low = watermark_to_position(*merged), .low_subquery = low});
	return true;
}

static bool
fill_from_replica(ChecksumTable *table, Error *error)
{
	TableContext *context = table->context;
	g_autofree char *low = format_merged_subquery(context);
	g_auto(Buffer) with = {};
	g_auto(Buffer) more = {};
	Watermark merged;

	if (!add_merged_ctes(&with, table, &merged, error))
		return false;
	add_foreign_rows(&more, context);
	sql_add(&more, "\nUNION ALL SELECT 'merged', %s, 0", low);
	return store_rows(table, &with, "'replica'", nullptr, &more, error) && read_sums(table, &merged, error) &&
	       (!watermark_is_below(table->position, merged) || undo_later_changes(table, merged, error));
}

/* The replica's rows, with the column names of a compaction's result. */
static void
add_replica_cte(Buffer *out, const TableContext *context)
{
	buffer_add_text(out, "WITH result AS (SELECT t._key, t._pos");
	for (int i = 0; i < context->column_count; i++)
	{
		const Column *column = context->columns[i].column;
		g_autofree char *value = sql_format("t.%N", column->target_name);

		buffer_add_text(out, ",\n");
		sql_add_cast(out, value, context->columns[i].replica_kind, column->kind);
		sql_add(out, " AS c%d, JSON_VALUE(t._exact[%Q]) AS x%d", i, column->name, i);
	}
	sql_add(out, "\nFROM %s AS t WHERE t._key IS NOT NULL AND t._pos != '')\n", context->replica_sql);
}

static void
restore_staleness(TableContext *context)
{
	Error error;

	if (!upsert_set_staleness(context, false, &error))
		log_warning("max_staleness of %s.%s is left at 0, which raises query costs, until verify runs again: %s",
		            context->replica_dataset, context->replica_name, error.message);
}

/* Without a log, the rows at position cannot be reconstructed, so those written since are skipped. */
static bool
fill_from_upsert_replica(ChecksumTable *table, Error *error)
{
	TableContext *context = table->context;
	g_auto(Buffer) with = {};
	g_auto(Buffer) more = {};

	if (!upsert_set_staleness(context, true, error))
		return false;
	add_replica_cte(&with, context);
	add_foreign_rows(&more, context);

	g_autofree char *side = sql_format("IF(e._pos >= %W, 'skip', 'replica')", table->position);
	bool ok = store_rows(table, &with, side, nullptr, &more, error);

	restore_staleness(context);
	return ok && read_sums(table, &(Watermark){}, error);
}

bool
checksum_table_fill(ChecksumTable *table, Error *error)
{
	TableContext *context = table->context;
	Mode mode = context->settings->mode;

	/* A replica's _exact is compared even for a column whose log has never had an inexact value. */
	for (int i = 0; i < context->column_count; i++)
	{
		context->columns[i].has_inexact_values |= mode != MODE_APPEND;
		context->columns[i].has_unchanged_toast &= mode != MODE_UPSERT;
	}
	if (mode == MODE_MERGE)
		return fill_from_replica(table, error);
	return mode == MODE_APPEND ? fill_from_log(table, nullptr, error) : fill_from_upsert_replica(table, error);
}

bool
checksum_table_query_stored_rows(const ChecksumTable *table, const char *select, PageHandler *handle_page,
                                 void *argument, Error *error)
{
	TableContext *context = table->context;
	Mode mode = context->settings->mode;
	g_autofree char *high = sql_format("%W", table->position);
	g_auto(Buffer) sql = {};

	if (mode == MODE_MERGE && !add_merged_ctes(&sql, table, &(Watermark){}, error))
		return false;
	if (mode == MODE_APPEND)
		compaction_add_ctes(&sql, context, &(Compaction){COMPACTION_LOG, .high = high});
	if (mode == MODE_UPSERT)
		add_replica_cte(&sql, context);
	buffer_add_text(&sql, select);

	Query query = {buffer_text(&sql), "verify", .handle_page = handle_page, .argument = argument};
	bool is_read = (mode != MODE_UPSERT || upsert_set_staleness(context, true, error)) &&
	               table_context_execute(context, &query, error);

	if (mode == MODE_UPSERT)
		restore_staleness(context);
	return is_read;
}
