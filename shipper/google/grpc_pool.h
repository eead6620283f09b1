/*
 * Open calls to one gRPC method, which threads borrow one at a time. A call is opened only when no idle one fits, so
 * their number follows the number of threads that send at once. The most recently used call is lent first, which lets
 * the others become idle and be closed. Thread-safe.
 */
#pragma once

#include "google/grpc_call.h"

typedef struct GrpcPool GrpcPool;

typedef struct PooledCall
{
	GrpcCall *call;
	double opened_at;

	/* The pool's own. */
	int group;
	char *request_params;
	char *bearer_token;
	double released_at;
} PooledCall;

/* Does no I/O. url ends in the method's path. ca_file may be NULL, and must outlive the pool. */
GrpcPool *grpc_pool_new(const char *url, const char *ca_file);

/* No call may be borrowed. Accepts NULL. */
void grpc_pool_free(GrpcPool *pool);

/*
 * Borrows a call that has these headers, belongs to this group and was opened at min_opened_at or later. Idle calls
 * with another token are closed, so that no call outlives its token.
 */
[[nodiscard]] PooledCall *grpc_pool_acquire(GrpcPool *pool, GrpcHeaders headers, int group, double min_opened_at,
                                            Error *error);

/* Closes the call unless is_reusable, which requires that every request has been answered. */
void grpc_pool_release(GrpcPool *pool, PooledCall *pooled, bool is_reusable);
