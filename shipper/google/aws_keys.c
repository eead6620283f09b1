#include "google/aws_keys.h"

#include "common/log.h"
#include "common/loopback.h"
#include "google/credential_file.h"
#include "google/environment.h"

#define INSTANCE_METADATA_URL "http://169.254.169.254"
#define ECS_AGENT_HOST "169.254.170.2"

static const char *const agent_hosts[] = {ECS_AGENT_HOST, "169.254.170.23", "fd00:ec2::23", nullptr};

/* STS returns these with HTTP 400. */
static const char *const transient_sts_codes[] = {"IDPCommunicationError", "Throttling", nullptr};

void
aws_keys_clear(AwsKeys *keys)
{
	g_free(keys->key_id);
	g_free(keys->secret_key);
	g_free(keys->session_token);
	*keys = (AwsKeys){};
}

void
aws_keys_assign(AwsKeys *keys, const AwsKeys *source)
{
	string_assign(&keys->key_id, source->key_id);
	string_assign(&keys->secret_key, source->secret_key);
	string_assign(&keys->session_token, source->session_token);
	keys->expiry_time = source->expiry_time;
}

/* expiration is in ISO 8601, or NULL. Returns false if key_id or secret_key is NULL. */
static bool
store_keys(AwsKeys *keys, const char *key_id, const char *secret_key, const char *session_token, const char *expiration)
{
	if (key_id == nullptr || secret_key == nullptr)
		return false;

	g_autoptr(GDateTime) expiry = g_date_time_new_from_iso8601(expiration ?: "", nullptr);

	log_register_secret(secret_key);
	log_register_secret(session_token);
	string_assign(&keys->key_id, key_id);
	string_assign(&keys->secret_key, secret_key);
	string_assign(&keys->session_token, session_token);
	keys->expiry_time = expiry != nullptr ? g_date_time_to_unix(expiry) : 0;
	return true;
}

const char *
aws_get_environment_region()
{
	return environment_get_value("AWS_REGION") ?: environment_get_value("AWS_DEFAULT_REGION");
}

bool
aws_keys_read_environment(AwsKeys *keys)
{
	return store_keys(keys, environment_get_value("AWS_ACCESS_KEY_ID"), environment_get_value("AWS_SECRET_ACCESS_KEY"),
	                  environment_get_value("AWS_SESSION_TOKEN"), nullptr);
}

/* The instance metadata server and the container agents reply in the same format. */
static bool
parse_json_keys(AwsKeys *keys, const char *text, Error *error)
{
	g_autoptr(json_object) reply = json_tokener_parse(text);

	return store_keys(keys, json_get_string(reply, "AccessKeyId"), json_get_string(reply, "SecretAccessKey"),
	                  json_get_string(reply, "Token"), json_get_string(reply, "Expiration")) ||
	       error_set(error, ERROR_RETRY, "the metadata server's reply lacks AccessKeyId or SecretAccessKey");
}

char *
aws_fetch_metadata(const char *method, const char *url, const char *metadata_token, Error *error)
{
	g_auto(HttpExchange) http = {.method = method, .url = url, .is_link_local = true};

	if (url == nullptr)
	{
		error_set(error, ERROR_REPAIR, "they are not in the environment, and credential_source has no URL for them");
		return nullptr;
	}
	if (string_equal(method, "PUT"))
		http_add_header(&http, "X-aws-ec2-metadata-token-ttl-seconds", "300");
	http_add_header(&http, "X-aws-ec2-metadata-token", metadata_token);
	return reply_fetch_text(&http, error);
}

static char *
join_url(const char *base_url, const char *path)
{
	return g_strconcat(base_url, g_str_has_suffix(base_url, "/") ? "" : "/", path, nullptr);
}

