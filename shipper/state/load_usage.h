/*
 * An estimate of how much of BigQuery's daily quotas of load jobs is used; those refill continuously. Every job counts,
 * but only a copy's jobs wait, and they leave a reserve. So a copy gets what the changes do not use, and no more.
 */
#pragma once

#include "state/token_bucket.h"

typedef struct LoadUsage
{
	TokenBucket *table;
	TokenBucket *project;
	double now;
	const Config *config;
} LoadUsage;

void load_usage_add_job(LoadUsage usage);

/* BigQuery has answered quotaExceeded, so the estimate was too low: it knows neither earlier runs nor other clients. */
void load_usage_handle_quota_error(LoadUsage usage);

/* Whether so little is used that a copy may spend jobs on saving its progress sooner. */
bool load_usage_has_spare_jobs(LoadUsage usage);

/* Seconds until a copy of the table may start a load job. */
double load_usage_get_copy_delay(LoadUsage usage);
