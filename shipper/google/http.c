#include "google/http.h"

#include <errno.h>
#include <strings.h>
#include <unistd.h>

#include "common/cancellation.h"
#include "common/clock.h"
#include "common/descriptors.h"
#include "google/environment.h"

constexpr long CONNECT_TIMEOUT_SECONDS = 15;
constexpr long LINK_LOCAL_CONNECT_TIMEOUT_SECONDS = 2;

/* Several times BigQuery's largest page. */
constexpr size_t MAX_REPLY_BYTES = 256 << 20;

typedef struct Transfer
{
	HttpExchange *http;
	CURL *curl;
	struct curl_slist *headers;
	size_t sent_bytes; /* of the body */
	int read_errno;
	char cause[CURL_ERROR_SIZE];
} Transfer;

static void
close_pool(void *pool)
{
	curl_multi_cleanup(pool);
}

/* Each thread's multi handle, which owns that thread's connections. It is closed at thread exit. */
static GPrivate connection_pool = G_PRIVATE_INIT(close_pool);

void
http_disconnect()
{
	g_private_replace(&connection_pool, nullptr);
}

bool
url_is_secure(const char *url)
{
	return strncasecmp(url, "https://", strlen("https://")) == 0;
}

static void
append_header(struct curl_slist **headers, const char *name, const char *value)
{
	if (value == nullptr)
		return;

	g_autofree char *line = g_strdup_printf("%s: %s", name, value);

	/* A line break would inject another header. */
	line[strcspn(line, "\r\n")] = '\0';
	*headers = curl_slist_append(*headers, line);
}

void
http_add_header(HttpExchange *http, const char *name, const char *value)
{
	append_header(&http->headers, name, value);
}

const char *
http_get_reply_header(const HttpExchange *http, const char *name)
{
	size_t length = strlen(name);

	ARRAY_EACH (const char, line, http->reply_headers)
		if (strncasecmp(line, name, length) == 0 && line[length] == ':')
			return line + length + 1 + strspn(line + length + 1, " \t");
	return nullptr;
}

void
http_clear(HttpExchange *http)
{
	g_clear_pointer(&http->headers, curl_slist_free_all);
	g_clear_pointer(&http->reply_headers, g_ptr_array_unref);
	buffer_free(&http->reply);
}

static size_t
get_body_size(const HttpBody *body)
{
	return body->byte_count + body->file_size + strlen(body->suffix ?: "");
}

static size_t
read_body(char *out, size_t size, size_t count, void *context)
{
	Transfer *transfer = context;
	const HttpBody *body = &transfer->http->body;
	size_t offset = transfer->sent_bytes;
	size_t file_end = body->byte_count + body->file_size;
	size_t length = MIN(size * count, get_body_size(body) - offset);

	if (offset < body->byte_count)
	{
		length = MIN(length, body->byte_count - offset);
		memcpy(out, body->bytes + offset, length);
	}
	else if (offset < file_end)
	{
		ssize_t result = pread(body->file_descriptor, out, MIN(length, file_end - offset), offset - body->byte_count);

		if (result <= 0)
		{
			transfer->read_errno = result < 0 ? errno : ENODATA;
			return CURL_READFUNC_ABORT;
		}
		length = result;
	}
	else if (length > 0)
		memcpy(out, body->suffix + (offset - file_end), length);
	transfer->sent_bytes += length;
	return length;
}

/* libcurl rewinds and resends the request when a pooled connection turns out to be closed. */
static int
seek_body(void *context, curl_off_t offset, int origin)
{
	((Transfer *) context)->sent_bytes = offset;
	return origin == SEEK_SET ? CURL_SEEKFUNC_OK : CURL_SEEKFUNC_FAIL;
}

static size_t
append_reply_body(char *bytes, size_t size, size_t count, void *context)
{
	HttpExchange *http = context;

	if (http->reply.len > MAX_REPLY_BYTES)
		return 0;
	buffer_add(&http->reply, bytes, size * count);
	return size * count;
}

static size_t
append_reply_header(char *bytes, size_t size, size_t count, void *context)
{
	char *line = g_strndup(bytes, size * count);

	line[strcspn(line, "\r\n")] = '\0';
	g_ptr_array_add(((HttpExchange *) context)->reply_headers, line);
	return size * count;
}

