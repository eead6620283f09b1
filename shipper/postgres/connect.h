/* Connection parameters, and the libpq calls that open a socket, made interruptible. */
#pragma once

#include "login/source_login.h"
#include "postgres/result.h"

/*
 * If address is NULL, libpq chooses among the hosts. Unless options is NULL, it replaces the configured ones. A
 * rejected login is attempted once more if the secrets have changed, or with a new token.
 */
[[nodiscard]] PGconn *connect_to_server(const Config *config, ConnectionKind kind, const ServerAddress *address,
                                        const char *options, Error *error);

/* Sets the error that rejects a connection pooler. Returns false. */
bool connect_set_pooler_error(const char *example_name, Error *error);

/* Whether the server is running but rejects connections, as it does during a shutdown. */
bool connect_is_rejected(const Config *config, const ServerAddress *address);

/* Asks the server to cancel the running statement. Takes at most two seconds, and ignores the cancellation token. */
void connect_send_cancel(PGconn *pg);
