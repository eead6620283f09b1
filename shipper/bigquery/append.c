/*
 * AppendRows, to default streams.
 *
 * The caller borrows a long-lived call, which Google's documentation calls a connection, and sends all its requests on
 * it without waiting. The call responds to them in order; a request without a response is sent again. A call's status
 * does not identify a table, so it is attributed to a table only if no other had been sent with it.
 *
 * A call that has failed, or has answered with a status, is closed. The retry uses one that was opened after that,
 * since an older one may have the same fault: a dead network path, or the table's previous schema.
 */
#include "bigquery/client.h"
#include "common/cancellation.h"
#include "common/clock.h"
#include "common/log.h"
#include "rows/wire.h"

/* For a status that is not known to be transient. With the backoff, they take about a second. */
constexpr int MAX_UNLISTED_STATUS_RETRIES = 3;

/* A retry is split into up to 2^MAX_SPLIT_DEPTH calls, to isolate a table whose calls keep failing. */
constexpr int MAX_SPLIT_DEPTH = 3;

/* Fields, from google/cloud/bigquery/storage/v1/storage.proto. */
enum
{
	REQUEST_WRITE_STREAM = WIRE_TAG(1, WIRE_LEN),
	REQUEST_PROTO_ROWS = WIRE_TAG(4, WIRE_LEN),
	DATA_WRITER_SCHEMA = WIRE_TAG(1, WIRE_LEN),
	DATA_ROWS = WIRE_TAG(2, WIRE_LEN),
	SCHEMA_DESCRIPTOR = WIRE_TAG(1, WIRE_LEN)
};

/* Requests, sorted by is_upsert and then by table. */
typedef struct AppendSlice
{
	Append **appends;
	int count;
} AppendSlice;

typedef struct CallResult
{
	AppendSlice unanswered;
	Error error;   /* valid only if unanswered is not empty */
	GrpcCode code; /* GRPC_NO_STATUS unless error is the call's status */
} CallResult;

typedef struct Sender
{
	BigQuery *bq;
	Retry retry;
	double started_at;
	double failed_at; /* when a call last failed; 0 if none has */
} Sender;

static int
compare_tables(const Append *a, const Append *b)
{
	return strcmp(a->table.dataset, b->table.dataset) ?: strcmp(a->table.name, b->table.name);
}

static int
compare_appends(const void *left, const void *right, void *)
{
	const Append *a = *(Append *const *) left, *b = *(Append *const *) right;

	return (a->is_upsert - b->is_upsert) ?: compare_tables(a, b);
}

static bool
has_one_table(AppendSlice slice)
{
	return compare_tables(slice.appends[0], slice.appends[slice.count - 1]) == 0;
}

static bool
has_same_schema(const Append *a, const Append *b)
{
	return compare_tables(a, b) == 0 && a->descriptor->len == b->descriptor->len &&
	       memcmp(a->descriptor->data, b->descriptor->data, a->descriptor->len) == 0;
}

static char *
build_stream_name(const BigQuery *bq, TableId table)
{
	return g_strdup_printf("projects/%s/datasets/%s/tables/%s/streams/_default", bq->config->project, table.dataset,
	                       table.name);
}

/* Includes the length prefix and a one-byte tag. */
static size_t
get_field_size(size_t length)
{
	return 1 + wire_get_varint_size(length) + length;
}

/* The rows come last in the message, so they go from the caller's buffer straight into the compressor. */
static void
queue_request(GrpcCall *call, const BigQuery *bq, const Append *append, bool with_schema)
{
	g_autofree char *stream = build_stream_name(bq, append->table);
	size_t schema_length = get_field_size(append->descriptor->len);
	g_auto(Buffer) header = {};

	wire_add_bytes(&header, REQUEST_WRITE_STREAM, stream, strlen(stream));
	wire_add_number(&header, REQUEST_PROTO_ROWS,
	                (with_schema ? get_field_size(schema_length) : 0) + get_field_size(append->rows->len));
	if (with_schema)
	{
		wire_add_number(&header, DATA_WRITER_SCHEMA, schema_length);
		wire_add_bytes(&header, SCHEMA_DESCRIPTOR, append->descriptor->data, append->descriptor->len);
	}
	wire_add_number(&header, DATA_ROWS, append->rows->len);
	grpc_call_queue(call, (const Buffer *[]){&header, append->rows}, 2);
}

