/* Authenticated calls to a Google API, retried after transient errors. Thread-safe. */
#pragma once

#include "google/credentials.h"
#include "google/reply.h"
#include "google/retry.h"

typedef struct Api
{
	const char *endpoint; /* without a trailing slash */
	const char *ca_file;
	Credentials *credentials;       /* NULL for an emulator */
	const char *quota_project;      /* may be NULL */
	atomic_bool was_token_accepted; /* by any earlier request */
	atomic_llong retry_count;
} Api;

/* Authenticates, unless the endpoint is http://. config and endpoint must outlive api. */
[[nodiscard]] bool api_open(Api *api, const Config *config, const char *endpoint, Error *error);

/* Accepts a zeroed Api, and one that failed to open. */
void api_close(Api *api);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Api, api_close)

/* Sets *token, which the caller frees. It is NULL for an emulator, and without TLS, over which no token is sent. */
[[nodiscard]] bool api_get_token(Api *api, const char *url, char **token, Error *error);

/* Invalidates token. Returns whether to send again with a new one: not if is_refreshed, meaning that it was new. */
[[nodiscard]] bool api_handle_rejected_token(Api *api, const char *token, bool is_refreshed, Error *error);

/* Sends the request with an access token. If the token is rejected, refreshes it and sends once more. */
[[nodiscard]] bool api_send(Api *api, HttpExchange *http, Error *error);

typedef struct ApiCall
{
	const char *method;
	const char *url;
	json_object *json;           /* the body, if it is JSON */
	HttpBody body;               /* used if json is NULL */
	const char *required_member; /* of a successful reply; may be NULL */
	const char *action;          /* completes "could not ..." */
	const char *denied_hint;     /* names the role that the call needs */
	char **location;             /* if not NULL, receives the Location header, which is then required */
	const char *etag;            /* if not NULL, a precondition; api_call does not retry once it has failed */

	long status; /* out: the HTTP status, or 0 if there was no reply */
} ApiCall;

/* Both return the reply, which the caller frees. */
[[nodiscard]] json_object *api_call_once(Api *api, ApiCall *call, Error *error);
[[nodiscard]] json_object *api_call(Api *api, ApiCall *call, Error *error);
