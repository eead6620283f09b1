#include "google/grpc_call.h"

#include <nghttp2/nghttp2.h>

#include "common/cancellation.h"
#include "common/clock.h"
#include "google/http.h"

/* With its 9-byte header, a DATA frame fills exactly one TLS record, and so takes one system call. */
constexpr size_t MAX_DATA_FRAME_BYTES = 16384 - 9;

/* Far more than the row errors of the largest request. */
constexpr size_t MAX_INPUT_BYTES = 64 << 20;

struct GrpcCall
{
	Tunnel *tunnel;
	nghttp2_session *session;
	int32_t stream_id;

	Buffer output; /* framed messages; freed once they are sent, so that an idle call holds little memory */
	size_t output_offset;
	Buffer input;
	size_t input_offset;
	bool has_progress; /* message bytes were sent or received; a ping does not count */

	long http_status;
	GrpcStatus status;
	bool is_closing;
	Error failure; /* why no more messages will arrive; ERROR_NONE until then */
};

/* Only the first cause is kept. Returns nghttp2's code for a fatal error in a callback. */
static int
record_failure(GrpcCall *call, const char *cause, const char *detail)
{
	if (call->failure.kind == ERROR_NONE)
		error_set(&call->failure, ERROR_RETRY, "%s%s", cause, detail);
	return NGHTTP2_ERR_CALLBACK_FAILURE;
}

static ssize_t
write_frames(nghttp2_session *, const uint8_t *bytes, size_t length, int, void *context)
{
	GrpcCall *call = context;
	Error error;
	ssize_t count = tunnel_write(call->tunnel, bytes, length, &error);

	return count < 0 ? record_failure(call, error.message, "") : count ?: NGHTTP2_ERR_WOULDBLOCK;
}

static ssize_t
read_frames(nghttp2_session *, uint8_t *bytes, size_t capacity, int, void *context)
{
	GrpcCall *call = context;
	Error error;
	ssize_t count = tunnel_read(call->tunnel, bytes, capacity, &error);

	return count < 0 ? record_failure(call, error.message, "") : count ?: NGHTTP2_ERR_WOULDBLOCK;
}

static ssize_t
read_output(nghttp2_session *, int32_t, uint8_t *bytes, size_t capacity, uint32_t *flags, nghttp2_data_source *,
            void *context)
{
	GrpcCall *call = context;
	size_t length = MIN(MIN(capacity, MAX_DATA_FRAME_BYTES), call->output.len - call->output_offset);

	if (length == 0)
	{
		*flags |= call->is_closing ? NGHTTP2_DATA_FLAG_EOF : 0;
		return call->is_closing ? 0 : NGHTTP2_ERR_DEFERRED;
	}
	memcpy(bytes, call->output.data + call->output_offset, length);
	call->has_progress = true;
	if ((call->output_offset += length) == call->output.len)
	{
		buffer_free(&call->output);
		call->output_offset = 0;
	}
	return (ssize_t) length;
}

static int
handle_data(nghttp2_session *, uint8_t, int32_t, const uint8_t *bytes, size_t length, void *context)
{
	GrpcCall *call = context;

	if (call->input.len > MAX_INPUT_BYTES)
		return record_failure(call, "a response is too large", "");
	if (call->http_status == 200)
		buffer_add(&call->input, bytes, length);
	call->has_progress = true;
	return 0;
}

/* Handles the trailers too. nghttp2 terminates name and value. */
static int
handle_header(nghttp2_session *, const nghttp2_frame *, const uint8_t *name_bytes, size_t, const uint8_t *value_bytes,
              size_t, uint8_t, void *context)
{
	GrpcCall *call = context;
	const char *name = (const char *) name_bytes, *value = (const char *) value_bytes;

	if (string_equal(name, ":status") && (call->http_status = strtol(value, nullptr, 10)) == 401)
		call->status.code = GRPC_UNAUTHENTICATED;
	else if (string_equal(name, "grpc-status") && g_ascii_isdigit(*value))
		call->status.code = (GrpcCode) (strtol(value, nullptr, 10) & INT32_MAX);
	else if (string_equal(name, "grpc-status-details-bin") && call->status.details.len == 0)
		base64_decode(&call->status.details, value);
	else if (string_equal(name, "grpc-message") && call->status.message.len == 0)
	{
		g_autofree char *message = g_uri_unescape_string(value, nullptr);

		buffer_add_text(&call->status.message, message ?: value);
	}
	return 0;
}

