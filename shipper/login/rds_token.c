#include "login/rds_token.h"

#include <time.h>

#include "common/log.h"
#include "google/aws_signature.h"

/* The instance metadata server has new keys at least this long before the old ones expire. */
constexpr int REFRESH_MARGIN_SECONDS = 300;
constexpr int MIN_REFRESH_INTERVAL_SECONDS = 10;

/* In China the region can also follow "rds". */
#define ENDPOINT_REGEX "\\.([a-z]+(?:-[a-z]+)+-[0-9]+)\\.(?:rds\\.)?amazonaws\\.com(?:\\.cn)?\\.?$"

/* The endpoint's region comes first, since the environment's is that of this machine. NULL if neither has one. */
static char *
find_region(const char *host)
{
	g_autoptr(GRegex) regex = g_regex_new(ENDPOINT_REGEX, G_REGEX_RAW, 0, nullptr);
	g_autoptr(GMatchInfo) match = nullptr;

	return g_regex_match(regex, host, 0, &match) ? g_match_info_fetch(match, 1)
	                                             : g_strdup(aws_get_environment_region());
}

/* Copies the cached keys, and returns whether they need no refresh. */
static bool
get_cached_keys(AwsKeyCache *cache, AwsKeys *keys)
{
	pthread_mutex_lock(&cache->lock);

	bool is_fresh = time(nullptr) < cache->refresh_time;

	aws_keys_assign(keys, &cache->keys);
	pthread_mutex_unlock(&cache->lock);
	return is_fresh;
}

static void
set_cached_keys(AwsKeyCache *cache, const AwsKeys *keys)
{
	pthread_mutex_lock(&cache->lock);
	aws_keys_assign(&cache->keys, keys);
	cache->refresh_time = MIN(keys->expiry_time, MAX(keys->expiry_time - REFRESH_MARGIN_SECONDS,
	                                                 time(nullptr) + MIN_REFRESH_INTERVAL_SECONDS));
	pthread_mutex_unlock(&cache->lock);
}

void
rds_token_invalidate_keys(AwsKeyCache *cache)
{
	set_cached_keys(cache, &(AwsKeys){});
}

static bool
get_keys(AwsKeyCache *cache, const char *region, const char *ca_file, AwsKeys *keys, Error *error)
{
	Error refresh_error = {};

	if (get_cached_keys(cache, keys))
		return true;
	if (!aws_keys_find(keys, region, ca_file, &refresh_error))
	{
		error_prefix_action(&refresh_error, "get AWS credentials for --source-auth rds-iam", nullptr);
		if (refresh_error.kind == ERROR_STOPPED || keys->expiry_time <= time(nullptr))
		{
			*error = refresh_error;
			return error->hint[0] == '\0' &&
			       error_set_hint(error, "Give the instance, task or pod an IAM role, or set AWS_ACCESS_KEY_ID and "
			                             "AWS_SECRET_ACCESS_KEY.");
		}
		log_warning("%s; the old keys are still valid", refresh_error.message);
	}
	set_cached_keys(cache, keys);
	return true;
}

/* A presigned URL without its scheme. The query's fields are in canonical order. */
static char *
sign_token(const AwsKeys *keys, const char *region, const char *host, const TokenTarget *target)
{
	g_auto(AwsSigner) signer = aws_signer_create(keys, region, "rds-db");
	g_autofree char *credential = g_strdup_printf("%s/%s", keys->key_id, signer.scope);
	g_auto(Buffer) query = {}, token = {};

	url_add_field(&query, "Action", "connect");
	url_add_field(&query, "DBUser", target->user);
	url_add_field(&query, "X-Amz-Algorithm", AWS_SIGNATURE_ALGORITHM);
	url_add_field(&query, "X-Amz-Credential", credential);
	url_add_field(&query, "X-Amz-Date", signer.timestamp);
	url_add_field(&query, "X-Amz-Expires", "900");
	url_add_field(&query, "X-Amz-Security-Token", keys->session_token);
	url_add_field(&query, "X-Amz-SignedHeaders", "host");

	g_autofree char *canonical_request =
	    g_strdup_printf("GET\n/\n%s\nhost:%s:%s\n\nhost\n", buffer_text(&query), host, target->port);

	buffer_printf(&token, "%s:%s/?%s&X-Amz-Signature=", host, target->port, buffer_text(&query));
	aws_signer_add_signature(&signer, canonical_request, &token);
	return g_strdup(buffer_text(&token));
}

char *
rds_token_create(AwsKeyCache *cache, const TokenTarget *target, const char *ca_file, Error *error)
{
	g_autofree char *host = g_ascii_strdown(target->host, -1);
	g_autofree char *region = find_region(host);
	g_auto(AwsKeys) keys = {};

	if (region == nullptr)
	{
		error_set(error, ERROR_USAGE, "--source-auth rds-iam found no AWS region in the host name or in AWS_REGION");
		error_set_hint(error, "Give the instance's endpoint as host. For a tunnel, add hostaddr with its address.");
		return nullptr;
	}
	return get_keys(cache, region, ca_file, &keys, error) ? sign_token(&keys, region, host, target) : nullptr;
}
