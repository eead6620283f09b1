/*
 * Replaces the values of hashed columns with their HMAC-SHA256. Every producer writes a hashed column as PostgreSQL's
 * text, and its lines then pass through here, so that the key never reaches the server. Not thread-safe.
 */
#pragma once

#include "common/json.h"
#include "config/config.h"
#include "rows/members.h"

typedef struct ColumnHasher ColumnHasher;

/* Borrows config, whose hash_key must be set. */
ColumnHasher *column_hasher_new(const Config *config);

/* Sets *hasher to NULL if no rule hashes a column. */
[[nodiscard]] bool column_hasher_open(const Config *config, ColumnHasher **hasher, Error *error);
void column_hasher_free(ColumnHasher *hasher); /* takes NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ColumnHasher, column_hasher_free)

/* Hashes the missing values in a schema object, and adds a dependency that changes with the key. */
void column_hasher_hash_schema(ColumnHasher *hasher, json_object *schema);

/* For lines that are not preceded by their schema line. */
void column_hasher_register_schema(ColumnHasher *hasher, json_object *schema);

/* Appends the lines with their values hashed. If one is malformed it fails, and out must be discarded. */
[[nodiscard]] bool column_hasher_hash_lines(ColumnHasher *hasher, const char *lines, size_t len, Buffer *out,
                                            Error *error);

/* Appends the HMAC, in hex. */
void column_hasher_add_hash(ColumnHasher *hasher, Buffer *out, const char *bytes, size_t len);

/* Whether the table's _key is derived from a hashed column, and must therefore be hashed too. */
bool column_hasher_is_key_hashed(json_object *schema);

/* For RowWriter. Thread-safe. */
void sha256_compute(const void *bytes, size_t len, unsigned char digest[32]);

/* Replaces the lines with their hashed form; on failure they must be discarded. A no-op if hasher is NULL. */
[[nodiscard]] bool column_hasher_hash_buffer(ColumnHasher *hasher, Buffer *lines, Error *error);