/* The server's END_STREAM ends the call, although HTTP/2 would let the upload continue. */
static int
handle_frame(nghttp2_session *, const nghttp2_frame *frame, void *context)
{
	GrpcCall *call = context;
	bool can_end_stream = frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA;

	if (!can_end_stream || (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) == 0)
		return 0;
	if (call->status.code != GRPC_NO_STATUS)
		record_failure(call, "the server ended the call", "");
	else
	{
		error_set(&call->failure, ERROR_RETRY, "the reply (HTTP %ld) has no gRPC status", call->http_status);
		error_set_hint(&call->failure, HTTP2_HINT);
	}
	return 0;
}

static int
handle_stream_close(nghttp2_session *, int32_t, uint32_t code, void *call)
{
	record_failure(call, "the HTTP/2 stream was reset: ", nghttp2_http2_strerror(code));
	return 0;
}

static void
create_session(GrpcCall *call)
{
	nghttp2_session_callbacks *callbacks;

	if (nghttp2_session_callbacks_new(&callbacks) != 0)
		g_error("could not allocate the callbacks of an HTTP/2 session");
	nghttp2_session_callbacks_set_send_callback(callbacks, write_frames);
	nghttp2_session_callbacks_set_recv_callback(callbacks, read_frames);
	nghttp2_session_callbacks_set_on_header_callback(callbacks, handle_header);
	nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, handle_data);
	nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, handle_frame);
	nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, handle_stream_close);
	if (nghttp2_session_client_new(&call->session, callbacks, call) != 0)
		g_error("could not allocate an HTTP/2 session");
	nghttp2_session_callbacks_del(callbacks);
	nghttp2_submit_settings(call->session, NGHTTP2_FLAG_NONE,
	                        &(nghttp2_settings_entry){NGHTTP2_SETTINGS_ENABLE_PUSH, false}, 1);
}

/* tunnel_open has checked that url has a scheme and a host. */
static void
submit_request(GrpcCall *call, const char *url, GrpcHeaders headers)
{
	const char *host = strstr(url, "://") + strlen("://");
	const char *path = strchrnul(host, '/');
	g_autofree char *authority = g_strndup(host, path - host);
	g_autofree char *authorization =
	    headers.bearer_token != nullptr ? g_strconcat("Bearer ", headers.bearer_token, nullptr) : nullptr;
	const char *const pairs[][2] = {{":method", "POST"},
	                                {":scheme", url_is_secure(url) ? "https" : "http"},
	                                {":authority", authority},
	                                {":path", path},
	                                {"te", "trailers"},
	                                {"content-type", "application/grpc"},
	                                {"grpc-encoding", "gzip"},
	                                {"grpc-accept-encoding", "identity"},
	                                {"user-agent", "wal2bq/" WAL2BQ_VERSION},
	                                {"authorization", authorization},
	                                {"x-goog-user-project", headers.quota_project},
	                                {"x-goog-request-params", headers.request_params}};
	nghttp2_nv fields[COUNT_OF(pairs)];
	int field_count = 0;

	/* HTTP/2 forbids a line break in a value. */
	for (int i = 0; i < COUNT_OF(pairs); i++)
		if (pairs[i][1] != nullptr)
			fields[field_count++] = (nghttp2_nv){(uint8_t *) pairs[i][0], (uint8_t *) pairs[i][1], strlen(pairs[i][0]),
			                                     strcspn(pairs[i][1], "\r\n")};
	call->stream_id = nghttp2_submit_request(call->session, nullptr, fields, field_count,
	                                         &(nghttp2_data_provider){.read_callback = read_output}, nullptr);
	if (call->stream_id < 0)
		record_failure(call, "could not start the call: ", nghttp2_strerror(call->stream_id));
}

