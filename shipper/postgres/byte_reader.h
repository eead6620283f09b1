/* Reads the big-endian fields of replication messages. */
#pragma once

#include <endian.h>
#include <stdint.h>
#include <string.h>

/* A read past the end returns zeroes and sets is_truncated, so that one final check covers every field. */
typedef struct ByteReader
{
	const char *cursor;
	const char *end;
	bool is_truncated;
} ByteReader;

static inline const char *
read_bytes(ByteReader *reader, size_t len)
{
	if ((size_t) (reader->end - reader->cursor) >= len)
		return (reader->cursor += len) - len;
	reader->cursor = reader->end;
	reader->is_truncated = true;
	return nullptr;
}

static inline uint64_t
read_integer(ByteReader *reader, size_t width)
{
	const char *field = read_bytes(reader, width);
	uint64_t integer = 0;

	if (!reader->is_truncated)
		memcpy((char *) &integer + sizeof(integer) - width, field, width);
	return be64toh(integer);
}

static inline const char *
read_string(ByteReader *reader)
{
	return read_bytes(reader, strnlen(reader->cursor, reader->end - reader->cursor) + 1) ?: "";
}
