#include "rows/token.h"

#include "rows/range.h"

constexpr int INT64_DIGITS = 19;

static inline const char *
skip_digits(const char *at, const char *end)
{
	const char *start = at;

	for (;; at += CHUNK_SIZE)
	{
		Chunk chunk = chunk_load(at, end);
		MatchMask matches = chunk_get_matches((chunk < '0') | (chunk > '9'));

		if (matches != 0)
		{
			at += matches_get_first_index(matches);
			return at > start ? at : nullptr;
		}
	}
}

static inline const char *
skip_optional_char(const char *at, const char *end, char c)
{
	return at + (at < end && *at == c);
}

static inline const char *
expect_char(const char *at, const char *end, char c)
{
	return at != nullptr && at < end && *at == c ? at + 1 : nullptr;
}

static inline const char *
skip_escape(const char *at, const char *end)
{
	static const bool is_short_escape[256] = {['"'] = 1, ['\\'] = 1, ['/'] = 1, ['b'] = 1,
	                                          ['f'] = 1, ['n'] = 1,  ['r'] = 1, ['t'] = 1};

	if (end - at < 2 || *at != '\\')
		return nullptr;
	if (is_short_escape[(unsigned char) at[1]])
		return at + 2;
	for (int i = 2; i < 6; i++)
		if (i == end - at || !g_ascii_isxdigit(at[i]))
			return nullptr;
	return at[1] == 'u' ? at + 6 : nullptr;
}

const char *
token_skip_escaped_suffix(const char *at, const char *end)
{
	while ((at = skip_escape(at, end)) != nullptr)
	{
		at = token_find_special_byte(at, end);
		if (at < end && *at == '"')
			return at + 1;
	}
	return nullptr;
}

static inline const char *
skip_integer(const char *at, const char *end)
{
	bool is_quoted = at < end && *at == '"';
	const char *digits = skip_optional_char(at + is_quoted, end, '-');
	const char *limit = digits > at + is_quoted ? "9223372036854775808" : "9223372036854775807";

	at = skip_digits(digits, end);
	if (at == nullptr || at - digits > INT64_DIGITS)
		return nullptr;
	if (at - digits == INT64_DIGITS && memcmp(digits, limit, INT64_DIGITS) > 0)
		return nullptr;
	return is_quoted ? expect_char(at, end, '"') : at;
}

static inline const char *
skip_decimal(const char *at, const char *end)
{
	at = skip_digits(skip_optional_char(at, end, '-'), end);
	return expect_char(at, end, '.') ? skip_digits(at + 1, end) : at;
}

static const char *
skip_float(const char *at, const char *end)
{
	static const char *const words[] = {"\"NaN\"", "\"Infinity\"", "\"-Infinity\"", "\"-0\""};

	if (expect_char(at, end, '"'))
	{
		for (int i = 0; i < COUNT_OF(words); i++)
			if (token_skip_bytes(at, end, words[i], strlen(words[i])))
				return at + strlen(words[i]);
		return nullptr;
	}
	at = skip_decimal(at, end);
	if (!expect_char(at, end, 'e') && !expect_char(at, end, 'E'))
		return at;
	at++;
	return skip_digits(at + (at < end && (*at == '+' || *at == '-')), end);
}

static const char *
skip_base64(const char *at, const char *end)
{
	const char *start = expect_char(at, end, '"');
	MatchMask matches;

	if (start == nullptr)
		return nullptr;
	for (at = start;; at += CHUNK_SIZE)
	{
		Chunk chunk = chunk_load(at, end);
		Chunk lower = chunk | 0x20;

		matches = chunk_get_matches(((lower < 'a') | (lower > 'z')) & ((chunk < '/') | (chunk > '9')) & (chunk != '+'));
		if (matches != 0)
			break;
	}
	at = skip_optional_char(skip_optional_char(at + matches_get_first_index(matches), end, '='), end, '=');
	return (at - start) % 4 == 0 ? expect_char(at, end, '"') : nullptr;
}

/* Whether each of eight bytes lies between those of low and high, which are ASCII. */
static inline bool
is_word_in_range(const char *at, const char *low, const char *high)
{
	uint64_t word, lowest, highest;

	memcpy(&word, at, sizeof(word));
	memcpy(&lowest, low, sizeof(lowest));
	memcpy(&highest, high, sizeof(highest));
	return (((word - lowest) | (highest - word) | word) & 0x8080808080808080) == 0;
}

/* A value of fixed width, at least eight bytes, given by the bounds of each byte. */
[[gnu::always_inline]] static inline const char *
skip_fixed_width(const char *at, const char *end, const char *low, const char *high)
{
	size_t len = strlen(low);
	size_t last = len - 8;

	if ((size_t) (end - at) < len)
		return nullptr;
#pragma GCC unroll 4
	for (size_t i = 0; i < last; i += 8)
		if (!is_word_in_range(at + i, low + i, high + i))
			return nullptr;
	return is_word_in_range(at + last, low + last, high + last) ? at + len : nullptr;
}

