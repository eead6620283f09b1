#include "state/load_usage.h"

typedef struct LoadQuota
{
	int daily_limit;
	int copy_limit; /* the rest is the reserve */
	double
	    refills_a_minute; /* slightly below BigQuery's rate, for the retries and journal writes that are not counted */
} LoadQuota;

static const LoadQuota table_quota = {1500, 1000, 1480.0 / 1440};
static const LoadQuota project_quota = {100'000, 50'000, 90'000.0 / 1440};

/* After a quota error, a copy lets this many jobs accumulate for the table's changes. */
constexpr int RESERVE_AFTER_QUOTA_ERROR = 10;

/* Of copy_limit. */
constexpr double SPARE_SHARE = 0.25;

/* Also refills the bucket. */
static double
get_delay(TokenBucket *bucket, const LoadQuota *quota, LoadUsage usage)
{
	double refill_seconds = load_quota_get_refill_seconds(usage.config) / quota->refills_a_minute;

	return token_bucket_get_delay(bucket, usage.now, quota->copy_limit, refill_seconds);
}

static void
take_token(TokenBucket *bucket, const LoadQuota *quota, LoadUsage usage)
{
	get_delay(bucket, quota, usage);
	bucket->used_tokens = fmin(bucket->used_tokens + 1, quota->daily_limit);
}

void
load_usage_add_job(LoadUsage usage)
{
	take_token(usage.table, &table_quota, usage);
	take_token(usage.project, &project_quota, usage);
}

void
load_usage_handle_quota_error(LoadUsage usage)
{
	get_delay(usage.table, &table_quota, usage);
	usage.table->used_tokens = fmax(usage.table->used_tokens, table_quota.copy_limit + RESERVE_AFTER_QUOTA_ERROR);
}

bool
load_usage_has_spare_jobs(LoadUsage usage)
{
	return load_usage_get_copy_delay(usage) == 0 && usage.table->used_tokens < SPARE_SHARE * table_quota.copy_limit &&
	       usage.project->used_tokens < SPARE_SHARE * project_quota.copy_limit;
}

double
load_usage_get_copy_delay(LoadUsage usage)
{
	return fmax(get_delay(usage.table, &table_quota, usage), get_delay(usage.project, &project_quota, usage));
}
