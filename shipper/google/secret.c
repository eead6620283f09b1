#include "google/secret.h"

#include <isa-l/crc.h>

#include "common/log.h"
#include "google/api.h"

/* Such a name needs no escaping, and cannot select another API method. */
#define SEGMENT "[A-Za-z0-9_:-][A-Za-z0-9_:.-]*"
#define VERSION_REGEX "^projects/" SEGMENT "/secrets/" SEGMENT "/versions/" SEGMENT "$"

static char *
decode_payload(json_object *payload, Error *error)
{
	g_auto(Buffer) secret = {};
	bool is_base64 = base64_decode(&secret, json_get_string(payload, "data") ?: "");
	uint32_t crc32c = ~crc32_iscsi((unsigned char *) secret.data, secret.len, UINT32_MAX);

	if (!is_base64 || (json_get_member(payload, "dataCrc32c") && json_get_integer(payload, "dataCrc32c") != crc32c))
		error_set(error, ERROR_RETRY, "its payload is not base64, or does not match dataCrc32c");
	else if (secret.len == 0 || strlen(buffer_text(&secret)) != secret.len)
		error_set(error, ERROR_REPAIR, "it is empty, or is not text");
	else
	{
		log_register_secret(secret.data);
		return g_steal_pointer(&secret.data);
	}
	return nullptr;
}

char *
secret_manager_read(const Config *config, const char *name, Error *error)
{
	g_auto(Api) api = {};

	if (!g_regex_match_simple(VERSION_REGEX, name, G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0))
	{
		/* name is not quoted, because it may be the secret itself. */
		error_set(error, ERROR_USAGE, "a \"secret_manager\" setting is not the name of a secret's version");
		error_set_hint(error, "Write it as projects/PROJECT/secrets/SECRET/versions/latest.");
		return nullptr;
	}
	if (!api_open(&api, config, config->secret_manager_endpoint ?: "https://secretmanager.googleapis.com", error))
		return nullptr;

	g_autofree char *url = g_strdup_printf("%s/v1/%s:access", api.endpoint, name);
	g_autofree char *action = g_strdup_printf("read the secret %s", name);
	ApiCall call = {.method = "GET", .url = url, .required_member = "payload", .action = action};
	Retry retry = {};
	char *secret = nullptr;

	call.denied_hint = "Grant roles/secretmanager.secretAccessor on the secret.";
	do
	{
		g_autoptr(json_object) reply = api_call_once(&api, &call, error);

		if (reply != nullptr && (secret = decode_payload(json_get_member(reply, "payload"), error)) == nullptr)
			error_prefix_action(error, action, nullptr);
	} while (secret == nullptr && retry_back_off(&retry, error));
	return secret;
}
