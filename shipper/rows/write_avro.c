/* Rows for load jobs, in Avro's binary encoding. Every scalar is a union with null, which BigQuery reads as NULLABLE.
 */
#include <endian.h>

#include "rows/avro.h"
#include "rows/decode.h"
#include "rows/layout.h"
#include "rows/token.h"
#include "rows/wire.h"

/* The zigzag encodings of the indexes in ["null", type], and of the count that ends an array. */
constexpr char UNION_NULL = 0;
constexpr char UNION_VALUE = 2;
constexpr char ARRAY_END = 0;

constexpr int NUMERIC_SCALE = 9;
constexpr int BIGNUMERIC_SCALE = 38;

/*
 * With these precisions and scales, decimalTargetTypes chooses NUMERIC and BIGNUMERIC. BigQuery documents no Avro form
 * for the kinds after KIND_JSON.
 */
static const char *const avro_types[] = {
    [KIND_BOOL] = "\"boolean\"",
    [KIND_INT64] = "\"long\"",
    [KIND_FLOAT64] = "\"double\"",
    [KIND_NUMERIC] = "{\"type\":\"bytes\",\"logicalType\":\"decimal\",\"precision\":38,\"scale\":9}",
    [KIND_BIGNUMERIC] = "{\"type\":\"bytes\",\"logicalType\":\"decimal\",\"precision\":77,\"scale\":38}",
    [KIND_STRING] = "\"string\"",
    [KIND_BYTES] = "\"bytes\"",
    [KIND_DATE] = "{\"type\":\"int\",\"logicalType\":\"date\"}",
    [KIND_TIME] = "{\"type\":\"long\",\"logicalType\":\"time-micros\"}",
    [KIND_DATETIME] = "{\"type\":\"long\",\"logicalType\":\"local-timestamp-micros\"}",
    [KIND_TIMESTAMP] = "{\"type\":\"long\",\"logicalType\":\"timestamp-micros\"}",
    [KIND_JSON] = "{\"type\":\"string\",\"sqlType\":\"JSON\"}"};

/* In the order of add_metadata_fields. */
static const LayoutColumn metadata_columns[] = {{.target = "_op", .kind = KIND_STRING},
                                                {.target = "_leaf", .kind = KIND_INT64},
                                                {.target = "_commit_time", .kind = KIND_TIMESTAMP},
                                                {.target = "_pos", .kind = KIND_STRING},
                                                {.target = "_key", .kind = KIND_STRING},
                                                {.target = "_exact", .kind = KIND_JSON}};

bool
layout_supports_avro(const Layout *layout)
{
	for (int i = 0; i < layout->column_count; i++)
		if (layout->columns[i].target != nullptr &&
		    (!layout_is_identifier(layout->columns[i].target) || (int) layout->columns[i].kind >= COUNT_OF(avro_types)))
			return false;
	return layout->style == LAYOUT_LOG;
}

static void
describe_field(Buffer *out, const LayoutColumn *column)
{
	buffer_printf(out,
	              column->array ? "{\"name\":\"%s\",\"type\":{\"type\":\"array\",\"items\":%s}},"
	                            : "{\"name\":\"%s\",\"type\":[\"null\",%s]},",
	              column->target, avro_types[column->kind]);
}

void
layout_add_avro_schema(const Layout *layout, Buffer *out)
{
	buffer_add_text(out, "{\"type\":\"record\",\"name\":\"Row\",\"fields\":[");
	for (int i = 0; i < COUNT_OF(metadata_columns); i++)
		describe_field(out, &metadata_columns[i]);
	for (int i = 0; i < layout->column_count; i++)
		if (layout->columns[i].target != nullptr)
			describe_field(out, &layout->columns[i]);
	out->len--; /* the last comma */
	buffer_add_text(out, "]}");
}

/* Starts a string or bytes whose length is known only once it is written. A wrong estimate only costs a memmove. */
static inline WireField
begin_bytes(Buffer *out, size_t estimated_length)
{
	size_t start = out->len;

	avro_add_long(out, (int64_t) estimated_length);
	return (WireField){out->len, out->len - start};
}

static inline void
end_bytes(Buffer *out, WireField field)
{
	wire_set_prefix(out, field, avro_zigzag((int64_t) (out->len - field.content)));
}

static inline void
add_string(Buffer *out, Span value, bool has_escapes)
{
	if (has_escapes)
	{
		WireField field = begin_bytes(out, value.len - 2);

		line_unescape(out, value);
		end_bytes(out, field);
	}
	else
		avro_add_bytes(out, value.at + 1, value.len - 2);
}

static void
add_base64(Buffer *out, Span value)
{
	WireField field = begin_bytes(out, value.len / 4 * 3);

	decode_bytes(out, value);
	end_bytes(out, field);
}

static void
add_double(Buffer *out, double value)
{
	uint64_t bits;

	memcpy(&bits, &value, sizeof(bits));
	bits = htole64(bits);
	buffer_add(out, (const char *) &bits, sizeof(bits));
}

