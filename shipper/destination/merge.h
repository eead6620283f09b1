/* Advances a replica and its merged watermark in one transaction. The replica must have been inspected. */
#pragma once

#include "destination/table_context.h"

/* Free of charge. Fails with ERROR_NOT_FOUND unless the table exists and holds one row. */
[[nodiscard]] bool merge_read_watermark(TableContext *context, Watermark *merged, Error *error);

/* A range of the log, and what it may hold. */
typedef struct MergeRange
{
	Watermark from;
	Watermark to;
	bool has_changes[CHANGE_KIND_COUNT];
	int64_t row_count;     /* an upper bound */
	int64_t new_key_count; /* an estimate, which sizes the segments */
} MergeRange;

[[nodiscard]] bool merge_changes(TableContext *context, const MergeRange *range, Error *error);

/*
 * Replaces all the rows with the base copy and the log below to, even if the merged watermark is higher. Fails with
 * ERROR_BUSY if a later generation has written to the journal. Sets *mark_created_at to the creationTime of __mark.
 */
[[nodiscard]] bool merge_rebuild(TableContext *context, Watermark to, int64_t new_key_count, int64_t *mark_created_at,
                                 Error *error);
