#include "decimal.h"

#include <float.h>
#include <stdio.h>
#include <stdlib.h>

#include "digits.h"

static constexpr int DOUBLE_MAX_DIGITS = 17;
static constexpr int DOUBLE_MAX_CHARS = 32;

/* The largest magnitudes, at full scale. */
static const char numeric_limit[] = "99999999999999999999999999999.999999999";
static const char bignumeric_limit[] = "578960446186580977117854925043439539266.34992332820282019728792003956564819967";
static const char bignumeric_negative_limit[] =
    "578960446186580977117854925043439539266.34992332820282019728792003956564819968";

/* The value 0.digits * 10^exponent. Digits that do not fit in the array are counted but not stored. */
typedef struct Significand
{
	char digits[40];
	size_t count; /* without trailing zeroes */
	long exponent;
} Significand;

static size_t
count_integer_digits(const char *text, size_t len)
{
	size_t integer_digits = 0;

	while (integer_digits < len && text[integer_digits] != '.')
		integer_digits++;
	return integer_digits;
}

static void
add_quoted(Buffer *out, bool negative, const char *digits, size_t len)
{
	char *end = buffer_reserve(out, len + 3);

	*end++ = '"';
	if (negative)
		*end++ = '-';
	end = put_bytes(end, digits, len);
	*end++ = '"';
	buffer_commit(out, end);
}

static bool
is_all_zeroes(const char *digits, size_t len)
{
	while (len > 0 && (digits[len - 1] == '0' || digits[len - 1] == '.'))
		len--;
	return len == 0;
}

/* Adds one to the last digit. digits[0] must be below 9, to absorb a carry. */
static void
increment_digits(char *digits, size_t len)
{
	while (digits[--len] == '9' || digits[len] == '.')
		if (digits[len] == '9')
			digits[len] = '0';
	digits[len]++;
}

/* Rounds half away from zero, as both databases do. */
static EncodeResult
add_rounded(Buffer *out, bool negative, const char *text, size_t len, const char *limit)
{
	size_t limit_len = strlen(limit);
	size_t limit_integer_digits = count_integer_digits(limit, limit_len);
	size_t integer_digits = count_integer_digits(text, len);
	size_t kept_len = integer_digits + limit_len - limit_integer_digits;
	char carry_buffer[sizeof(bignumeric_limit) + 1] = "0";
	char *digits = carry_buffer + 1;

	if (integer_digits <= limit_integer_digits)
	{
		kept_len = kept_len < len ? kept_len : len;
		memcpy(digits, text, kept_len);
		if (kept_len < len && text[kept_len] >= '5')
			increment_digits(carry_buffer, kept_len + 1);
		if (carry_buffer[0] == '1')
			digits = carry_buffer;
		integer_digits = count_integer_digits(digits, strlen(digits));
	}
	if (integer_digits > limit_integer_digits || (integer_digits == limit_integer_digits && strcmp(digits, limit) > 0))
	{
		add_quoted(out, negative, limit, limit_len);
		return ENCODE_APPROXIMATE;
	}
	add_quoted(out, negative && !is_all_zeroes(digits, strlen(digits)), digits, strlen(digits));
	return is_all_zeroes(text + kept_len, len - kept_len) ? ENCODE_EXACT : ENCODE_APPROXIMATE;
}

EncodeResult
decimal_add(Buffer *out, ValueKind kind, const char *text, size_t len)
{
	bool negative = len > 0 && text[0] == '-';
	bool is_numeric = kind == KIND_NUMERIC;
	const char *limit = is_numeric ? numeric_limit : negative ? bignumeric_negative_limit : bignumeric_limit;
	size_t integer_digits;

	text += negative;
	len -= negative;
	if (len > 0 && text[0] == 'I')
	{
		add_quoted(out, negative, limit, strlen(limit));
		return ENCODE_APPROXIMATE;
	}
	if (len == 0 || !is_digit(text[0]))
		return ENCODE_UNREPRESENTABLE;

	integer_digits = count_integer_digits(text, len);
	if (integer_digits > (is_numeric ? BQ_NUMERIC_INTEGER_DIGITS : BQ_BIGNUMERIC_INTEGER_DIGITS) ||
	    len - integer_digits > 1U + (is_numeric ? BQ_NUMERIC_SCALE : BQ_BIGNUMERIC_SCALE))
		return add_rounded(out, negative, text, len, limit);
	add_quoted(out, negative, text, len);
	return ENCODE_EXACT;
}

/* Saturates far outside the range of a double, so that it cannot overflow. */
static long
parse_exponent(const char *text, const char *end)
{
	bool negative = text < end && *text == '-';
	long exponent = 0;

	for (; text < end; text++)
		if (is_digit(*text) && exponent < 100000000)
			exponent = exponent * 10 + (*text - '0');
	return negative ? -exponent : exponent;
}

