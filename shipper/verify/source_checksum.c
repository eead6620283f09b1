#include "verify/source_checksum.h"

#include <endian.h>
#include <errno.h>
#include <openssl/evp.h>
#include <unistd.h>

#include "format/digits.h"
#include "rows/gzip.h"
#include "rows/spool.h"
#include "destination/canonical.h"

#define CHECKSUM_TABLE_FIELDS                                                                                          \
	"[{\"name\":\"side\",\"type\":\"STRING\"},{\"name\":\"k\",\"type\":\"STRING\"},{\"name\":\"h\",\"type\":"          \
	"\"INT64\"}]"
constexpr size_t BATCH_BYTES = 1 << 20;
constexpr size_t MAX_LOAD_FILE_BYTES = 1 << 30;

/* In the file, the key follows, as a JSON string. */
typedef struct __attribute__((packed)) Entry
{
	uint64_t hash;
	uint32_t key_length;
} Entry;

/* One thread's work on one batch of lines. */
typedef struct HashBatch
{
	EVP_MD *sha256;
	EVP_MD_CTX *digest;
	Line line;
	Buffer row;
	Buffer entries;
	Bucket buckets[BUCKET_COUNT];
	int64_t expired_row_count;
} HashBatch;

SourceChecksum *
source_checksum_new(Expiry expiry)
{
	SourceChecksum *checksum = g_new0(SourceChecksum, 1);

	checksum->expiry = expiry;
	checksum->expiry_column_index = -1;
	pthread_mutex_init(&checksum->lock, nullptr);
	return checksum;
}

void
source_checksum_free(SourceChecksum *checksum)
{
	if (checksum->entries != nullptr)
		fclose(checksum->entries);
	table_schema_unref(checksum->schema);
	layout_free(checksum->layout);
	member_tag_clear(&checksum->member);
	pthread_mutex_destroy(&checksum->lock);
	g_free(checksum);
}

static bool
set_file_error(Error *error, const char *verb)
{
	error_set(error, ERROR_REPAIR, "could not %s a temporary file: %s", verb, strerror(errno));
	return error_set_hint(error, "Point TMPDIR at a directory with space for every row's key.");
}

static bool
begin_table(void *context, const CopyPass *pass, const TableSchema *schema)
{
	SourceChecksum *checksum = context;
	int count = 0;

	checksum->snapshot_lsn = pass->snapshot.lsn;
	checksum->schema = table_schema_ref(schema);
	ARRAY_EACH (const Column, column, schema->columns)
	{
		bool is_time = column->kind == KIND_DATE || column->kind == KIND_DATETIME || column->kind == KIND_TIMESTAMP;

		if (column->attnum == checksum->expiry.attnum && is_time && !column->is_array)
			checksum->expiry_column_index = count;
		count++;
	}
	checksum->layout = canonical_layout_new(schema);

	int descriptor = temporary_file_open(&checksum->error);

	if (descriptor >= 0 && (checksum->entries = fdopen(descriptor, "w+")) == nullptr)
	{
		set_file_error(&checksum->error, "open");
		close(descriptor);
	}
	return checksum->entries != nullptr;
}

static bool
add_row(const SourceChecksum *checksum, HashBatch *batch)
{
	const Line *line = &batch->line;
	int index = checksum->expiry_column_index;
	unsigned char digest[EVP_MAX_MD_SIZE];
	uint64_t hash;

	if (index >= 0 && expiry_covers(&checksum->expiry, ((const Column *) checksum->schema->columns->pdata[index])->kind,
	                                line->values[index]))
	{
		batch->expired_row_count++;
		return true;
	}
	batch->row.len = 0;

	/* A row too large to send has lost its values, and must match no stored row. */
	if (line->head.op == OP_REFUSED)
		buffer_add_text(&batch->row, "refused");
	canonical_row_add(&batch->row, checksum->layout, line, table_schema_has_leaf_in_key(checksum->schema));
	if (!EVP_DigestInit_ex(batch->digest, batch->sha256, nullptr) ||
	    !EVP_DigestUpdate(batch->digest, batch->row.data, batch->row.len) ||
	    !EVP_DigestFinal_ex(batch->digest, digest, nullptr))
		return false;
	memcpy(&hash, digest, sizeof(hash));
	hash = be64toh(hash) >> 4;

	Bucket *bucket = &batch->buckets[hash % BUCKET_COUNT];

	bucket->row_count++;
	bucket->low_sum += (int64_t) (hash / BUCKET_COUNT % (1 << HASH_HALF_BITS));
	bucket->high_sum += (int64_t) (hash / BUCKET_COUNT >> HASH_HALF_BITS);
	buffer_add(&batch->entries, &(Entry){hash, line->key.len}, sizeof(Entry));
	buffer_add(&batch->entries, line->key.at, line->key.len);
	return true;
}

