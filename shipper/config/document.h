/* Reads hand-written text and JSON files. */
#pragma once

#include "common/error.h"
#include "common/json.h"

/* Reads a text file into an empty buffer, without its byte order mark. */
[[nodiscard]] bool document_read_text(const char *path, Buffer *text, Error *error);

/*
 * Parses a JSON object or array, with comments and trailing commas. A duplicate key is an error. path is only for
 * messages. The caller frees the result.
 */
[[nodiscard]] json_object *document_parse_json(const char *path, const char *text, Error *error);

/* document_read_text, then document_parse_json. */
[[nodiscard]] json_object *document_read_json(const char *path, Error *error);

/* The length of the string, comment or bare word that starts here; 1 for any other character. */
size_t document_get_token_length(const char *at);

/* Whether token is white space or a comment. */
bool document_is_blank_token(const char *token);
