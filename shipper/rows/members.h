/* The members of a line, for the stages that rewrite lines. A name is a JSON string, with its quotes. */
#pragma once

#include "format/json.h"
#include "rows/rows.h"

typedef struct JsonMember
{
	Span name; /* with its quotes */
	Span value;
} JsonMember;

static inline guint
hash_span(const void *item)
{
	const Span *span = item;
	guint hash = 5381;

	for (size_t i = 0; i < span->len; i++)
		hash = hash * 33 + (unsigned char) span->at[i];
	return hash;
}

static inline gboolean
spans_equal(const void *a, const void *b)
{
	const Span *left = a;
	const Span *right = b;

	return left->len == right->len && memcmp(left->at, right->at, left->len) == 0;
}

#define SPAN_OF(literal) ((Span) {literal, sizeof(literal) - 1})
#define SPAN_IS(span, literal) spans_equal(&(span), &SPAN_OF(literal))

/* The Span and its bytes are one allocation. */
static inline Span *
new_quoted_span(const char *string)
{
	Buffer block = {};

	buffer_add(&block, &(Span) {}, sizeof(Span));
	json_add_string(&block, string, strlen(string));
	*(Span *) block.data = (Span) {block.data + sizeof(Span), block.len - sizeof(Span)};
	return (Span *) block.data;
}

/* Consumes the comma or brace at the start of rest and the member after it. False at the end, or if it is malformed. */
static inline bool
read_member(Span *rest, JsonMember *member)
{
	const char *end = rest->at + rest->len;

	if (rest->len < 2 || (rest->at[0] != ',' && rest->at[0] != '{') || rest->at[1] != '"')
		return false;
	member->name = (Span) {rest->at + 1, line_get_value_length(rest->at + 1, end)};
	member->value.at = member->name.at + member->name.len + 1;
	if (member->name.len == 0 || member->value.at >= end)
		return false;
	if ((member->value.len = line_get_value_length(member->value.at, end)) == 0)
		return false;
	rest->at = member->value.at + member->value.len;
	rest->len = end - rest->at;
	return true;
}

static inline Span
find_member(Span members, Span name)
{
	for (JsonMember member; read_member(&members, &member);)
		if (spans_equal(&member.name, &name))
			return member.value;
	return (Span) {};
}

static inline void
add_member_name(Buffer *out, char separator, Span name)
{
	buffer_add_char(out, separator);
	buffer_add(out, name.at, name.len);
	buffer_add_char(out, ':');
}

constexpr size_t MAX_RETAINED_BYTES = 4 << 20;

/* Empties a buffer of lines, without retaining the memory that one huge row needed. */
static inline void
line_buffer_reset(Buffer *lines)
{
	if (lines->cap > MAX_RETAINED_BYTES)
		buffer_free(lines);
	lines->len = 0;
}
