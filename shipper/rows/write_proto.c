/* Rows for the Storage Write API. */
#include <endian.h>

#include "rows/decode.h"
#include "rows/interval.h"
#include "rows/layout.h"
#include "rows/range.h"
#include "rows/token.h"
#include "rows/wire.h"

#define ROWS_TAG WIRE_TAG(1, WIRE_LEN) /* ProtoRows.serialized_rows */
#define LEN_TAG(field) WIRE_TAG(field, WIRE_LEN)

static inline void
add_string(Buffer *out, uint32_t tag, Span value, bool has_escapes)
{
	if (has_escapes && value.at[0] == '"')
	{
		WireField field = wire_begin_field(out, tag, value.len - 2);

		line_unescape(out, value);
		wire_end_field(out, field);
		return;
	}
	value = span_unquote(value);
	wire_add_bytes(out, tag, value.at, value.len);
}

static void
add_double(Buffer *out, uint32_t tag, double value)
{
	char *to = wire_put_varint(buffer_reserve(out, WIRE_MAX_HEADER_SIZE), tag);
	uint64_t bits;

	memcpy(&bits, &value, sizeof(bits));
	bits = htole64(bits);
	memcpy(to, &bits, sizeof(bits));
	out->len = to + sizeof(bits) - out->data;
}

static void
add_bytes(Buffer *out, uint32_t tag, Span value)
{
	WireField field = wire_begin_field(out, tag, value.len / 4 * 3);

	decode_bytes(out, value);
	wire_end_field(out, field);
}

static void
add_interval(Buffer *out, uint32_t tag, Span value)
{
	WireField field = wire_begin_field(out, tag, 0);

	interval_add_literal(out, interval_parse(span_unquote(value)));
	wire_end_field(out, field);
}

/* An unbounded side is an absent field. */
static void
add_range_bound(Buffer *out, int number, ValueKind kind, Span bound)
{
	if (bound.len == 0)
		return;
	if (kind == KIND_DATETIME_RANGE)
		add_string(out, LEN_TAG(number), bound, false);
	else
		wire_add_number(out, WIRE_TAG(number, WIRE_VARINT),
		                kind == KIND_DATE_RANGE ? decode_date(bound) : line_parse_time(span_unquote(bound)));
}

static void
add_range(Buffer *out, const ColumnEncoding *encoding, Span value)
{
	WireField field = wire_begin_field(out, encoding->tag, 0);
	RangeBounds bounds = range_get_bounds(value);

	add_range_bound(out, RANGE_FIELD_START, encoding->kind, bounds.start);
	add_range_bound(out, RANGE_FIELD_END, encoding->kind, bounds.end);
	wire_end_field(out, field);
}

[[gnu::always_inline]] static inline void
add_value(Buffer *out, const ColumnEncoding *encoding, Span value, bool has_escapes)
{
	switch (encoding->kind == KIND_JSON ? KIND_JSON : encoding->target_kind)
	{
		case KIND_BOOL:
			wire_add_number(out, encoding->tag, value.at[0] == 't');
			break;
		case KIND_INT64:
			wire_add_number(out, encoding->tag, decode_integer(value));
			break;
		case KIND_FLOAT64:
			add_double(out, encoding->tag, decode_float(value));
			break;
		case KIND_BYTES:
			add_bytes(out, encoding->tag, value);
			break;
		case KIND_DATE:
			wire_add_number(out, encoding->tag, (int64_t) decode_date(value));
			break;
		case KIND_TIMESTAMP:
			wire_add_number(out, encoding->tag, line_parse_time(span_unquote(value)));
			break;
		case KIND_JSON:
			wire_add_bytes(out, encoding->tag, value.at, value.len);
			break;
		case KIND_INTERVAL:
			add_interval(out, encoding->tag, value);
			break;
		case KIND_DATE_RANGE:
		case KIND_DATETIME_RANGE:
		case KIND_TIMESTAMP_RANGE:
			add_range(out, encoding, value);
			break;
		default:
			add_string(out, encoding->tag, value, has_escapes);
			break;
	}
}

static void
add_array(Buffer *out, const ColumnEncoding *encoding, Span array, const char *line_end)
{
	const char *closing = array.at + array.len - 1;

	for (const char *at = array.at + 1; at < closing;)
	{
		bool has_escapes = false;
		const char *after = token_skip_value(encoding->kind, at, line_end, &has_escapes);

		add_value(out, encoding, (Span){at, after - at}, has_escapes);
		at = after + 1;
	}
}

