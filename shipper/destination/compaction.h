/* Log compaction: the SQL that reduces a range of the log to rows. Merges, views and verify all use it. */
#pragma once

#include "destination/table_context.h"

typedef enum CompactionKind
{
	COMPACTION_LOG,     /* every row, from the log alone, starting at the base copy */
	COMPACTION_PAST,    /* the same at a watermark that may be below the base copy, starting at the first row */
	COMPACTION_REPLICA, /* every row, from the replica and the log above it */
	COMPACTION_DELTA    /* the rows to insert into the replica, after deleting its modified and truncated ones */
} CompactionKind;

/* The range of the log is from the merged watermark, for the kinds that read the replica, up to high. */
typedef struct Compaction
{
	CompactionKind kind;
	const char *high; /* an SQL expression whose value is a watermark */
	bool is_high_subquery;

	/* The merged watermark. With low_subquery, which then gives it, just a lower bound: only literals prune. */
	Position low;
	const char *low_subquery;
	const char *log_filter; /* a condition on the partition of l that the whole range meets; may be NULL */

	const char *filter; /* a condition on the replica, aliased t; NULL reads all of it */
	bool skip_replica;  /* the range holds only inserts */

	/* These matter only with soft deletes. Without the first, the result is that of hard deletes. */
	bool includes_deleted_rows;
	bool has_truncations; /* COMPACTION_DELTA: the range may have one, whose rows are then in the result too */
} Compaction;

/* Whether even a merge reads the log back to the base copy. Inspect the replica before this and the next. */
bool compaction_resolves_toast_from_log(const TableContext *context);

/* Fails with ERROR_NOT_FOUND if compaction needs values that the log is known to lack. */
[[nodiscard]] bool compaction_check_log(const TableContext *context, Error *error);

/* Appends a WITH clause whose last CTE, result, holds the rows. */
void compaction_add_ctes(Buffer *out, const TableContext *context, const Compaction *compaction);

/* The same for the log's rows that meet a condition on l, each position once. None may omit a value. */
void compaction_add_raw_cte(Buffer *out, const TableContext *context, const char *condition);

/* Expressions over a row e of result: a column's value, and PostgreSQL's text where that value is inexact. */
void compaction_add_value(Buffer *out, const TableContext *context, int index);
void compaction_add_exact(Buffer *out, const TableContext *context, int index);

/* The value of _exact for that row. Its members are named as in the replica or, with for_log, as in the log. */
void compaction_add_exact_object(Buffer *out, const TableContext *context, bool for_log);

/* Complete queries. With for_replica, the columns are named c0, c1... and have the replica's types. */
void compaction_add_query(Buffer *out, const TableContext *context, const Compaction *compaction, bool for_replica);
void compaction_add_history_query(Buffer *out, const TableContext *context, const char *high);
void compaction_add_chain_length_query(Buffer *out, const TableContext *context, Watermark high);
void compaction_add_modified_keys_query(Buffer *out, const TableContext *context, const Compaction *compaction);

/* A condition on t that is true for every row, and satisfies a table that requires a partition filter. */
void compaction_add_all_partitions_filter(Buffer *out, const TableContext *context);
