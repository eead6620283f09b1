/* The gRPC side: a thread for each connection, which responds to each request as soon as it is complete. */
#include <arpa/inet.h>
#include <err.h>
#include <isa-l/igzip_lib.h>
#include <netinet/tcp.h>
#include <nghttp2/nghttp2.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <unistd.h>

#include "sink.h"

#define METHOD "/google.cloud.bigquery.storage.v1.BigQueryWrite/AppendRows"
#define ROUTING "x-goog-request-params"
#define PREFIX_SIZE 5
#define WINDOW_SIZE (64 << 20)

/* A framed AppendRowsResponse with an empty append_result. */
static const char acknowledgement[] = {0, 0, 0, 0, 2, 0x0A, 0};

static const char *upstream_url;

typedef struct Call
{
	char *routing;
	GString *body;  /* the bytes of requests that are not complete yet */
	GString *reply; /* the bytes that have not been sent */
	char *status;   /* NULL until the call has ended */
	char *message;
} Call;

/* A request starts with its stream's name, so only that much is inflated. */
static bool
is_for_log_table(const char *message, size_t len)
{
	static const char name_end[] = LOG_SUFFIX "/streams/_default";
	struct inflate_state state;
	uint8_t start[160];

	isal_inflate_init(&state);
	state.crc_flag = ISAL_GZIP;
	state.next_in = (uint8_t *) message;
	state.avail_in = len;
	state.next_out = start;
	state.avail_out = sizeof(start);
	isal_inflate(&state);
	return memmem(start, state.next_out - start, name_end, strlen(name_end)) != nullptr;
}

/* Sends one request in a call of its own, so it must have a schema, as the journal's do. A failure ends the call. */
static void
forward_request(Call *call, const GString *message)
{
	g_autofree char *routing = g_strdup_printf(ROUTING ": %s", call->routing);
	const char *lines[] = {"content-type: application/grpc", "te: trailers", "grpc-encoding: gzip", routing};
	struct curl_slist *headers = nullptr;
	CURL *request = upstream_create_request("POST", upstream_url, message, call->reply);

	for (size_t i = 0; i < G_N_ELEMENTS(lines); i++)
		headers = curl_slist_append(headers, lines[i]);
	curl_easy_setopt(request, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(request, CURLOPT_HTTP_VERSION, (long) CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE);
	curl_easy_perform(request);
	if (g_strcmp0(upstream_get_header(request, "grpc-status"), "0") != 0)
	{
		call->status = g_strdup(upstream_get_header(request, "grpc-status") ?: "14");
		call->message = g_strdup(upstream_get_header(request, "grpc-message"));
	}
	curl_easy_cleanup(request);
	curl_slist_free_all(headers);
}

static void
respond_to_requests(Call *call)
{
	while (call->status == nullptr && call->body->len >= PREFIX_SIZE)
	{
		uint32_t len;

		memcpy(&len, call->body->str + 1, sizeof(len));

		GString message = {.str = call->body->str, .len = PREFIX_SIZE + (size_t) ntohl(len)};

		if (message.len > call->body->len)
			return;
		if (is_for_log_table(message.str + PREFIX_SIZE, message.len - PREFIX_SIZE))
			g_string_append_len(call->reply, acknowledgement, sizeof(acknowledgement));
		else
			forward_request(call, &message);
		if (call->status == nullptr)
			receipt_write(RECEIPT_APPEND, &message);
		g_string_erase(call->body, 0, message.len);
	}
}

static nghttp2_nv
make_header(const char *name, const char *value)
{
	return (nghttp2_nv){(uint8_t *) name, (uint8_t *) value, strlen(name), strlen(value), NGHTTP2_NV_FLAG_NONE};
}

static ssize_t
read_reply(nghttp2_session *session, int32_t stream, uint8_t *output, size_t len, uint32_t *flags,
           nghttp2_data_source *source, void *unused)
{
	Call *call = source->ptr;

	(void) unused;
	if (call->reply->len == 0 && call->status == nullptr)
		return NGHTTP2_ERR_DEFERRED;
	len = MIN(len, call->reply->len);
	memcpy(output, call->reply->str, len);
	g_string_erase(call->reply, 0, len);
	if (call->reply->len == 0 && call->status != nullptr)
	{
		nghttp2_nv trailers[] = {make_header("grpc-status", call->status),
		                         make_header("grpc-message", call->message ? call->message : "")};

		*flags = NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
		nghttp2_submit_trailer(session, stream, trailers, G_N_ELEMENTS(trailers));
	}
	return len;
}

static int
on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *unused)
{
	Call *call = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
	nghttp2_nv headers[] = {make_header(":status", "200"), make_header("content-type", "application/grpc")};
	nghttp2_data_provider reply = {.source.ptr = call, .read_callback = read_reply};

	(void) unused;
	if (call != nullptr && frame->hd.type == NGHTTP2_HEADERS)
		return nghttp2_submit_response(session, frame->hd.stream_id, headers, G_N_ELEMENTS(headers), &reply);
	if (call == nullptr || frame->hd.type != NGHTTP2_DATA)
		return 0;
	respond_to_requests(call);
	if (call->status == nullptr && (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0)
		call->status = g_strdup("0");
	if (call->reply->len > 0 || call->status != nullptr)
		nghttp2_session_resume_data(session, frame->hd.stream_id);
	return 0;
}

/* The routing header creates the Call; a stream without one gets no response. */
static int
on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name, size_t name_len,
          const uint8_t *value, size_t value_len, uint8_t flags, void *unused)
{
	Call *call;

	(void) name_len, (void) value_len, (void) flags, (void) unused;
	if (strcmp((const char *) name, ROUTING) != 0)
		return 0;
	call = g_new0(Call, 1);
	call->body = g_string_new(nullptr);
	call->reply = g_string_new(nullptr);
	call->routing = g_strdup((const char *) value);
	return nghttp2_session_set_stream_user_data(session, frame->hd.stream_id, call);
}

