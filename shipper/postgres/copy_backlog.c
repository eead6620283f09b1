#include "postgres/copy_backlog.h"

#include <pthread.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "rows/gzip.h"

typedef struct StoredBatch
{
	CopyBatch batch; /* its lines have only len */
	size_t compressed_bytes;
} StoredBatch;

struct CopyBacklog
{
	int descriptor;
	int64_t capacity;

	pthread_mutex_t lock;
	pthread_cond_t pushed; /* or closed */
	pthread_cond_t popped;
	GArray *batches; /* of StoredBatch, in the order of the file */
	int64_t size;
	bool is_closed;
};

static int64_t
get_free_bytes(int descriptor)
{
	struct statvfs status;

	/* A file system with no size limit may report no blocks at all. */
	if (fstatvfs(descriptor, &status) != 0 || status.f_blocks == 0)
		return INT64_MAX;
	return (int64_t) MIN((uint64_t) status.f_bavail * status.f_frsize, INT64_MAX);
}

CopyBacklog *
copy_backlog_open(size_t batch_bytes, Error *error)
{
	int descriptor = temporary_file_check_space(batch_bytes, error) ? temporary_file_open(error) : -1;
	struct rlimit limit = {RLIM_INFINITY};

	if (descriptor < 0)
		return nullptr;
	getrlimit(RLIMIT_FSIZE, &limit);

	CopyBacklog *backlog = g_new(CopyBacklog, 1);

	*backlog = (CopyBacklog){descriptor,
	                         (int64_t) MIN((rlim_t) get_free_bytes(descriptor) / 2, limit.rlim_cur),
	                         PTHREAD_MUTEX_INITIALIZER,
	                         PTHREAD_COND_INITIALIZER,
	                         PTHREAD_COND_INITIALIZER,
	                         g_array_new(false, false, sizeof(StoredBatch))};
	return backlog;
}

void
copy_backlog_free(CopyBacklog *backlog)
{
	close(backlog->descriptor);
	g_array_unref(backlog->batches);
	g_free(backlog);
}

int64_t
copy_backlog_get_capacity(const CopyBacklog *backlog)
{
	return backlog->capacity;
}

static bool
write_bytes(const CopyBacklog *backlog, const Buffer *bytes, Error *error)
{
	if (get_free_bytes(backlog->descriptor) < backlog->size + 2 * (int64_t) bytes->len)
		return error_set(error, ERROR_RETRY, "could not write a temporary file: it would take over half of the space");
	return temporary_file_write(backlog->descriptor, bytes->data, bytes->len, backlog->size, error);
}

bool
copy_backlog_push(CopyBacklog *backlog, const CopyBatch *batch, Error *error)
{
	g_auto(Buffer) compressed = {};

	gzip_compress_parts(&compressed, (const Buffer *[]){&batch->lines}, 1);

	StoredBatch stored = {{{.len = batch->lines.len}, batch->row_count, batch->job, batch->unit}, compressed.len};

	pthread_mutex_lock(&backlog->lock);

	bool is_stored = write_bytes(backlog, &compressed, error);

	if (is_stored)
	{
		g_array_append_val(backlog->batches, stored);
		backlog->size += (int64_t) compressed.len;
		pthread_cond_signal(&backlog->pushed);
	}
	pthread_mutex_unlock(&backlog->lock);
	return is_stored;
}

/* Needs the lock and a batch. compressed stays empty after an I/O error. */
static StoredBatch
remove_last_batch(CopyBacklog *backlog, Buffer *compressed)
{
	StoredBatch stored = g_array_index(backlog->batches, StoredBatch, backlog->batches->len - 1);
	size_t length = stored.compressed_bytes;

	g_array_set_size(backlog->batches, backlog->batches->len - 1);
	backlog->size -= (int64_t) length;
	if (pread(backlog->descriptor, buffer_reserve(compressed, length), length, backlog->size) == (ssize_t) length &&
	    ftruncate(backlog->descriptor, backlog->size) == 0)
		compressed->len = length;
	pthread_cond_broadcast(&backlog->popped);
	return stored;
}

bool
copy_backlog_pop(CopyBacklog *backlog, CopyBatch *batch, Error *error)
{
	g_auto(Buffer) compressed = {};

	pthread_mutex_lock(&backlog->lock);
	while (backlog->batches->len == 0 && !backlog->is_closed)
		pthread_cond_wait(&backlog->pushed, &backlog->lock);

	StoredBatch stored = backlog->batches->len > 0 ? remove_last_batch(backlog, &compressed) : (StoredBatch){};

	pthread_mutex_unlock(&backlog->lock);
	if (stored.compressed_bytes == 0)
		return false;
	*batch = (CopyBatch){batch->lines, stored.batch.row_count, stored.batch.job, stored.batch.unit};
	batch->lines.len = 0;
	if (compressed.len == 0 || !gzip_decompress(&batch->lines, compressed.data, compressed.len, stored.batch.lines.len))
		error_set(error, ERROR_RETRY, "could not read a copy's rows back from a temporary file");
	return true;
}

bool
copy_backlog_wait_for_size(CopyBacklog *backlog, int64_t max_bytes, double timeout)
{
	int64_t end = g_get_monotonic_time() + (int64_t) (timeout * G_USEC_PER_SEC);
	struct timespec deadline = {end / G_USEC_PER_SEC, end % G_USEC_PER_SEC * 1000};

	pthread_mutex_lock(&backlog->lock);
	while (backlog->size > max_bytes &&
	       pthread_cond_clockwait(&backlog->popped, &backlog->lock, CLOCK_MONOTONIC, &deadline) == 0)
		continue;

	bool is_small = backlog->size <= max_bytes;

	pthread_mutex_unlock(&backlog->lock);
	return is_small;
}

void
copy_backlog_close(CopyBacklog *backlog)
{
	pthread_mutex_lock(&backlog->lock);
	backlog->is_closed = true;
	pthread_cond_broadcast(&backlog->pushed);
	pthread_mutex_unlock(&backlog->lock);
}
