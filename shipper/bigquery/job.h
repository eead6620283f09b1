/* Common to load jobs and query jobs: labels, polling and results. */
#pragma once

#include "bigquery/client.h"

/* The timeoutMs of a request for a query's result. Well below the stall timeout in google/http.c. */
#define LONG_POLL_MS 10000

/* Random bytes in a job ID or request ID. After a collision, another job's success would be reported as this one's. */
constexpr int JOB_ID_BYTES = 16;

typedef struct Job
{
	BigQuery *bq;
	const char *action; /* completes "could not ..." */
	const char *id;
	const char *location; /* may be NULL */
	bool is_query;
} Job;

void job_put_labels(const BigQuery *bq, json_object *object, const char *purpose);

/* The URL of path, with the job's ID for its '*', and the job's location appended to its query. */
Buffer job_build_url(const Job *job, const char *path);

/* These return the job's resource, which the caller frees. */
[[nodiscard]] json_object *job_fetch(const Job *job, Error *error);

/* Has no timeout. Takes ownership of resource, the job's last known state, which may be NULL. */
[[nodiscard]] json_object *job_wait_until_done(const Job *job, json_object *resource, Error *error);

/* Returns false if the finished job has failed. Only then may it be retried under another job ID. */
[[nodiscard]] bool job_check_result(const Job *job, json_object *resource, Error *error);
