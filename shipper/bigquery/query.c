/*
 * Queries, by jobs.query, which completes a short one in a single round trip.
 *
 * A request ID is random and identifies one attempt. For a repeated ID, BigQuery returns the existing job.
 */
#include "bigquery/encryption.h"
#include "bigquery/job.h"
#include "common/random_id.h"

constexpr int MAX_PAGE_ROWS = 20'000;

typedef struct QueryRun
{
	Job job;
	Query *query;
	Retry retry;
	bool has_job_failed; /* the attempt is known to have ended, so another may start */
} QueryRun;

/* A string literal never holds an unescaped newline. */
static bool
is_script(const char *sql)
{
	return strstr(sql, ";\n") != nullptr;
}

static json_object *
submit_query(QueryRun *run, Error *error)
{
	BigQuery *bq = run->job.bq;
	g_auto(Buffer) url = bigquery_build_url(bq, "", "/queries");
	g_autofree char *request_id = random_id_new(JOB_ID_BYTES);
	g_autoptr(json_object) request = json_object_new_object();
	ApiCall call = {"POST", url.data, request, .required_member = "jobComplete", .action = run->job.action};

	call.denied_hint = JOB_ROLE_HINT;
	json_put_string(request, "requestId", request_id);
	encryption_put_query(request, run->query->sql, is_script(run->query->sql), bq->config->kms_key);
	json_put_boolean(request, "useLegacySql", false);
	json_put_boolean(request, "dryRun", run->query->dry_run);
	json_put_string(request, "location", bq->location);
	json_put_string(request, "reservation", bq->config->defaults.reservation);
	json_put_integer(request, "maxResults", MAX_PAGE_ROWS);

	/* The statements before a failure are billed. Only the job says how much, and an error reply has no job ID. */
	json_put_integer(request, "timeoutMs", is_script(run->query->sql) ? 1 : LONG_POLL_MS);
	json_put_boolean(json_put(request, "formatOptions", json_object_new_object()), "useInt64Timestamp", true);
	job_put_labels(bq, request, run->query->purpose);
	for (bool is_first_request = true;; is_first_request = false)
	{
		json_object *reply = api_call_once(&bq->api, &call, error);

		/* A 400 means that the job failed. A 403 may apply only to this request, while an earlier one's job runs. */
		run->has_job_failed = call.status == 400 || (call.status == 403 && is_first_request);
		if (reply != nullptr || run->has_job_failed || !retry_back_off(&run->retry, error))
			return reply;
	}
}

/* page_token is NULL for the first page. */
static json_object *
fetch_page(const QueryRun *run, const char *page_token, Error *error)
{
	g_autofree char *path =
	    g_strdup_printf("/queries/*?formatOptions.useInt64Timestamp=true&maxResults=%d", MAX_PAGE_ROWS);
	g_auto(Buffer) url = job_build_url(&run->job, path);

	url_add_field(&url, "pageToken", page_token);

	ApiCall call = {"GET", buffer_text(&url), .required_member = "jobComplete", .action = run->job.action,
	                .denied_hint = JOB_ROLE_HINT};

	return api_call(&run->job.bq->api, &call, error);
}

/* Each row of the page becomes an object in rows, with a member for each field. */
static void
add_page_rows(json_object *rows, json_object *page, json_object *fields)
{
	JSON_ARRAY_EACH (row, json_get_member(page, "rows"))
	{
		json_object *object = json_push(rows, json_object_new_object());

		for (int column = 0; column < json_get_length(fields); column++)
			json_put(object, json_get_string(json_get_item(fields, column), "name") ?: "",
			         bigquery_ref_cell(row, column));
	}
}

