#include "destination/difference_commit.h"

#include <inttypes.h>

#include "destination/difference_hashes.h"
#include "destination/replica.h"
#include "destination/row_replacement.h"
#include "destination/sql.h"

static const char counts_sql[] = {
#embed "bigquery/difference_counts.sql" suffix(, )
    0};
static const char commit_sql[] = {
#embed "bigquery/difference_commit.sql" suffix(, )
    0};
static const char result_sql[] = {
#embed "bigquery/difference_result.sql" suffix(, )
    0};

static_assert(DIFFERENCE_NO_LEAF == 4, "the SQL templates assume this _leaf");

/* Where a difference copy's rows are in the log. The buffers are SQL lists. */
typedef struct CommitPlan
{
	Position prefix;        /* of the differences that the ranges show */
	Watermark ranges_end;   /* the last snapshot under which a range was read */
	Position last_upload;   /* the highest of upload_prefixes */
	Buffer upload_prefixes; /* of the ranges, and of each pass that has read modified rows */
	Buffer committed_prefixes;
	Buffer replace_rows; /* a struct for each of those */
} CommitPlan;

static void
commit_plan_clear(CommitPlan *plan)
{
	buffer_free(&plan->upload_prefixes);
	buffer_free(&plan->committed_prefixes);
	buffer_free(&plan->replace_rows);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(CommitPlan, commit_plan_clear)

static void
add_prefixes(CommitPlan *plan, Position uploaded, CopyReplacement committed)
{
	const char *separator = plan->replace_rows.len > 0 ? ", " : "";

	plan->last_upload = uploaded;
	sql_add(&plan->upload_prefixes, "%s%Q", separator, uploaded.digits);
	sql_add(&plan->committed_prefixes, "%s%Q", separator, committed.prefix.digits);
	sql_add(&plan->replace_rows, "%sSTRUCT(%Q AS _pos, TIMESTAMP_MICROS(%L) AS _commit_time, %L AS _leaf)", separator,
	        position_pad(committed.prefix).digits, committed.time, (int64_t) committed.leaf);
}

static bool
create_plan(const Task *task, CommitPlan *plan, Error *error)
{
	const CopyProgress *progress = task->progress;
	Oid leaf = progress->difference == DIFFERENCE_RECOVERY ? DIFFERENCE_NO_LEAF : COPY_NO_LEAF;

	plan->ranges_end = (Watermark){task->epoch, copy_progress_get_last_range_lsn(progress)};
	if (!row_replacement_get_prefix(progress->prefix, &(Position){}, error) ||
	    !row_replacement_get_prefix(task->copy_prefix, &plan->prefix, error))
		return false;
	add_prefixes(plan, progress->prefix, (CopyReplacement){plan->prefix, leaf, task->copy_time});

	/* The first only records the end of the ranges. */
	for (unsigned i = 1; i < progress->replacements->len; i++)
	{
		const CopyReplacement *pass = &g_array_index(progress->replacements, CopyReplacement, i);
		CopyReplacement committed = {.leaf = COPY_NO_LEAF, .time = pass->time};

		if (!row_replacement_get_prefix(pass->prefix, &committed.prefix, error))
			return false;
		add_prefixes(plan, pass->prefix, committed);
	}
	return true;
}

/* A stored row that no upload accounts for is deleted, so a lost upload must stop the commit. */
static bool
check_uploads(TableContext *context, const Task *task, CommitPlan *plan, const char *upload_range, Error *error)
{
	g_autoptr(json_object) rows = nullptr;
	g_auto(Buffer) sql = {};

	sql_add_template(&sql, counts_sql, "log", context->log_sql, "range", upload_range, "prefixes",
	                 buffer_text(&plan->upload_prefixes), nullptr);
	if (!table_context_run_query(context, "repair", buffer_text(&sql), &rows, error))
		return false;

	int64_t row_count = json_get_integer(json_get_item(rows, 0), "n");

	return row_count >= task->copy_row_count ||
	       error_set(error, ERROR_INVALID, "its log accounts for %" PRId64 " of the %" PRId64 " rows that were read",
	                 row_count, task->copy_row_count);
}

static bool
write_differences(TableContext *context, const Task *task, CommitPlan *plan, const char *upload_range, Error *error)
{
	const CopyProgress *progress = task->progress;
	Position start = watermark_to_position(position_to_watermark(progress->prefix));
	g_autofree char *from_start = table_context_format_log_range(context, start);
	g_autofree char *changed_range = sql_format("%s AND l._pos < %W", from_start, plan->ranges_end);
	g_autofree char *hashes = difference_hashes_quote_table(context, task);
	g_autofree char *gap_count = difference_hashes_format_gap_count(context, task);
	g_autofree char *copy_prefix = sql_format("%Q", progress->prefix.digits);
	g_autofree char *prefix = sql_format("%Q", plan->prefix.digits);
	g_autofree char *time = sql_format("TIMESTAMP_MICROS(%L)", task->copy_time);
	g_auto(SelectLists) lists = select_lists_create(context);
	g_auto(Buffer) sql = {};

	sql_add_template(&sql, commit_sql, "log", context->log_sql, "hashes", hashes, "gap_count", gap_count,
	                 "changed_range", changed_range, "upload_range", upload_range, "upload_prefixes",
	                 buffer_text(&plan->upload_prefixes), "copy_prefix", copy_prefix, "prefix", prefix, "time", time,
	                 "is_recovery", progress->difference == DIFFERENCE_RECOVERY ? "TRUE" : "FALSE", "replace_rows",
	                 buffer_text(&plan->replace_rows), "names", buffer_text(&lists.names), "copied_values",
	                 buffer_text(&lists.copied_values), "key_values", buffer_text(&lists.key_values), "nulls",
	                 buffer_text(&lists.nulls), nullptr);
	return table_context_check_generation(context, "repair", error) &&
	       table_context_run_query(context, "repair", buffer_text(&sql), nullptr, error);
}

/* After a gap, the log may hold a predecessor's truncation that the record does not know of. */
static bool
read_result(TableContext *context, Task *task, CommitPlan *plan, Error *error)
{
	bool is_recovery = task->progress->difference == DIFFERENCE_RECOVERY;
	g_autofree char *range = table_context_format_log_range(
	    context, is_recovery ? watermark_to_position(task->record->merged) : plan->prefix);
	g_autofree char *prefix = sql_format("%Q", plan->prefix.digits);
	g_autoptr(json_object) rows = nullptr;
	g_auto(Buffer) sql = {};

	sql_add_template(&sql, result_sql, "log", context->log_sql, "range", range, "prefix", prefix, "prefixes",
	                 buffer_text(&plan->committed_prefixes), nullptr);
	if (!table_context_run_query(context, "repair", buffer_text(&sql), &rows, error))
		return false;

	json_object *row = json_get_item(rows, 0);

	task->result.committed_row_count = json_get_integer(row, "committed_count");
	task->result.repaired_row_count = json_get_integer(row, "repaired_count") + task->hashes->foreign_row_count;
	task->result.has_unmerged_truncation = json_get_integer(row, "truncation_count") > 0;
	return true;
}

bool
difference_commit_run(TableContext *context, Task *task, Error *error)
{
	g_auto(CommitPlan) plan = {};

	if (!create_plan(task, &plan, error))
		return false;

	g_autofree char *upload_range = row_replacement_format_range(context, task->progress->prefix, plan.last_upload);

	if (!check_uploads(context, task, &plan, upload_range, error) ||
	    (task->hashes->foreign_row_count > 0 &&
	     !(replica_inspect(context, error) && row_replacement_delete_foreign_rows(context, error))))
		return false;
	return write_differences(context, task, &plan, upload_range, error) && read_result(context, task, &plan, error);
}