bool
aws_keys_fetch_instance_role(AwsKeys *keys, const char *roles_url, const char *metadata_token, Error *error)
{
	g_autofree char *role = aws_fetch_metadata("GET", roles_url, metadata_token, error);
	g_autofree char *role_url = role ? join_url(roles_url, g_strstrip(role)) : nullptr;
	g_autofree char *text = role ? aws_fetch_metadata("GET", role_url, metadata_token, error) : nullptr;

	return text != nullptr && parse_json_keys(keys, text, error);
}

static bool
fetch_instance_keys(AwsKeys *keys, Error *error)
{
	const char *endpoint = environment_get_value("AWS_EC2_METADATA_SERVICE_ENDPOINT") ?: INSTANCE_METADATA_URL;
	g_autofree char *token_url = join_url(endpoint, "latest/api/token");
	g_autofree char *roles_url = join_url(endpoint, "latest/meta-data/iam/security-credentials/");
	g_autofree char *metadata_token = aws_fetch_metadata("PUT", token_url, nullptr, error);

	return metadata_token != nullptr && aws_keys_fetch_instance_role(keys, roles_url, metadata_token, error);
}

bool
aws_is_credentials_url_allowed(const char *url)
{
	g_autoptr(GUri) uri = g_uri_parse(url, G_URI_FLAGS_ENCODED, nullptr);
	const char *host = uri != nullptr ? g_uri_get_host(uri) : nullptr;

	return host != nullptr && (url_is_secure(url) || host_is_loopback(host) || g_strv_contains(agent_hosts, host));
}

static bool
check_credentials_url(const char *url, Error *error)
{
	return aws_is_credentials_url_allowed(url) ||
	       error_set(error, ERROR_REPAIR, "the URL is neither https:// nor that of a loopback host or container agent");
}

/* The file is read for each request, because the platform rotates it. The caller frees the token. */
static char *
read_token_file(const char *path, Error *error)
{
	char *token = credential_file_read(path, error);

	if (token == nullptr)
		error_set(error, error->kind, "\"%s\" is unreadable: %s", path, error->message);
	else
		log_register_secret(g_strstrip(token));
	return token;
}

