#include "rows/decode.h"

#include <openssl/evp.h>
#include <time.h>

#include "rows/token.h"

constexpr int MAX_EXACT_DIGITS = 19; /* any number with this many digits fits in 64 bits */
constexpr int MAX_EXACT_SCALE = 27;  /* 5 to this power fits in 64 bits */

int64_t
decode_integer(Span value)
{
	Span text = span_unquote(value);
	bool is_negative = text.at[0] == '-';
	uint64_t magnitude = 0;

	for (size_t i = is_negative; i < text.len; i++)
		magnitude = magnitude * 10 + (text.at[i] - '0');
	return (int64_t) (is_negative ? -magnitude : magnitude);
}

/*
 * digits / 10^scale_digits, correctly rounded. The quotient by 5^scale_digits is taken in integers, to 62 bits or more;
 * a remainder sets the lowest bit, so that the conversion to 53 bits is the only rounding and never sees a false tie.
 * What is left is a power of two.
 */
static double
divide_exactly(uint64_t digits, int scale_digits)
{
	uint64_t divisor = 1;

	/* Exponentiation by squaring. */
	for (uint64_t square = 5, exponent = scale_digits; exponent > 0; exponent /= 2, square *= square)
		if (exponent % 2)
			divisor *= square;

	int shift = 62 + __builtin_clzll(digits) - __builtin_clzll(divisor);
	unsigned __int128 dividend = (unsigned __int128) digits << shift;
	uint64_t quotient = dividend / divisor;
	uint64_t scale_bits = (uint64_t) (1023 - shift - scale_digits) << 52;
	double scale;

	memcpy(&scale, &scale_bits, sizeof(scale));
	return (double) (int64_t) (quotient | (quotient * divisor != (uint64_t) dividend)) * scale;
}

/* About four times as fast as strtod on typical values. */
double
decode_float(Span value)
{
	const char *end = value.at + value.len;
	const char *at = value.at + (value.at[0] == '-');
	const char *point = nullptr;
	uint64_t digits = 0;
	int digit_count = 0;

	if (value.at[0] == '"')
		return strtod(value.at + 1, nullptr);
	for (; at < end && (*at == '0' || *at == '.'); at++)
		if (*at == '.')
			point = at + 1;
	for (; at < end && *at <= '9' && digit_count < MAX_EXACT_DIGITS; at++)
		if (*at == '.')
			point = at + 1;
		else
		{
			digits = digits * 10 + (*at - '0');
			digit_count++;
		}
	if (at < end || (point != nullptr && end - point > MAX_EXACT_SCALE))
		return strtod(value.at, nullptr);

	double magnitude = point != nullptr && digits != 0 ? divide_exactly(digits, end - point) : (double) digits;

	return value.at[0] == '-' ? -magnitude : magnitude;
}

/* Sets number to number * factor + addend, as unsigned. Returns false on overflow. */
static inline bool
multiply_and_add(Int256 *number, uint64_t factor, uint64_t addend)
{
	for (int i = 0; i < INT256_LIMBS; i++)
	{
		unsigned __int128 product = (unsigned __int128) number->limbs[i] * factor + addend;

		number->limbs[i] = (uint64_t) product;
		addend = (uint64_t) (product >> 64);
	}
	return addend == 0;
}

/* Negates a magnitude if is_negative. Returns false if the result does not fit. */
static inline bool
apply_sign(Int256 *number, bool is_negative)
{
	bool is_zero = true;

	for (int i = 0; is_negative && i < INT256_LIMBS; i++)
	{
		number->limbs[i] = ~number->limbs[i] + is_zero;
		is_zero = is_zero && number->limbs[i] == 0;
	}
	return ((int64_t) number->limbs[INT256_LIMBS - 1] < 0) == (is_negative && !is_zero);
}

/* Digits accumulate in 64 bits, so that the wide multiplication runs once for every MAX_EXACT_DIGITS of them. */
bool
decode_decimal(Span value, int scale, Int256 *number)
{
	constexpr uint64_t MAX_FACTOR = 10'000'000'000'000'000'000U;
	const char *end = value.at + value.len - 1;
	bool is_negative = value.at[1] == '-';
	uint64_t digits = 0;
	uint64_t factor = 1;
	ptrdiff_t zero_count = scale;

	*number = (Int256){};
	for (const char *at = value.at + 1 + is_negative; at < end || zero_count-- > 0; at += at < end)
	{
		if (*at == '.')
		{
			if ((zero_count -= end - at - 1) < 0)
				return false;
			continue;
		}
		digits = digits * 10 + (at < end ? *at - '0' : 0);
		if ((factor *= 10) < MAX_FACTOR)
			continue;
		if (!multiply_and_add(number, factor, digits))
			return false;
		digits = 0;
		factor = 1;
	}
	return multiply_and_add(number, factor, digits) && apply_sign(number, is_negative);
}

static inline int
parse_two_digits(const char *at)
{
	return (at[0] - '0') * 10 + (at[1] - '0');
}

