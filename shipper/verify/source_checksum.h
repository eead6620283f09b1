/*
 * The source's side of a comparison: a hash of each row in one snapshot, summed by bucket, and stored with its key in a
 * temporary file.
 */
#pragma once

#include <stdio.h>

#include "postgres/source.h"
#include "rows/union_lines.h"
#include "verify/expiry.h"

/* A hash has 60 bits. The lowest 8 select its bucket, and the rest are summed in two halves, as in verify_sums.sql. */
constexpr int BUCKET_COUNT = 256;
constexpr int HASH_HALF_BITS = 26;

typedef struct Bucket
{
	int64_t row_count;
	int64_t low_sum;
	int64_t high_sum;
} Bucket;

typedef struct SourceChecksum
{
	Expiry expiry;
	MemberTag member; /* for a member of a union, whose keys have a prefix there; otherwise zeroed */

	/* Set by source_checksum_sink. */
	Error error; /* as CopySink.end reports it, or ERROR_NONE */
	Lsn snapshot_lsn;
	TableSchema *schema;
	Bucket buckets[BUCKET_COUNT];
	int64_t row_count;
	int64_t expired_row_count;

	Layout *layout;
	int expiry_column_index; /* -1 if there is none */
	pthread_mutex_t lock;    /* guards error, the sums and entries against concurrent copy workers */
	FILE *entries;
} SourceChecksum;

SourceChecksum *source_checksum_new(Expiry expiry);
void source_checksum_free(SourceChecksum *checksum);

/* For source_copy. The context of each CopyRequest is the SourceChecksum to compute. */
extern const CopySink source_checksum_sink;

/* After the scan, adds a key for source_checksum_load, without changing the sums. key is a JSON string. */
[[nodiscard]] bool source_checksum_add_entry(SourceChecksum *checksum, json_object *key, int64_t hash, Error *error);

/* Appends the rows of the selected buckets to a table that sql/bigquery/verify_rows.sql has created, with this side. */
[[nodiscard]] bool source_checksum_load(SourceChecksum *checksum, const char *side,
                                        const bool is_selected[BUCKET_COUNT], BigQuery *bq, TableId table,
                                        Error *error);
