/* Tokens for IAM database authentication on Amazon RDS and Aurora. Thread-safe. */
#pragma once

#include <pthread.h>

#include "google/aws_keys.h"
#include "login/token_target.h"

typedef struct AwsKeyCache
{
	pthread_mutex_t lock; /* never held during I/O */
	AwsKeys keys;
	int64_t refresh_time; /* seconds since 1970 */
} AwsKeyCache;

/* Signs a new token, which is valid for 15 minutes. The caller frees it. */
[[nodiscard]] char *rds_token_create(AwsKeyCache *cache, const TokenTarget *target, const char *ca_file, Error *error);

/* Call when the server rejects a token. The next one is signed with newly fetched keys. */
void rds_token_invalidate_keys(AwsKeyCache *cache);