GrpcCall *
grpc_call_open(const char *url, SSL_CTX *tls_context, GrpcHeaders headers, Error *error)
{
	Tunnel *tunnel = tunnel_open(url, tls_context, error);

	if (tunnel == nullptr)
		return nullptr;

	GrpcCall *call = g_new0(GrpcCall, 1);

	call->tunnel = tunnel;
	call->status.code = GRPC_NO_STATUS;
	create_session(call);
	submit_request(call, url, headers);
	return call;
}

void
grpc_call_close(GrpcCall *call)
{
	if (call == nullptr)
		return;

	/* Between messages the request stream can end normally, so that the server does not count a cancelled call. */
	if (call->failure.kind == ERROR_NONE && call->output.len == 0)
	{
		call->is_closing = true;
		nghttp2_session_resume_data(call->session, call->stream_id);
		nghttp2_session_send(call->session);
	}
	nghttp2_session_del(call->session);
	tunnel_close(call->tunnel);
	buffer_free(&call->output);
	buffer_free(&call->input);
	buffer_free(&call->status.message);
	buffer_free(&call->status.details);
	g_free(call);
}

void
grpc_call_queue(GrpcCall *call, const Buffer *const *parts, int part_count)
{
	grpc_add_message(&call->output, parts, part_count);
	nghttp2_session_resume_data(call->session, call->stream_id);
}

/* Does all the I/O that is possible without blocking. */
static void
exchange_frames(GrpcCall *call)
{
	int result = nghttp2_session_recv(call->session);

	/* A server that has closed the connection during an upload may have sent its status first. */
	if (result == 0 && call->failure.kind == ERROR_NONE && (result = nghttp2_session_send(call->session)) != 0)
		nghttp2_session_recv(call->session);
	if (result != 0)
		record_failure(call, "the HTTP/2 session failed: ", nghttp2_strerror(result));
	else if (call->failure.kind == ERROR_NONE && !nghttp2_session_want_read(call->session))
	{
		record_failure(call, "the server's reply is not valid HTTP/2", "");
		error_set_hint(&call->failure, HTTP2_HINT);
	}
}

static bool
read_message(GrpcCall *call, Bytes *message)
{
	if (call->input_offset == call->input.len)
	{
		call->input.len = call->input_offset = 0;
		return false;
	}

	Bytes unread = {call->input.data + call->input_offset, call->input.len - call->input_offset};

	if (*unread.data != 0)
		record_failure(call, "a response is compressed or corrupt", "");
	if (!grpc_read_message(&unread, message))
		return false;
	call->input_offset = call->input.len - unread.len;
	return true;
}

bool
grpc_call_receive(GrpcCall *call, Bytes *message, Error *error)
{
	double deadline = clock_get_monotonic() + STALL_TIMEOUT_SECONDS;

	/* Messages are valid even if the call has failed after them. */
	for (bool is_blocked = false; !read_message(call, message); is_blocked = true)
	{
		if (call->failure.kind != ERROR_NONE)
		{
			*error = call->failure;
			return false;
		}
		if (is_blocked)
			tunnel_wait(call->tunnel);
		if (cancellation_is_requested())
		{
			error_set(&call->failure, ERROR_STOPPED, "stopping");
			continue;
		}
		call->has_progress = false;
		exchange_frames(call);
		if (call->has_progress)
			deadline = clock_get_monotonic() + STALL_TIMEOUT_SECONDS;
		else if (clock_get_monotonic() > deadline)
			error_set(&call->failure, ERROR_RETRY, "no data was sent or received for %d seconds",
			          STALL_TIMEOUT_SECONDS);
	}
	return true;
}

const GrpcStatus *
grpc_call_get_status(const GrpcCall *call)
{
	return &call->status;
}

bool
grpc_call_poll_idle(GrpcCall *call)
{
	if (call->failure.kind == ERROR_NONE)
		exchange_frames(call);

	/* A message that answers no request would be taken for the response to the next one. */
	return call->failure.kind == ERROR_NONE && call->input_offset == call->input.len && call->output.len == 0 &&
	       nghttp2_session_check_request_allowed(call->session);
}
