/* gRPC's framing and status, and a protobuf parser for the replies. */
#pragma once

#include "common/memory.h"

typedef enum GrpcCode
{
	GRPC_NO_STATUS = -1,
	GRPC_OK = 0,
	GRPC_CANCELLED = 1,
	GRPC_UNKNOWN = 2,
	GRPC_INVALID_ARGUMENT = 3,
	GRPC_DEADLINE_EXCEEDED = 4,
	GRPC_NOT_FOUND = 5,
	GRPC_PERMISSION_DENIED = 7,
	GRPC_RESOURCE_EXHAUSTED = 8,
	GRPC_ABORTED = 10,
	GRPC_UNIMPLEMENTED = 12,
	GRPC_INTERNAL = 13,
	GRPC_UNAVAILABLE = 14,
	GRPC_UNAUTHENTICATED = 16
} GrpcCode;

/* Borrowed bytes, which a reader consumes from the front. */
typedef struct Bytes
{
	const char *data;
	size_t len;
} Bytes;

typedef struct ProtoField
{
	uint64_t number;
	uint64_t value; /* of a varint; else 0 */
	Bytes bytes;    /* of a length-delimited field; else data is NULL */
} ProtoField;

/* Consumes the next field. Returns false at the end, or at a malformed field, in which case message->len stays above 0.
 */
bool proto_read_field(Bytes *message, ProtoField *field);

/* Appends one compressed message, the concatenation of parts. */
void grpc_add_message(Buffer *body, const Buffer *const *parts, int part_count);

/* Consumes the next complete message of a reply. */
bool grpc_read_message(Bytes *body, Bytes *message);
