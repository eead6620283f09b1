#include "google/tunnel.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <pthread.h>

#include "common/cancellation.h"
#include "common/clock.h"
#include "common/descriptors.h"
#include "google/http.h"

constexpr int HANDSHAKE_TIMEOUT_SECONDS = 15;

/* For ALPN: the name's length, and the name. */
static const unsigned char http2_protocol[] = {2, 'h', '2'};

struct Tunnel
{
	HttpSocket socket;
	BIO *chain; /* the TLS filter, if there is one, and then the socket */
	CURLcode socket_result;
	bool is_write_blocked;
};

static BIO_METHOD *socket_method;

static int
read_socket(BIO *bio, char *bytes, size_t capacity, size_t *count)
{
	Tunnel *tunnel = BIO_get_data(bio);

	BIO_clear_retry_flags(bio);
	if ((tunnel->socket_result = curl_easy_recv(tunnel->socket.curl, bytes, capacity, count)) == CURLE_AGAIN)
		BIO_set_retry_read(bio);
	return tunnel->socket_result == CURLE_OK && *count > 0;
}

static int
write_socket(BIO *bio, const char *bytes, size_t length, size_t *count)
{
	Tunnel *tunnel = BIO_get_data(bio);

	BIO_clear_retry_flags(bio);
	tunnel->socket_result = curl_easy_send(tunnel->socket.curl, bytes, length, count);
	if ((tunnel->is_write_blocked = tunnel->socket_result == CURLE_AGAIN))
		BIO_set_retry_write(bio);
	return tunnel->socket_result == CURLE_OK;
}

static long
control_socket(BIO *, int command, long, void *)
{
	return command == BIO_CTRL_FLUSH;
}

static void
create_socket_method()
{
	socket_method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "libcurl socket");
	BIO_meth_set_read_ex(socket_method, read_socket);
	BIO_meth_set_write_ex(socket_method, write_socket);
	BIO_meth_set_ctrl(socket_method, control_socket);
}

SSL_CTX *
tunnel_create_tls_context(const char *ca_file, Error *error)
{
	SSL_CTX *context = SSL_CTX_new(TLS_client_method());
	bool is_loaded =
	    ca_file != nullptr ? SSL_CTX_load_verify_file(context, ca_file) : SSL_CTX_set_default_verify_paths(context);

	ERR_clear_error();
	if (!is_loaded)
	{
		SSL_CTX_free(context);
		error_set(error, ERROR_REPAIR, "could not read the CA certificates in %s", ca_file ?: "the system's store");
		error_set_hint(error, CA_CERTIFICATES_HINT);
		descriptors_explain_error(error);
		return nullptr;
	}
	SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
	SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);

	/* As in libcurl, any certificate in ca_file is a trust anchor, even an intermediate one. */
	X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
	SSL_CTX_set_alpn_protos(context, http2_protocol, sizeof(http2_protocol));
	SSL_CTX_set_mode(context, SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
	SSL_CTX_set_read_ahead(context, true);
	return context;
}

/* Call after an operation on the chain has failed. Returns 0 if it would block, and otherwise -1. */
static int
handle_io_failure(const Tunnel *tunnel, Error *error)
{
	const char *cause = ERR_reason_error_string(ERR_peek_last_error()) ?: "it was closed by the server";

	ERR_clear_error();
	if (BIO_should_retry(tunnel->chain))
		return 0;
	if (tunnel->socket_result != CURLE_OK && tunnel->socket_result != CURLE_AGAIN)
		cause = curl_easy_strerror(tunnel->socket_result);
	error_set(error, ERROR_RETRY, "the connection failed: %s", cause);
	return -1;
}

