/*
 * BigQuery's REST and Storage Write APIs.
 *
 * Every call blocks and is thread-safe. Transient errors are retried here for about a minute; after that the call fails
 * with ERROR_RETRY or ERROR_QUOTA. No request starts once the calling thread's token is cancelled: the call then fails
 * with ERROR_STOPPED. A write that fails in any of these ways may still have been committed.
 */
#pragma once

#include "common/json.h"
#include "config/config.h"

typedef struct BigQuery BigQuery;

/* A table in the configured project. */
typedef struct TableId
{
	const char *dataset;
	const char *name;
} TableId;

/* Finds the credentials, unless the endpoint is an emulator's. */
[[nodiscard]] BigQuery *bigquery_open(const Config *config, Error *error);
void bigquery_close(BigQuery *bq); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BigQuery, bigquery_close)

/* Where jobs run. Set it, from the changes dataset, before the first job or append. */
void bigquery_set_location(BigQuery *bq, const char *location);

/* The number of retried requests. */
int64_t bigquery_get_retry_count(BigQuery *bq);

/* The bytes billed for every query of this client. */
int64_t bigquery_get_billed_bytes(BigQuery *bq);

/*
 * These take a REST resource without its reference, which they add, and return the server's. The caller frees both.
 * A create can fail with ERROR_EXISTS because of its own first attempt, whose reply was lost.
 */
[[nodiscard]] json_object *bigquery_get_dataset(BigQuery *bq, const char *dataset, Error *error);
[[nodiscard]] json_object *bigquery_create_dataset(BigQuery *bq, const char *dataset, json_object *resource,
                                                   Error *error);
[[nodiscard]] json_object *bigquery_get_table(BigQuery *bq, TableId table, Error *error);
[[nodiscard]] json_object *bigquery_create_table(BigQuery *bq, TableId table, json_object *resource, Error *error);
[[nodiscard]] json_object *bigquery_patch_table(BigQuery *bq, TableId table, json_object *changes, Error *error);

/* Succeeds if the table does not exist. */
[[nodiscard]] bool bigquery_delete_table(BigQuery *bq, TableId table, Error *error);

/* A JSON array of abridged resources, which have a type and a creationTime. The caller frees it. */
[[nodiscard]] json_object *bigquery_list_table_resources(BigQuery *bq, const char *dataset, Error *error);

/* A new array that owns the table names; NULL on failure. */
[[nodiscard]] GPtrArray *bigquery_list_tables(BigQuery *bq, const char *dataset, Error *error);

/* Every row, as an array of arrays of strings and nulls. Free of charge. */
[[nodiscard]] json_object *bigquery_list_rows(BigQuery *bq, TableId table, Error *error);

/* Receives one page of a result, in the form of Query.rows. */
typedef bool PageHandler(json_object *rows, void *argument, Error *error);

typedef struct Query
{
	const char *sql;     /* a statement or a script, which must be idempotent */
	const char *purpose; /* becomes a job label, in addition to the slot label */
	bool fetch_rows;
	bool dry_run;
	bool fetch_statistics;    /* makes has_row_policy valid for a single statement too */
	PageHandler *handle_page; /* instead of fetch_rows, for a result that need not fit in memory */
	void *argument;

	json_object *rows;    /* out: an array of objects of strings and nulls, by column name; the caller frees it */
	int64_t bytes_billed; /* out, after a failure too; for a dry run, the estimate */
	bool has_row_policy;  /* out: it read a table with a row access policy, so BigQuery hides bytes_billed */
} Query;

/* TIMESTAMP cells are returned as microseconds. A failure that has been billed is not retried. */
[[nodiscard]] bool bigquery_query(BigQuery *bq, Query *query, Error *error);

/* Appends a gzipped file of JSON lines to an existing table, and waits for the job. fields is a JSON array, as text. */
[[nodiscard]] bool bigquery_load(BigQuery *bq, TableId table, const char *fields, int descriptor, size_t size,
                                 Error *error);

/* The same for an Avro file, which has its own schema. That may omit columns of the table. */
[[nodiscard]] bool bigquery_load_avro(BigQuery *bq, TableId table, int descriptor, size_t size, Error *error);

/* Waits until no query job with this slot's label is pending or running. */
[[nodiscard]] bool bigquery_wait_for_jobs(BigQuery *bq, Error *error);

/* Waits for this slot's load jobs that are now pending or running, into the tables in the NULL-terminated list. */
[[nodiscard]] bool bigquery_wait_for_loads(BigQuery *bq, const char *const *table_names, Error *error);

typedef struct RowError
{
	int index;
	char *message;
} RowError;

/* One AppendRows request to a table's default stream. */
typedef struct Append
{
	TableId table;
	const Buffer *descriptor; /* a serialised DescriptorProto */
	const Buffer *rows;       /* a serialised ProtoRows */
	bool is_upsert;           /* the rows have _CHANGE_TYPE */

	/*
	 * Out. ERROR_NONE: committed. ERROR_INVALID with row_errors: nothing was committed, because of at least those rows.
	 * ERROR_NOT_FOUND: the Write API does not know the table or one of the columns, or denies access, which it may do
	 * for minutes after a change.
	 */
	Error error;
	GPtrArray *row_errors; /* of RowError; NULL if there are none */
	bool is_status_error;  /* error is a status of the Write API with no row errors, so a load job may still succeed */
} Append;

/*
 * Sends the requests concurrently and sets the result of each. Their commit order is undefined. A status that is not
 * known to be transient is retried too, for about a second.
 */
void bigquery_append(BigQuery *bq, Append *appends, int append_count);

/* Whether to write the rows of a failed append by load job. If so, logs the status unless it is an expected one. */
bool append_should_fall_back(const Append *append);

/* Frees row_errors and sets it to NULL. */
void append_clear_errors(Append *append);
