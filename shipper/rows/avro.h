/* The primitives of Avro's binary encoding, for writing. */
#pragma once

#include "rows/wire.h"

static inline uint64_t
avro_zigzag(int64_t value)
{
	return (uint64_t) value << 1 ^ (value < 0 ? UINT64_MAX : 0);
}

static inline void
avro_add_long(Buffer *out, int64_t value)
{
	buffer_commit(out, wire_put_varint(buffer_reserve(out, WIRE_MAX_HEADER_SIZE), avro_zigzag(value)));
}

/* Or a string. */
static inline void
avro_add_bytes(Buffer *out, const char *bytes, size_t length)
{
	char *to = wire_put_varint(buffer_reserve(out, WIRE_MAX_HEADER_SIZE + length), avro_zigzag((int64_t) length));

	memcpy(to, bytes, length);
	buffer_commit(out, to + length);
}
