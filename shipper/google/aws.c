#include "google/aws.h"

#include "google/aws_signature.h"

#define DEFAULT_VERIFICATION_URL "https://sts.{region}.amazonaws.com?Action=GetCallerIdentity&Version=2011-06-15"

typedef struct Identity
{
	char *region;
	AwsKeys keys;
} Identity;

static void
identity_clear(Identity *identity)
{
	g_free(identity->region);
	aws_keys_clear(&identity->keys);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Identity, identity_clear)

/* The metadata server is queried only for what the environment lacks. */
static bool
find_identity(Identity *identity, json_object *source, Error *error)
{
	const char *session_url = json_get_string(source, "imdsv2_session_token_url");
	bool has_keys = aws_keys_read_environment(&identity->keys);
	g_autofree char *metadata_token = nullptr;

	identity->region = g_strdup(aws_get_environment_region());
	if (session_url != nullptr && !(has_keys && identity->region) &&
	    (metadata_token = aws_fetch_metadata("PUT", session_url, nullptr, error)) == nullptr)
		return false;
	if (identity->region == nullptr)
	{
		g_autofree char *zone = aws_fetch_metadata("GET", json_get_string(source, "region_url"), metadata_token, error);

		if (zone == nullptr)
			return false;
		identity->region = g_strndup(zone, MAX(strlen(zone), 1) - 1); /* the zone us-east-2b is in us-east-2 */
	}
	return has_keys ||
	       aws_keys_fetch_instance_role(&identity->keys, json_get_string(source, "url"), metadata_token, error);
}

/* For a POST. The headers, and the query that gcloud writes, are already in canonical order. */
static void
add_authorization(json_object *headers, const AwsSigner *signer, const char *path, const char *query)
{
	g_auto(Buffer) header_names = {}, canonical_request = {}, authorization = {};

	buffer_printf(&canonical_request, "POST\n%s\n%s\n", *path ? path : "/", query);
	json_object_object_foreach (headers, name, header)
	{
		buffer_printf(&canonical_request, "%s:%s\n", name, json_object_get_string(header));
		buffer_printf(&header_names, "%s%s", header_names.len ? ";" : "", name);
	}
	buffer_printf(&canonical_request, "\n%s\n", buffer_text(&header_names));
	buffer_printf(&authorization,
	              AWS_SIGNATURE_ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=", signer->keys->key_id,
	              signer->scope, buffer_text(&header_names));
	aws_signer_add_signature(signer, buffer_text(&canonical_request), &authorization);
	json_put_string(headers, "Authorization", buffer_text(&authorization));
}

char *
aws_build_subject_token(json_object *source, const char *audience, Error *error)
{
	g_autoptr(GString) url =
	    g_string_new(json_get_string(source, "regional_cred_verification_url") ?: DEFAULT_VERIFICATION_URL);
	g_auto(Identity) identity = {};

	if (!find_identity(&identity, source, error))
	{
		error_prefix_action(error, "find the AWS region and keys", nullptr);
		error_set_hint(error,
		               "Set AWS_REGION, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or give the instance a role.");
		return nullptr;
	}
	g_string_replace(url, "{region}", identity.region, 1);

	g_autoptr(GUri) uri = g_uri_parse(url->str, G_URI_FLAGS_ENCODED, nullptr);

	if (uri == nullptr || g_uri_get_host(uri) == nullptr || g_uri_get_query(uri) == nullptr)
	{
		error_set(error, ERROR_REPAIR, "\"%s\" is not the URL of GetCallerIdentity", url->str);
		return nullptr;
	}

	g_autoptr(json_object) headers = json_object_new_object();
	g_auto(AwsSigner) signer = aws_signer_create(&identity.keys, identity.region, "sts");

	json_put_string(headers, "host", g_uri_get_host(uri));
	json_put_string(headers, "x-amz-date", signer.timestamp);
	json_put_string(headers, "x-amz-security-token", identity.keys.session_token);
	json_put_string(headers, "x-goog-cloud-target-resource", audience);
	add_authorization(headers, &signer, g_uri_get_path(uri), g_uri_get_query(uri));

	g_autoptr(json_object) request = json_object_new_object();
	json_object *header_list = json_put(request, "headers", json_object_new_array());

	json_put_string(request, "method", "POST");
	json_put_string(request, "url", url->str);
	json_object_object_foreach (headers, name, value)
	{
		json_object *header = json_push(header_list, json_object_new_object());

		json_put_string(header, "key", name);
		json_put(header, "value", json_object_get(value));
	}
	return g_uri_escape_string(json_dump(request), nullptr, false);
}
