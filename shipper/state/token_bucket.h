/* Rate limiting for operations that have a quota or a price. */
#pragma once

#include <math.h>

#include "config/config.h"

/* Zero is a full bucket. */
typedef struct TokenBucket
{
	double used_tokens; /* add one for each operation, after asking for the delay */
	double updated_at;
} TokenBucket;

/* Seconds until a token is available, if one is added every refill_seconds. */
static inline double
token_bucket_get_delay(TokenBucket *bucket, double now, int capacity, double refill_seconds)
{
	bucket->used_tokens = fmax(0, bucket->used_tokens - (now - bucket->updated_at) / refill_seconds);
	bucket->updated_at = now;
	return fmax(0, bucket->used_tokens + 1 - capacity) * refill_seconds;
}

static inline double
load_quota_get_refill_seconds(const Config *config)
{
	return fmin(config->load_interval, 60);
}

/* BigQuery allows a table 1,500 load jobs a day: one a minute, and a burst of 50. */
static inline double
load_quota_get_delay(TokenBucket *quota, double now, const Config *config)
{
	return token_bucket_get_delay(quota, now, 50, load_quota_get_refill_seconds(config));
}
