/* Shared by resync, erase and repairs: they post requests to the running service or, if there is none, serve them
 * directly. */
#pragma once

#include "destination/journal.h"
#include "model/request.h"
#include "postgres/source.h"
#include "runtime/replication.h"

typedef struct RequestClient
{
	const Config *config;
	Source *source;
	ChangesDataset *dataset;
	const Journal *journal;
	GPtrArray *requests; /* of AdminRequest */
	const void *context; /* for the RequestBuilder */
	RunOptions options;  /* used if no service is running */

	/* If set, it follows a run that has finished or a request that was served, and returns the exit code. */
	int (*report_result)(struct RequestClient *client);
} RequestClient;

/* Adds to client->requests, and may set client->options and client->report_result. */
typedef bool RequestBuilder(RequestClient *client, Error *error);

/* success_message, unless NULL, is logged once a running service has served the requests. Returns the exit code. */
int request_client_run(const Config *config, RequestBuilder *build_requests, const char *success_message);
int request_client_run_with_context(const Config *config, RequestBuilder *build_requests, const void *context,
                                    const char *success_message);

/* A new array that borrows the records of the active tables that match pattern. No match is an error. */
[[nodiscard]] GPtrArray *request_client_find_tables(const RequestClient *client, const char *pattern, Error *error);

/* Adds a request with a random ID and a zero watermark, and returns it. */
AdminRequest *request_client_add(RequestClient *client, RequestKind kind, const char *base_name, const char *key);
