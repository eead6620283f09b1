/*
 * Converts from a database's encoding to UTF-8, with the same result as the plugin. The server would reject a character
 * that Unicode lacks, such as 0x81 in WIN1252, and so block a copy or a slot permanently. Rows therefore arrive
 * unconverted, and the server converts each distinct character once. Not thread-safe.
 */
#pragma once

#include "postgres/session.h"

/* Disables the server's conversion in both directions. */
#define TRANSCODER_SETTING "client_encoding = SQL_ASCII"

typedef struct Transcoder Transcoder;

/* Returns NULL for UTF8 and SQL_ASCII, which need no conversion. */
Transcoder *transcoder_new(Source *source, const Connection *connection);
void transcoder_free(Transcoder *transcoder); /* takes NULL */

/* Appends the converted text. A character with no Unicode equivalent becomes invalid UTF-8. */
[[nodiscard]] bool transcoder_convert(Transcoder *transcoder, Buffer *out, const char *text, size_t len, Error *error);
