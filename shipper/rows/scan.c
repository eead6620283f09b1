/*
 * The line scanner. Lines have their members in a known order and no white space, so it compares and never searches.
 * Each step takes the current position and returns the next; NULL means that the line does not match.
 */
#include <endian.h>

#include "rows/layout.h"
#include "rows/token.h"

#define expect_literal(at, end, text) ((at) ? token_skip_literal(at, end, text) : nullptr)

static inline const char *
scan_oid(const char *at, const char *end, Oid *oid)
{
	const char *start = at;
	uint64_t value = 0;

	if (at == nullptr)
		return nullptr;
	for (; at < end && *at >= '0' && *at <= '9' && value <= UINT32_MAX; at++)
		value = value * 10 + (*at - '0');
	*oid = value;
	return at > start && value <= UINT32_MAX ? at : nullptr;
}

static inline const char *
scan_string(const char *at, const char *end, Span *string, bool *has_escapes)
{
	const char *after = at ? token_skip_string(at, end, has_escapes) : nullptr;

	*string = (Span){at, after ? after - at : 0};
	return after;
}

static inline const char *
scan_operation(const char *at, const char *end, Operation *op)
{
	if (at == nullptr)
		return nullptr;
#pragma GCC unroll 16
	for (int i = 0; i < COUNT_OF(operation_names); i++)
		if (token_skip_bytes(at, end, operation_names[i].at, operation_names[i].len))
		{
			*op = i;
			return at + operation_names[i].len;
		}
	return nullptr;
}

static inline Chunk
find_non_hex(const char *at)
{
	Chunk chunk = chunk_load(at, at + CHUNK_SIZE);

	return ((chunk < '0') | (chunk > '9')) & ((chunk < 'a') | (chunk > 'f'));
}

/* Eight lower-case hex digits at once: to nibbles, then neighbours are joined three times. */
static inline uint64_t
parse_hex_word(const char *at)
{
	uint64_t word;

	memcpy(&word, at, sizeof(word));
	word = be64toh(word);
	word = (word & 0x0F0F0F0F0F0F0F0F) + (word >> 6 & 0x0101010101010101) * 9;
	word = (word | word >> 4) & 0x00FF00FF00FF00FF;
	word = (word | word >> 8) & 0x0000FFFF0000FFFF;
	return (word | word >> 16) & 0xFFFFFFFF;
}

static inline const char *
scan_position(const char *at, const char *end, LineHead *head)
{
	if (at == nullptr || end - at < POS_DIGITS)
		return nullptr;
	if (chunk_get_matches(find_non_hex(at) | find_non_hex(at + CHUNK_SIZE) |
	                      find_non_hex(at + POS_DIGITS - CHUNK_SIZE)) != 0)
		return nullptr;
	head->pos = at;
	head->commit = parse_hex_word(at) << 32 | parse_hex_word(at + 8);
	return at + POS_DIGITS;
}

bool
line_parse_head(const char *at, const char *end, LineHead *head)
{
	Span skipped;
	bool has_escapes;

	at = expect_literal(at, end, "{\"_rel\":");
	at = scan_oid(at, end, &head->table);
	at = expect_literal(at, end, ",\"_table\":");
	at = scan_string(at, end, &skipped, &has_escapes);
	at = expect_literal(at, end, ",\"_op\":\"");
	at = scan_operation(at, end, &head->op);
	at = expect_literal(at, end, "\",\"_pos\":\"");
	at = scan_position(at, end, head);
	at = expect_literal(at, end, "\",\"_lsn\":");
	at = scan_string(at, end, &skipped, &has_escapes);
	at = expect_literal(at, end, ",\"_commit_time\":");
	if (at == nullptr || (head->rest = token_skip_timestamp(at, end)) == nullptr)
		return false;
	head->commit_time = (Span){at + 1, TIMESTAMP_LENGTH};

	const char *newline = memchr(head->rest, '\n', end - head->rest);

	head->next = newline ? newline + 1 : nullptr;
	return newline != nullptr;
}

