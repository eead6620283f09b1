/* Parses a REST reply from Google, and classifies its error as transient or permanent, with a hint. */
#pragma once

#include "common/json.h"
#include "google/http.h"

/*
 * The reply's JSON object, which must have required_member unless that is NULL. A reply that is truncated or is not in
 * Google's format is ERROR_RETRY. The error's message is only the cause.
 */
[[nodiscard]] json_object *reply_parse(HttpExchange *http, const char *required_member, Error *error);

/* Sends a request whose reply is plain text. The caller frees the text. */
[[nodiscard]] char *reply_fetch_text(HttpExchange *http, Error *error);

/* Sets the error for one of BigQuery's reasons, such as a job's errorResult. status is the HTTP status, or 0. */
void reply_set_error(long status, const char *reason, const char *message, Error *error);

/* Prefixes the message with "could not <action>: ". An ERROR_DENIED without a hint gets denied_hint. Returns false. */
bool error_prefix_action(Error *error, const char *action, const char *denied_hint);