/* Google's own clients route a call by its location if it may serve several tables. */
static char *
build_request_params(const BigQuery *bq, TableId first_table)
{
	g_autofree char *location = g_ascii_strdown(bq->location ?: "", -1); /* the Write API requires lower case */
	g_autofree char *name = bq->location == nullptr
	                            ? build_stream_name(bq, first_table)
	                            : g_strdup_printf("projects/%s/locations/%s", bq->config->project, location);
	g_autofree char *escaped_name = g_uri_escape_string(name, "/", false);

	return g_strconcat(bq->location == nullptr ? "write_stream=" : "write_location=", escaped_name, nullptr);
}

static AppendSlice
skip_requests(AppendSlice slice, int count)
{
	return (AppendSlice){slice.appends + count, slice.count - count};
}

/* Stores the next response in append. Otherwise sets the result's error and code, and returns false. */
static bool
receive_response(GrpcCall *call, Append *append, CallResult *result)
{
	const GrpcStatus *status = grpc_call_get_status(call);
	Bytes response;

	if (grpc_call_receive(call, &response, &result->error))
		return append_parse_response(response, append) ||
		       error_set(&result->error, ERROR_RETRY, "the response is not a valid AppendRowsResponse");
	if (result->error.kind == ERROR_RETRY && (result->code = status->code) != GRPC_NO_STATUS)
		append_set_status_error(status->code, (Bytes){status->message.data, status->message.len},
		                        (Bytes){status->details.data, status->details.len}, &result->error);
	return false;
}

/* A call need not notice a table or a column that is newer than itself, so only a new call proves that one is missing.
 */
static void
retry_if_call_is_stale(const Sender *sender, const PooledCall *pooled, Error *error)
{
	if (error->kind == ERROR_NOT_FOUND && pooled->opened_at < sender->started_at)
		error->kind = ERROR_RETRY;
}

/* Sends result->unanswered, and removes from it the requests that get a response. */
static void
exchange_requests(Sender *sender, GrpcHeaders headers, CallResult *result)
{
	GrpcPool *pool = sender->bq->append_calls;
	AppendSlice slice = result->unanswered;
	PooledCall *pooled =
	    grpc_pool_acquire(pool, headers, slice.appends[0]->is_upsert, sender->failed_at, &result->error);
	bool is_reusable = true;

	if (pooled == nullptr)
		return;
	for (int i = 0; i < slice.count; i++)
		queue_request(pooled->call, sender->bq, slice.appends[i],
		              i == 0 || !has_same_schema(slice.appends[i - 1], slice.appends[i]));
	for (; slice.count > 0 && receive_response(pooled->call, slice.appends[0], result); slice = skip_requests(slice, 1))
	{
		retry_if_call_is_stale(sender, pooled, &slice.appends[0]->error);
		is_reusable &= !slice.appends[0]->is_status_error;
	}
	retry_if_call_is_stale(sender, pooled, &result->error);
	result->unanswered = slice;
	is_reusable &= slice.count == 0;
	if (!is_reusable)
		sender->failed_at = clock_get_monotonic();
	grpc_pool_release(pool, pooled, is_reusable);
}

/* If the token is rejected, refreshes it and sends the unanswered requests once more. */
static void
send_call(Sender *sender, AppendSlice slice, CallResult *result)
{
	Api *api = &sender->bq->api;
	g_autofree char *request_params = build_request_params(sender->bq, slice.appends[0]->table);

	for (bool is_refreshed = false;; is_refreshed = true)
	{
		g_autofree char *token = nullptr;

		*result = (CallResult){slice, {ERROR_STOPPED, "stopping"}, GRPC_NO_STATUS};
		if (cancellation_is_requested() ||
		    !api_get_token(api, sender->bq->config->grpc_endpoint, &token, &result->error))
			return;
		exchange_requests(sender, (GrpcHeaders){request_params, token, token != nullptr ? api->quota_project : nullptr},
		                  result);
		if (token == nullptr || result->code != GRPC_UNAUTHENTICATED)
			return;
		result->code = GRPC_NO_STATUS;
		if (!api_handle_rejected_token(api, token, is_refreshed, &result->error))
			return;
		slice = result->unanswered;
	}
}

/* A boundary between two tables, near the middle of a slice that has several. */
static int
find_split_index(AppendSlice slice)
{
	int split_index = slice.count / 2;

	while (split_index < slice.count && compare_tables(slice.appends[split_index - 1], slice.appends[split_index]) == 0)
		split_index++;
	if (split_index == slice.count)
		for (split_index--; compare_tables(slice.appends[split_index - 1], slice.appends[split_index]) == 0;)
			split_index--;
	return split_index;
}

static void
set_errors(AppendSlice slice, const Error *error, bool is_status_error)
{
	for (int i = 0; i < slice.count; i++)
	{
		slice.appends[i]->error = *error;
		slice.appends[i]->is_status_error = is_status_error;
	}
}

