/* JSON string output. */
#ifndef WAL2BQ_JSON_H
#define WAL2BQ_JSON_H

#include "buffer.h"

/* Appends valid UTF-8 as a quoted JSON string. Escapes only what JSON requires, as PostgreSQL's escape_json does. */
void json_add_string(struct Buffer *out, const char *text, size_t len);

/* The same for an identifier or a message, which may contain invalid UTF-8 (see utf8_add_escaped). */
void json_add_name(struct Buffer *out, const char *name);

/* Returns the number of leading bytes that need no escaping in a JSON string. */
size_t json_plain_prefix(const char *text, size_t len);

/* Appends base64 without quotes. Chunks concatenate correctly if len is a multiple of 3 in all but the last. */
void json_add_base64(struct Buffer *out, const void *bytes, size_t len);

#endif