static void
add_columns(const Layout *layout, const Line *line, const Span *values, Buffer *out)
{
	for (int i = 0; i < layout->column_count; i++)
	{
		const ColumnEncoding *encoding = &layout->encodings[i];

		if (values[i].len == 0 || encoding->target.len == 0)
			continue;
		if (encoding->array)
			add_array(out, encoding, values[i], line->head.next);
		else
			add_value(out, encoding, values[i], line->has_escapes);
	}
}

static void
add_exact(const Layout *layout, const Line *line, Buffer *out)
{
	if (!row_has_flag(layout, line, VALUE_EXACT))
		return;

	WireField field = wire_begin_field(out, LEN_TAG(FIELD_EXACT), 0);

	row_add_exact(layout, line, out);
	wire_end_field(out, field);
}

/* Values that are similar from row to row are adjacent, which improves compression. */
static void
add_common_fields(const Layout *layout, const Line *line, Span key, Buffer *out)
{
	wire_add_number(out, WIRE_TAG(FIELD_LEAF, WIRE_VARINT), line->leaf);
	wire_add_number(out, WIRE_TAG(FIELD_COMMIT_TIME, WIRE_VARINT), line_parse_time(line->head.commit_time));

	char *pos = wire_reserve_field(out, LEN_TAG(FIELD_POS), EPOCH_DIGITS + POS_DIGITS);

	memcpy(pos, layout->epoch, EPOCH_DIGITS);
	memcpy(pos + EPOCH_DIGITS, line->head.pos, POS_DIGITS);
	if (key.len > 0)
		add_string(out, LEN_TAG(FIELD_KEY), key, line->has_escapes);
}

static void
add_log_fields(const Layout *layout, const Line *line, Buffer *out)
{
	Span op = operation_names[line->head.op];

	wire_add_bytes(out, LEN_TAG(FIELD_OP), op.at, op.len);
	add_common_fields(layout, line, line->key, out);
	if (line->old_key.len > 0)
		add_string(out, LEN_TAG(FIELD_OLD_KEY), line->old_key, line->has_escapes);
	if (line->any_flags == 0)
		return;
	for (int i = 0; i < layout->column_count; i++)
		if (row_column_has_flag(layout, line, i, VALUE_UNCHANGED))
			wire_add_bytes(out, LEN_TAG(FIELD_UNCHANGED), layout->columns[i].target, strlen(layout->columns[i].target));
	add_exact(layout, line, out);
}

/* Two keys in PostgreSQL can be one in BigQuery, such as 1.0 and 1.00. last_digit orders the UPSERT last. */
static void
add_sequence(const Layout *layout, const Line *line, char last_digit, Buffer *out)
{
	char *to = wire_reserve_field(out, LEN_TAG(FIELD_SEQUENCE), EPOCH_DIGITS + POS_DIGITS + 4);

	to = mempcpy(to, layout->epoch, EPOCH_DIGITS);
	*to++ = '/';
	to = mempcpy(to, line->head.pos, 16);
	*to++ = '/';
	to = mempcpy(to, line->head.pos + 16, 16);
	*to++ = '/';
	to = mempcpy(to, line->head.pos + 32, 8);
	*to = last_digit;
}

/* The estimated length is that of the metadata fields, plus two thirds of the line after its head. */
static WireField
begin_row(const Line *line, Buffer *out)
{
	return wire_begin_field(out, ROWS_TAG, 64 + (line->head.next - line->head.rest) * 2 / 3);
}

static void
add_cdc_row(const Layout *layout, const Line *line, bool is_old_key_delete, Buffer *out)
{
	WireField row = begin_row(line, out);

	wire_add_bytes(out, LEN_TAG(FIELD_CHANGE_TYPE),
	               is_old_key_delete || line->head.op == OP_DELETE ? "DELETE" : "UPSERT", 6);
	add_sequence(layout, line, is_old_key_delete ? '0' : '1', out);
	add_common_fields(layout, line, is_old_key_delete ? line->old_key : line->key, out);
	if (!is_old_key_delete)
		add_exact(layout, line, out);
	add_columns(layout, line, is_old_key_delete ? line->old_values : line->values, out);
	wire_end_field(out, row);
}

int
row_add_proto(const Layout *layout, const Line *line, Buffer *out)
{
	if (layout->style == LAYOUT_UPSERT)
	{
		if (line->head.op > OP_COPY)
			return 0;
		if (line->old_key.len > 0)
			add_cdc_row(layout, line, true, out);
		add_cdc_row(layout, line, false, out);
		return line->old_key.len > 0 ? 2 : 1;
	}

	WireField row = begin_row(line, out);

	if (layout->style == LAYOUT_LOG)
		add_log_fields(layout, line, out);
	add_columns(layout, line, line->values, out);
	wire_end_field(out, row);
	return 1;
}