const char *
token_skip_timestamp(const char *at, const char *end)
{
	return skip_fixed_width(at, end, "\"0000-00-00 00:00:00.000000Z\"", "\"9999-19-39 29:59:59.999999Z\"");
}

/* An object or an array. Documents are mostly short strings, so one pass visits each chunk's delimiters in order. */
static const char *
skip_container(const char *at, const char *end)
{
	const char *escaped = nullptr;
	bool in_string = false;
	size_t depth = 0;

	for (;; at += CHUNK_SIZE)
	{
		Chunk chunk = chunk_load(at, end);
		Chunk folded = chunk | 0x20; /* square brackets become braces */
		MatchMask matches =
		    chunk_get_matches((chunk == '"') | (chunk == '\\') | (chunk == '\n') | (folded == '{') | (folded == '}'));

		for (; matches != 0; matches &= matches - 1)
		{
			const char *delimiter = at + matches_get_first_index(matches);

			if (delimiter >= end || *delimiter == '\n')
				return nullptr;
			if (delimiter == escaped)
				continue;
			if (*delimiter == '"')
				in_string = !in_string;
			else if (*delimiter == '\\')
				escaped = delimiter + 1;
			else if (in_string)
				continue;
			else if ((*delimiter | 0x20) == '{')
				depth++;
			else if (--depth == 0)
				return delimiter + 1;
		}
	}
}

static const char *
skip_spaces(const char *at, const char *end)
{
	while (at != nullptr && at < end && *at == ' ')
		at++;
	return at;
}

const char *
token_skip_json(const char *at, const char *end)
{
	bool has_escapes;

	at = skip_spaces(at, end);
	if (at == end)
		return nullptr;
	if (*at == '{' || *at == '[')
		at = skip_container(at, end);
	else if (*at == '"')
		at = token_skip_string(at, end, &has_escapes);
	else if (*at == '-' || g_ascii_isdigit(*at))
		at = skip_float(at, end);
	else
		at = token_skip_literal(at, end, "true") ?: token_skip_literal(at, end, "false") ?: token_skip_literal(at, end, "null");
	return skip_spaces(at, end);
}

static const char *
skip_range_bound(ValueKind kind, const char *at, const char *end)
{
	bool has_escapes;

	if (at == nullptr)
		return nullptr;
	return token_skip_literal(at, end, "null") ?: token_skip_value(kind_get_range_element(kind), at, end, &has_escapes);
}

static const char *
skip_range(ValueKind kind, const char *at, const char *end)
{
	at = skip_range_bound(kind, token_skip_literal(at, end, RANGE_START_PREFIX), end);
	at = skip_range_bound(kind, at != nullptr ? token_skip_literal(at, end, RANGE_END_PREFIX) : nullptr, end);
	return expect_char(at, end, '}');
}

const char *
token_skip_value(ValueKind kind, const char *at, const char *end, bool *has_escapes)
{
	switch (kind)
	{
		case KIND_BOOL:
			return expect_char(at, end, 't') ? token_skip_literal(at, end, "true")
			                                 : token_skip_literal(at, end, "false");
		case KIND_INT64:
			return skip_integer(at, end);
		case KIND_FLOAT64:
			return skip_float(at, end);
		case KIND_NUMERIC:
		case KIND_BIGNUMERIC:
			return expect_char(at, end, '"') ? expect_char(skip_decimal(at + 1, end), end, '"') : nullptr;
		case KIND_STRING:
		case KIND_INTERVAL:
		case KIND_GEOGRAPHY:
			return token_skip_string(at, end, has_escapes);
		case KIND_BYTES:
			return skip_base64(at, end);
		case KIND_DATE:
			return skip_fixed_width(at, end, "\"0000-00-00\"", "\"9999-19-39\"");
		case KIND_TIME:
			return skip_fixed_width(at, end, "\"00:00:00.000000\"", "\"29:59:59.999999\"");
		case KIND_DATETIME:
			return skip_fixed_width(at, end, "\"0000-00-00 00:00:00.000000\"", "\"9999-19-39 29:59:59.999999\"");
		case KIND_TIMESTAMP:
			return token_skip_timestamp(at, end);
		case KIND_JSON:
			return token_skip_json(at, end);
		case KIND_DATE_RANGE:
		case KIND_DATETIME_RANGE:
		case KIND_TIMESTAMP_RANGE:
			return skip_range(kind, at, end);
	}
	return nullptr;
}

const char *
token_skip_array(ValueKind kind, const char *at, const char *end, bool *has_escapes)
{
	if (!expect_char(at, end, '['))
		return nullptr;
	if (expect_char(at + 1, end, ']'))
		return at + 2;
	do
		at = token_skip_value(kind, at + 1, end, has_escapes);
	while (expect_char(at, end, ','));
	return expect_char(at, end, ']');
}

size_t
line_get_value_length(const char *at, const char *end)
{
	const char *after = token_skip_json(at, end);

	return after ? after - at : 0;
}