Oid
line_get_leaf(const LineHead *head)
{
	Oid leaf = 0;

	scan_oid(token_skip_literal(head->rest, head->next, ",\"_leaf\":"), head->next, &leaf);
	return leaf;
}

Span
line_get_key(const LineHead *head)
{
	const char *leaf = token_skip_literal(head->rest, head->next, ",\"_leaf\":");
	const char *member = leaf != nullptr ? scan_oid(leaf, head->next, &(Oid){}) : head->rest;
	const char *key = token_skip_literal(member, head->next, ",\"_key\":");

	return (Span){key, key != nullptr ? line_get_value_length(key, head->next) : 0};
}

/* One vector comparison decides for most names. */
static inline const char *
match_name(const char *at, const char *end, Span name)
{
	MatchMask mismatches = chunk_get_matches(chunk_load(at, end) != chunk_load(name.at, name.at + CHUNK_SIZE));

	if (mismatches != 0)
		return (size_t) matches_get_first_index(mismatches) >= name.len ? at + name.len : nullptr;
	return token_skip_bytes(at, end, name.at, name.len);
}

static inline const char *
scan_value(const ColumnEncoding *encoding, const char *at, const char *end, Span *value, bool *has_escapes)
{
	const char *after;

	if (encoding->array)
		after = token_skip_array(encoding->kind, at, end, has_escapes);
	else if (encoding->kind == KIND_STRING)
		after = token_skip_string(at, end, has_escapes);
	else
		after = token_skip_value(encoding->kind, at, end, has_escapes);
	*value = (Span){at, after ? after - at : 0};
	return after;
}

static const char *
scan_columns(const Layout *layout, const char *at, const char *end, Line *line)
{
	for (int i = 0; i < layout->column_count && at != nullptr; i++)
	{
		const ColumnEncoding *encoding = &layout->encodings[i];
		const char *value = match_name(at, end, encoding->field);

		if (value == nullptr)
			line->values[i] = (Span){};
		else
			at = scan_value(encoding, value, end, &line->values[i], &line->has_escapes);
	}
	return at;
}

static void
set_flag(const Layout *layout, Line *line, int column, unsigned char flag)
{
	if (line->any_flags == 0)
	{
		memset(line->flags, 0, layout->column_count);
		memset(line->exact, 0, sizeof(Span) * layout->column_count);
	}
	line->flags[column] |= flag;
	line->any_flags |= flag;
}

typedef enum ColumnList
{
	LIST_OLD,
	LIST_UNCHANGED,
	LIST_EXACT
} ColumnList;

/* One column's entry in a list; NULL if the entry there is malformed, or another column's. */
static const char *
scan_entry(const Layout *layout, ColumnList list, int column, const char *at, const char *end, Line *line)
{
	const ColumnEncoding *encoding = &layout->encodings[column];
	Member member = list == LIST_EXACT ? encoding->name : encoding->field;

	at = match_name(at, end, list == LIST_UNCHANGED ? member_get_name(member) : member_get_label(member));
	if (at == nullptr)
		return nullptr;
	if (list == LIST_OLD)
		return scan_value(encoding, at, end, &line->old_values[column], &line->has_escapes);
	set_flag(layout, line, column, list == LIST_EXACT ? VALUE_EXACT : VALUE_UNCHANGED);
	return list == LIST_EXACT ? scan_string(at, end, &line->exact[column], &line->has_escapes) : at;
}

/* From a list's first entry to just after its closing bracket. */
static const char *
scan_list(const Layout *layout, ColumnList list, const char *at, const char *end, Line *line)
{
	char closing = list == LIST_UNCHANGED ? ']' : '}';

	if (at < end && *at == closing)
		return at + 1;
	for (int i = 0; i < layout->column_count; i++)
	{
		const char *after = scan_entry(layout, list, i, at, end, line);

		if (after == nullptr)
			continue;
		if (after == end || *after != ',')
			return token_skip_bytes(after, end, &closing, 1);
		at = after + 1;
	}
	return nullptr;
}

