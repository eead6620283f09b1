/* The rows that a comparison skips, because BigQuery may have deleted their partition. */
#pragma once

#include "destination/table_context.h"

/* Zero skips no row. */
typedef struct Expiry
{
	int attnum;    /* of the partitioning column */
	int64_t below; /* microseconds since 1970 */
} Expiry;

/* Covers every partition that can expire within that many hours, by BigQuery's clock. The replica must be inspected. */
[[nodiscard]] bool expiry_find(TableContext *context, int hours, Expiry *expiry, Error *error);

/* value is that of the partitioning column, in a line. */
bool expiry_covers(const Expiry *expiry, ValueKind kind, Span value);

/* A condition on a row e of a compaction's result, true unless the expiry covers it. */
void expiry_add_filter(Buffer *out, const TableContext *context, const Expiry *expiry);
