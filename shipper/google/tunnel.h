/*
 * A non-blocking byte stream to an HTTP/2 server. libcurl resolves the name, connects and passes any proxy. TLS is done
 * here, because libcurl takes over a connection on which it has negotiated HTTP/2. One thread at a time may use one.
 */
#pragma once

#include <openssl/types.h>
#include <sys/types.h>

#include "common/error.h"

typedef struct Tunnel Tunnel;

/* A NULL ca_file trusts the system's certificates. The result is thread-safe; the caller frees it with SSL_CTX_free. */
[[nodiscard]] SSL_CTX *tunnel_create_tls_context(const char *ca_file, Error *error);

/* Connects to the host and port of url, with TLS unless tls_context is NULL. An error's message is only the cause. */
[[nodiscard]] Tunnel *tunnel_open(const char *url, SSL_CTX *tls_context, Error *error);
void tunnel_close(Tunnel *tunnel); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tunnel, tunnel_close)

/* Both return the byte count, 0 if they would block, or -1 on failure. A write that would block must be repeated. */
[[nodiscard]] ssize_t tunnel_read(Tunnel *tunnel, void *bytes, size_t capacity, Error *error);
[[nodiscard]] ssize_t tunnel_write(Tunnel *tunnel, const void *bytes, size_t length, Error *error);

/* Waits, for a second at most, until there is input, a blocked write can continue, or the thread is cancelled. */
void tunnel_wait(const Tunnel *tunnel);
