#include "google/grpc.h"

#include <arpa/inet.h>

#include "rows/gzip.h"
#include "rows/wire.h"

/* A message starts with a compression flag and a big-endian length. */
constexpr int PREFIX_SIZE = 5;

static bool
read_bytes(Bytes *input, uint64_t length, Bytes *bytes)
{
	if (length > input->len)
		return false;
	*bytes = (Bytes){input->data, length};
	*input = (Bytes){input->data + length, input->len - length};
	return true;
}

static bool
read_varint(Bytes *input, uint64_t *value)
{
	Bytes byte;

	*value = 0;
	for (int shift = 0; shift < 64 && read_bytes(input, 1, &byte); shift += 7)
	{
		*value |= (uint64_t) (*byte.data & 0x7F) << shift;
		if ((*byte.data & 0x80) == 0)
			return true;
	}
	return false;
}

bool
proto_read_field(Bytes *message, ProtoField *field)
{
	Bytes rest = *message;
	uint64_t tag, length;
	bool is_valid = false;

	if (!read_varint(&rest, &tag) || tag >> 3 == 0)
		return false;
	*field = (ProtoField){.number = tag >> 3};

	int wire_type = tag & 7;

	if (wire_type == WIRE_VARINT)
		is_valid = read_varint(&rest, &field->value);
	else if (wire_type == WIRE_LEN)
		is_valid = read_varint(&rest, &length) && read_bytes(&rest, length, &field->bytes);
	else if (wire_type == WIRE_FIXED64 || wire_type == WIRE_FIXED32)
		is_valid = read_bytes(&rest, wire_type == WIRE_FIXED64 ? 8 : 4, &(Bytes){});
	if (is_valid)
		*message = rest;
	return is_valid;
}

void
grpc_add_message(Buffer *body, const Buffer *const *parts, int part_count)
{
	size_t start = body->len;

	buffer_add(body, (char[PREFIX_SIZE]){1}, PREFIX_SIZE);
	gzip_compress_parts(body, parts, part_count);

	uint32_t length = htonl(body->len - start - PREFIX_SIZE);

	memcpy(body->data + start + 1, &length, sizeof(length));
}

bool
grpc_read_message(Bytes *body, Bytes *message)
{
	Bytes prefix;
	uint32_t length;

	/* Requests accept only the identity encoding, so a compressed message is invalid. */
	if (!read_bytes(body, PREFIX_SIZE, &prefix) || prefix.data[0] != 0)
		return false;
	memcpy(&length, prefix.data + 1, sizeof(length));
	return read_bytes(body, ntohl(length), message);
}
