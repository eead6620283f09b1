/*
 * The hashes of a table's stored rows, against which a difference copy tests the source's. Immutable once it is filled,
 * and reference-counted.
 *
 * A row's SHA-256 digest gives its bucket and, from other bits, its hash. A row is compared only with those of its
 * bucket, so the probability of a false match does not grow with the table. A row's ID is its bucket, plus
 * bucket_count times its index in that bucket.
 */
#pragma once

#include "common/memory.h"

/* The hex digits of the digest that form the hash, and the number of following ones that give the bucket. */
constexpr int ROW_HASH_DIGITS = 15;
constexpr int ROW_BUCKET_DIGITS = 8;

/* A range of RowHashes.values, in ascending order. */
typedef struct HashBucket
{
	int64_t first_index;
	int64_t count;
} HashBucket;

typedef struct RowHashes
{
	int64_t bucket_count;
	bool includes_leaf; /* the digest covers _leaf too */
	HashBucket *buckets;
	GBytes *values; /* of uint64_t; usually a mapped file. NULL if row_count is 0 */
	int64_t row_count;
	int64_t foreign_row_count; /* rows of the replica that wal2bq did not write; they have no hash */
} RowHashes;

/* For a table of about that size. */
int64_t row_hashes_get_bucket_count(int64_t row_count, int64_t byte_count);

RowHashes *row_hashes_new(int64_t bucket_count, bool includes_leaf);

/* These two take NULL. */
RowHashes *row_hashes_ref(RowHashes *hashes);
void row_hashes_unref(RowHashes *hashes);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RowHashes, row_hashes_unref)

/* The ID of the stored row with that digest; -1 unless there is exactly one. */
int64_t row_hashes_find_id(const RowHashes *hashes, const unsigned char digest[static 32]);
