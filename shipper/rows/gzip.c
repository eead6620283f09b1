/*
 * A gzip member is a header, deflate blocks and a trailer. Blocks that are compressed independently and end on a
 * byte boundary can be concatenated in any order, so the checksum is the only state shared between additions.
 */
#include "rows/gzip.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>
#include <unistd.h>

#include "common/descriptors.h"

/* ISA-L counts in 32 bits, and needs output space for its worst case: the input itself, in stored blocks. */
constexpr int SEGMENT_SIZE = 256 * 1024;
#define MAX_COMPRESSED_SIZE(length) ((length) + (length) / 1000 + 1024)

void
gzip_update_checksum(GzipChecksum *checksum, const char *bytes, size_t length)
{
	checksum->crc = crc32_gzip_refl(checksum->crc, (const unsigned char *) bytes, length);
	checksum->length += length;
}

void
gzip_put_trailer(char *to, GzipChecksum checksum)
{
	uint32_t words[] = {htole32(checksum.crc), htole32(checksum.length)};

	memcpy(mempcpy(to, DEFLATE_FINAL_BLOCK, sizeof(DEFLATE_FINAL_BLOCK)), words, sizeof(words));
}

void
deflate_add_blocks(Buffer *out, const char *bytes, size_t length)
{
	g_autofree struct isal_zstream *stream = g_new(struct isal_zstream, 1);
	g_autofree uint8_t *level_buffer = g_malloc(ISAL_DEF_LVL1_DEFAULT);

	for (size_t position = 0; position < length; position += SEGMENT_SIZE)
	{
		isal_deflate_stateless_init(stream);
		stream->level = 1;
		stream->level_buf = level_buffer;
		stream->level_buf_size = ISAL_DEF_LVL1_DEFAULT;
		stream->flush = FULL_FLUSH;
		stream->next_in = (uint8_t *) bytes + position;
		stream->avail_in = MIN(length - position, (size_t) SEGMENT_SIZE);
		stream->avail_out = MAX_COMPRESSED_SIZE(stream->avail_in);
		stream->next_out = (uint8_t *) buffer_reserve(out, stream->avail_out);

		/* It fails only if avail_out is too small or a parameter is invalid. */
		if (isal_deflate_stateless(stream) != COMP_OK)
			g_error("could not compress %zu bytes", length);
		out->len += stream->total_out;
	}
}

void
gzip_compress_parts(Buffer *out, const Buffer *const *parts, int part_count)
{
	GzipChecksum checksum = {};

	buffer_add(out, GZIP_HEADER, sizeof(GZIP_HEADER));
	for (int i = 0; i < part_count; i++)
	{
		deflate_add_blocks(out, parts[i]->data, parts[i]->len);
		gzip_update_checksum(&checksum, parts[i]->data, parts[i]->len);
	}
	gzip_put_trailer(buffer_reserve(out, GZIP_TRAILER_SIZE), checksum);
	out->len += GZIP_TRAILER_SIZE;
}

bool
gzip_decompress(Buffer *out, const char *member, size_t member_length, size_t text_length)
{
	g_autofree struct inflate_state *state = g_new(struct inflate_state, 1);

	isal_inflate_init(state);
	state->crc_flag = ISAL_GZIP;
	state->next_in = (uint8_t *) member;
	state->avail_in = member_length;
	state->next_out = (uint8_t *) buffer_reserve(out, text_length + 1);
	state->avail_out = text_length + 1;
	if (isal_inflate(state) != ISAL_DECOMP_OK || state->block_state != ISAL_BLOCK_FINISH || state->avail_out != 1)
		return false;
	out->len += text_length;
	return true;
}

static const char *
get_temporary_directory()
{
	const char *directory = getenv("TMPDIR");

	return directory != nullptr && directory[0] != '\0' ? directory : "/var/tmp";
}

/* Lack of space or descriptors is transient; an unusable directory is permanent. */
static bool
set_file_error(const char *verb, Error *error)
{
	bool is_permanent = errno == ENOENT || errno == ENOTDIR || errno == EACCES || errno == EROFS;

	error_set(error, is_permanent ? ERROR_REPAIR : ERROR_RETRY, "could not %s a temporary file in %s: %m", verb,
	          get_temporary_directory());
	error_set_hint(error, "Set TMPDIR to a writable directory with free space.");
	return descriptors_explain_error(error);
}

bool
temporary_file_write(int descriptor, const char *bytes, size_t length, size_t offset, Error *error)
{
	for (size_t position = 0; position < length;)
	{
		ssize_t written = pwrite(descriptor, bytes + position, length - position, offset + position);

		if (written < 0 && errno != EINTR)
			return set_file_error("write", error);
		position += written < 0 ? 0 : written;
	}
	return true;
}

bool
temporary_file_truncate(int descriptor, size_t length, Error *error)
{
	return ftruncate(descriptor, (off_t) length) == 0 || set_file_error("truncate", error);
}

int
temporary_file_open(Error *error)
{
	g_autofree char *path = g_strdup_printf("%s/wal2bq-XXXXXX", get_temporary_directory());
	int descriptor = mkostemp(path, O_CLOEXEC);

	if (descriptor < 0)
		set_file_error("create", error);
	else
		unlink(path);
	return descriptor;
}

bool
temporary_file_check_space(size_t length, Error *error)
{
	g_autofree char *zeroes = g_malloc0(length);
	int descriptor = temporary_file_open(error);

	if (descriptor < 0)
		return false;

	bool is_written = temporary_file_write(descriptor, zeroes, length, 0, error);

	close(descriptor);
	return is_written;
}