static bool
fetch_container_keys(AwsKeys *keys, const char *url, const char *ca_file, Error *error)
{
	const char *token_path = environment_get_value("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
	g_auto(HttpExchange) http = {.method = "GET", .url = url, .ca_file = ca_file, .is_link_local = !url_is_secure(url)};
	g_autofree char *token = token_path != nullptr
	                             ? read_token_file(token_path, error)
	                             : g_strdup(environment_get_value("AWS_CONTAINER_AUTHORIZATION_TOKEN"));

	if ((token_path != nullptr && token == nullptr) || !check_credentials_url(url, error))
		return false;
	log_register_secret(token);
	http_add_header(&http, "Authorization", token);

	g_autofree char *text = reply_fetch_text(&http, error);

	return text != nullptr && parse_json_keys(keys, text, error);
}

/* The text of the first such element, or NULL. Keys and timestamps contain no character that XML escapes. */
static char *
find_xml_text(const char *xml, const char *name)
{
	g_autofree char *tag = g_strdup_printf("<%s>", name);
	const char *start = strstr(xml, tag);
	const char *end = start != nullptr ? strchr(start + strlen(tag), '<') : nullptr;

	return end != nullptr ? g_strstrip(g_strndup(start + strlen(tag), end - start - strlen(tag))) : nullptr;
}

static bool
parse_sts_reply(AwsKeys *keys, long status, const char *xml, Error *error)
{
	g_autofree char *key_id = find_xml_text(xml, "AccessKeyId");
	g_autofree char *secret_key = find_xml_text(xml, "SecretAccessKey");
	g_autofree char *session_token = find_xml_text(xml, "SessionToken");
	g_autofree char *expiration = find_xml_text(xml, "Expiration");
	g_autofree char *code = find_xml_text(xml, "Code");
	g_autofree char *message = find_xml_text(xml, "Message");

	if (status == 200 && store_keys(keys, key_id, secret_key, session_token, expiration))
		return true;
	if (code == nullptr)
		return error_set(error, ERROR_RETRY, "STS returned HTTP %ld with neither keys nor an error code", status);
	return error_set(error, status >= 500 || g_strv_contains(transient_sts_codes, code) ? ERROR_RETRY : ERROR_REPAIR,
	                 "STS returned %s: %s", code, message ?: "no message");
}

static char *
build_sts_url(const char *default_region)
{
	const char *region = aws_get_environment_region() ?: default_region;
	const char *endpoint = environment_get_value("AWS_ENDPOINT_URL_STS") ?: environment_get_value("AWS_ENDPOINT_URL");

	if (endpoint != nullptr)
		return g_strdup(endpoint);
	return g_strdup_printf("https://sts.%s.amazonaws.com%s/", region, g_str_has_prefix(region, "cn-") ? ".cn" : "");
}

/* AssumeRoleWithWebIdentity, which needs no signature. */
static bool
fetch_web_identity_keys(AwsKeys *keys, const char *token_path, const char *default_region, const char *ca_file,
                        Error *error)
{
	const char *role = environment_get_value("AWS_ROLE_ARN");
	g_autofree char *url = build_sts_url(default_region);
	g_autofree char *token = nullptr;
	g_auto(HttpExchange)
	    http = {.method = "POST", .url = url, .ca_file = ca_file, .is_link_local = !url_is_secure(url)};
	g_auto(Buffer) form = {};

	if (role == nullptr)
		return error_set(error, ERROR_REPAIR, "AWS_ROLE_ARN is not set");
	if (!check_credentials_url(url, error) || (token = read_token_file(token_path, error)) == nullptr)
		return false;
	url_add_field(&form, "Action", "AssumeRoleWithWebIdentity");
	url_add_field(&form, "Version", "2011-06-15");
	url_add_field(&form, "RoleArn", role);
	url_add_field(&form, "RoleSessionName", environment_get_value("AWS_ROLE_SESSION_NAME") ?: "wal2bq");
	url_add_field(&form, "WebIdentityToken", token);
	http.body = (HttpBody){"application/x-www-form-urlencoded", form.data, form.len};
	return http_send(&http, error) && parse_sts_reply(keys, http.status, buffer_text(&http.reply), error);
}

/* NULL if the environment names no endpoint. */
static char *
build_container_url()
{
	const char *path = environment_get_value("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");

	return path != nullptr ? g_strconcat("http://" ECS_AGENT_HOST, path, nullptr)
	                       : g_strdup(environment_get_value("AWS_CONTAINER_CREDENTIALS_FULL_URI"));
}

static bool
prefix_source(Error *error, const char *source_name)
{
	return error_set(error, error->kind, "%s: %s", source_name, error->message);
}

bool
aws_keys_find(AwsKeys *keys, const char *default_region, const char *ca_file, Error *error)
{
	const char *token_path = environment_get_value("AWS_WEB_IDENTITY_TOKEN_FILE");
	g_autofree char *container_url = build_container_url();

	if (environment_get_value("AWS_ACCESS_KEY_ID") != nullptr)
		return aws_keys_read_environment(keys) ||
		       error_set(error, ERROR_REPAIR, "AWS_ACCESS_KEY_ID is set, but AWS_SECRET_ACCESS_KEY is not");
	if (token_path != nullptr)
		return fetch_web_identity_keys(keys, token_path, default_region, ca_file, error) ||
		       prefix_source(error, "AWS_WEB_IDENTITY_TOKEN_FILE");
	if (container_url != nullptr)
		return fetch_container_keys(keys, container_url, ca_file, error) ||
		       prefix_source(error, "the container's credentials endpoint");
	if (g_ascii_strcasecmp(environment_get_value("AWS_EC2_METADATA_DISABLED") ?: "", "true") == 0)
		return error_set(error, ERROR_REPAIR, "the environment names none, and AWS_EC2_METADATA_DISABLED is true");
	return fetch_instance_keys(keys, error) || prefix_source(error, "the instance metadata server");
}
