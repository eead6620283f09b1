/* Puts what BigQuery stores for us under the configured Cloud KMS key. A NULL key leaves everything to the defaults. */
#pragma once

#include "bigquery/bigquery.h"

/* Adds an EncryptionConfiguration to the object. */
void encryption_put_key(json_object *object, const char *member, const char *key);

/*
 * Sets the statement of a jobs.query request, with the key for its result and for each CREATE TABLE ... AS that
 * starts a line. BigQuery takes no key for the result of a script, so a script must not return row values.
 */
void encryption_put_query(json_object *request, const char *sql, bool is_script, const char *key);

/* Fails with ERROR_REPAIR if the resource is that of a table under another key. */
[[nodiscard]] bool encryption_check_table(TableId table, json_object *resource, const char *key, Error *error);
