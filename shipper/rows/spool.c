#include "rows/spool.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "common/descriptors.h"
#include "rows/avro.h"
#include "rows/gzip.h"

constexpr int AVRO_SYNC_WORDS = 4;

struct Spool
{
	pthread_mutex_t lock;
	int descriptor;     /* -1 until the first write */
	atomic_size_t size; /* of the header and the complete blocks; atomic, so that reading it never waits for I/O */
	bool is_reserved;
	bool is_avro;
	GzipChecksum checksum;                 /* gzip only */
	uint32_t sync_marker[AVRO_SYNC_WORDS]; /* Avro only; random, so that a reader can find a block from any offset */
};

Spool *
spool_new()
{
	return g_memdup2(&(Spool){.lock = PTHREAD_MUTEX_INITIALIZER, .descriptor = -1}, sizeof(Spool));
}

Spool *
spool_new_reserved()
{
	Spool *spool = spool_new();

	spool->is_reserved = true;
	return spool;
}

Spool *
spool_new_avro()
{
	Spool *spool = spool_new();

	spool->is_avro = true;
	for (int i = 0; i < AVRO_SYNC_WORDS; i++)
		spool->sync_marker[i] = g_random_int();
	return spool;
}

bool
spool_is_avro(const Spool *spool)
{
	return spool->is_avro;
}

static bool
open_file(Spool *spool, Error *error)
{
	if (!spool->is_reserved && !descriptors_acquire(error))
		return false;
	if ((spool->descriptor = temporary_file_open(error)) < 0 && !spool->is_reserved)
		descriptors_release();
	return spool->descriptor >= 0;
}

/* Writes after the last complete block, and opens the file if necessary. The caller holds the lock. */
static bool
write_at_end(Spool *spool, const char *bytes, size_t length, Error *error)
{
	return (spool->descriptor >= 0 || open_file(spool, error)) &&
	       temporary_file_write(spool->descriptor, bytes, length, spool->size, error);
}

static bool
append_bytes(Spool *spool, const char *bytes, size_t length, Error *error)
{
	if (!write_at_end(spool, bytes, length, error))
		return false;
	spool->size += length;
	return true;
}

static bool
ensure_gzip_header(Spool *spool, Error *error)
{
	return spool->size > 0 || append_bytes(spool, GZIP_HEADER, sizeof(GZIP_HEADER), error);
}

bool
spool_add(Spool *spool, const char *bytes, size_t length, Error *error)
{
	g_auto(Buffer) blocks = {};

	g_assert(!spool->is_avro);
	deflate_add_blocks(&blocks, bytes, length);
	pthread_mutex_lock(&spool->lock);

	bool is_written = ensure_gzip_header(spool, error) && append_bytes(spool, blocks.data, blocks.len, error);

	if (is_written)
		gzip_update_checksum(&spool->checksum, bytes, length);
	pthread_mutex_unlock(&spool->lock);
	return is_written;
}

static void
add_avro_string(Buffer *out, const char *string)
{
	avro_add_bytes(out, string, strlen(string));
}

static bool
ensure_avro_header(Spool *spool, const Layout *layout, Error *error)
{
	if (spool->size > 0)
		return true;

	g_auto(Buffer) schema = {};
	g_auto(Buffer) header = {};

	layout_add_avro_schema(layout, &schema);
	buffer_add_text(&header, "Obj\1");
	avro_add_long(&header, 2); /* the entries of the metadata map */
	add_avro_string(&header, "avro.codec");
	add_avro_string(&header, "deflate");
	add_avro_string(&header, "avro.schema");
	avro_add_bytes(&header, schema.data, schema.len);
	avro_add_long(&header, 0);
	buffer_add(&header, (const char *) spool->sync_marker, sizeof(spool->sync_marker));
	return append_bytes(spool, header.data, header.len, error);
}

bool
spool_add_avro_block(Spool *spool, const Layout *layout, const Buffer *rows, int row_count, Error *error)
{
	g_auto(Buffer) compressed = {};
	g_auto(Buffer) block = {};

	g_assert(spool->is_avro);
	deflate_add_blocks(&compressed, rows->data, rows->len);
	buffer_add(&compressed, DEFLATE_FINAL_BLOCK, sizeof(DEFLATE_FINAL_BLOCK));
	avro_add_long(&block, row_count);
	avro_add_bytes(&block, compressed.data, compressed.len);
	buffer_add(&block, (const char *) spool->sync_marker, sizeof(spool->sync_marker));
	pthread_mutex_lock(&spool->lock);

	bool is_written = ensure_avro_header(spool, layout, error) && append_bytes(spool, block.data, block.len, error);

	pthread_mutex_unlock(&spool->lock);
	return is_written;
}

size_t
spool_get_size(Spool *spool)
{
	size_t size = spool->size;

	return spool->is_avro ? size : MAX(size, sizeof(GZIP_HEADER)) + GZIP_TRAILER_SIZE;
}

static bool
write_gzip_trailer(Spool *spool, Error *error)
{
	char trailer[GZIP_TRAILER_SIZE];

	gzip_put_trailer(trailer, spool->checksum);
	return ensure_gzip_header(spool, error) && write_at_end(spool, trailer, sizeof(trailer), error);
}

int
spool_finish(Spool *spool, Error *error)
{
	pthread_mutex_lock(&spool->lock);

	/* A failed addition may have left bytes after the end. */
	bool is_written = (spool->is_avro || write_gzip_trailer(spool, error)) &&
	                  temporary_file_truncate(spool->descriptor, spool_get_size(spool), error);

	pthread_mutex_unlock(&spool->lock);
	return is_written ? spool->descriptor : -1;
}

void
spool_free(Spool *spool)
{
	if (spool == nullptr)
		return;
	if (spool->descriptor >= 0)
		close(spool->descriptor);
	if (spool->descriptor >= 0 && !spool->is_reserved)
		descriptors_release();
	pthread_mutex_destroy(&spool->lock);
	g_free(spool);
}
