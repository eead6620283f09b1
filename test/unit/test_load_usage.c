/* The pacing of copies, against a model of BigQuery's quotas: token buckets that refill in 24 hours. */
#include "state/load_usage.h"

constexpr int DAY = 86400;

typedef struct Scenario
{
	int table_count;
	int change_interval; /* seconds between the load jobs of each table's changes; 0 if they are streamed */
	int initial_jobs;    /* of each table's quota, used before the shipper started */
	int day_count;
} Scenario;

typedef struct Outcome
{
	int copy_jobs;
	int failed_jobs;
} Outcome;

static bool
try_take(TokenBucket *bucket, double now, int daily_limit)
{
	if (token_bucket_get_delay(bucket, now, daily_limit, (double) DAY / daily_limit) > 0)
		return false;
	bucket->used_tokens++;
	return true;
}

static bool
run_job(LoadUsage estimate, TokenBucket *table, TokenBucket *project)
{
	load_usage_add_job(estimate);
	if (try_take(table, estimate.now, 1500) && try_take(project, estimate.now, 100'000))
		return true;
	load_usage_handle_quota_error(estimate);
	return false;
}

/* Each table's copy has a file ready every five seconds. */
static Outcome
simulate(Scenario scenario)
{
	static const Config config = {.load_interval = 75};
	g_autofree TokenBucket *estimates = g_new0(TokenBucket, scenario.table_count);
	g_autofree TokenBucket *quotas = g_new0(TokenBucket, scenario.table_count);
	TokenBucket project_estimate = {};
	TokenBucket project_quota = {};
	Outcome outcome = {};

	for (int i = 0; i < scenario.table_count; i++)
		quotas[i].used_tokens = scenario.initial_jobs;
	for (int now = 0; now < scenario.day_count * DAY; now += 5)
		for (int i = 0; i < scenario.table_count; i++)
		{
			LoadUsage estimate = {&estimates[i], &project_estimate, now, &config};

			if (scenario.change_interval > 0 && now % scenario.change_interval == 0)
				outcome.failed_jobs += !run_job(estimate, &quotas[i], &project_quota);
			if (load_usage_get_copy_delay(estimate) > 0)
				continue;
			if (run_job(estimate, &quotas[i], &project_quota))
				outcome.copy_jobs++;
			else
				outcome.failed_jobs++;
		}
	return outcome;
}

static void
assert_paced(Scenario scenario, int min_copy_jobs, int max_failed_jobs)
{
	Outcome outcome = simulate(scenario);

	g_assert_cmpint(outcome.failed_jobs, <=, max_failed_jobs);
	g_assert_cmpint(outcome.copy_jobs, >=, min_copy_jobs);
}

int
main()
{
	/* The figures of docs/cost.md: a burst, and then what the changes leave. */
	assert_paced((Scenario){.table_count = 1, .day_count = 10}, 1000 + 10 * 1479, 0);
	assert_paced((Scenario){.table_count = 1, .change_interval = 75, .day_count = 10}, 1000 + 10 * 327, 0);
	assert_paced((Scenario){.table_count = 1, .change_interval = 60, .day_count = 10}, 1000 + 10 * 39, 0);

	/* The project's quota is the lower limit, and the changes use 80,000 a day of it. */
	assert_paced((Scenario){.table_count = 100, .change_interval = 110, .day_count = 2}, 50'000, 0);

	/* After a restart, one failure corrects the estimate. The failed job can be a change's. */
	assert_paced((Scenario){.table_count = 1, .change_interval = 75, .initial_jobs = 1000, .day_count = 3}, 1400, 1);
}
