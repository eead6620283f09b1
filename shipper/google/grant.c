#include "google/grant.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <time.h>

#include "common/log.h"
#include "google/environment.h"
#include "google/subject_token.h"

#define DEFAULT_UNIVERSE "googleapis.com"
#define TOKEN_URL "https://oauth2.googleapis.com/token"
#define CLOUD_PLATFORM_SCOPE "https://www.googleapis.com/auth/cloud-platform"
constexpr int DEFAULT_LIFETIME_SECONDS = 3600;

#define NEW_KEY_HINT                                                                                                   \
	"Create a new key with \"gcloud iam service-accounts keys create\", and give its file, unchanged, to "             \
	"--credentials."

/* A token service's permanent error needs an operator's action, whichever HTTP status it had. Returns false. */
static bool
classify_grant_error(Error *error, const char *hint)
{
	if (error_is_transient(error))
		return false;
	error->kind = ERROR_REPAIR;
	return error->hint[0] == '\0' && error_set_hint(error, "%s", hint);
}

static void
store_token(AccessToken *token, const char *text, double lifetime)
{
	log_register_secret(text);
	token->value = g_strdup(text);
	token->lifetime = lifetime > 0 ? lifetime : DEFAULT_LIFETIME_SECONDS;
}

/* Sends a request whose reply is an OAuth token response. */
static bool
request_token(HttpExchange *http, AccessToken *token, Error *error)
{
	g_autoptr(json_object) reply = http_send(http, error) ? reply_parse(http, "access_token", error) : nullptr;

	if (reply != nullptr)
		store_token(token, json_get_string(reply, "access_token"), json_get_integer(reply, "expires_in"));
	return reply != nullptr;
}

static bool
post_form(const char *url, const char *ca_file, const Buffer *form, AccessToken *token, Error *error)
{
	g_auto(HttpExchange) http = {.method = "POST", .url = url, .ca_file = ca_file};

	http.body = (HttpBody){"application/x-www-form-urlencoded", form->data, form->len};
	return request_token(&http, token, error);
}

/* Appends the RS256 signature of the JWT's header and claims. */
static bool
sign_jwt(Buffer *jwt, const char *pem)
{
	BIO *source = BIO_new_mem_buf(pem, -1);
	EVP_PKEY *key = PEM_read_bio_PrivateKey(source, nullptr, nullptr, ""); /* never prompt for a passphrase */
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	unsigned char signature[1024];
	size_t length = sizeof(signature);
	bool is_signed = key != nullptr && EVP_PKEY_base_id(key) == EVP_PKEY_RSA &&
	                 EVP_DigestSignInit(context, nullptr, EVP_sha256(), nullptr, key) == 1 &&
	                 EVP_DigestSign(context, signature, &length, (unsigned char *) jwt->data, jwt->len) == 1;

	if (is_signed)
	{
		buffer_add_char(jwt, '.');
		base64url_encode(jwt, signature, length);
	}
	EVP_MD_CTX_free(context);
	EVP_PKEY_free(key);
	BIO_free(source);
	ERR_clear_error();
	return is_signed;
}

static void
add_jwt_segment(Buffer *jwt, json_object *segment)
{
	const char *text = json_dump(segment);

	base64url_encode(jwt, text, strlen(text));
}

static bool
grant_service_account(json_object *file, const char *scope, const char *ca_file, AccessToken *token, Error *error)
{
	g_autoptr(json_object) header = json_object_new_object();
	g_autoptr(json_object) claims = json_object_new_object();
	time_t now = time(nullptr);
	g_auto(Buffer) jwt = {};
	g_auto(Buffer) form = {};

	json_put_string(header, "alg", "RS256");
	json_put_string(header, "typ", "JWT");
	json_put_string(header, "kid", json_get_string(file, "private_key_id"));
	json_put_string(claims, "iss", json_get_string(file, "client_email"));
	json_put_string(claims, "scope", scope ?: CLOUD_PLATFORM_SCOPE);
	json_put_string(claims, "aud", TOKEN_URL);
	json_put_integer(claims, "iat", now);
	json_put_integer(claims, "exp", now + DEFAULT_LIFETIME_SECONDS);
	add_jwt_segment(&jwt, header);
	buffer_add_char(&jwt, '.');
	add_jwt_segment(&jwt, claims);
	if (!sign_jwt(&jwt, json_get_string(file, "private_key")))
	{
		error_set(error, ERROR_REPAIR, "its private_key is not an RSA key in PEM form");
		return error_set_hint(error, NEW_KEY_HINT);
	}
	url_add_field(&form, "grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer");
	url_add_field(&form, "assertion", buffer_text(&jwt));
	return post_form(json_get_string(file, "token_uri") ?: TOKEN_URL, ca_file, &form, token, error) ||
	       classify_grant_error(error,
	                            "The key may be deleted or disabled, or this machine's clock wrong. " NEW_KEY_HINT);
}