static void
parse_significand(Significand *number, const char *text, size_t len)
{
	const char *end = text + len;
	size_t digit_count = 0;
	bool in_fraction = false;

	number->count = 0;
	number->exponent = 0;
	for (; text < end && (*text | 0x20) != 'e'; text++)
	{
		if (!is_digit(*text))
			in_fraction |= *text == '.';
		else if (digit_count == 0 && *text == '0')
			number->exponent -= in_fraction;
		else
		{
			if (digit_count < sizeof(number->digits))
				number->digits[digit_count] = *text;
			digit_count++;
			number->count = *text == '0' ? number->count : digit_count;
			number->exponent += !in_fraction;
		}
	}
	if (text < end)
		number->exponent += parse_exponent(text + 1, end);
}

/* Writes the fewest digits that identify the nearest finite double. */
static size_t
print_nearest_double(char text[DOUBLE_MAX_CHARS], const Significand *number)
{
	int count = number->count < sizeof(number->digits) ? number->count : sizeof(number->digits);
	char source[sizeof(number->digits) + DOUBLE_MAX_CHARS];
	double value;
	int len;

	snprintf(source, sizeof(source), "0%.*se%ld", count, number->digits, number->exponent - count);
	value = strtod(source, nullptr);
	value = value > DBL_MAX ? DBL_MAX : value;
	for (int digits = value < DBL_MIN ? 1 : DBL_DIG;; digits++)
	{
		len = snprintf(text, DOUBLE_MAX_CHARS, "%.*g", digits, value);
		if (digits == DOUBLE_MAX_DIGITS || strtod(text, nullptr) == value)
			return len;
	}
}

/*
 * Fast path for the common number of 16 or 17 digits that a program printed from a double: it is the closest number of
 * its length to that double, and neither adjacent number with one digit fewer rounds to the same double. May return
 * false negatives, but never false positives.
 */
static bool
is_shortest_double(const Significand *number)
{
#ifdef __SIZEOF_INT128__
	long decimal_places = (long) number->count - number->exponent;
	uint64_t digits = 0;
	uint64_t divisor = 1;
	__int128 unit, mantissa, error;
	int shift;

	if (decimal_places < 2 || decimal_places > 27)
		return false;
	for (size_t i = 0; i < number->count; i++)
		digits = digits * 10 + (number->digits[i] - '0');
	while (decimal_places-- > 0)
		divisor *= 5; /* the factors of 2 affect only the binary exponent */

	/* Scale so that the quotient has 53 bits. One ULP is then divisor, and one step of the last digit is unit. */
	shift = DBL_MANT_DIG + __builtin_clzll(digits) - __builtin_clzll(divisor);
	shift -= digits << __builtin_clzll(digits) >= divisor << __builtin_clzll(divisor);
	if (shift < 0)
		return false;
	unit = (__int128) 1 << shift;
	mantissa = (digits * unit + divisor / 2) / divisor;
	error = digits * unit - mantissa * divisor;
	return 2 * error < unit && -2 * error < unit && 2 * (digits % 10 * unit - error) > divisor &&
	       2 * ((10 - digits % 10) * unit + error) > divisor && (mantissa & (mantissa - 1)) != 0;
#else
	return false;
#endif
}

static bool
is_64_bit_integer(const char *text, size_t len)
{
	const char *limit = text[0] == '-' ? "-9223372036854775808" : "18446744073709551615";

	for (size_t i = 1; i < len; i++)
		if (!is_digit(text[i]))
			return false;
	return len < 20 || (len == 20 && memcmp(text, limit, 20) <= 0);
}

bool
decimal_is_exact_in_json(const char *text, size_t len)
{
	return len == 0 || is_64_bit_integer(text, len) || decimal_is_exact_as_double(text, len);
}

bool
decimal_is_exact_as_double(const char *text, size_t len)
{
	Significand number, nearest;
	char printed[DOUBLE_MAX_CHARS];

	parse_significand(&number, text, len);
	if (number.count == 0 || (number.count <= DBL_DIG && labs(number.exponent) < -DBL_MIN_10_EXP))
		return true;
	if (number.count > DOUBLE_MAX_DIGITS)
		return false;
	if (is_shortest_double(&number))
		return true;
	parse_significand(&nearest, printed, print_nearest_double(printed, &number));
	return nearest.count == number.count && nearest.exponent == number.exponent &&
	       memcmp(nearest.digits, number.digits, number.count) == 0;
}

void
decimal_add_nearest_double(Buffer *out, const char *text, size_t len)
{
	Significand number;
	char printed[DOUBLE_MAX_CHARS];

	parse_significand(&number, text, len);
	if (text[0] == '-')
		buffer_add_char(out, '-');
	buffer_add(out, printed, print_nearest_double(printed, &number));
}
