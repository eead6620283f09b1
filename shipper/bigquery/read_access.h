/* Whether queries see a table's stored values. Masking and row access policies change a result without an error. */
#pragma once

#include "bigquery/bigquery.h"

/* Whether one of the table's columns has a policy tag, a data policy or a data governance tag. */
bool read_access_has_protected_columns(json_object *resource);

/* Fails with ERROR_DENIED unless the caller can read every row, and every column unmasked. Free of charge. */
[[nodiscard]] bool read_access_check(BigQuery *bq, TableId table, json_object *resource, Error *error);
