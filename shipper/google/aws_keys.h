/* AWS access keys, and the sources that AWS's own libraries read them from. An error's message is only the cause. */
#pragma once

#include "google/reply.h"

typedef struct AwsKeys
{
	char *key_id;
	char *secret_key;
	char *session_token; /* may be NULL */
	int64_t expiry_time; /* seconds since 1970; 0 if unknown */
} AwsKeys;

void aws_keys_clear(AwsKeys *keys);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AwsKeys, aws_keys_clear)

/* Replaces the contents of keys. */
void aws_keys_assign(AwsKeys *keys, const AwsKeys *source);

/* NULL if the environment names no region. */
const char *aws_get_environment_region();

/* Returns false unless the environment has both the key's ID and its secret. */
bool aws_keys_read_environment(AwsKeys *keys);

/* Sends a request to the instance metadata server. A PUT returns the IMDSv2 metadata_token, which may be NULL. */
[[nodiscard]] char *aws_fetch_metadata(const char *method, const char *url, const char *metadata_token, Error *error);

/* roles_url is the metadata server's list of the instance's roles. */
[[nodiscard]] bool aws_keys_fetch_instance_role(AwsKeys *keys, const char *roles_url, const char *metadata_token,
                                                Error *error);

/*
 * Uses the first source that is configured: the environment, a web identity, the container's endpoint, the instance's
 * role. If that fails the next is not tried, so that no other identity is used. default_region selects the STS host
 * unless the environment names a region.
 */
[[nodiscard]] bool aws_keys_find(AwsKeys *keys, const char *default_region, const char *ca_file, Error *error);

/* Whether url is https://, or its host is loopback or the address of ECS's or EKS's agent. */
bool aws_is_credentials_url_allowed(const char *url);
