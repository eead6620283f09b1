/* Usage: sink REST_URL GRPC_URL CERTIFICATE KEY RECEIPTS. Prints its REST port and its gRPC port. */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/uio.h>
#include <time.h>

#include "sink.h"

static int receipts;

/* One write to a file in append mode, so threads need no lock. */
void
receipt_write(ReceiptKind kind, const GString *body)
{
	struct timespec now;
	struct
	{
		double time;
		uint32_t kind;
		uint32_t len;
	} header = {.kind = kind, .len = body->len};
	struct iovec parts[] = {{&header, sizeof(header)}, {body->str, body->len}};

	clock_gettime(CLOCK_REALTIME, &now);
	header.time = now.tv_sec + now.tv_nsec / 1e9;
	if (writev(receipts, parts, G_N_ELEMENTS(parts)) != (ssize_t) (sizeof(header) + body->len))
		err(1, "could not write a receipt");
}

static size_t
append_reply_bytes(char *bytes, size_t size, size_t count, void *reply)
{
	g_string_append_len(reply, bytes, size * count);
	return size * count;
}

CURL *
upstream_create_request(const char *method, const char *url, const GString *body, GString *reply)
{
	CURL *request = curl_easy_init();

	curl_easy_setopt(request, CURLOPT_URL, url);
	curl_easy_setopt(request, CURLOPT_CUSTOMREQUEST, method);
	curl_easy_setopt(request, CURLOPT_PROXY, "");
	curl_easy_setopt(request, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(request, CURLOPT_WRITEFUNCTION, append_reply_bytes);
	curl_easy_setopt(request, CURLOPT_WRITEDATA, reply);
	if (body->len > 0)
	{
		curl_easy_setopt(request, CURLOPT_POSTFIELDS, body->str);
		curl_easy_setopt(request, CURLOPT_POSTFIELDSIZE, (long) body->len);
	}
	return request;
}

const char *
upstream_get_header(CURL *request, const char *name)
{
	struct curl_header *header;

	return curl_easy_header(request, name, 0, CURLH_HEADER | CURLH_TRAILER, -1, &header) == CURLHE_OK ? header->value
	                                                                                                  : nullptr;
}

static int
listen_on_loopback(void)
{
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	socklen_t size = sizeof(address);
	int listener = socket(AF_INET, SOCK_STREAM, 0);

	if (bind(listener, (struct sockaddr *) &address, size) != 0 || listen(listener, SOMAXCONN) != 0 ||
	    getsockname(listener, (struct sockaddr *) &address, &size) != 0)
		err(1, "could not listen");
	printf("%d\n", ntohs(address.sin_port));
	fflush(stdout);
	return listener;
}

int
main(int argc, char **argv)
{
	if (argc != 6)
		errx(1, "usage: sink REST_URL GRPC_URL CERTIFICATE KEY RECEIPTS");
	if ((receipts = open(argv[5], O_WRONLY | O_CREAT | O_APPEND, 0600)) < 0)
		err(1, "could not open %s", argv[5]);
	signal(SIGPIPE, SIG_IGN);
	curl_global_init(CURL_GLOBAL_DEFAULT);
	rest_serve(listen_on_loopback(), (TlsIdentity){argv[3], argv[4]}, argv[1]);
	grpc_serve(listen_on_loopback(), (TlsIdentity){argv[3], argv[4]}, argv[2]);
}
