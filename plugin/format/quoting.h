/* Parsing of the quoted strings in PostgreSQL's text representation of arrays and hstore. */
#ifndef WAL2BQ_QUOTING_H
#define WAL2BQ_QUOTING_H

#include "buffer.h"

typedef struct Span
{
	const char *text;
	size_t len;
} Span;

/* Advances *cursor past the quoted string. The result points into the input, or into scratch if it had an escape. */
static inline Span
parse_quoted_string(const char **cursor, const char *end, struct Buffer *scratch)
{
	const char *start = *cursor + 1;
	const char *next = start;
	Span span;

	while (next < end && *next != '"' && *next != '\\')
		next++;
	span = (Span) {start, next - start};
	if (next < end && *next == '\\')
	{
		scratch->len = 0;
		buffer_add(scratch, span.text, span.len);
		for (; next < end && *next != '"'; next++)
		{
			next += *next == '\\' && next + 1 < end;
			buffer_add_char(scratch, *next);
		}
		span = (Span) {scratch->data, scratch->len};
	}
	*cursor = next + (next < end);
	return span;
}

/* Consumes one array element. For a NULL element, Span.text is nullptr. */
static inline Span
parse_array_element(const char **cursor, const char *end, char delimiter, struct Buffer *scratch)
{
	const char *start = *cursor;

	if (*start == '"')
		return parse_quoted_string(cursor, end, scratch);
	while (*cursor < end && **cursor != delimiter && **cursor != '}')
		++*cursor;
	return (Span) {*cursor - start == 4 && memcmp(start, "NULL", 4) == 0 ? nullptr : start, *cursor - start};
}

#endif