/* The unscaled value, big-endian, with no redundant sign bytes. */
static bool
add_decimal(Buffer *out, Span value, int scale)
{
	Int256 number;

	if (!decode_decimal(value, scale, &number))
		return false;

	uint64_t sign = (int64_t) number.limbs[INT256_LIMBS - 1] < 0 ? UINT64_MAX : 0;
	uint64_t big_endian[INT256_LIMBS];
	size_t bit_count = 0;

	for (int i = 0; i < INT256_LIMBS; i++)
	{
		big_endian[INT256_LIMBS - 1 - i] = htobe64(number.limbs[i]);
		if (number.limbs[i] != sign)
			bit_count = 64 * (i + 1) - __builtin_clzll(number.limbs[i] ^ sign);
	}

	size_t length = bit_count / 8 + 1;

	avro_add_bytes(out, (const char *) big_endian + sizeof(big_endian) - length, length);
	return true;
}

[[gnu::always_inline]] static inline bool
add_value(Buffer *out, ValueKind kind, Span value, bool has_escapes)
{
	switch (kind)
	{
		case KIND_BOOL:
			buffer_add_char(out, (char) (value.at[0] == 't'));
			break;
		case KIND_INT64:
			avro_add_long(out, decode_integer(value));
			break;
		case KIND_FLOAT64:
			add_double(out, decode_float(value));
			break;
		case KIND_NUMERIC:
			return add_decimal(out, value, NUMERIC_SCALE);
		case KIND_BIGNUMERIC:
			return add_decimal(out, value, BIGNUMERIC_SCALE);
		case KIND_STRING:
			add_string(out, value, has_escapes);
			break;
		case KIND_BYTES:
			add_base64(out, value);
			break;
		case KIND_DATE:
			avro_add_long(out, decode_date(value));
			break;
		case KIND_TIME:
			avro_add_long(out, decode_time(value));
			break;
		case KIND_DATETIME:
		case KIND_TIMESTAMP:
			avro_add_long(out, line_parse_time(span_unquote(value)));
			break;
		case KIND_JSON:
			avro_add_bytes(out, value.at, value.len);
			break;
		default:
			return false;
	}
	return true;
}

/* One block of items, if there are any. An absent array is empty, as in BigQuery. */
static bool
add_array(Buffer *out, ValueKind kind, Span array, const char *line_end)
{
	if (array.len > 2)
	{
		WireField block = begin_bytes(out, 0);
		int64_t item_count = 0;

		for (const char *at = array.at + 1; at < array.at + array.len - 1; item_count++)
		{
			bool has_escapes = false;
			const char *after = token_skip_value(kind, at, line_end, &has_escapes);

			if (!add_value(out, kind, (Span){at, after - at}, has_escapes))
				return false;
			at = after + 1;
		}
		wire_set_prefix(out, block, avro_zigzag(item_count));
	}
	buffer_add_char(out, ARRAY_END);
	return true;
}

/* Returns is_present; the caller then adds the value. */
static inline bool
add_union_index(Buffer *out, bool is_present)
{
	buffer_add_char(out, is_present ? UNION_VALUE : UNION_NULL);
	return is_present;
}

/* Values that are similar from row to row are adjacent, which improves compression. */
static void
add_metadata_fields(const Layout *layout, const Line *line, Buffer *out)
{
	Span op = operation_names[OP_COPY];

	add_union_index(out, true);
	avro_add_bytes(out, op.at, op.len);
	add_union_index(out, true);
	avro_add_long(out, line->leaf);
	add_union_index(out, true);
	avro_add_long(out, line_parse_time(line->head.commit_time));
	add_union_index(out, true);
	avro_add_long(out, EPOCH_DIGITS + POS_DIGITS);
	buffer_add(out, layout->epoch, EPOCH_DIGITS);
	buffer_add(out, line->head.pos, POS_DIGITS);
	if (add_union_index(out, line->key.len > 0))
		add_string(out, line->key, line->has_escapes);
	if (add_union_index(out, row_has_flag(layout, line, VALUE_EXACT)))
	{
		WireField field = begin_bytes(out, 0);

		row_add_exact(layout, line, out);
		end_bytes(out, field);
	}
}

bool
row_add_avro(const Layout *layout, const Line *line, Buffer *out)
{
	if (line->head.op != OP_COPY || line->old_key.len > 0 || (line->any_flags & VALUE_UNCHANGED))
		return false;
	add_metadata_fields(layout, line, out);
	for (int i = 0; i < layout->column_count; i++)
	{
		const ColumnEncoding *encoding = &layout->encodings[i];
		Span value = line->values[i];

		if (encoding->target.len == 0)
			continue;
		if (encoding->array
		        ? !add_array(out, encoding->kind, value, line->head.next)
		        : add_union_index(out, value.len > 0) && !add_value(out, encoding->kind, value, line->has_escapes))
			return false;
	}
	return true;
}
