/* Encoding of json, jsonb and hstore values as BigQuery's JSON type. */
#ifndef WAL2BQ_DOCUMENT_H
#define WAL2BQ_DOCUMENT_H

#include "buffer.h"
#include "encode_result.h"

/* BigQuery accepts 500 levels of nesting; the row object and an array column may use two. */
constexpr int DOCUMENT_MAX_DEPTH = 498;

/* Any decimal number with at most this many significant digits survives a round trip through a double. */
constexpr int DOCUMENT_SAFE_DIGITS = 15;

/* Does not validate the syntax, which PostgreSQL has done. Only the json type can have duplicate keys. */
EncodeResult document_add_json(struct Buffer *out, const char *text, size_t len, bool allows_duplicate_keys);

EncodeResult document_add_hstore(struct Buffer *out, const char *text, size_t len);

#endif
