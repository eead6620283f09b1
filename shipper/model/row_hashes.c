#include "model/row_hashes.h"

#include <endian.h>
#include <stdlib.h>

constexpr int64_t ROWS_PER_BUCKET = 1024;

/* Bounds a bucket's size where the row estimate is far too low, as for a table that was never analyzed. */
constexpr int64_t MAX_BYTES_PER_BUCKET = 1 << 20;

int64_t
row_hashes_get_bucket_count(int64_t row_count, int64_t byte_count)
{
	return MAX(row_count / ROWS_PER_BUCKET, byte_count / MAX_BYTES_PER_BUCKET) + 1;
}

RowHashes *
row_hashes_new(int64_t bucket_count, bool includes_leaf)
{
	RowHashes *hashes = g_atomic_rc_box_new0(RowHashes);

	*hashes = (RowHashes){bucket_count, includes_leaf, g_new0(HashBucket, bucket_count)};
	return hashes;
}

RowHashes *
row_hashes_ref(RowHashes *hashes)
{
	return hashes != nullptr ? g_atomic_rc_box_acquire(hashes) : nullptr;
}

static void
clear_hashes(void *data)
{
	RowHashes *hashes = data;

	g_free(hashes->buckets);
	g_clear_pointer(&hashes->values, g_bytes_unref);
}

void
row_hashes_unref(RowHashes *hashes)
{
	if (hashes != nullptr)
		g_atomic_rc_box_release_full(hashes, clear_hashes);
}

/* The value of digit_count hex digits, from first_digit on. They must lie within eight bytes. */
static uint64_t
read_digits(const unsigned char *digest, int first_digit, int digit_count)
{
	uint64_t word;

	memcpy(&word, digest + first_digit / 2, sizeof(word));
	return be64toh(word) << 4 * (first_digit % 2) >> (64 - 4 * digit_count);
}

static int
compare_hashes(const void *left, const void *right)
{
	uint64_t x = *(const uint64_t *) left;
	uint64_t y = *(const uint64_t *) right;

	return (x > y) - (x < y);
}

int64_t
row_hashes_find_id(const RowHashes *hashes, const unsigned char digest[static 32])
{
	uint64_t hash = read_digits(digest, 0, ROW_HASH_DIGITS);
	int64_t bucket_index = (int64_t) read_digits(digest, ROW_HASH_DIGITS, ROW_BUCKET_DIGITS) % hashes->bucket_count;
	HashBucket bucket = hashes->buckets[bucket_index];

	if (bucket.count == 0)
		return -1;

	const uint64_t *first = (const uint64_t *) g_bytes_get_data(hashes->values, nullptr) + bucket.first_index;
	const uint64_t *found = bsearch(&hash, first, bucket.count, sizeof(hash), compare_hashes);

	/* Two rows with one hash would both match one ID, and the other would be deleted. */
	if (found == nullptr || (found > first && found[-1] == hash) ||
	    (found + 1 < first + bucket.count && found[1] == hash))
		return -1;
	return bucket_index + (found - first) * hashes->bucket_count;
}
