#include "conversion/time_range.h"

#include "format/digits.h"
#include "format/value.h"
#include "rows/decode.h"
#include "rows/range.h"
#include "rows/token.h"

/* 2000-01-01, the epoch of format/digits.h, in microseconds since 1970. */
constexpr int64_t POSTGRES_EPOCH = 946'684'800'000'000;

/* A bound is in microseconds since POSTGRES_EPOCH, or one of these if it is absent or outside BigQuery's years. */
constexpr int64_t BELOW_ALL = INT64_MIN;
constexpr int64_t ABOVE_ALL = INT64_MAX;

/*
 * Converts a bound that is present. is_shifted takes the next microsecond, which turns an exclusive start or an
 * inclusive end into BigQuery's form with the same members. A daterange already has that form.
 */
static int64_t
parse_bound(Span text, ValueKind element, bool is_shifted, bool *is_exact)
{
	ColumnType type = {.kind = element,
	                   .codec = element == KIND_DATE       ? CODEC_DATE
	                            : element == KIND_DATETIME ? CODEC_TIMESTAMP
	                                                       : CODEC_TIMESTAMPTZ};
	g_auto(Buffer) json = {};
	bool has_escapes;

	if (text.len > 2)
		text = span_unquote(text);
	if (value_add(&json, &type, text.at, text.len) != ENCODE_EXACT ||
	    token_skip_value(element, json.data, json.data + json.len, &has_escapes) == nullptr)
	{
		*is_exact = false;
		return text.at[0] == '-' || text.at[text.len - 1] == 'C' ? BELOW_ALL : ABOVE_ALL;
	}

	Span value = {json.data, json.len};
	int64_t time =
	    element == KIND_DATE ? decode_date(value) * MICROSECONDS_PER_DAY : line_parse_time(span_unquote(value));

	time += is_shifted - POSTGRES_EPOCH;
	*is_exact &= !is_shifted;
	return timestamp_is_in_range(time) ? time : ABOVE_ALL;
}

static void
add_bound(Buffer *out, const char *prefix, ValueKind element, int64_t time)
{
	buffer_add_text(out, prefix);
	if (time == BELOW_ALL || time == ABOVE_ALL)
	{
		buffer_add_text(out, "null");
		return;
	}
	buffer_add_char(out, '"');

	char *end = buffer_reserve(out, DATETIME_LENGTH);

	buffer_commit(out,
	              element == KIND_DATE ? put_date(end, (int) (time / MICROSECONDS_PER_DAY)) : put_timestamp(end, time));
	buffer_add_text(out, element == KIND_TIMESTAMP ? "Z\"" : "\"");
}

EncodeResult
time_range_add(Buffer *out, ValueKind kind, const char *text, size_t len)
{
	ValueKind element = kind_get_range_element(kind);
	const char *comma = len > 2 ? memchr(text + 1, ',', len - 2) : nullptr;
	bool is_exact = true;

	/* The text "empty" has no comma. */
	if (comma == nullptr)
		return ENCODE_UNREPRESENTABLE;

	Span lower = {text + 1, comma - text - 1};
	Span upper = {comma + 1, text + len - comma - 2};
	int64_t start = lower.len > 0 ? parse_bound(lower, element, text[0] == '(', &is_exact) : BELOW_ALL;
	int64_t end = upper.len > 0 ? parse_bound(upper, element, text[len - 1] == ']', &is_exact) : ABOVE_ALL;

	if (start >= end)
		return ENCODE_UNREPRESENTABLE;
	add_bound(out, RANGE_START_PREFIX, element, start);
	add_bound(out, RANGE_END_PREFIX, element, end);
	buffer_add_char(out, '}');
	return is_exact ? ENCODE_EXACT : ENCODE_APPROXIMATE;
}
