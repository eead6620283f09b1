/*
 * Restricts a comparison's differences to the keys whose row meets a condition on either side. BigQuery cannot evaluate
 * PostgreSQL's SQL, so the stored rows that differ are sent to the source for that.
 */
#pragma once

#include "verify/checksum_table.h"

/* Deletes the other keys from difference_table, a quoted name. matching_rows has the source's, and gains the others. */
[[nodiscard]] bool condition_filter_apply(const ChecksumTable *table, const char *condition_sql,
                                          SourceChecksum *matching_rows, const bool differs[BUCKET_COUNT],
                                          const char *difference_table, Error *error);
