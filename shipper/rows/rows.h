/* From lines (docs/format.md) to the bytes that BigQuery accepts: one scanner feeds JSON, Avro and protobuf writers. */
#pragma once

#include "common/error.h"
#include "common/lsn.h"
#include "format/kind.h"

typedef struct Span
{
	const char *at;
	size_t len;
} Span;

typedef enum Operation
{
	OP_INSERT,
	OP_UPDATE,
	OP_DELETE,
	OP_COPY,
	OP_TRUNCATE,
	OP_REFUSED, /* the key of a row that could not be sent */
	OP_REPLACE, /* synthetic: the copy with this prefix is complete */
	OP_SHAPE,   /* this one and those below are control lines */
	OP_STALE,   /* scans like a truncate, to give the log row that records the gap */
	OP_GONE,
	OP_DDL,  /* a report of the event triggers */
	OP_NAMES /* never leaves postgres/ */
} Operation;

/* The fixed start of a line. */
typedef struct LineHead
{
	Oid table;
	Operation op;
	const char *pos; /* POS_DIGITS long */
	Lsn commit;
	Span commit_time; /* without its quotes */
	const char *rest; /* just after _commit_time's value */
	const char *next; /* just after the newline */
} LineHead;

/* Returns false if the bytes do not start with a complete line. */
bool line_parse_head(const char *at, const char *end, LineHead *head);
Oid line_get_leaf(const LineHead *head); /* 0 if it has none */

Span line_get_key(const LineHead *head); /* as JSON; empty if it has none */

/* Microseconds since 1970, from a TIMESTAMP or DATETIME in the line format, without quotes. */
int64_t line_parse_time(Span text);

/* Appends microseconds since 1970 as a TIMESTAMP in the line format, with quotes. */
void line_add_time(Buffer *out, int64_t time);

/* Appends the start of a line that the shipper generates, up to its _leaf; the caller ends it. pos is POS_DIGITS long.
 */
void line_start_synthetic(Buffer *out, const char *op, const char *pos, int64_t time, Oid leaf);

/* The length of the JSON value at the start of the bytes; 0 if there is none. */
size_t line_get_value_length(const char *at, const char *end);

/* Appends the text of a JSON string, given with its quotes. */
void line_unescape(Buffer *out, Span string);

typedef enum LayoutStyle
{
	/*
	 * A log row: _pos (epoch first), _op, _key, _old_key, _commit_time, _leaf (INT64; 0 if the line has none),
	 * _unchanged (ARRAY<STRING>), _exact (JSON), then the columns. _unchanged and _exact name columns by target.
	 */
	LAYOUT_LOG,

	/*
	 * A row for BigQuery's native CDC, by protobuf only: _CHANGE_TYPE, _CHANGE_SEQUENCE_NUMBER (epoch, commit LSN,
	 * change LSN, ordinal), _key, _pos, _commit_time, _leaf, _exact (by source name), then the columns. A delete line
	 * is a DELETE and an insert, update or copy an UPSERT; one with _old_key first gives a DELETE, from its _old
	 * values. The ordinal gets a last digit, 0 for that DELETE and else 1. Other lines give no row.
	 */
	LAYOUT_UPSERT,

	/* A metadata table: lines with no head, {"field":value,...}, in layout order. The first field is never absent. */
	LAYOUT_PLAIN
} LayoutStyle;

typedef struct LayoutColumn
{
	const char *name;   /* in PostgreSQL */
	const char *field;  /* in lines */
	const char *target; /* in the BigQuery table; NULL omits the column */
	ValueKind kind;
	bool array;

	/*
	 * The same as kind, except in an adopted upsert table: STRING for INT64, NUMERIC, BIGNUMERIC or JSON; a wider
	 * decimal for INT64 or NUMERIC; TIMESTAMP for DATETIME.
	 */
	ValueKind target_kind;
} LayoutColumn;

/* How the lines of one schema map onto one table. Immutable, so threads can share it. */
typedef struct Layout Layout;

Layout *layout_new(LayoutStyle style, int epoch, const LayoutColumn *columns, int column_count); /* copies columns */
void layout_free(Layout *layout);                                                                /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Layout, layout_free)

const LayoutColumn *layout_get_columns(const Layout *layout, int *column_count);
const Buffer *layout_get_descriptor(const Layout *layout); /* a serialised DescriptorProto */

/* Per column, in Line.flags. */
constexpr unsigned char VALUE_UNCHANGED = 1;
constexpr unsigned char VALUE_EXACT = 2;

/* A scanned line. Spans point into the line and hold JSON as written; len is 0 for what is absent. Reusable. */
typedef struct Line
{
	LineHead head;
	Oid leaf;
	Span key;
	Span old_key;
	Span reason; /* of a refused or stale line */
	Span *values;
	Span *old_values; /* of the key; valid only with an old_key */
	Span *exact;
	unsigned char *flags;
	unsigned char any_flags; /* the OR of all the columns' flags; exact and flags are valid only if this is not 0 */
	bool has_escapes;        /* whether any key or STRING value has a backslash */
	int column_capacity;
} Line;

/* Scans one line; the next starts at line->head.next. Returns false if it does not match the layout. */
bool line_scan(const Layout *layout, const char *at, const char *end, Line *line);
void line_clear(Line *line);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Line, line_clear)

/* Appends the row as a JSON line. Not for LAYOUT_UPSERT. */
void row_add_json(const Layout *layout, const Line *line, Buffer *out);

/* Whether it is a LAYOUT_LOG whose targets are all valid Avro names. The next two require that. */
bool layout_supports_avro(const Layout *layout);
void layout_add_avro_schema(const Layout *layout, Buffer *out);

/* Appends a copied row. Returns false, having added a part of it, for any other line and for a decimal out of range. */
[[nodiscard]] bool row_add_avro(const Layout *layout, const Line *line, Buffer *out);

/* Appends the row to a ProtoRows message; returns the number of rows added. */
int row_add_proto(const Layout *layout, const Line *line, Buffer *out);
