/* The internals of BigQuery, and the helpers for its APIs. */
#pragma once

#include "bigquery/bigquery.h"
#include "google/api.h"
#include "google/grpc_pool.h"

#define DATA_ROLE_HINT "Grant roles/bigquery.dataEditor on the dataset."
#define JOB_ROLE_HINT "Grant roles/bigquery.jobUser on the project, and roles/bigquery.dataEditor on the dataset."

struct BigQuery
{
	const Config *config;
	Api api;
	char *location; /* may be NULL */
	_Atomic int64_t billed_bytes;
	GrpcPool *append_calls; /* NULL if no gRPC endpoint is set */
};

/* The project's URL under root ("" or "/upload"), then path, with each '*' replaced by an escaped argument. */
Buffer bigquery_build_url(const BigQuery *bq, const char *root, const char *path, ...);

/* Adds the project, the dataset and the table, if it has a name, to a new member of the object. */
void bigquery_put_reference(const BigQuery *bq, json_object *object, const char *member, TableId table);

/*
 * Fetches the pages of a listing from page_token (NULL is the first), and appends the elements of each page's array
 * member to items. call.url must end in a query string.
 */
[[nodiscard]] bool bigquery_fetch_pages(BigQuery *bq, ApiCall call, const char *page_token, const char *member,
                                        json_object *items, Error *error);

/* A new reference to the value of one cell, of a row in BigQuery's {"f": [{"v": ...}]} format. */
json_object *bigquery_ref_cell(json_object *row, int column);

/* Stores an AppendRowsResponse's result in append. Returns false, changing nothing, if response is malformed. */
bool append_parse_response(Bytes response, Append *append);

/* Sets the error for a call that ended with this code. details is a serialised google.rpc.Status, or empty. */
void append_set_status_error(GrpcCode code, Bytes message, Bytes details, Error *error);
