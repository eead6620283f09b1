/*
 * A bidirectional gRPC call, on an HTTP/2 connection of its own. It has no thread: I/O happens inside these functions,
 * which one thread at a time may call. An error's message is only the cause.
 */
#pragma once

#include "google/grpc.h"
#include "google/tunnel.h"

typedef struct GrpcCall GrpcCall;

typedef struct GrpcHeaders
{
	const char *request_params; /* x-goog-request-params, by which Google's front end routes the call */
	const char *bearer_token;   /* may be NULL */
	const char *quota_project;  /* may be NULL */
} GrpcHeaders;

typedef struct GrpcStatus
{
	GrpcCode code; /* GRPC_NO_STATUS unless the server has ended the call with one */
	Buffer message;
	Buffer details; /* a serialised google.rpc.Status, or empty */
} GrpcStatus;

/* url ends in the method's path. tls_context is NULL for cleartext. */
[[nodiscard]] GrpcCall *grpc_call_open(const char *url, SSL_CTX *tls_context, GrpcHeaders headers, Error *error);

/* Does not wait for the server. Accepts NULL. */
void grpc_call_close(GrpcCall *call);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GrpcCall, grpc_call_close)

/* Compresses the concatenation of parts into one message, which grpc_call_receive will send. */
void grpc_call_queue(GrpcCall *call, const Buffer *const *parts, int part_count);

/*
 * Sends what is queued while it waits for the next message, which is valid until the next use of the call. After a
 * failure the call can only be closed, and grpc_call_get_status tells whether the server ended it.
 */
[[nodiscard]] bool grpc_call_receive(GrpcCall *call, Bytes *message, Error *error);

const GrpcStatus *grpc_call_get_status(const GrpcCall *call);

/*
 * For a call with no request outstanding: answers the server's pings, without blocking. Returns whether the call can
 * take more requests, which it cannot after a GOAWAY.
 */
[[nodiscard]] bool grpc_call_poll_idle(GrpcCall *call);
