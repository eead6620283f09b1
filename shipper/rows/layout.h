/* The precomputed contents of a Layout, so that the scanner and the writers never escape or look up a name. */
#pragma once

#include "rows/rows.h"

/* Protobuf field numbers. Each style uses some of the metadata fields; the columns follow them. */
typedef enum MetadataField
{
	FIELD_POS = 1,
	FIELD_KEY,
	FIELD_COMMIT_TIME,
	FIELD_LEAF,
	FIELD_EXACT,
	FIELD_OP,
	FIELD_OLD_KEY,
	FIELD_UNCHANGED,
	FIELD_FIRST_COLUMN,
	FIELD_CHANGE_TYPE = FIELD_OP,
	FIELD_SEQUENCE = FIELD_OLD_KEY
} MetadataField;

/* A member's name as JSON, with its delimiters: ,"name": It is padded, so that CHUNK_SIZE bytes are readable. */
typedef Span Member;

/* "name": */
static inline Span
member_get_label(Member member)
{
	return (Span) {member.at + 1, member.len - 1};
}

/* "name" */
static inline Span
member_get_name(Member member)
{
	return (Span) {member.at + 1, member.len - 2};
}

typedef struct ColumnEncoding
{
	Member field;  /* the first of a plain layout starts with the brace, as does its target */
	Member target; /* len is 0 for an omitted column */
	Member name;
	ValueKind kind;
	ValueKind target_kind;
	bool array;
	bool has_same_name; /* target equals field */
	uint32_t tag;
} ColumnEncoding;

struct Layout
{
	LayoutStyle style;
	char epoch[EPOCH_DIGITS + 1];
	int column_count;
	LayoutColumn *columns;
	ColumnEncoding *encodings;
	Buffer descriptor;
};

#define SPAN_LITERAL(text) {text, sizeof(text) - 1}

/* The _op value of each operation. Defined here, so that the scanner compares with constants. */
static const Span operation_names[OP_NAMES + 1] = {
    [OP_INSERT] = SPAN_LITERAL("insert"),     [OP_UPDATE] = SPAN_LITERAL("update"),
    [OP_DELETE] = SPAN_LITERAL("delete"),     [OP_COPY] = SPAN_LITERAL("copy"),
    [OP_TRUNCATE] = SPAN_LITERAL("truncate"), [OP_REFUSED] = SPAN_LITERAL("refused"),
    [OP_REPLACE] = SPAN_LITERAL("replace"),   [OP_SHAPE] = SPAN_LITERAL("shape"),
    [OP_STALE] = SPAN_LITERAL("stale"),       [OP_GONE] = SPAN_LITERAL("gone"),
    [OP_DDL] = SPAN_LITERAL("ddl"),           [OP_NAMES] = SPAN_LITERAL("names"),
};

/* Whether the name matches [A-Za-z_][A-Za-z0-9_]*, as protobuf and Avro require of a field. */
bool layout_is_identifier(const char *name);

/* Whether the column has the flag and is in the table. */
static inline bool
row_column_has_flag(const Layout *layout, const Line *line, int column, unsigned char flag)
{
	return (line->flags[column] & flag) != 0 && layout->encodings[column].target.len > 0;
}

/* These two are in write_json.c; the other writers need them too. */
bool row_has_flag(const Layout *layout, const Line *line, unsigned char flag);

/* Appends the value of _exact, for a row that has one. */
void row_add_exact(const Layout *layout, const Line *line, Buffer *out);
