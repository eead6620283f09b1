/* Google authentication: finds the credentials, and caches and refreshes an access token. Thread-safe. */
#pragma once

#include "config/config.h"

typedef struct Credentials Credentials;

/*
 * Searches in the order of Application Default Credentials, and fetches the first token. *quota_project receives the
 * project that is charged for the API's quota, or NULL; it is valid until credentials_close.
 */
[[nodiscard]] Credentials *credentials_open(const Config *config, const char **quota_project, Error *error);

/* The same, for tokens that are limited to one OAuth scope. scope must outlive the result. */
[[nodiscard]] Credentials *credentials_open_scoped(const Config *config, const char *scope, const char **quota_project,
                                                   Error *error);
void credentials_close(Credentials *credentials); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Credentials, credentials_close)

/*
 * A valid token, which the caller frees. A refresh is attempted once: the caller retries after ERROR_RETRY. A refresh
 * that is cancelled changes nothing, so that the next thread performs it.
 */
[[nodiscard]] char *credentials_get_token(Credentials *credentials, Error *error);

/* Call when Google rejects token. However many threads do so, it is refreshed once. */
void credentials_invalidate_token(Credentials *credentials, const char *token);
