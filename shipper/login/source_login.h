/* The credentials of the source, which can change while the process runs. Thread-safe. */
#pragma once

#include "login/token_target.h"

typedef enum ConnectionKind
{
	CONNECTION_SQL,
	CONNECTION_REPLICATION,
	CONNECTION_KIND_COUNT
} ConnectionKind;

/* Reads the source's secrets. The result lasts as long as the process, and config must too. */
[[nodiscard]] SourceLogin *source_login_open(const Config *config, Error *error);

/* A new reference to the latest parameters. */
SourceParameters *source_login_get_parameters(SourceLogin *login);

/* Reads the secrets again after a failed login. Returns whether the parameters now differ from failed_parameters. */
bool source_login_reload(SourceLogin *login, const SourceParameters *failed_parameters);

/* The password of one connection with --source-auth. The caller frees it. */
[[nodiscard]] char *source_login_create_token(SourceLogin *login, const TokenTarget *target, Error *error);

/* Call when the server rejects token, so that the next one comes from new credentials. */
void source_login_invalidate_token(SourceLogin *login, const char *token);

void source_login_record_success(SourceLogin *login, ConnectionKind kind);

/*
 * Records that the credentials were rejected or unavailable. Returns whether a rotation that is in progress could be
 * the cause, so that the failure counts as transient.
 */
bool source_login_record_failure(SourceLogin *login, ConnectionKind kind);

/* How to fix a rejected login. */
const char *source_login_get_hint(const SourceLogin *login, ConnectionKind kind);
