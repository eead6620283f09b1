/*
 * Calls the BigQuery client for the tests. Each line of input is a call in JSON, and gets one line of output.
 *
 * The linker wraps the clock and cancellation_sleep, so that a sleep advances the clock instead of blocking. SIGUSR1
 * advances it by a minute, and SIGTERM cancels the process's token.
 */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "bigquery/bigquery.h"
#include "common/cancellation.h"
#include "common/log.h"
#include "google/http.h"
#include "google/secret.h"

constexpr int MAX_THREADS = 16;

/* A thread that executes one call under a cancellation token of its own. */
typedef struct Worker
{
	pthread_t thread;
	Cancellation *token;
	json_object *call;
} Worker;

static Config config;
static BigQuery *bq;
static Worker workers[MAX_THREADS];
static atomic_llong clock_offset_ms;
static bool uses_real_sleep;

static json_object *build_response(json_object *call);

gint64 __real_g_get_monotonic_time();
bool __real_cancellation_sleep(double seconds);

gint64
__wrap_g_get_monotonic_time()
{
	return __real_g_get_monotonic_time() + clock_offset_ms * 1000;
}

bool
__wrap_cancellation_sleep(double seconds)
{
	if (uses_real_sleep)
		return __real_cancellation_sleep(seconds);
	clock_offset_ms += (long long) (seconds * 1000);
	return __real_cancellation_sleep(0.002);
}

static void
handle_signal(int number)
{
	if (number == SIGUSR1)
		clock_offset_ms += 60'000;
	else
		cancellation_cancel_process();
}

static json_object *
serialize_error(Error error)
{
	static const char *const kinds[] = {"NONE",   "RETRY",  "QUOTA",   "BUSY",   "STOPPED", "NOT_FOUND",
	                                    "EXISTS", "DENIED", "INVALID", "REPAIR", "USAGE"};
	json_object *object = json_object_new_object();

	log_mask_error(&error);
	json_put_string(object, "kind", kinds[error.kind]);
	json_put_string(object, "message", error.message);
	json_put_string(object, "hint", error.hint);
	return object;
}

static TableId
get_table_id(json_object *call)
{
	return (TableId){json_get_string(call, "dataset"), json_get_string(call, "table")};
}

/* The result of a call that returns no value. */
static json_object *
build_void_result(bool succeeded)
{
	return succeeded ? json_object_new_boolean(true) : nullptr;
}

static json_object *
apply_settings(json_object *call)
{
	string_assign(&config.project, json_get_string(call, "project"));
	string_assign(&config.slot, json_get_string(call, "slot"));
	string_assign(&config.location, json_get_string(call, "location"));
	string_assign(&config.credentials, json_get_string(call, "credentials"));
	string_assign(&config.impersonate, json_get_string(call, "impersonate"));
	string_assign(&config.endpoint, json_get_string(call, "endpoint"));
	string_assign(&config.grpc_endpoint, json_get_string(call, "grpc_endpoint"));
	string_assign(&config.secret_manager_endpoint, json_get_string(call, "secret_manager_endpoint"));
	string_assign(&config.ca_file, json_get_string(call, "ca_file"));
	uses_real_sleep = json_get_boolean(call, "real_sleep");
	return build_void_result(true);
}

static json_object *
read_secret(json_object *call, Error *error)
{
	g_autofree char *secret = secret_manager_read(&config, json_get_string(call, "name"), error);

	if (secret == nullptr)
		return nullptr;
	log_info("the secret is %s", secret);
	return json_object_new_string(secret);
}

static json_object *
list_tables(json_object *call, Error *error)
{
	g_autoptr(GPtrArray) names = bigquery_list_tables(bq, json_get_string(call, "dataset"), error);
	json_object *result = names ? json_object_new_array() : nullptr;

	ARRAY_EACH (const char, name, names)
		json_push(result, json_object_new_string(name));
	return result;
}

static json_object *
run_query(json_object *call, Error *error)
{
	Query query = {json_get_string(call, "sql"), json_get_string(call, "purpose"), json_get_boolean(call, "fetch_rows"),
	               json_get_boolean(call, "dry_run")};

	if (!bigquery_query(bq, &query, error))
		return nullptr;

	json_object *result = json_object_new_object();

	json_put(result, "rows", query.rows);
	json_put_integer(result, "bytes_billed", query.bytes_billed);
	return result;
}

static json_object *
load_file(json_object *call, Error *error)
{
	int descriptor = open(json_get_string(call, "path"), O_RDONLY);
	bool succeeded = bigquery_load(bq, get_table_id(call), json_get_string(call, "fields"), descriptor,
	                               json_get_integer(call, "size"), error);

	close(descriptor);
	return build_void_result(succeeded);
}

static json_object *
serialize_append_result(const Append *append)
{
	json_object *result = serialize_error(append->error);
	json_object *rows = json_put(result, "rows", json_object_new_array());

	ARRAY_EACH (const RowError, row_error, append->row_errors)
		json_push(rows, json_object_new_int(row_error->index));
	return result;
}

