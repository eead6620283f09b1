#include "google/api.h"

bool
api_open(Api *api, const Config *config, const char *endpoint, Error *error)
{
	*api = (Api){.endpoint = endpoint, .ca_file = config->ca_file};
	return !url_is_secure(endpoint) ||
	       (api->credentials = credentials_open(config, &api->quota_project, error)) != nullptr;
}

void
api_close(Api *api)
{
	credentials_close(api->credentials);
	http_disconnect();
}

bool
api_get_token(Api *api, const char *url, char **token, Error *error)
{
	*token = nullptr;
	return api->credentials == nullptr || !url_is_secure(url) ||
	       (*token = credentials_get_token(api->credentials, error)) != nullptr;
}

bool
api_handle_rejected_token(Api *api, const char *token, bool is_refreshed, Error *error)
{
	credentials_invalidate_token(api->credentials, token);
	if (!is_refreshed)
	{
		api->retry_count++;
		return true;
	}

	/* If the account worked before and still gets tokens, a transient error is likelier than a disabled account. */
	error_set(error, api->was_token_accepted ? ERROR_RETRY : ERROR_DENIED, "Google rejected a new access token");
	return error_set_hint(error, "Check that the account is enabled, and that the endpoint is Google's.");
}

bool
api_send(Api *api, HttpExchange *http, Error *error)
{
	http->ca_file = api->ca_file;
	for (bool is_refreshed = false;; is_refreshed = true)
	{
		g_autofree char *token = nullptr;

		if (!api_get_token(api, http->url, &token, error))
			return false;
		if (token == nullptr)
			return http_send(http, error);
		http->bearer_token = token;
		http->quota_project = api->quota_project;

		bool has_reply = http_send(http, error);

		http->bearer_token = nullptr;
		if (has_reply && http->status < 300)
			api->was_token_accepted = true;
		if (http->status != 401)
			return has_reply;
		if (!api_handle_rejected_token(api, token, is_refreshed, error))
			return false;
	}
}

json_object *
api_call_once(Api *api, ApiCall *call, Error *error)
{
	const char *json = call->json != nullptr ? json_dump(call->json) : nullptr;
	HttpBody body = json != nullptr ? (HttpBody){"application/json", json, strlen(json)} : call->body;
	g_auto(HttpExchange) http = {.method = call->method, .url = call->url, .body = body};

	if (call->etag != nullptr)
		http_add_header(&http, "If-Match", call->etag);

	bool has_reply = api_send(api, &http, error);
	json_object *reply = has_reply ? reply_parse(&http, call->required_member, error) : nullptr;

	call->status = has_reply ? http.status : 0;
	if (reply != nullptr && call->location != nullptr &&
	    (*call->location = g_strdup(http_get_reply_header(&http, "Location"))) == nullptr)
	{
		error_set(error, ERROR_RETRY, "the reply has no Location header");
		g_clear_pointer(&reply, json_object_put);
	}
	if (reply == nullptr)
		error_prefix_action(error, call->action, call->denied_hint);
	return reply;
}

json_object *
api_call(Api *api, ApiCall *call, Error *error)
{
	Retry retry = {.counter = &api->retry_count};
	json_object *reply;

	do
		reply = api_call_once(api, call, error);
	while (reply == nullptr && !(call->etag != nullptr && call->status == 412) && retry_back_off(&retry, error));
	return reply;
}
