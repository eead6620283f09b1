#include "google/reply.h"

#include "format/utf8.h"

typedef struct ErrorClass
{
	const char *text;
	ErrorKind kind;
	const char *hint;
} ErrorClass;

#define ENABLE_API_HINT "Enable that API in the project, with \"gcloud services enable\"."

/* "stopped": someone cancelled the job. "conditionNotMet": requests have no precondition, so two changes conflicted. */
static const char *const transient_reasons[] = {
    "backendError",         "internalError",    "rateLimitExceeded", "jobBackendError", "jobInternalError",
    "jobRateLimitExceeded", "tableUnavailable", "stopped",           "conditionNotMet", nullptr};

static const ErrorClass reason_classes[] = {
    {"quotaExceeded", ERROR_QUOTA, "Wait for the quota to refill, or raise it under IAM & Admin, Quotas."},
    {"accessDenied", ERROR_DENIED, nullptr},
    {"accessNotConfigured", ERROR_DENIED, ENABLE_API_HINT},
    {"SERVICE_DISABLED", ERROR_DENIED, ENABLE_API_HINT},
    {"USER_PROJECT_DENIED", ERROR_DENIED,
     "Grant roles/serviceusage.serviceUsageConsumer on the quota project, or name another in "
     "GOOGLE_CLOUD_QUOTA_PROJECT."},
    {"ACCESS_TOKEN_SCOPE_INSUFFICIENT", ERROR_DENIED, "Give this machine the cloud-platform access scope."},
    {"billingNotEnabled", ERROR_DENIED, "Link a billing account to the project: a sandbox cannot stream or merge."},
    {"blocked", ERROR_DENIED, "Google has blocked this operation; ask Google Cloud support."},
    {"notFound", ERROR_NOT_FOUND, "Check the name, --project and --location."},
    {"duplicate", ERROR_EXISTS, nullptr},
    {"invalid", ERROR_INVALID, nullptr},
    {"invalidQuery", ERROR_INVALID, nullptr},
    {"resourcesExceeded", ERROR_INVALID, nullptr},
    {"timeout", ERROR_INVALID, nullptr},
};

/* Substrings of the messages of transient query errors whose reason is that of a permanent one. */
static const ErrorClass message_classes[] = {
    {"Could not serialize access to table", ERROR_RETRY, nullptr},
    {"aborted due to concurrent update", ERROR_RETRY, nullptr},
    {"Too many DML statements outstanding", ERROR_RETRY, nullptr},
    {"streaming buffer", ERROR_QUOTA, "Freshly streamed rows can be changed after about 30 minutes, rarely 90."},
};

static const ErrorClass *
classify_reason(const char *reason)
{
	static const ErrorClass transient_class = {.kind = ERROR_RETRY};

	if (reason != nullptr && g_strv_contains(transient_reasons, reason))
		return &transient_class;
	for (int i = 0; i < COUNT_OF(reason_classes); i++)
		if (string_equal(reason_classes[i].text, reason))
			return &reason_classes[i];
	return nullptr;
}

static ErrorKind
classify_status(long status)
{
	if (status == 408 || status == 412 || status == 429 || status >= 500)
		return ERROR_RETRY;
	if (status == 401 || status == 403)
		return ERROR_DENIED;
	if (status == 404)
		return ERROR_NOT_FOUND;
	return status == 409 ? ERROR_EXISTS : ERROR_INVALID;
}

void
reply_set_error(long status, const char *reason, const char *message, Error *error)
{
	const char *cause = message ?: reason ?: "no reason given";
	const ErrorClass *error_class = nullptr;
	g_auto(Buffer) text = {};

	/* A load job's "invalid" quotes the user's data, which may contain any of the substrings. */
	for (int i = 0; i < COUNT_OF(message_classes) && error_class == nullptr && !string_equal(reason, "invalid"); i++)
		if (strstr(cause, message_classes[i].text) != nullptr)
			error_class = &message_classes[i];
	error_class = error_class ?: classify_reason(reason);

	utf8_add_replaced(&text, cause, strlen(cause));
	error_set(error, error_class ? error_class->kind : classify_status(status), "%s", buffer_text(&text));
	if (error_class != nullptr && error_class->hint != nullptr)
		error_set_hint(error, "%s", error_class->hint);
}

/* Google's front end gives its reasons in details; BigQuery gives its own in errors. */
static const char *
get_reason(json_object *error_object)
{
	JSON_ARRAY_EACH (detail, json_get_member(error_object, "details"))
		if (classify_reason(json_get_string(detail, "reason")) != nullptr)
			return json_get_string(detail, "reason");
	return json_get_string(json_get_item(json_get_member(error_object, "errors"), 0), "reason");
}

json_object *
reply_parse(HttpExchange *http, const char *required_member, Error *error)
{
	bool is_success = http->status / 100 == 2;
	bool is_empty = is_success && http->reply.len == 0 && !string_equal(http->method, "GET");
	g_autoptr(json_object) reply = json_tokener_parse(is_empty ? "{}" : buffer_text(&http->reply));
	json_object *error_object = json_get_member(reply, "error");

	if (is_success && json_object_is_type(reply, json_type_object) &&
	    (!required_member || json_get_member(reply, required_member)))
		return g_steal_pointer(&reply);

	if (!is_success && json_object_is_type(error_object, json_type_object))
		reply_set_error(http->status, get_reason(error_object), json_get_string(error_object, "message"), error);
	else if (!is_success && error_object != nullptr) /* OAuth's format */
		reply_set_error(http->status, json_get_string(reply, "error"), json_get_string(reply, "error_description"),
		                error);
	else /* A proxy's reply, even a 404, says nothing about the requested resource. */
		error_set(error, ERROR_RETRY, "the reply (HTTP %ld) is not the JSON that Google sends", http->status);
	return nullptr;
}

char *
reply_fetch_text(HttpExchange *http, Error *error)
{
	if (!http_send(http, error))
		return nullptr;
	if (http->status == 200)
		return g_strdup(buffer_text(&http->reply));
	error_set(error, classify_status(http->status) == ERROR_RETRY ? ERROR_RETRY : ERROR_REPAIR,
	          "the server returned HTTP %ld", http->status);
	return nullptr;
}

bool
error_prefix_action(Error *error, const char *action, const char *denied_hint)
{
	Error cause = *error;

	error_set(error, cause.kind, "could not %s: %s", action, cause.message);
	return error_set_hint(error, "%s",
	                      cause.kind == ERROR_DENIED && cause.hint[0] == '\0' ? denied_hint ?: "" : cause.hint);
}