static int
on_data(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *bytes, size_t len, void *unused)
{
	Call *call = nghttp2_session_get_stream_user_data(session, stream);

	(void) flags, (void) unused;
	if (call != nullptr)
		g_string_append_len(call->body, (const char *) bytes, len);
	return 0;
}

static int
on_close(nghttp2_session *session, int32_t stream, uint32_t code, void *unused)
{
	Call *call = nghttp2_session_get_stream_user_data(session, stream);

	(void) code, (void) unused;
	if (call == nullptr)
		return 0;
	g_string_free(call->body, true);
	g_string_free(call->reply, true);
	g_free(call->routing);
	g_free(call->status);
	g_free(call->message);
	g_free(call);
	return 0;
}

static nghttp2_session *
session_new(void)
{
	nghttp2_settings_entry window = {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, WINDOW_SIZE};
	nghttp2_session_callbacks *callbacks;
	nghttp2_session *session;

	nghttp2_session_callbacks_new(&callbacks);
	nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
	nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
	nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
	nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
	nghttp2_session_server_new(&session, callbacks, nullptr);
	nghttp2_session_callbacks_del(callbacks);
	nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, &window, 1);
	nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE, 0, WINDOW_SIZE);
	return session;
}

static bool
send_pending(nghttp2_session *session, SSL *connection)
{
	g_autoptr(GString) pending = g_string_new(nullptr);
	const uint8_t *bytes;
	ssize_t len;
	bool sent;

	while ((len = nghttp2_session_mem_send(session, &bytes)) > 0)
		g_string_append_len(pending, (const char *) bytes, len);
	sent = pending->len == 0 || SSL_write(connection, pending->str, pending->len) > 0;
	return sent;
}

static void *
serve_connection(void *connection)
{
	int descriptor = SSL_get_fd(connection);
	nghttp2_session *session = session_new();
	uint8_t bytes[1 << 14];
	ssize_t len;

	setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	while (send_pending(session, connection) && (len = SSL_read(connection, bytes, sizeof(bytes))) > 0)
		if (nghttp2_session_mem_recv(session, bytes, len) < 0)
			break;
	nghttp2_session_del(session);
	SSL_free(connection);
	close(descriptor);
	return nullptr;
}

static int
select_http2(SSL *connection, const unsigned char **selected, unsigned char *selected_len, const unsigned char *offered,
             unsigned offered_len, void *unused)
{
	(void) connection, (void) offered, (void) offered_len, (void) unused;
	*selected = (const unsigned char *) NGHTTP2_PROTO_VERSION_ID;
	*selected_len = NGHTTP2_PROTO_VERSION_ID_LEN;
	return SSL_TLSEXT_ERR_OK;
}

void
grpc_serve(int listener, TlsIdentity identity, const char *upstream)
{
	SSL_CTX *tls = SSL_CTX_new(TLS_server_method());

	if (SSL_CTX_use_certificate_chain_file(tls, identity.certificate) != 1 ||
	    SSL_CTX_use_PrivateKey_file(tls, identity.key, SSL_FILETYPE_PEM) != 1)
		errx(1, "could not use %s", identity.certificate);
	SSL_CTX_set_alpn_select_cb(tls, select_http2, nullptr);
	SSL_CTX_set_read_ahead(tls, 1);
	upstream_url = g_strdup_printf("%s" METHOD, upstream);
	for (;;)
	{
		SSL *connection = SSL_new(tls);
		pthread_t thread;

		SSL_set_fd(connection, accept(listener, nullptr, nullptr));
		SSL_set_accept_state(connection);
		pthread_create(&thread, nullptr, serve_connection, connection);
		pthread_detach(thread);
	}
}