static void
set_connection_options(CURL *curl, const HttpExchange *http)
{
	curl_easy_setopt(curl, CURLOPT_URL, http->url);
	curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long) CURL_HTTP_VERSION_1_1);
	curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L); /* a table named ".." is not its dataset */
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
	curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT,
	                 http->is_link_local ? LINK_LOCAL_CONNECT_TIMEOUT_SECONDS : CONNECT_TIMEOUT_SECONDS);
	curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L); /* otherwise cancellation waits for the DNS resolver */
	if (http->is_link_local)
		curl_easy_setopt(curl, CURLOPT_PROXY, "");
	if (http->ca_file != nullptr)
	{
		curl_easy_setopt(curl, CURLOPT_CAINFO, http->ca_file);
		curl_easy_setopt(curl, CURLOPT_CAPATH, (char *) nullptr);
	}
}

static void
set_request_options(Transfer *transfer)
{
	CURL *curl = transfer->curl;
	HttpExchange *http = transfer->http;
	g_autofree char *authorization = http->bearer_token ? g_strconcat("Bearer ", http->bearer_token, nullptr) : nullptr;

	for (const struct curl_slist *header = http->headers; header != nullptr; header = header->next)
		transfer->headers = curl_slist_append(transfer->headers, header->data);
	append_header(&transfer->headers, "Authorization", authorization);
	append_header(&transfer->headers, "x-goog-user-project", http->quota_project);

	/* A header with no value removes the one that libcurl would add. */
	append_header(&transfer->headers, "Content-Type", http->body.content_type ?: "");
	append_header(&transfer->headers, "Expect", "");
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, transfer->headers);
	curl_easy_setopt(curl, CURLOPT_USERAGENT, "wal2bq (gzip)"); /* Google compresses only if this has "gzip" */
	curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "gzip");
	curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, http->method);
	if (http->method[0] == 'P')
	{
		curl_easy_setopt(curl, CURLOPT_POST, 1L);
		curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t) get_body_size(&http->body));
		curl_easy_setopt(curl, CURLOPT_READFUNCTION, read_body);
		curl_easy_setopt(curl, CURLOPT_READDATA, transfer);
		curl_easy_setopt(curl, CURLOPT_SEEKFUNCTION, seek_body);
		curl_easy_setopt(curl, CURLOPT_SEEKDATA, transfer);
	}
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, append_reply_body);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, http);
	curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, append_reply_header);
	curl_easy_setopt(curl, CURLOPT_HEADERDATA, http);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->cause);
}

static bool
set_transfer_error(const Transfer *transfer, CURLcode code, Error *error)
{
	const char *cause = transfer->cause[0] ? transfer->cause : curl_easy_strerror(code);

	if (transfer->read_errno != 0)
		return error_set(error, ERROR_REPAIR, "the file to upload is unreadable: %s", strerror(transfer->read_errno));
	if (code == CURLE_URL_MALFORMAT)
		return error_set(error, ERROR_REPAIR, "the server's address is not a valid URL");
	if (code != CURLE_PEER_FAILED_VERIFICATION && code != CURLE_SSL_CACERT_BADFILE)
		return error_set(error, ERROR_RETRY, "%s", cause);
	error_set(error, ERROR_REPAIR, "%s", cause);
	return error_set_hint(error, CA_CERTIFICATES_HINT);
}

static bool
run_transfer(CURLM *pool, const Transfer *transfer, Error *error)
{
	const HttpExchange *http = transfer->http;
	struct curl_waitfd cancellation = {.fd = cancellation_get_descriptor(), .events = CURL_WAIT_POLLIN};
	double deadline = clock_get_monotonic() + STALL_TIMEOUT_SECONDS;
	size_t transferred_bytes = 0;

	/* libcurl does I/O only in curl_multi_perform, so this test also keeps a cancelled thread from starting a request.
	 */
	while (!cancellation_is_requested())
	{
		CURLMcode code = curl_multi_perform(pool, &(int){});
		CURLMsg *completion = curl_multi_info_read(pool, &(int){});

		if (code != CURLM_OK)
			return error_set(error, ERROR_RETRY, "%s", curl_multi_strerror(code));
		if (completion != nullptr)
			return completion->data.result == CURLE_OK || set_transfer_error(transfer, completion->data.result, error);

		if (transferred_bytes != transfer->sent_bytes + http->reply.len)
		{
			transferred_bytes = transfer->sent_bytes + http->reply.len;
			deadline = clock_get_monotonic() + STALL_TIMEOUT_SECONDS;
		}
		else if (clock_get_monotonic() > deadline)
			return error_set(error, ERROR_RETRY, "no data was sent or received for %d seconds", STALL_TIMEOUT_SECONDS);
		curl_multi_poll(pool, &cancellation, 1, 1000, nullptr);
	}
	return error_set(error, ERROR_STOPPED, "stopping");
}