/* Years are counted from March, which puts the leap day last, and from 400 BC, which keeps them positive. */
static int32_t
parse_days_since_epoch(const char *date)
{
	unsigned month = parse_two_digits(date + 5);
	unsigned year = parse_two_digits(date) * 100 + parse_two_digits(date + 2) + 400 - (month < 3);
	unsigned days_before_month = (153 * (month < 3 ? month + 9 : month - 3) + 2) / 5;

	return (int32_t) (year * 365 + year / 4 - year / 100 + year / 400 + days_before_month) +
	       parse_two_digits(date + 8) - 865566;
}

int32_t
decode_date(Span value)
{
	return parse_days_since_epoch(value.at + 1);
}

static inline int64_t
parse_time_of_day(const char *time)
{
	int64_t seconds = parse_two_digits(time) * 3600 + parse_two_digits(time + 3) * 60 + parse_two_digits(time + 6);

	return seconds * G_USEC_PER_SEC + parse_two_digits(time + 9) * 10000 + parse_two_digits(time + 11) * 100 +
	       parse_two_digits(time + 13);
}

int64_t
decode_time(Span value)
{
	return parse_time_of_day(value.at + 1);
}

int64_t
line_parse_time(Span text)
{
	if (text.len < DATETIME_LENGTH)
		return 0;
	return (int64_t) parse_days_since_epoch(text.at) * 86400 * G_USEC_PER_SEC +
	       parse_time_of_day(text.at + DATE_LENGTH + 1);
}

void
line_add_time(Buffer *out, int64_t time)
{
	int fraction = (time % G_USEC_PER_SEC + G_USEC_PER_SEC) % G_USEC_PER_SEC;
	time_t seconds = (time - fraction) / G_USEC_PER_SEC;
	struct tm parts;

	gmtime_r(&seconds, &parts);
	buffer_printf(out, "\"%04d-%02d-%02d %02d:%02d:%02d.%06dZ\"", parts.tm_year + 1900, parts.tm_mon + 1, parts.tm_mday,
	              parts.tm_hour, parts.tm_min, parts.tm_sec, fraction);
}

void
line_start_synthetic(Buffer *out, const char *op, const char *pos, int64_t time, Oid leaf)
{
	buffer_printf(out,
	              "{\"_rel\":0,\"_table\":\"\",\"_op\":\"%s\",\"_pos\":\"%.*s\",\"_lsn\":\"0/0\",\"_commit_time\":", op,
	              POS_DIGITS, pos);
	line_add_time(out, time);
	if (leaf != 0)
		buffer_printf(out, ",\"_leaf\":%u", leaf);
}

void
decode_bytes(Buffer *out, Span value)
{
	Span text = span_unquote(value);
	unsigned char *destination = (unsigned char *) buffer_reserve(out, text.len / 4 * 3);
	int len = EVP_DecodeBlock(destination, (const unsigned char *) text.at, text.len);

	/* OpenSSL decodes the padding too. */
	if (len > 0)
		out->len += len - (text.at[text.len - 1] == '=') - (text.at[text.len - 2] == '=');
}

static unsigned
parse_four_hex_digits(const char *at)
{
	unsigned code = 0;

	for (int i = 0; i < 4; i++)
		code = code * 16 + ((at[i] <= '9' ? at[i] : at[i] + 9) & 15);
	return code;
}

/* Reads one escape, or a surrogate pair. An unpaired surrogate gives U+FFFD. */
static unsigned
read_escape(const char **cursor, const char *end)
{
	static const char controls[256] = {['b'] = '\b', ['f'] = '\f', ['n'] = '\n', ['r'] = '\r', ['t'] = '\t'};
	const char *at = *cursor;
	unsigned char letter = at[1];

	if (letter != 'u' || end - at < 6)
	{
		*cursor += 2;
		return controls[letter] ? controls[letter] : letter;
	}

	unsigned code = parse_four_hex_digits(at + 2);

	*cursor += 6;
	if ((code & 0xF800) != 0xD800)
		return code;
	if (code >= 0xDC00 || end - at < 12 || at[6] != '\\' || at[7] != 'u' ||
	    (parse_four_hex_digits(at + 8) & 0xFC00) != 0xDC00)
		return 0xFFFD;
	*cursor += 6;
	return 0x10000 + ((code & 0x3FF) << 10) + (parse_four_hex_digits(at + 8) & 0x3FF);
}

void
line_unescape(Buffer *out, Span string)
{
	if (string.len < 2)
		return;

	const char *at = string.at + 1;
	const char *end = string.at + string.len - 1;
	char *to = buffer_reserve(out, string.len + CHUNK_SIZE);

	while (at < end)
	{
		Chunk chunk = chunk_load(at, end);
		MatchMask matches = chunk_get_matches(chunk == '\\');
		ptrdiff_t plain_length = matches != 0 ? matches_get_first_index(matches) : MIN(end - at, CHUNK_SIZE);

		memcpy(to, &chunk, CHUNK_SIZE);
		to += plain_length;
		at += plain_length;
		if (matches == 0)
			continue;

		unsigned code = read_escape(&at, end);

		if (code < 0x80)
			*to++ = (char) code;
		else
			to += g_unichar_to_utf8(code, to);
	}
	buffer_commit(out, to);
}
