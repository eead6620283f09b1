/* Compression, for gRPC messages and for load files. */
#pragma once

#include "common/error.h"

static const char GZIP_HEADER[] = {0x1F, (char) 0x8B, 8, 0, 0, 0, 0, 0, 0, 3};
static const char DEFLATE_FINAL_BLOCK[] = {3, 0}; /* it is empty */

/* DEFLATE_FINAL_BLOCK, the checksum and the length. */
constexpr int GZIP_TRAILER_SIZE = 2 + 4 + 4;

typedef struct GzipChecksum
{
	uint32_t crc;
	uint32_t length; /* modulo 2^32, as gzip specifies */
} GzipChecksum;

/* Appends deflate blocks that refer to no earlier ones, end on a byte boundary and are not final. */
void deflate_add_blocks(Buffer *out, const char *bytes, size_t length);

void gzip_update_checksum(GzipChecksum *checksum, const char *bytes, size_t length);
void gzip_put_trailer(char *to, GzipChecksum checksum);

/* Appends one gzip member that contains the concatenated parts. */
void gzip_compress_parts(Buffer *out, const Buffer *const *parts, int part_count);

/* Appends the contents of one gzip member. Returns false unless it is valid and they are text_length bytes long. */
[[nodiscard]] bool gzip_decompress(Buffer *out, const char *member, size_t member_length, size_t text_length);

/* The descriptor of a new, unlinked file in $TMPDIR or /var/tmp; -1 on failure. */
[[nodiscard]] int temporary_file_open(Error *error);
[[nodiscard]] bool temporary_file_write(int descriptor, const char *bytes, size_t length, size_t offset, Error *error);
[[nodiscard]] bool temporary_file_truncate(int descriptor, size_t length, Error *error);

/* Whether a temporary file of this length can be written now. */
[[nodiscard]] bool temporary_file_check_space(size_t length, Error *error);