/* reply is the first page, if the job had finished by then. */
static bool
fetch_result_rows(const QueryRun *run, json_object *reply, Error *error)
{
	Query *query = run->query;
	g_autoptr(json_object) page =
	    json_get_boolean(reply, "jobComplete") ? json_object_get(reply) : fetch_page(run, nullptr, error);
	g_autoptr(json_object) fields = json_object_get(json_get_member(json_get_member(page, "schema"), "fields"));
	g_autoptr(json_object) rows = json_object_new_array();
	bool is_complete = json_get_boolean(page, "jobComplete");
	int64_t remaining_count = json_get_integer(page, "totalRows");

	for (bool is_last = false; !is_last;)
	{
		g_autoptr(json_object) current = g_steal_pointer(&page);
		const char *page_token = json_get_string(current, "pageToken") ?: "";

		if (current == nullptr)
			return false;
		add_page_rows(rows, current, fields);
		remaining_count -= json_get_length(json_get_member(current, "rows"));
		if (query->handle_page != nullptr && json_get_length(rows) > 0)
		{
			if (!query->handle_page(rows, query->argument, error))
				return false;
			json_object_array_del_idx(rows, 0, json_get_length(rows));
		}
		is_last = *page_token == '\0';
		page = is_last ? nullptr : fetch_page(run, page_token, error);
	}

	/* A partial result must never be returned as a complete one. */
	if (!is_complete || remaining_count != 0)
		return error_set(error, ERROR_RETRY, "could not %s: its result is incomplete", run->job.action);
	if (query->fetch_rows)
		query->rows = g_steal_pointer(&rows);
	return true;
}

/* The job's resource is fetched only if reply lacks the result or the billed bytes. */
static bool
wait_for_result(QueryRun *run, json_object *reply, Error *error)
{
	bool is_complete = json_get_boolean(reply, "jobComplete");

	if (is_complete && json_get_member(reply, "totalBytesBilled") && !json_get_member(reply, "errors") &&
	    !run->query->fetch_statistics)
	{
		run->query->bytes_billed = json_get_integer(reply, "totalBytesBilled");
		return true;
	}

	g_autoptr(json_object) job =
	    job_wait_until_done(&run->job, is_complete ? job_fetch(&run->job, error) : nullptr, error);

	if (job == nullptr)
		return false;

	json_object *statistics = json_get_member(job, "statistics");

	run->query->bytes_billed = json_get_integer(json_get_member(statistics, "query"), "totalBytesBilled");
	run->query->has_row_policy =
	    json_get_boolean(json_get_member(statistics, "rowLevelSecurityStatistics"), "rowLevelSecurityApplied");
	run->has_job_failed = !job_check_result(&run->job, job, error);
	return !run->has_job_failed;
}

static bool
attempt_query(QueryRun *run, Error *error)
{
	g_autoptr(json_object) reply = submit_query(run, error);
	json_object *reference = json_get_member(reply, "jobReference");

	if (reply == nullptr)
		return false;
	if (run->query->dry_run)
	{
		run->query->bytes_billed = json_get_integer(reply, "totalBytesProcessed");
		return true;
	}
	run->job.id = json_get_string(reference, "jobId");
	run->job.location = json_get_string(reference, "location") ?: run->job.bq->location;
	if (run->job.id == nullptr)
		return error_set(error, ERROR_RETRY, "could not %s: the reply has no jobId", run->job.action);

	bool has_succeeded = wait_for_result(run, reply, error);
	bool needs_rows = run->query->fetch_rows || run->query->handle_page != nullptr;

	run->job.bq->billed_bytes += run->query->bytes_billed;
	return has_succeeded && (!needs_rows || fetch_result_rows(run, reply, error));
}

bool
bigquery_query(BigQuery *bq, Query *query, Error *error)
{
	g_autofree char *action = g_strdup_printf("run the %s query", query->purpose ?: "given");
	QueryRun run = {{.bq = bq, .action = action, .is_query = true}, query, .retry.counter = &bq->api.retry_count};

	query->rows = nullptr;
	query->bytes_billed = 0;
	query->has_row_policy = false;
	while (!attempt_query(&run, error))
		if (!run.has_job_failed || query->bytes_billed > 0 || query->has_row_policy ||
		    !retry_back_off(&run.retry, error))
			return false;
	return true;
}

int64_t
bigquery_get_billed_bytes(BigQuery *bq)
{
	return bq->billed_bytes;
}