static bool
grant_user(json_object *file, const char *scope, const char *ca_file, AccessToken *token, Error *error)
{
	g_auto(Buffer) form = {};

	log_register_secret(json_get_string(file, "client_secret"));
	log_register_secret(json_get_string(file, "refresh_token"));
	url_add_field(&form, "grant_type", "refresh_token");
	url_add_field(&form, "client_id", json_get_string(file, "client_id"));
	url_add_field(&form, "client_secret", json_get_string(file, "client_secret"));
	url_add_field(&form, "refresh_token", json_get_string(file, "refresh_token"));
	url_add_field(&form, "scope", scope);
	return post_form(json_get_string(file, "token_uri") ?: TOKEN_URL, ca_file, &form, token, error) ||
	       classify_grant_error(error, "Sign in again, with \"gcloud auth application-default login\".");
}

/* A workforce identity's refresh token. Its token service takes the client's secret in a header. */
static bool
grant_workforce_user(json_object *file, const char *, const char *ca_file, AccessToken *token, Error *error)
{
	g_autofree char *client =
	    g_strdup_printf("%s:%s", json_get_string(file, "client_id"), json_get_string(file, "client_secret"));
	g_autofree char *encoded_client = g_base64_encode((const guchar *) client, strlen(client));
	g_autofree char *authorization = g_strconcat("Basic ", encoded_client, nullptr);
	g_auto(HttpExchange) http = {.method = "POST", .url = json_get_string(file, "token_url"), .ca_file = ca_file};
	g_auto(Buffer) form = {};

	log_register_secret(json_get_string(file, "client_secret"));
	log_register_secret(json_get_string(file, "refresh_token"));
	log_register_secret(encoded_client);
	url_add_field(&form, "grant_type", "refresh_token");
	url_add_field(&form, "refresh_token", json_get_string(file, "refresh_token"));
	http.body = (HttpBody){"application/x-www-form-urlencoded", form.data, form.len};
	http_add_header(&http, "Authorization", authorization);
	return request_token(&http, token, error) ||
	       classify_grant_error(error, "Sign in again, with \"gcloud auth application-default login\".");
}

bool
grant_from_metadata(const char *scope, AccessToken *token, Error *error)
{
	g_auto(Buffer) url = {};

	buffer_printf(&url, "http://%s/computeMetadata/v1/instance/service-accounts/default/token%s",
	              environment_get_value("GCE_METADATA_HOST") ?: "metadata.google.internal", scope ? "?" : "");
	url_add_field(&url, "scopes", scope);

	g_auto(HttpExchange) http = {.method = "GET", .url = buffer_text(&url), .is_link_local = true};

	http_add_header(&http, "Metadata-Flavor", "Google");
	if (request_token(&http, token, error))
		return true;

	/* Its error replies are plain text, which reply_parse classifies as transient. */
	if (http.status == 403 || http.status == 404)
		error_set(error, ERROR_REPAIR, "it returned no token (HTTP %ld)", http.status);
	else if (http.status == 0 && error->kind == ERROR_RETRY)
		error->kind = ERROR_NOT_FOUND;
	return false;
}

/* Exchanges token for a token of the service account that file names. */
static bool
impersonate_account(json_object *file, const char *scope, const char *quota_project, const char *ca_file,
                    AccessToken *token, Error *error)
{
	int64_t lifetime =
	    json_get_integer(json_get_member(file, "service_account_impersonation"), "token_lifetime_seconds");
	g_autofree char *duration =
	    g_strdup_printf("%llds", (long long) (lifetime > 0 ? lifetime : DEFAULT_LIFETIME_SECONDS));
	g_autofree char *source_token = g_steal_pointer(&token->value);
	g_autoptr(json_object) request = json_object_new_object();

	json_push(json_put(request, "scope", json_object_new_array()),
	          json_object_new_string(scope ?: CLOUD_PLATFORM_SCOPE));
	json_put_string(request, "lifetime", duration);
	if (json_get_length(json_get_member(file, "delegates")) > 0)
		json_put(request, "delegates", json_object_get(json_get_member(file, "delegates")));

	const char *body = json_dump(request);
	const char *url = json_get_string(file, "service_account_impersonation_url");
	g_auto(HttpExchange)
	    http = {"POST", url, ca_file, source_token, quota_project, {"application/json", body, strlen(body)}};
	g_autoptr(json_object) reply = http_send(&http, error) ? reply_parse(&http, "accessToken", error) : nullptr;

	if (reply == nullptr)
		return classify_grant_error(error,
		                            "On the service account, grant the caller roles/iam.serviceAccountTokenCreator, or "
		                            "roles/iam.workloadIdentityUser if it is a federated identity.");

	struct tm expiry = {};
	bool has_expiry = strptime(json_get_string(reply, "expireTime") ?: "", "%Y-%m-%dT%H:%M:%S", &expiry); /* in UTC */

	store_token(token, json_get_string(reply, "accessToken"),
	            has_expiry ? difftime(timegm(&expiry), time(nullptr)) : 0);
	return true;
}

