/*
 * The OAuth grants that yield an access token. Each makes one attempt, and its error's message is only the cause. A
 * NULL scope requests access to every API that the credentials allow.
 */
#pragma once

#include "google/reply.h"

typedef struct AccessToken
{
	char *value;     /* the caller frees it; NULL after a failure */
	double lifetime; /* seconds */
} AccessToken;

/* Uses the grant that the credentials file's "type" selects. */
[[nodiscard]] bool grant_from_file(json_object *file, const char *scope, const char *ca_file, AccessToken *token,
                                   Error *error);

/* Fails with ERROR_NOT_FOUND if no metadata server replies. */
[[nodiscard]] bool grant_from_metadata(const char *scope, AccessToken *token, Error *error);

/* A credentials file that impersonates account. Takes ownership of source; NULL selects the metadata server. */
json_object *grant_build_impersonation_file(const char *account, json_object *source);