static json_object *
append_rows(json_object *call)
{
	json_object *requests = json_get_member(call, "requests");
	int request_count = json_get_length(requests);
	g_autofree Append *appends = g_new0(Append, request_count);
	g_autofree Buffer *descriptors = g_new0(Buffer, request_count);
	g_autofree Buffer *rows = g_new0(Buffer, request_count);
	json_object *results = json_object_new_array();

	for (int i = 0; i < request_count; i++)
	{
		base64_decode(&descriptors[i], json_get_string(json_get_item(requests, i), "descriptor"));
		base64_decode(&rows[i], json_get_string(json_get_item(requests, i), "rows"));
		appends[i] = (Append){get_table_id(json_get_item(requests, i)), &descriptors[i], &rows[i],
		                      json_get_boolean(json_get_item(requests, i), "is_upsert")};
	}
	bigquery_append(bq, appends, request_count);
	for (int i = 0; i < request_count; i++)
	{
		json_push(results, serialize_append_result(&appends[i]));
		append_clear_errors(&appends[i]);
		buffer_free(&descriptors[i]);
		buffer_free(&rows[i]);
	}
	return results;
}

static void *
run_worker(void *argument)
{
	Worker *worker = argument;

	cancellation_set_current(worker->token);
	return build_response(worker->call);
}

static json_object *
start_worker(Worker *worker, json_object *call)
{
	*worker = (Worker){.token = cancellation_new(), .call = json_tokener_parse(json_get_string(call, "request"))};
	if (json_get_boolean(call, "cancelled"))
		cancellation_cancel(worker->token);
	return build_void_result(pthread_create(&worker->thread, nullptr, run_worker, worker) == 0);
}

/* Returns the response to the worker's call. */
static json_object *
join_worker(Worker *worker)
{
	void *response;

	pthread_join(worker->thread, &response);
	cancellation_unref(worker->token);
	json_object_put(worker->call);
	return response;
}

static json_object *
execute_call(const char *name, json_object *call, Error *error)
{
	json_object *resource = json_get_member(call, "resource");
	Worker *worker = &workers[json_get_integer(call, "worker") % MAX_THREADS];

	if (string_equal(name, "configure"))
		return apply_settings(call);
	if (string_equal(name, "advance_clock"))
		return json_object_new_int64(clock_offset_ms += json_get_integer(call, "seconds") * 1000);
	if (string_equal(name, "open"))
		return build_void_result((bq = bigquery_open(&config, error)) != nullptr);
	if (string_equal(name, "get_retry_count"))
		return json_object_new_int64(bigquery_get_retry_count(bq));
	if (string_equal(name, "read_secret"))
		return read_secret(call, error);
	if (string_equal(name, "get_dataset"))
		return bigquery_get_dataset(bq, json_get_string(call, "dataset"), error);
	if (string_equal(name, "create_dataset"))
		return bigquery_create_dataset(bq, json_get_string(call, "dataset"), resource, error);
	if (string_equal(name, "get_table"))
		return bigquery_get_table(bq, get_table_id(call), error);
	if (string_equal(name, "create_table"))
		return bigquery_create_table(bq, get_table_id(call), resource, error);
	if (string_equal(name, "patch_table"))
		return bigquery_patch_table(bq, get_table_id(call), resource, error);
	if (string_equal(name, "delete_table"))
		return build_void_result(bigquery_delete_table(bq, get_table_id(call), error));
	if (string_equal(name, "list_tables"))
		return list_tables(call, error);
	if (string_equal(name, "list_rows"))
		return bigquery_list_rows(bq, get_table_id(call), error);
	if (string_equal(name, "query"))
		return run_query(call, error);
	if (string_equal(name, "load"))
		return load_file(call, error);
	if (string_equal(name, "wait_for_jobs"))
		return build_void_result(bigquery_wait_for_jobs(bq, error));
	if (string_equal(name, "append"))
		return append_rows(call);
	if (string_equal(name, "start_worker"))
		return start_worker(worker, call);
	if (string_equal(name, "join_worker"))
		return join_worker(worker);
	g_assert(string_equal(name, "cancel_worker"));
	cancellation_cancel(worker->token);
	return build_void_result(true);
}

static json_object *
build_response(json_object *call)
{
	json_object *response = json_object_new_object();
	Error error = {};

	if (json_put(response, "result", execute_call(json_get_string(call, "call"), call, &error)) == nullptr)
		json_put(response, "error", serialize_error(error));
	return response;
}

int
main()
{
	g_autofree char *line = nullptr;
	size_t capacity = 0;

	signal(SIGUSR1, handle_signal);
	signal(SIGTERM, handle_signal);
	log_configure(false, true);
	while (getline(&line, &capacity, stdin) > 0)
	{
		g_autoptr(json_object) call = json_tokener_parse(line);
		g_autoptr(json_object) response = build_response(call);

		puts(json_dump(response));
		fflush(stdout);
	}
	bigquery_close(bq);
	return 0;
}