static const char *
scan_row(const Layout *layout, const char *at, const char *end, Line *line)
{
	const char *first_entry;

	if (line->key.len == 0)
		return nullptr;
	at = scan_columns(layout, at, end, line);
	if (line->old_key.len > 0)
	{
		memset(line->old_values, 0, sizeof(Span) * layout->column_count);
		if ((first_entry = expect_literal(at, end, ",\"_old\":{")) != nullptr)
			at = scan_list(layout, LIST_OLD, first_entry, end, line);
	}
	if ((first_entry = expect_literal(at, end, ",\"_unchanged\":[")) != nullptr)
		at = scan_list(layout, LIST_UNCHANGED, first_entry, end, line);
	if ((first_entry = expect_literal(at, end, ",\"_exact\":{")) != nullptr)
		at = scan_list(layout, LIST_EXACT, first_entry, end, line);
	return at;
}

/* A truncate, refused, replace or stale line. It has no columns, so it matches any layout. */
static const char *
scan_event(const Layout *layout, const char *at, const char *end, Line *line)
{
	const char *value;
	Span hint;

	memset(line->values, 0, sizeof(Span) * layout->column_count);
	memset(line->old_values, 0, sizeof(Span) * layout->column_count);
	if ((value = expect_literal(at, end, ",\"reason\":")) != nullptr)
		at = scan_string(value, end, &line->reason, &line->has_escapes);
	if ((value = expect_literal(at, end, ",\"mend\":")) != nullptr)
		at = scan_string(value, end, &hint, &line->has_escapes);
	return at;
}

static const char *
scan_change(const Layout *layout, const char *at, const char *end, Line *line)
{
	const char *value;

	if (!line_parse_head(at, end, &line->head) || line->head.op == OP_SHAPE || line->head.op >= OP_GONE)
		return nullptr;
	at = line->head.rest;
	if ((value = expect_literal(at, end, ",\"_leaf\":")) != nullptr)
		at = scan_oid(value, end, &line->leaf);
	if ((value = expect_literal(at, end, ",\"_key\":")) != nullptr)
		at = scan_string(value, end, &line->key, &line->has_escapes);
	if ((value = expect_literal(at, end, ",\"_old_key\":")) != nullptr)
		at = scan_string(value, end, &line->old_key, &line->has_escapes);
	return line->head.op <= OP_COPY ? scan_row(layout, at, end, line) : scan_event(layout, at, end, line);
}

static const char *
scan_plain(const Layout *layout, const char *at, const char *end, Line *line)
{
	line->head = (LineHead){.op = OP_INSERT, .rest = at};
	if (layout->column_count == 0 || match_name(at, end, layout->encodings[0].field) == nullptr)
		return nullptr;
	return scan_columns(layout, at, end, line);
}

bool
line_scan(const Layout *layout, const char *at, const char *end, Line *line)
{
	/* The arrays have at least one element, so that they are never NULL for memset. */
	if (line->values == nullptr || line->column_capacity < layout->column_count)
	{
		line_clear(line);
		line->column_capacity = MAX(layout->column_count, 1);
		line->values = g_new0(Span, line->column_capacity);
		line->old_values = g_new0(Span, line->column_capacity);
		line->exact = g_new0(Span, line->column_capacity);
		line->flags = g_malloc0(line->column_capacity);
	}
	line->leaf = 0;
	line->key = line->old_key = line->reason = (Span){};
	line->any_flags = 0;
	line->has_escapes = false;
	at = layout->style == LAYOUT_PLAIN ? scan_plain(layout, at, end, line) : scan_change(layout, at, end, line);
	if ((at = expect_literal(at, end, "}\n")) == nullptr)
		return false;
	line->head.next = at;
	return true;
}

void
line_clear(Line *line)
{
	g_free(line->values);
	g_free(line->old_values);
	g_free(line->exact);
	g_free(line->flags);
	*line = (Line){};
}