static bool
grant_impersonated(json_object *file, const char *scope, const char *ca_file, AccessToken *token, Error *error)
{
	json_object *source = json_get_member(file, "source_credentials");
	bool uses_metadata_server = json_object_is_type(source, json_type_boolean);

	return (uses_metadata_server ? grant_from_metadata(nullptr, token, error)
	                             : grant_from_file(source, nullptr, ca_file, token, error)) &&
	       impersonate_account(file, scope, json_get_string(source, "quota_project_id"), ca_file, token, error);
}

json_object *
grant_build_impersonation_file(const char *account, json_object *source)
{
	json_object *file = json_object_new_object();
	g_auto(Buffer) url = {};

	buffer_add_text(&url, "https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/");
	url_add_escaped(&url, account);
	buffer_add_text(&url, ":generateAccessToken");
	json_put_string(file, "type", "impersonated_service_account");
	json_put_string(file, "service_account_impersonation_url", buffer_text(&url));
	json_put(file, "source_credentials", source ?: json_object_new_boolean(true));
	return file;
}

static bool
grant_federated(json_object *file, const char *scope, const char *ca_file, AccessToken *token, Error *error)
{
	g_autofree char *subject = subject_token_fetch(file, ca_file, error);
	bool is_impersonating = json_get_string(file, "service_account_impersonation_url") != nullptr;
	g_autoptr(json_object) options = json_object_new_object();
	g_auto(Buffer) form = {};

	if (subject == nullptr)
		return false;
	url_add_field(&form, "grant_type", "urn:ietf:params:oauth:grant-type:token-exchange");
	url_add_field(&form, "audience", json_get_string(file, "audience"));
	url_add_field(&form, "scope", scope == nullptr || is_impersonating ? CLOUD_PLATFORM_SCOPE : scope);
	url_add_field(&form, "requested_token_type", "urn:ietf:params:oauth:token-type:access_token");
	url_add_field(&form, "subject_token_type", json_get_string(file, "subject_token_type"));
	url_add_field(&form, "subject_token", subject);

	/* A workforce pool has no project of its own to charge. */
	json_put_string(options, "userProject", json_get_string(file, "workforce_pool_user_project"));
	url_add_field(&form, "options", json_object_object_length(options) > 0 ? json_dump(options) : nullptr);

	if (!post_form(json_get_string(file, "token_url") ?: "https://sts.googleapis.com/v1/token", ca_file, &form, token,
	               error))
		return classify_grant_error(error, "Check the identity provider's issuer, audience and attribute condition.");
	return !is_impersonating || impersonate_account(file, scope, nullptr, ca_file, token, error);
}

static const struct
{
	const char *type;
	bool (*grant)(json_object *file, const char *scope, const char *ca_file, AccessToken *token, Error *error);
	const char *required_members[5];
} grants[] = {
    {"service_account", grant_service_account, {"client_email", "private_key"}},
    {"authorized_user", grant_user, {"client_id", "client_secret", "refresh_token"}},
    {"external_account", grant_federated, {"audience", "subject_token_type", "credential_source"}},
    {"external_account_authorized_user",
     grant_workforce_user,
     {"client_id", "client_secret", "refresh_token", "token_url"}},
    {"impersonated_service_account", grant_impersonated, {"source_credentials", "service_account_impersonation_url"}},
};

bool
grant_from_file(json_object *file, const char *scope, const char *ca_file, AccessToken *token, Error *error)
{
	const char *universe = json_get_string(file, "universe_domain") ?: DEFAULT_UNIVERSE;

	/* Its token would be sent to the endpoints of the default universe. */
	if (!string_equal(universe, DEFAULT_UNIVERSE))
	{
		error_set(error, ERROR_REPAIR, "its \"universe_domain\" is %s, which is not supported", universe);
		return error_set_hint(error, "Use credentials for " DEFAULT_UNIVERSE ".");
	}
	for (int i = 0; i < COUNT_OF(grants); i++)
	{
		if (!string_equal(grants[i].type, json_get_string(file, "type")))
			continue;
		for (const char *const *name = grants[i].required_members; *name != nullptr; name++)
			if (json_get_member(file, *name) == nullptr)
			{
				error_set(error, ERROR_REPAIR, "it has no \"%s\"", *name);
				return error_set_hint(error, "Use the file just as Google Cloud or gcloud wrote it.");
			}
		return grants[i].grant(file, scope, ca_file, token, error);
	}
	error_set(error, ERROR_REPAIR, "its \"type\" is %s", json_get_string(file, "type") ?: "missing");
	return error_set_hint(error, "Use a file of type service_account, authorized_user, external_account, "
	                             "external_account_authorized_user or impersonated_service_account.");
}
