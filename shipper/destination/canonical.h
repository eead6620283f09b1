/*
 * The string that is hashed for a row. It is built twice: in C from a line, and in SQL from the stored columns.
 *
 * It is the key; then for each column its value, "!" and its exact text if it has one, and a comma; then the JSON
 * columns' documents, each followed by "|". Strings follow their length, and NULL is empty, so different rows give
 * different strings.
 */
#pragma once

#include "destination/table_context.h"

/* For scanning the lines of that schema. */
Layout *canonical_layout_new(const TableSchema *schema);

void canonical_row_add(Buffer *out, const Layout *layout, const Line *line, bool has_leaf_in_key);

/* An expression over a row e of a compaction's result. */
void canonical_row_add_sql(Buffer *out, const TableContext *context);

/*
 * A JSON value from a scanned line, in the form that sql/bigquery/verify_documents.sql gives to the stored one: no
 * spaces; members in the byte order of their names; only quotes and backslashes escaped; integers as digits and other
 * numbers as doubles.
 */
void canonical_json_add(Buffer *out, Span value);

/*
 * printf's %.16e, the only format that BigQuery documents and that distinguishes all doubles. Both zeroes give "0",
 * since a BigQuery table need not preserve the sign.
 */
void canonical_float_add(Buffer *out, double value);

/* The part of the expression key, a _key, that is the same in every copy of its row. The caller frees it. */
char *canonical_key_get_sql(const TableContext *context, const char *key);
