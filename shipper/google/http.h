/*
 * One HTTP request and its reply, with no retries. Each thread has its own connection pool, which is closed when the
 * thread exits. No request starts once the calling thread's token is cancelled.
 */
#pragma once

#include <curl/curl.h>

#include "common/error.h"

#define CA_CERTIFICATES_HINT "Install the system's CA certificates, or name the right ones with --ca-file."
#define HTTP2_HINT "Check --grpc-endpoint, and that any proxy carries HTTP/2; or use --transport load."

/* There is no total timeout: a transfer fails only when it makes no progress. */
constexpr int STALL_TIMEOUT_SECONDS = 30;

/* A request's body: bytes, then the file's contents, then suffix. Each part is optional and borrowed. */
typedef struct HttpBody
{
	const char *content_type;
	const char *bytes;
	size_t byte_count;
	int file_descriptor;
	size_t file_size;
	const char *suffix;
} HttpBody;

typedef struct HttpExchange
{
	const char *method;
	const char *url;
	const char *ca_file;       /* NULL trusts the system's certificates */
	const char *bearer_token;  /* may be NULL */
	const char *quota_project; /* may be NULL */
	HttpBody body;
	struct curl_slist *headers;
	bool is_link_local; /* for a metadata server: a short connect timeout, and no proxy */

	/* Out, reset by each http_send. After a failure they hold what had been received. */
	long status;
	Buffer reply;
	GPtrArray *reply_headers;
} HttpExchange;

/* A NULL value adds nothing. */
void http_add_header(HttpExchange *http, const char *name, const char *value);

/* Returns true if a complete reply arrived, whatever its status. The error's message is only the cause. */
[[nodiscard]] bool http_send(HttpExchange *http, Error *error);

/* NULL if the reply has no such header. */
const char *http_get_reply_header(const HttpExchange *http, const char *name);

void http_clear(HttpExchange *http);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(HttpExchange, http_clear)

/* Closes the calling thread's connection pool. */
void http_disconnect();

/* A TCP connection, direct or through a proxy's tunnel, for curl_easy_send and curl_easy_recv. It is in no pool. */
typedef struct HttpSocket
{
	CURLM *owner;
	CURL *curl;
	curl_socket_t descriptor;
} HttpSocket;

/* is_secure selects the proxy, and the port if that is negative; the caller does the TLS. Close it after a failure too.
 */
[[nodiscard]] bool http_socket_open(HttpSocket *connection, const char *host, int port, bool is_secure, Error *error);
void http_socket_close(HttpSocket *connection); /* accepts a zeroed one */

bool url_is_secure(const char *url);

/* The functions below are in encoding.c. */

/* Percent-encodes all but unreserved characters. */
void url_add_escaped(Buffer *out, const char *text);

/* Appends name=value to a form, or to a URL's query after its '?'. A NULL value adds nothing. */
void url_add_field(Buffer *out, const char *name, const char *value);

/* The URL-safe alphabet, without padding. */
void base64url_encode(Buffer *out, const void *bytes, size_t length);

/* Padding is optional. Returns false if text is not base64, which g_base64_decode would not detect. */
bool base64_decode(Buffer *out, const char *text);
