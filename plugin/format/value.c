#include "value.h"

#include "decimal.h"
#include "digits.h"
#include "document.h"
#include "json.h"
#include "quoting.h"
#include "utf8.h"

static constexpr size_t DATE_CHARS = 10;
static constexpr size_t SECONDS_CHARS = 8; /* HH:MM:SS */
static constexpr size_t TIME_CHARS = 15;

static EncodeResult
add_unquoted(Buffer *out, const char *text, size_t len)
{
	buffer_add(out, text, len);
	return ENCODE_EXACT;
}

static EncodeResult
add_quoted(Buffer *out, const char *text, size_t len)
{
	char *end = buffer_reserve(out, len + 2);

	*end++ = '"';
	end = put_bytes(end, text, len);
	*end++ = '"';
	buffer_commit(out, end);
	return ENCODE_EXACT;
}

/* JSON has no number for NaN or the infinities, and a BigQuery table may lose the sign of a zero. */
static EncodeResult
add_float(Buffer *out, const char *text, size_t len)
{
	if (len == 2 && text[0] == '-' && text[1] == '0')
	{
		buffer_add_char(out, '0');
		return ENCODE_APPROXIMATE;
	}
	return is_digit(text[len - 1]) ? add_unquoted(out, text, len) : add_quoted(out, text, len);
}

/* Parses -$1,234.56, the C locale's format. */
static EncodeResult
add_money(Buffer *out, const char *text, size_t len)
{
	char *end = buffer_reserve(out, len + 2);

	*end++ = '"';
	for (size_t i = 0; i < len; i++)
		if (is_digit(text[i]) || text[i] == '-' || text[i] == '.')
			*end++ = text[i];
	*end++ = '"';
	buffer_commit(out, end);
	return ENCODE_EXACT;
}

/* Parses \x followed by hexadecimal digits. */
static EncodeResult
add_bytea(Buffer *out, const char *text, size_t len)
{
	unsigned char bytes[768];

	if (len < 2 || len % 2 != 0)
		return ENCODE_UNREPRESENTABLE;
	buffer_add_char(out, '"');
	for (size_t offset = 2, count; offset < len; offset += 2 * count)
	{
		count = (len - offset) / 2 < sizeof(bytes) ? (len - offset) / 2 : sizeof(bytes);
		for (size_t i = 0; i < count; i++)
			bytes[i] = decode_hex_digit(text[offset + 2 * i]) << 4 | decode_hex_digit(text[offset + 2 * i + 1]);
		json_add_base64(out, bytes, count);
	}
	buffer_add_char(out, '"');
	return ENCODE_EXACT;
}

/* Pads HH:MM:SS[.f] to six decimals. */
static char *
put_padded_time(char *end, const char *text, size_t len)
{
	put_bytes(put_bytes(end, text, SECONDS_CHARS), ".000000", TIME_CHARS - SECONDS_CHARS);
	for (size_t i = SECONDS_CHARS; i < len; i++)
		end[i] = text[i];
	return end + TIME_CHARS;
}

static EncodeResult
add_time(Buffer *out, const char *text, size_t len)
{
	char padded[TIME_CHARS];

	if (len < SECONDS_CHARS || len > TIME_CHARS)
		return ENCODE_UNREPRESENTABLE;
	if (text[0] == '2' && text[1] == '4')
	{
		buffer_add_text(out, "\"23:59:59.999999\"");
		return ENCODE_APPROXIMATE;
	}
	put_padded_time(padded, text, len);
	return add_quoted(out, padded, TIME_CHARS);
}

/* A value outside BigQuery's range is infinite, ends in BC, or has a year of more than four digits. It is clamped. */
static EncodeResult
add_date_or_timestamp(Buffer *out, Codec codec, const char *text, size_t len)
{
	bool below_range = text[0] == '-' || text[len - 1] == 'C';
	bool above_range = !below_range && (len < DATE_CHARS || text[4] != '-');
	char *end = buffer_reserve(out, DATE_CHARS + TIME_CHARS + 4);

	if (below_range || above_range)
	{
		text = below_range ? "0001-01-01 00:00:00.000000" : "9999-12-31 23:59:59.999999";
		len = strlen(text);
	}
	else if (codec == CODEC_TIMESTAMPTZ)
		len -= strlen("+00");

	*end++ = '"';
	if (codec == CODEC_DATE)
		end = put_bytes(end, text, DATE_CHARS);
	else if (len < DATE_CHARS + 1 + SECONDS_CHARS || len > DATE_CHARS + 1 + TIME_CHARS)
		return ENCODE_UNREPRESENTABLE;
	else
		end = put_padded_time(put_bytes(end, text, DATE_CHARS + 1), text + DATE_CHARS + 1, len - DATE_CHARS - 1);
	if (codec == CODEC_TIMESTAMPTZ)
		*end++ = 'Z';
	*end++ = '"';
	buffer_commit(out, end);
	return below_range || above_range ? ENCODE_APPROXIMATE : ENCODE_EXACT;
}

/* Parses [1,2.5]. */
static EncodeResult
add_vector(Buffer *out, const char *text, size_t len)
{
	size_t start = 1;
	EncodeResult result = ENCODE_EXACT;

	buffer_add_char(out, '[');
	for (size_t i = start; i < len; i++)
	{
		if (text[i] != ',' && text[i] != ']')
			continue;
		if (start > 1)
			buffer_add_char(out, ',');
		if (i > start && add_float(out, text + start, i - start) != ENCODE_EXACT)
			result = ENCODE_APPROXIMATE;
		start = i + 1;
	}
	buffer_add_char(out, ']');
	return result;
}

