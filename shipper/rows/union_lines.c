#include "rows/union_lines.h"

#include "format/json.h"
#include "rows/token.h"

/* Copies the member with that label if it is at the start, with the prefix. Returns the position after it. */
static const char *
add_key(Buffer *out, const char *at, const char *end, const char *label, const Buffer *prefix_json)
{
	const char *value = token_skip_bytes(at, end, label, strlen(label));
	size_t length = value != nullptr ? line_get_value_length(value, end) : 0;

	if (length == 0)
		return at;

	/* The two strings are joined by omitting the quotes between them. */
	buffer_add_text(out, label);
	buffer_add(out, prefix_json->data, prefix_json->len - 1);
	buffer_add(out, value + 1, length - 1);
	return value + length;
}

void
union_lines_add(Buffer *out, Span lines, const char *field, const MemberTag *tag)
{
	const char *end = lines.at + lines.len;
	const char *line = lines.at;
	g_auto(Buffer) leaf = {};
	g_auto(Buffer) prefix = {};
	g_auto(Buffer) source = {};

	buffer_printf(&leaf, ",\"_leaf\":%u", tag->leaf);
	json_add_string(&prefix, tag->key_prefix, strlen(tag->key_prefix));
	buffer_printf(&source, ",\"%s\":", field ?: "");
	json_add_string(&source, tag->source, strlen(tag->source));
	for (LineHead head; line < end && line_parse_head(line, end, &head); line = head.next)
	{
		const char *at = token_skip_literal(head.rest, head.next, ",\"_leaf\":") ?: head.rest;

		while (g_ascii_isdigit(*at))
			at++;
		buffer_add(out, line, head.rest - line);
		buffer_add(out, leaf.data, leaf.len);
		at = add_key(out, at, head.next, ",\"_key\":", &prefix);
		at = add_key(out, at, head.next, ",\"_old_key\":", &prefix);
		if (head.op <= OP_COPY && field != nullptr)
			buffer_add(out, source.data, source.len);
		buffer_add(out, at, head.next - at);
	}
	buffer_add(out, line, end - line);
	buffer_text(out);
}
