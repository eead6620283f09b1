/* The REST side: load jobs for log tables complete as soon as their upload ends. */
#include <err.h>
#include <inttypes.h>
#include <microhttpd.h>

#include "sink.h"

#define SESSION_PATH "/discard"

typedef struct Request
{
	char *target; /* the path and the query, as sent */
	bool started;
	GString *body;
} Request;

static const char *
get_header(struct MHD_Connection *connection, const char *name)
{
	return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

static enum MHD_Result
send_response(struct MHD_Connection *connection, long status, const char *body, const char *location)
{
	struct MHD_Response *response = MHD_create_response_from_buffer(strlen(body), (char *) body, MHD_RESPMEM_MUST_COPY);
	enum MHD_Result result;

	MHD_add_response_header(response, "Content-Type", "application/json");
	if (location != nullptr)
		MHD_add_response_header(response, "Location", location);
	result = MHD_queue_response(connection, status, response);
	MHD_destroy_response(response);
	return result;
}

static enum MHD_Result
forward_request(struct MHD_Connection *connection, const char *upstream, const char *method, const Request *request)
{
	const char *type = get_header(connection, "Content-Type");
	char *url = g_strdup_printf("%s%s", upstream, request->target);
	char *type_line = g_strdup_printf("Content-Type: %s", type ? type : "");
	struct curl_slist *headers = curl_slist_append(curl_slist_append(nullptr, type_line), "Expect:");
	g_autoptr(GString) reply = g_string_new(nullptr);
	CURL *call = upstream_create_request(method, url, request->body, reply);
	long status = MHD_HTTP_BAD_GATEWAY;
	enum MHD_Result result;

	curl_easy_setopt(call, CURLOPT_HTTPHEADER, headers);
	if (curl_easy_perform(call) == CURLE_OK)
		curl_easy_getinfo(call, CURLINFO_RESPONSE_CODE, &status);
	result = send_response(connection, status, reply->str, upstream_get_header(call, "Location"));
	curl_easy_cleanup(call);
	curl_slist_free_all(headers);
	g_free(type_line);
	g_free(url);
	return result;
}

static enum MHD_Result
open_session(struct MHD_Connection *connection)
{
	char *location = g_strdup_printf("https://%s" SESSION_PATH, get_header(connection, "Host"));
	enum MHD_Result result = send_response(connection, MHD_HTTP_OK, "{}", location);

	g_free(location);
	return result;
}

/* The benchmark never reads these views, and validating their SQL would cost the local BigQuery minutes for thousands
 * of tables. */
static bool
creates_view_of_log(const char *target, const char *body)
{
	return g_str_has_suffix(target, "/tables") && (strstr(body, "__live\"") || strstr(body, "__history\""));
}

/*
 * The shipper copies a table again if its log has fewer rows than it sent, and the discarded rows are not there to be
 * counted. So each count is raised by more rows than any shipper can have sent by now.
 */
static void
raise_log_row_count(GString *query)
{
	constexpr int64_t MAX_ROWS_PER_MICROSECOND = 100;
	g_autofree char *count =
	    g_strdup_printf(" + %" PRId64 " AS row_count", g_get_monotonic_time() * MAX_ROWS_PER_MICROSECOND);

	g_string_replace(query, " AS row_count", count, 1);
}

static enum MHD_Result
route_request(struct MHD_Connection *connection, const char *upstream, const char *method, Request *request)
{
	/* The job's description is text, and comes before any file. */
	bool loads_log = strstr(request->target, "uploadType=") && strstr(request->body->str, LOG_SUFFIX "\"");

	if (creates_view_of_log(request->target, request->body->str))
		return send_response(connection, MHD_HTTP_OK, request->body->str, nullptr);
	if (!strstr(request->target, "uploadType=") && strstr(request->body->str, LOG_SUFFIX "`"))
		raise_log_row_count(request->body);
	if (loads_log && strstr(request->target, "uploadType=resumable"))
		return open_session(connection);
	if (!loads_log && strcmp(request->target, SESSION_PATH) != 0)
		return forward_request(connection, upstream, method, request);
	receipt_write(RECEIPT_LOAD, request->body);
	return send_response(connection, MHD_HTTP_OK, "{\"status\":{\"state\":\"DONE\"}}", nullptr);
}

static enum MHD_Result
on_data(void *upstream, struct MHD_Connection *connection, const char *path, const char *method, const char *version,
        const char *bytes, size_t *len, void **context)
{
	Request *request = *context;

	(void) path, (void) version;
	if (request->started && *len == 0)
		return route_request(connection, upstream, method, request);
	request->started = true;
	g_string_append_len(request->body, bytes, *len);
	*len = 0;
	return MHD_YES;
}

static void *
on_start(void *unused, const char *target, struct MHD_Connection *connection)
{
	Request *request = g_new0(Request, 1);

	(void) unused, (void) connection;
	request->body = g_string_new(nullptr);
	request->target = g_strdup(target);
	return request;
}

static void
on_end(void *unused, struct MHD_Connection *connection, void **context, enum MHD_RequestTerminationCode reason)
{
	Request *request = *context;

	(void) unused, (void) connection, (void) reason;
	g_string_free(request->body, true);
	g_free(request->target);
	g_free(request);
}

static char *
read_file(const char *path)
{
	FILE *file = fopen(path, "r");
	char *contents = nullptr;
	size_t capacity = 0;

	if (file == nullptr || getdelim(&contents, &capacity, '\0', file) < 0)
		err(1, "could not read %s", path);
	fclose(file);
	return contents;
}

void
rest_serve(int listener, TlsIdentity identity, const char *upstream)
{
	if (!MHD_start_daemon(MHD_USE_TLS | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD, 0, nullptr,
	                      nullptr, on_data, (void *) upstream, MHD_OPTION_LISTEN_SOCKET, listener,
	                      MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t) 1 << 20, MHD_OPTION_URI_LOG_CALLBACK, on_start,
	                      nullptr, MHD_OPTION_NOTIFY_COMPLETED, on_end, nullptr, MHD_OPTION_HTTPS_MEM_CERT,
	                      read_file(identity.certificate), MHD_OPTION_HTTPS_MEM_KEY, read_file(identity.key),
	                      MHD_OPTION_END))
		errx(1, "could not serve HTTP");
}
