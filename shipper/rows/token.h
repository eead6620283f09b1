/*
 * Finds where a value in a line ends. Each function takes the value's first byte and the end of readable memory, and
 * returns the byte after the value, or NULL if it is malformed. None reads past a newline.
 */
#pragma once

#include "rows/chunk.h"
#include "rows/rows.h"

constexpr int DATE_LENGTH = 10;
constexpr int TIME_LENGTH = 15;
constexpr int DATETIME_LENGTH = DATE_LENGTH + 1 + TIME_LENGTH;
constexpr int TIMESTAMP_LENGTH = DATETIME_LENGTH + 1;

static inline const char *
token_skip_bytes(const char *at, const char *end, const char *bytes, size_t len)
{
	return (size_t) (end - at) >= len && memcmp(at, bytes, len) == 0 ? at + len : nullptr;
}

#define token_skip_literal(at, end, text) token_skip_bytes(at, end, text, sizeof(text) - 1)

/* The first quote, backslash or newline; end if there is none. */
static inline const char *
token_find_special_byte(const char *at, const char *end)
{
	for (;; at += CHUNK_SIZE)
	{
		Chunk chunk = chunk_load(at, end);
		MatchMask matches = chunk_get_matches((chunk == '"') | (chunk == '\\') | (chunk == '\n'));

		if (matches != 0)
			return at + matches_get_first_index(matches);
	}
}

/* The rest of a string, from its first backslash. */
const char *token_skip_escaped_suffix(const char *at, const char *end);

/* Sets *has_escapes if the string has a backslash, and otherwise leaves it unchanged. */
static inline const char *
token_skip_string(const char *at, const char *end, bool *has_escapes)
{
	if (at == end || *at != '"')
		return nullptr;
	at = token_find_special_byte(at + 1, end);
	if (at < end && *at == '"')
		return at + 1;
	*has_escapes = true;
	return token_skip_escaped_suffix(at, end);
}

const char *token_skip_timestamp(const char *at, const char *end);

/* Any JSON value. Only its strings and its nesting are checked; BigQuery validates the rest. */
const char *token_skip_json(const char *at, const char *end);

/* A value in the canonical form of its kind. An accepted value is valid input for rows/decode.h. */
const char *token_skip_value(ValueKind kind, const char *at, const char *end, bool *has_escapes);
const char *token_skip_array(ValueKind kind, const char *at, const char *end, bool *has_escapes);
