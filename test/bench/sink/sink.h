/*
 * A proxy for the local BigQuery that acknowledges rows for log tables (*__log) immediately and discards them, and does
 * not create their views. It forwards every other request. Requests are stored as receipts, which the benchmark decodes
 * after the measurement.
 */
#ifndef WAL2BQ_SINK_H
#define WAL2BQ_SINK_H

#include <curl/curl.h>
#include <glib.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LOG_SUFFIX "__log"

typedef enum ReceiptKind
{
	RECEIPT_APPEND = 1, /* the body of an AppendRows call */
	RECEIPT_LOAD = 2    /* an upload that holds a gzip file */
} ReceiptKind;

/* Writes the time as a double, the kind and the length as 32 bits each, and the body. */
void receipt_write(ReceiptKind kind, const GString *body);

/* Returns a handle that sends body to url and appends the response to reply. */
CURL *upstream_create_request(const char *method, const char *url, const GString *body, GString *reply);

/* A header or trailer of the reply, or nullptr. */
const char *upstream_get_header(CURL *request, const char *name);

/* Paths of PEM files. */
typedef struct TlsIdentity
{
	const char *certificate;
	const char *key;
} TlsIdentity;

/* Each serves TLS on a listening socket, as Google does. rest_serve returns immediately; grpc_serve never returns. */
void rest_serve(int listener, TlsIdentity identity, const char *upstream);
void grpc_serve(int listener, TlsIdentity identity, const char *upstream);

#endif