static bool
add_batch(SourceChecksum *checksum, const HashBatch *batch)
{
	for (int i = 0; i < BUCKET_COUNT; i++)
	{
		checksum->buckets[i].row_count += batch->buckets[i].row_count;
		checksum->buckets[i].low_sum += batch->buckets[i].low_sum;
		checksum->buckets[i].high_sum += batch->buckets[i].high_sum;
		checksum->row_count += batch->buckets[i].row_count;
	}
	checksum->expired_row_count += batch->expired_row_count;
	return batch->entries.len == 0 || fwrite(batch->entries.data, batch->entries.len, 1, checksum->entries) == 1 ||
	       set_file_error(&checksum->error, "write");
}

/* It never waits: a full disk is an error. */
static CopyWriteResult
hash_lines(void *context, const char *lines, size_t len, int, bool)
{
	SourceChecksum *checksum = context;
	HashBatch batch = {.sha256 = EVP_MD_fetch(nullptr, "SHA256", nullptr), .digest = EVP_MD_CTX_new()};
	bool ok = batch.sha256 != nullptr && batch.digest != nullptr;
	g_auto(Buffer) tagged = {};

	if (checksum->member.source != nullptr)
	{
		union_lines_add(&tagged, (Span){lines, len}, nullptr, &checksum->member);
		lines = tagged.data;
		len = tagged.len;
	}
	for (const char *at = lines; ok && at < lines + len; at = batch.line.head.next)
		ok = line_scan(checksum->layout, at, lines + len, &batch.line) && add_row(checksum, &batch);
	pthread_mutex_lock(&checksum->lock);
	ok =
	    ok ? add_batch(checksum, &batch) : error_set(&checksum->error, ERROR_INVALID, "could not hash one of its rows");
	pthread_mutex_unlock(&checksum->lock);
	EVP_MD_CTX_free(batch.digest);
	EVP_MD_free(batch.sha256);
	line_clear(&batch.line);
	buffer_free(&batch.row);
	buffer_free(&batch.entries);
	return ok ? COPY_WRITE_DONE : COPY_WRITE_ABORTED;
}

static void
end_table(void *context, const Error *error)
{
	SourceChecksum *checksum = context;

	if (error != nullptr && checksum->error.kind == ERROR_NONE)
		checksum->error = *error;
}

const CopySink source_checksum_sink = {begin_table, hash_lines, end_table};

bool
source_checksum_add_entry(SourceChecksum *checksum, json_object *key, int64_t hash, Error *error)
{
	const char *text = json_dump(key);
	Entry entry = {(uint64_t) hash, (uint32_t) strlen(text)};

	return (fwrite(&entry, sizeof(entry), 1, checksum->entries) == 1 && fputs(text, checksum->entries) >= 0) ||
	       set_file_error(error, "write");
}

/* Appends about BATCH_BYTES of the selected rows as JSON lines; none at the end of the file. */
static bool
read_entries(FILE *entries, const char *side, const bool is_selected[BUCKET_COUNT], Buffer *json, Error *error)
{
	Entry entry;

	while (json->len < BATCH_BYTES && fread(&entry, sizeof(entry), 1, entries) == 1)
	{
		size_t start = json->len;

		buffer_add_text(json, "{\"side\":\"");
		buffer_add_text(json, side);
		buffer_add_text(json, "\",\"k\":");
		json->len += fread(buffer_reserve(json, entry.key_length), 1, entry.key_length, entries);
		buffer_add_text(json, ",\"h\":\"");
		buffer_add_integer(json, (int64_t) entry.hash);
		buffer_add_text(json, "\"}\n");
		if (!is_selected[entry.hash % BUCKET_COUNT])
			json->len = start;
	}
	return !ferror(entries) || set_file_error(error, "read");
}

/* Runs one load job, with up to about MAX_LOAD_FILE_BYTES. */
static bool
load_next_file(SourceChecksum *checksum, const char *side, const bool is_selected[BUCKET_COUNT], BigQuery *bq,
               TableId table, Error *error)
{
	g_autoptr(Spool) spool = spool_new();
	g_auto(Buffer) json = {};
	bool has_rows = false;

	while (!feof(checksum->entries) && spool_get_size(spool) < MAX_LOAD_FILE_BYTES)
	{
		json.len = 0;
		if (!read_entries(checksum->entries, side, is_selected, &json, error) ||
		    (json.len > 0 && !spool_add(spool, json.data, json.len, error)))
			return false;
		has_rows |= json.len > 0;
	}
	if (!has_rows)
		return true;

	int descriptor = spool_finish(spool, error);

	return descriptor >= 0 && bigquery_load(bq, table, CHECKSUM_TABLE_FIELDS, descriptor, spool_get_size(spool), error);
}

bool
source_checksum_load(SourceChecksum *checksum, const char *side, const bool is_selected[BUCKET_COUNT], BigQuery *bq,
                     TableId table, Error *error)
{
	bool ok = fseek(checksum->entries, 0, SEEK_SET) == 0 || set_file_error(error, "write");

	while (ok && !feof(checksum->entries))
		ok = load_next_file(checksum, side, is_selected, bq, table, error);
	return ok;
}