/* Whether the error may concern one table or one request, and not the service or the caller. */
static bool
is_table_specific(const Error *error)
{
	return error->kind == ERROR_NOT_FOUND || error->kind == ERROR_INVALID;
}

/* Sets the result of each request, using up to 2^split_depth calls, and more if one of them is rejected. */
static void
send_slice(Sender *sender, AppendSlice slice, int split_depth)
{
	CallResult result;

	if (slice.count == 0 || retry_is_expired(&sender->retry))
		return;

	/* Without a location, a call can be routed only by its one table. */
	if (!has_one_table(slice) && (split_depth > 0 || sender->bq->location == nullptr))
	{
		int split_index = find_split_index(slice);

		send_slice(sender, (AppendSlice){slice.appends, split_index}, split_depth - 1);
		send_slice(sender, skip_requests(slice, split_index), split_depth - 1);
		return;
	}

	send_call(sender, slice, &result);
	if (result.unanswered.count == 0)
		return;
	if (is_table_specific(&result.error) && !has_one_table(slice))
		send_slice(sender, result.unanswered, 1);
	else
		set_errors(result.unanswered, &result.error, result.code != GRPC_NO_STATUS);
}

/* BigQuery rejects a call that has rows both with and without _CHANGE_TYPE. */
static void
send_by_row_kind(Sender *sender, AppendSlice slice, int split_depth)
{
	int insert_count = 0;

	while (insert_count < slice.count && !slice.appends[insert_count]->is_upsert)
		insert_count++;
	send_slice(sender, (AppendSlice){slice.appends, insert_count}, split_depth);
	send_slice(sender, skip_requests(slice, insert_count), split_depth);
}

static bool
needs_retry(const Sender *sender, const Append *append)
{
	return append->error.kind == ERROR_RETRY || (append->error.kind == ERROR_INVALID && append->is_status_error &&
	                                             sender->retry.failure_count < MAX_UNLISTED_STATUS_RETRIES);
}

static void
prefix_table_name(const BigQuery *bq, TableId table, Error *error)
{
	g_autofree char *action =
	    g_strdup_printf("stream to table %s.%s.%s", bq->config->project, table.dataset, table.name);

	error_prefix_action(error, action, nullptr);
}

static void
send_with_retries(BigQuery *bq, AppendSlice slice)
{
	Sender sender = {.bq = bq, .retry.counter = &bq->api.retry_count, .started_at = clock_get_monotonic()};
	Error error = {};

	g_qsort_with_data(slice.appends, slice.count, sizeof(Append *), compare_appends, nullptr); /* stable */
	do
	{
		/* The first retry is not split: one failure is most likely caused by the connection, not by a table. */
		send_by_row_kind(&sender, slice, MIN(sender.retry.failure_count - 1, MAX_SPLIT_DEPTH));

		int retry_count = 0;

		for (int i = 0; i < slice.count; i++)
			if (needs_retry(&sender, slice.appends[i]))
				slice.appends[retry_count++] = slice.appends[i];
		if ((slice.count = retry_count) == 0)
			break;
		error = slice.appends[0]->error;
		error.kind = ERROR_RETRY;
		prefix_table_name(bq, slice.appends[0]->table, &error);
	} while (retry_back_off(&sender.retry, &error));

	if (error.kind == ERROR_STOPPED)
		set_errors(slice, &error, false);
}

void
bigquery_append(BigQuery *bq, Append *appends, int append_count)
{
	g_autofree Append **requests = g_new(Append *, append_count);
	Error unsent = {ERROR_RETRY, "the retry timeout expired before the request was sent"};

	if (bq->config->grpc_endpoint == nullptr)
		unsent = (Error){ERROR_USAGE, "no gRPC endpoint is set", "Give --grpc-endpoint, or --transport load."};
	for (int i = 0; i < append_count; i++)
	{
		requests[i] = &appends[i];
		appends[i].row_errors = nullptr;
		appends[i].is_status_error = false;
		appends[i].error = unsent;
	}
	if (append_count > 0 && bq->config->grpc_endpoint != nullptr)
		send_with_retries(bq, (AppendSlice){requests, append_count});
	for (int i = 0; i < append_count; i++)
		if (appends[i].error.kind != ERROR_NONE)
			prefix_table_name(bq, appends[i].table, &appends[i].error);
}

bool
append_should_fall_back(const Append *append)
{
	const Error *error = &append->error;

	if (!append->is_status_error || append->is_upsert)
		return false;

	/* The Write API may not know a new table or column for minutes. */
	if (error->kind != ERROR_NOT_FOUND)
		log_warning("%s; using a load job instead%s%s", error->message, error->hint[0] != '\0' ? ". " : "",
		            error->hint);
	return true;
}