bool
http_send(HttpExchange *http, Error *error)
{
	g_clear_pointer(&http->reply_headers, g_ptr_array_unref);
	http->reply_headers = g_ptr_array_new_with_free_func(g_free);
	http->reply.len = 0;
	http->status = 0;

	/* Some URLs come from a credentials file, and libcurl supports many other protocols. */
	if (!url_is_secure(http->url) && strncasecmp(http->url, "http://", strlen("http://")) != 0)
		return error_set(error, ERROR_REPAIR, "the address \"%s\" starts with neither https:// nor http://", http->url);

	/* curl_easy_init comes first, because it initialises libcurl, which is thread-safe since 7.84. */
	Transfer transfer = {.http = http, .curl = curl_easy_init()};
	CURLM *pool = g_private_get(&connection_pool) ?: curl_multi_init();

	g_private_set(&connection_pool, pool);
	set_connection_options(transfer.curl, http);
	set_request_options(&transfer);
	curl_multi_add_handle(pool, transfer.curl);

	bool has_reply = run_transfer(pool, &transfer, error) || descriptors_explain_error(error);

	curl_easy_getinfo(transfer.curl, CURLINFO_RESPONSE_CODE, &http->status);
	curl_multi_remove_handle(pool, transfer.curl);
	curl_easy_cleanup(transfer.curl);
	curl_slist_free_all(transfer.headers);
	return has_reply;
}

/* The variables that libcurl would read for an https:// URL. It applies no_proxy itself. */
static const char *
get_https_proxy()
{
	static const char *const names[] = {"https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"};

	for (int i = 0; i < COUNT_OF(names); i++)
		if (environment_get_value(names[i]) != nullptr)
			return environment_get_value(names[i]);
	return "";
}

bool
http_socket_open(HttpSocket *connection, const char *host, int port, bool is_secure, Error *error)
{
	g_autofree char *url =
	    g_uri_join(G_URI_FLAGS_NONE, "http", nullptr, host, port < 0 && is_secure ? 443 : port, "/", nullptr, nullptr);
	Transfer transfer = {.http = &(HttpExchange){.url = url}, .curl = curl_easy_init()};

	/* libcurl closes the connection when its handle leaves the multi handle, which is not thread-safe. */
	*connection = (HttpSocket){curl_multi_init(), transfer.curl};
	set_connection_options(transfer.curl, transfer.http);
	curl_easy_setopt(transfer.curl, CURLOPT_CONNECT_ONLY, 1L);
	curl_easy_setopt(transfer.curl, CURLOPT_HTTPPROXYTUNNEL, 1L);
	curl_easy_setopt(transfer.curl, CURLOPT_ERRORBUFFER, transfer.cause);
	if (is_secure)
		curl_easy_setopt(transfer.curl, CURLOPT_PROXY, get_https_proxy());
	curl_multi_add_handle(connection->owner, transfer.curl);

	bool is_connected = run_transfer(connection->owner, &transfer, error) || descriptors_explain_error(error);

	curl_easy_setopt(transfer.curl, CURLOPT_ERRORBUFFER, (char *) nullptr);
	curl_easy_getinfo(transfer.curl, CURLINFO_ACTIVESOCKET, &connection->descriptor);
	return is_connected;
}

void
http_socket_close(HttpSocket *connection)
{
	curl_multi_remove_handle(connection->owner, connection->curl);
	curl_easy_cleanup(connection->curl);
	curl_multi_cleanup(connection->owner);
}