static bool
run_handshake(const Tunnel *tunnel, Error *error)
{
	double deadline = clock_get_monotonic() + HANDSHAKE_TIMEOUT_SECONDS;

	for (ERR_clear_error(); BIO_do_handshake(tunnel->chain) != 1; tunnel_wait(tunnel))
	{
		if (handle_io_failure(tunnel, error) < 0)
			return false;
		if (cancellation_is_requested())
			return error_set(error, ERROR_STOPPED, "stopping");
		if (clock_get_monotonic() > deadline)
			return error_set(error, ERROR_RETRY, "the TLS handshake took over %d seconds", HANDSHAKE_TIMEOUT_SECONDS);
	}
	return true;
}

static bool
start_tls(Tunnel *tunnel, SSL_CTX *context, const char *host, Error *error)
{
	SSL *tls = nullptr;
	unsigned protocol_length;

	tunnel->chain = BIO_push(BIO_new_ssl(context, true), tunnel->chain);
	BIO_get_ssl(tunnel->chain, &tls);
	if (!SSL_set1_host(tls, host) || (!g_hostname_is_ip_address(host) && !SSL_set_tlsext_host_name(tls, host)))
		return error_set(error, ERROR_REPAIR, "the host name \"%s\" is not valid for TLS", host);
	if (!run_handshake(tunnel, error))
	{
		if (SSL_get_verify_result(tls) == X509_V_OK)
			return false;
		error_set(error, ERROR_REPAIR, "the certificate of %s is not trusted: %s", host,
		          X509_verify_cert_error_string(SSL_get_verify_result(tls)));
		error_set_hint(error, CA_CERTIFICATES_HINT);
		return descriptors_explain_error(error);
	}
	SSL_get0_alpn_selected(tls, &(const unsigned char *){}, &protocol_length);
	if (protocol_length > 0)
		return true;
	error_set(error, ERROR_RETRY, "%s does not offer HTTP/2", host);
	return error_set_hint(error, HTTP2_HINT);
}

Tunnel *
tunnel_open(const char *url, SSL_CTX *tls_context, Error *error)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	g_autoptr(GUri) uri = g_uri_parse(url, G_URI_FLAGS_ENCODED, nullptr);
	g_autoptr(Tunnel) tunnel = g_new0(Tunnel, 1);

	if (uri == nullptr || g_uri_get_host(uri) == nullptr || *g_uri_get_host(uri) == '\0')
	{
		error_set(error, ERROR_REPAIR, "the server's address is not a valid URL");
		return nullptr;
	}
	if (!http_socket_open(&tunnel->socket, g_uri_get_host(uri), g_uri_get_port(uri), tls_context != nullptr, error))
		return nullptr;
	pthread_once(&once, create_socket_method);
	tunnel->chain = BIO_new(socket_method);
	BIO_set_data(tunnel->chain, tunnel);
	BIO_set_init(tunnel->chain, true);
	if (tls_context != nullptr && !start_tls(tunnel, tls_context, g_uri_get_host(uri), error))
		return nullptr;
	return g_steal_pointer(&tunnel);
}

void
tunnel_close(Tunnel *tunnel)
{
	if (tunnel == nullptr)
		return;
	BIO_free_all(tunnel->chain);
	ERR_clear_error();
	http_socket_close(&tunnel->socket);
	g_free(tunnel);
}

ssize_t
tunnel_read(Tunnel *tunnel, void *bytes, size_t capacity, Error *error)
{
	size_t count;

	ERR_clear_error();
	return BIO_read_ex(tunnel->chain, bytes, capacity, &count) ? (ssize_t) count : handle_io_failure(tunnel, error);
}

ssize_t
tunnel_write(Tunnel *tunnel, const void *bytes, size_t length, Error *error)
{
	size_t count;

	ERR_clear_error();
	return BIO_write_ex(tunnel->chain, bytes, length, &count) ? (ssize_t) count : handle_io_failure(tunnel, error);
}

void
tunnel_wait(const Tunnel *tunnel)
{
	struct pollfd events[] = {{tunnel->socket.descriptor, POLLIN | (tunnel->is_write_blocked ? POLLOUT : 0)},
	                          {cancellation_get_descriptor(), POLLIN}};

	poll(events, COUNT_OF(events), 1000);
}
