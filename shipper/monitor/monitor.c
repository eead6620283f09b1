/* Exposes a running shipper's status over HTTP, on the terminal and to systemd. */
#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>
#include <pthread.h>
#include <systemd/sd-daemon.h>

#include "common/cancellation.h"
#include "common/log.h"
#include "monitor/report_text.h"

constexpr double TERMINAL_REDRAW_SECONDS = 0.5;
constexpr double PROGRESS_LOG_SECONDS = 10;
constexpr int MAX_COPIES_SHOWN = 8;

struct Monitor
{
	const char *slot;
	Reporter reporter;
	void *context;
	struct MHD_Daemon *server;
	pthread_t progress_thread;
	Cancellation *stop_token; /* the progress thread's own, since it must outlast a cancelled replication */
};

static void
table_report_free(void *table)
{
	g_free(((TableReport *) table)->table);
	g_free(((TableReport *) table)->detail);
	g_free(table);
}

static void
report_clear(Report *report)
{
	g_ptr_array_unref(report->tables);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Report, report_clear)

static Report
collect_report(const Monitor *monitor)
{
	Report report = {.tables = g_ptr_array_new_with_free_func(table_report_free)};

	monitor->reporter(monitor->context, &report);
	return report;
}

void
service_notify_ready(const char *status)
{
	g_auto(Buffer) line = {};

	log_add_printable(&line, status, " ");
	sd_notifyf(0, "READY=1\nSTATUS=%s", buffer_text(&line));
}

/* Returns the HTTP status. */
static unsigned
write_response_body(const Monitor *monitor, const char *path, Buffer *body)
{
	bool is_metrics = string_equal(path, "/metrics");

	/* It does not wait for the coordinator's report, so load or a slow start cannot get the process killed. */
	if (string_equal(path, "/livez"))
	{
		buffer_add_text(body, "ok\n");
		return MHD_HTTP_OK;
	}
	if (!is_metrics && !string_equal(path, "/healthz"))
	{
		buffer_add_text(body, "not found; try /metrics, /healthz or /livez\n");
		return MHD_HTTP_NOT_FOUND;
	}

	g_auto(Report) report = collect_report(monitor);

	if (is_metrics)
		report_add_metrics(body, &report, monitor->slot);
	return is_metrics || report_add_health(body, &report) ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE;
}

static enum MHD_Result
handle_request(void *monitor, struct MHD_Connection *connection, const char *path, const char *method, const char *,
               const char *, size_t *, void **)
{
	g_auto(Buffer) body = {};
	bool is_read = string_equal(method, MHD_HTTP_METHOD_GET) || string_equal(method, MHD_HTTP_METHOD_HEAD);
	unsigned status = is_read ? write_response_body(monitor, path, &body) : MHD_HTTP_METHOD_NOT_ALLOWED;
	struct MHD_Response *response = MHD_create_response_from_buffer(body.len, body.data, MHD_RESPMEM_MUST_COPY);

	if (response == nullptr)
		return MHD_NO;
	MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8");

	enum MHD_Result result = MHD_queue_response(connection, status, response);

	MHD_destroy_response(response);
	return result;
}

/* address is PORT, HOST:PORT or [IPV6]:PORT. */
static bool
start_server(Monitor *monitor, const char *address, Error *error)
{
	const char *colon = strrchr(address, ':');
	ptrdiff_t bracket = address[0] == '[';
	g_autofree char *host =
	    colon ? g_strndup(address + bracket, MAX(colon - address - 2 * bracket, 0)) : g_strdup("127.0.0.1");
	const char *port = colon ? colon + 1 : address;
	struct addrinfo *info;
	int code = getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &info);

	if (code != 0)
		return error_set(error, ERROR_USAGE, "could not find the metrics host %s: %s", host, gai_strerror(code));
	monitor->server =
	    MHD_start_daemon(MHD_USE_AUTO_INTERNAL_THREAD | (info->ai_family == AF_INET6 ? MHD_USE_IPv6 : 0), 0, nullptr,
	                     nullptr, handle_request, monitor, MHD_OPTION_SOCK_ADDR, info->ai_addr,
	                     MHD_OPTION_CONNECTION_LIMIT, 64u, MHD_OPTION_CONNECTION_TIMEOUT, 10u, MHD_OPTION_END);
	code = errno;
	freeaddrinfo(info);
	if (monitor->server == nullptr)
	{
		error_set(error, ERROR_REPAIR, "could not serve metrics on %s port %s: %s", host, port, strerror(code));
		return error_set_hint(error, "Give --metrics a free port, on an address of this machine.");
	}
	log_info("serving /metrics and /healthz at http://%s%s%s:%d", bracket ? "[" : "", host, bracket ? "]" : "",
	         MHD_get_daemon_info(monitor->server, MHD_DAEMON_INFO_BIND_PORT)->port);
	return true;
}

static void
show_copy_progress(const Monitor *monitor, bool is_terminal)
{
	g_auto(Report) report = collect_report(monitor);
	g_auto(Buffer) out = {};
	const char *separator = is_terminal ? "\n" : "; ";
	int copy_count = 0;

	ARRAY_EACH (const TableReport, table, report.tables)
	{
		if (table->copy_seconds <= 0 || ++copy_count > MAX_COPIES_SHOWN)
			continue;
		buffer_add_text(&out, copy_count == 1 ? "" : separator);
		report_add_progress(&out, table, is_terminal);
	}
	if (copy_count > MAX_COPIES_SHOWN)
		buffer_printf(&out, "%sand %d more", separator, copy_count - MAX_COPIES_SHOWN);

	if (is_terminal)
		log_set_footer(buffer_text(&out));
	else if (copy_count > 0)
		log_info("copying %s", buffer_text(&out));
}

static void *
run_progress_loop(void *argument)
{
	const Monitor *monitor = argument;
	bool is_terminal = log_set_footer(nullptr);

	cancellation_set_current(monitor->stop_token);
	while (cancellation_sleep(is_terminal ? TERMINAL_REDRAW_SECONDS : PROGRESS_LOG_SECONDS))
		show_copy_progress(monitor, is_terminal);
	log_set_footer(nullptr);
	return nullptr;
}

static void
monitor_free(Monitor *monitor)
{
	g_clear_pointer(&monitor->server, MHD_stop_daemon);
	cancellation_unref(monitor->stop_token);
	g_free(monitor);
}

Monitor *
monitor_start(const char *address, const char *slot, Reporter reporter, void *context, Error *error)
{
	Monitor *monitor = g_new(Monitor, 1);

	*monitor = (Monitor){slot, reporter, context, .stop_token = cancellation_new()};
	if (address == nullptr || start_server(monitor, address, error))
	{
		int code = pthread_create(&monitor->progress_thread, nullptr, run_progress_loop, monitor);

		if (code == 0)
			return monitor;
		error_set(error, ERROR_RETRY, "could not start the monitor: %s", strerror(code));
	}
	monitor_free(monitor);
	return nullptr;
}

void
monitor_stop(Monitor *monitor)
{
	if (monitor == nullptr)
		return;
	cancellation_cancel(monitor->stop_token);
	pthread_join(monitor->progress_thread, nullptr);
	monitor_free(monitor);
}
