/* numRows takes no query, but BigQuery does not promise that it follows a commit at once. COUNT(*) does, for free. */
#include "destination/replica_row_count.h"

#include <inttypes.h>

#include "destination/replica.h"
#include "destination/sql.h"

static int64_t
get_reported_count(const TableContext *context)
{
	return json_get_integer(context->resource, "numRows");
}

/* Rows may expire, or be another writer's to delete; and a COUNT(*) that needs a partition filter is billed. */
static bool
is_count_approximate(const TableContext *context)
{
	return context->shard_label != nullptr || context->partitions.expiry_ms > 0 ||
	       context->partitions.requires_filter ||
	       (resource_get_label_owner(context->resource) == nullptr && !context->settings->replace_existing_rows);
}

static bool
compare_counts(TableContext *context, Task *task, bool is_reported_current, int64_t max_removed_count, Error *error)
{
	g_autofree char *sql = sql_format("SELECT COUNT(*) AS row_count FROM %s", context->replica_sql);
	g_autoptr(json_object) rows = nullptr;
	bool is_approximate = is_count_approximate(context);

	if (!is_reported_current && !is_approximate && !table_context_run_query(context, "count", sql, &rows, error))
		return false;

	int64_t expected_count = task->record->replica_row_count;
	int64_t row_count =
	    rows != nullptr ? json_get_integer(json_get_item(rows, 0), "row_count") : get_reported_count(context);

	/* With an approximate count, only an empty table shows a loss. */
	task->result.replica_row_count = row_count;
	return (is_approximate && row_count > 0) || expected_count - row_count <= max_removed_count ||
	       error_set(error, ERROR_NOT_FOUND,
	                 "rows were deleted from the replica %s.%s, which has %" PRId64 " and had %" PRId64,
	                 context->replica_dataset, context->replica_name, row_count, expected_count);
}

bool
replica_row_count_check(TableContext *context, Task *task, Error *error)
{
	return compare_counts(context, task, get_reported_count(context) == task->record->replica_row_count, 0, error);
}

bool
replica_row_count_update(TableContext *context, Task *task, int64_t max_removed_count, Error *error)
{
	int64_t previous_count = get_reported_count(context);

	if (!replica_read_resource(context, error))
		return false;

	/* If numRows was current before the transaction, it is current once it changes. Too low a count is harmless. */
	bool is_reported_current = previous_count == task->result.replica_row_count &&
	                           (get_reported_count(context) != previous_count || max_removed_count == 0);

	return compare_counts(context, task, is_reported_current, max_removed_count, error);
}
