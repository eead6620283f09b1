/* Protobuf's wire format, for writing. */
#pragma once

#include <stdint.h>

#include "format/buffer.h"

constexpr int WIRE_VARINT = 0;
constexpr int WIRE_FIXED64 = 1;
constexpr int WIRE_LEN = 2;
constexpr int WIRE_FIXED32 = 5;
#define WIRE_TAG(number, type) ((uint32_t) (number) << 3 | (type))

/* The maximum size of a tag followed by a varint. */
constexpr int WIRE_MAX_HEADER_SIZE = 15;

static inline char *
wire_put_varint(char *to, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*to++ = (char) (value | 0x80);
	*to = (char) value;
	return to + 1;
}

static inline size_t
wire_get_varint_size(uint64_t value)
{
	return (70 - __builtin_clzll(value | 1)) / 7;
}

static inline void
wire_add_number(Buffer *out, uint32_t tag, uint64_t value)
{
	char *to = wire_put_varint(wire_put_varint(buffer_reserve(out, WIRE_MAX_HEADER_SIZE), tag), value);

	buffer_commit(out, to);
}

/* Adds a field of len bytes, and returns the address at which the caller must write them. */
static inline char *
wire_reserve_field(Buffer *out, uint32_t tag, size_t len)
{
	char *to = wire_put_varint(wire_put_varint(buffer_reserve(out, WIRE_MAX_HEADER_SIZE + len), tag), len);

	buffer_commit(out, to + len);
	return to;
}

static inline void
wire_add_bytes(Buffer *out, uint32_t tag, const char *bytes, size_t len)
{
	memcpy(wire_reserve_field(out, tag, len), bytes, len);
}

/* A field whose length is known only once it is written. */
typedef struct WireField
{
	size_t content;     /* its offset in the buffer */
	size_t length_size; /* the bytes reserved for the length */
} WireField;

/* A wrong estimated_length only costs a memmove in wire_end_field. */
static inline WireField
wire_begin_field(Buffer *out, uint32_t tag, size_t estimated_length)
{
	wire_add_number(out, tag, estimated_length);
	return (WireField) {out->len, wire_get_varint_size(estimated_length)};
}

/* Replaces the varint before the field's content, and moves the content if its size changes. */
static inline void
wire_set_prefix(Buffer *out, WireField field, uint64_t value)
{
	size_t len = out->len - field.content;
	size_t length_at = field.content - field.length_size;
	size_t content = length_at + wire_get_varint_size(value);

	if (content != field.content)
	{
		buffer_reserve(out, WIRE_MAX_HEADER_SIZE);
		memmove(out->data + content, out->data + field.content, len);
		out->len = content + len;
	}
	wire_put_varint(out->data + length_at, value);
}

static inline void
wire_end_field(Buffer *out, WireField field)
{
	wire_set_prefix(out, field, out->len - field.content);
}
