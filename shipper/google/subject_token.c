#include "google/subject_token.h"

#include "common/log.h"
#include "google/aws.h"
#include "google/credential_file.h"

static char *
fetch_url(json_object *source, const char *ca_file, Error *error)
{
	g_auto(HttpExchange) http = {.method = "GET", .url = json_get_string(source, "url"), .ca_file = ca_file};
	json_object *headers = json_get_member(source, "headers");

	http.is_link_local = !url_is_secure(http.url);
	if (json_object_is_type(headers, json_type_object))
	{
		json_object_object_foreach (headers, name, value)
			http_add_header(&http, name, json_object_get_string(value));
	}
	return reply_fetch_text(&http, error);
}

static char *
extract_token(const char *contents, json_object *format, Error *error)
{
	bool is_json = string_equal(json_get_string(format, "type"), "json");
	const char *name = json_get_string(format, "subject_token_field_name");
	g_autoptr(json_object) document = is_json ? json_tokener_parse(contents) : nullptr;
	const char *member = name != nullptr ? json_get_string(document, name) : nullptr;
	g_autofree char *token = g_strchomp(g_strdup(is_json ? member ?: "" : contents));

	if (*token == '\0')
	{
		error_set(error, ERROR_REPAIR, "it contains no token in the format that credential_source specifies");
		return nullptr;
	}
	log_register_secret(token);
	return g_steal_pointer(&token);
}

char *
subject_token_fetch(json_object *account, const char *ca_file, Error *error)
{
	json_object *source = json_get_member(account, "credential_source");
	const char *path = json_get_string(source, "file");

	if (string_equal(json_get_string(source, "environment_id"), "aws1"))
		return aws_build_subject_token(source, json_get_string(account, "audience"), error);
	if (json_get_member(source, "environment_id") != nullptr ||
	    (path == nullptr && json_get_string(source, "url") == nullptr))
	{
		error_set(error, ERROR_REPAIR, "its credential_source is not a file, a URL or AWS (aws1)");
		error_set_hint(error,
		               "Have the token written to a file, and name it with --credential-source-file when you run "
		               "\"gcloud iam workload-identity-pools create-cred-config\".");
		return nullptr;
	}

	g_autofree char *contents = path ? credential_file_read(path, error) : fetch_url(source, ca_file, error);
	char *token = contents ? extract_token(contents, json_get_member(source, "format"), error) : nullptr;

	if (token == nullptr)
	{
		g_autofree char *action = g_strdup_printf("read the identity token from %s", path ?: "its URL");

		error_prefix_action(error, action, nullptr);
		error_set_hint(error, "Check credential_source in the credentials file.");
	}
	return token;
}
