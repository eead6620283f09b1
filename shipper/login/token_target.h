/* The server and role that a login token is for, and the TLS mode that protects the token. No I/O. */
#pragma once

#include "login/source_parameters.h"

/* One of the hosts that the connection string lists. */
typedef struct ServerAddress
{
	char host[256];
	char hostaddr[64];
	char port[16];
} ServerAddress;

typedef struct TokenTarget
{
	char *host;
	char *port;
	char *user;
	char *sslmode; /* must override the configured one, unless it is empty */
} TokenTarget;

/*
 * Fails unless the parameters name one host and a user, and the token would either be encrypted or stay on this
 * machine. Unless address is NULL, it replaces the configured host. The caller clears target, after a failure too.
 */
[[nodiscard]] bool token_target_resolve(TokenTarget *target, const SourceParameters *parameters,
                                        const ServerAddress *address, Error *error);
void token_target_clear(TokenTarget *target);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TokenTarget, token_target_clear)