static inline EncodeResult
add_scalar(Buffer *out, const ColumnType *type, const char *text, size_t len)
{
	if (len == 0 && type->codec != CODEC_TEXT && type->codec != CODEC_HSTORE)
		return ENCODE_UNREPRESENTABLE;

	switch (type->codec)
	{
		case CODEC_TEXT:
			json_add_string(out, text, len);
			return ENCODE_EXACT;
		case CODEC_BOOL:
			return text[0] == 't' ? add_unquoted(out, "true", 4) : add_unquoted(out, "false", 5);
		case CODEC_INTEGER:
			return add_unquoted(out, text, len);
		case CODEC_BIGINT:
			return add_quoted(out, text, len);
		case CODEC_FLOAT:
			return add_float(out, text, len);
		case CODEC_NUMERIC:
			return decimal_add(out, type->kind, text, len);
		case CODEC_MONEY:
			return add_money(out, text, len);
		case CODEC_BYTEA:
			return add_bytea(out, text, len);
		case CODEC_TIME:
			return add_time(out, text, len);
		case CODEC_DATE:
		case CODEC_TIMESTAMP:
		case CODEC_TIMESTAMPTZ:
			return add_date_or_timestamp(out, type->codec, text, len);
		case CODEC_JSON:
		case CODEC_JSONB:
			return document_add_json(out, text, len, type->codec == CODEC_JSON);
		case CODEC_HSTORE:
			return document_add_hstore(out, text, len);
		case CODEC_VECTOR:
			return add_vector(out, text, len);
	}
	return ENCODE_UNREPRESENTABLE;
}

/*
 * Parses {a,"b c",NULL}, possibly nested or preceded by bounds such as [0:2]=. The approximation of such an array is
 * flattened and omits NULL elements.
 */
[[gnu::always_inline]] static inline EncodeResult
add_elements(Buffer *out, char delimiter, const char *text, size_t len, ElementEncoder *encode, const void *context)
{
	const char *end = text + len;
	const char *cursor = memchr(text, '{', len);
	bool is_exact = cursor == text;
	Buffer scratch = {};

	if (cursor == nullptr)
		return ENCODE_UNREPRESENTABLE;
	buffer_add_char(out, '[');
	for (cursor++; cursor < end;)
	{
		Span element;
		EncodeResult result;

		if (*cursor == '{' || *cursor == '}' || *cursor == delimiter)
		{
			is_exact &= *cursor++ != '{';
			continue;
		}
		element = parse_array_element(&cursor, end, delimiter, &scratch);
		result = element.text ? encode(out, context, element.text, element.len) : ENCODE_UNREPRESENTABLE;
		is_exact &= result == ENCODE_EXACT;
		if (result != ENCODE_UNREPRESENTABLE)
			buffer_add_char(out, ',');
	}
	out->len -= out->data[out->len - 1] == ',';
	buffer_add_char(out, ']');
	if (scratch.data)
		buffer_free(&scratch);
	return is_exact ? ENCODE_EXACT : ENCODE_APPROXIMATE;
}

EncodeResult
value_add_array(Buffer *out, char delimiter, const char *text, size_t len, ElementEncoder *encode, const void *context)
{
	return add_elements(out, delimiter, text, len, encode, context);
}

static inline EncodeResult
add_typed_element(Buffer *out, const void *type, const char *text, size_t len)
{
	return add_scalar(out, type, text, len);
}

/* add_elements is inlined, so that this calls no function pointer. */
static EncodeResult
add_array(Buffer *out, const ColumnType *type, const char *text, size_t len)
{
	return add_elements(out, type->delimiter, text, len, add_typed_element, type);
}

static inline EncodeResult
add_valid_utf8(Buffer *out, const ColumnType *type, const char *text, size_t len)
{
	return type->delimiter ? add_array(out, type, text, len) : add_scalar(out, type, text, len);
}

/* The output functions of the other codecs' types write only ASCII. */
static inline bool
needs_validation(Codec codec)
{
	return codec == CODEC_TEXT || codec == CODEC_JSON || codec == CODEC_JSONB || codec == CODEC_HSTORE;
}

/* Only strings are approximated: in a JSON document, replacing bytes could make two keys equal. */
static EncodeResult
add_invalid_utf8(Buffer *out, const ColumnType *type, const char *text, size_t len)
{
	Buffer replaced = {};
	EncodeResult result;

	if (type->codec != CODEC_TEXT)
		return ENCODE_UNREPRESENTABLE;
	utf8_add_replaced(&replaced, text, len);
	result = add_valid_utf8(out, type, replaced.data, replaced.len);
	buffer_free(&replaced);
	return result == ENCODE_UNREPRESENTABLE ? ENCODE_UNREPRESENTABLE : ENCODE_APPROXIMATE;
}

EncodeResult
value_add(Buffer *out, const ColumnType *type, const char *text, size_t len)
{
	if (needs_validation(type->codec) && !utf8_is_valid(text, len))
		return add_invalid_utf8(out, type, text, len);
	return add_valid_utf8(out, type, text, len);
}

void
value_add_exact(Buffer *out, const char *text, size_t len)
{
	if (utf8_is_valid(text, len))
	{
		json_add_string(out, text, len);
		return;
	}
	buffer_add_text(out, "\"\\\\x");
	buffer_commit(out, put_hex(buffer_reserve(out, 2 * len), text, len));
	buffer_add_char(out, '"');
}
