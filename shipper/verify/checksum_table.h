/* BigQuery's side of a comparison: a temporary table with the key and hash of each stored row, as of one position. */
#pragma once

#include "verify/source_checksum.h"

typedef struct ChecksumTable
{
	TableContext *context; /* inspected, unless the mode is append */
	const char *sql;       /* the table's quoted, qualified name */
	Watermark position;
	Expiry expiry;
	bool is_log_complete; /* the log reaches back to the base copy */
	const char *name;     /* in the changes dataset */

	/* Set by checksum_table_fill. */
	Bucket buckets[BUCKET_COUNT];
	int64_t skipped_key_count; /* keys whose row at position cannot be reconstructed */
	bool is_log_only;          /* no row comes from the replica */
	bool is_position_lost;     /* no row at position can be reconstructed */
} ChecksumTable;

[[nodiscard]] bool checksum_table_fill(ChecksumTable *table, Error *error);

/* Afterwards, runs a SELECT from the CTE result, which has the stored rows as of position or later. */
[[nodiscard]] bool checksum_table_query_stored_rows(const ChecksumTable *table, const char *select,
                                                    PageHandler *handle_page, void *argument, Error *error);
