/*
 * Load jobs.
 *
 * A job ID is random and identifies one attempt. While it is unknown whether BigQuery has the job, only that ID is
 * used, so that the file is loaded once however many replies are lost.
 */
#include "bigquery/job.h"
#include "common/random_id.h"

/* Google's client libraries switch to a resumable upload at this size. */
constexpr size_t MAX_MULTIPART_BYTES = 5 << 20;

typedef struct Load
{
	Job job;
	json_object *resource;
	HttpBody file;
} Load;

/* fields is NULL for Avro. */
static void
put_source_format(json_object *load, const char *fields)
{
	json_put_string(load, "sourceFormat", fields != nullptr ? "NEWLINE_DELIMITED_JSON" : "AVRO");
	if (fields != nullptr)
	{
		json_put(json_put(load, "schema", json_object_new_object()), "fields", json_tokener_parse(fields));
		return;
	}
	json_put(load, "useAvroLogicalTypes", json_object_new_boolean(true));
	json_put(load, "decimalTargetTypes", json_tokener_parse("[\"NUMERIC\", \"BIGNUMERIC\"]"));
}

static json_object *
build_job_resource(const BigQuery *bq, TableId table, const char *fields)
{
	json_object *resource = json_object_new_object();
	json_object *reference = json_put(resource, "jobReference", json_object_new_object());
	json_object *configuration = json_put(resource, "configuration", json_object_new_object());
	json_object *load = json_put(configuration, "load", json_object_new_object());

	json_put_string(reference, "projectId", bq->config->project);
	json_put_string(reference, "location", bq->location);
	job_put_labels(bq, configuration, "load");
	bigquery_put_reference(bq, load, "destinationTable", table);
	json_put_string(load, "createDisposition", "CREATE_NEVER");
	json_put_string(load, "writeDisposition", "WRITE_APPEND");
	put_source_format(load, fields);
	return resource;
}

static json_object *
upload_multipart(const Load *load, ApiCall call, Error *error)
{
	g_auto(Buffer) url = bigquery_build_url(load->job.bq, "/upload", "/jobs?uploadType=multipart");
	const char *boundary = load->job.id; /* random, so it does not occur in the file */
	g_autofree char *type = g_strdup_printf("multipart/related; boundary=%s", boundary);
	g_autofree char *prefix = g_strdup_printf("--%s\r\nContent-Type: application/json; charset=UTF-8\r\n\r\n%s\r\n"
	                                          "--%s\r\nContent-Type: %s\r\n\r\n",
	                                          boundary, json_dump(load->resource), boundary, load->file.content_type);
	g_autofree char *suffix = g_strdup_printf("\r\n--%s--", boundary);

	call.url = url.data;
	call.body = (HttpBody){type, prefix, strlen(prefix), load->file.file_descriptor, load->file.file_size, suffix};
	return api_call_once(&load->job.bq->api, &call, error);
}

/* The file is sent in one request; an interrupted upload restarts from the beginning. */
static json_object *
upload_resumable(const Load *load, ApiCall call, Error *error)
{
	Api *api = &load->job.bq->api;
	g_auto(Buffer) url = bigquery_build_url(load->job.bq, "/upload", "/jobs?uploadType=resumable");
	g_autofree char *session_url = nullptr;
	ApiCall start = {"POST",
	                 url.data,
	                 load->resource,
	                 .action = call.action,
	                 .denied_hint = call.denied_hint,
	                 .location = &session_url};

	json_object_put(api_call_once(api, &start, error));
	if (session_url == nullptr)
		return nullptr;
	call.method = "PUT";
	call.url = session_url;
	call.body = load->file;

	json_object *job = api_call_once(api, &call, error);

	if (call.status == 410)
		error->kind = ERROR_RETRY;
	return job;
}

/* Returns the job's resource once BigQuery is known to have the job. */
static json_object *
submit_job(const Load *load, Retry *retry, Error *error)
{
	ApiCall call = {"POST", .required_member = "status", .action = load->job.action, .denied_hint = JOB_ROLE_HINT};
	bool is_resumable = load->file.file_size > MAX_MULTIPART_BYTES;

	for (bool is_first_not_found = false;;)
	{
		json_object *job = is_resumable ? upload_resumable(load, call, error) : upload_multipart(load, call, error);

		if (job != nullptr)
			return job;

		/* A 404 may refer to the upload session, so only the second consecutive one is permanent. */
		is_first_not_found = is_resumable && !is_first_not_found && error->kind == ERROR_NOT_FOUND;
		if (is_first_not_found || error->kind == ERROR_EXISTS)
			error->kind = ERROR_RETRY;
		if (!retry_back_off(retry, error))
			return nullptr;
		if ((job = job_fetch(&load->job, error)) != nullptr || error->kind != ERROR_NOT_FOUND)
			return job;
	}
}

bool
bigquery_load(BigQuery *bq, TableId table, const char *fields, int descriptor, size_t size, Error *error)
{
	g_autofree char *action = g_strdup_printf("load table %s.%s.%s", bq->config->project, table.dataset, table.name);
	g_autoptr(json_object) resource = build_job_resource(bq, table, fields);
	HttpBody file = {.content_type = "application/octet-stream", .file_descriptor = descriptor, .file_size = size};
	Retry retry = {.counter = &bq->api.retry_count};

	do
	{
		g_autofree char *random_id = random_id_new(JOB_ID_BYTES);
		g_autofree char *job_id = g_strconcat("wal2bq_", random_id, nullptr);
		Load load = {{.bq = bq, .action = action, .id = job_id, .location = bq->location}, resource, file};

		json_put_string(json_get_member(resource, "jobReference"), "jobId", job_id);

		g_autoptr(json_object) job = submit_job(&load, &retry, error);

		/* A job whose result is unknown may yet succeed, so it is not retried. */
		if (job == nullptr || (job = job_wait_until_done(&load.job, job, error)) == nullptr)
			return false;
		if (job_check_result(&load.job, job, error))
			return true;
	} while (retry_back_off(&retry, error));
	return false;
}

bool
bigquery_load_avro(BigQuery *bq, TableId table, int descriptor, size_t size, Error *error)
{
	return bigquery_load(bq, table, nullptr, descriptor, size, error);
}
