#include "destination/canonical.h"

#include <math.h>

#include "format/digits.h"

constexpr int DIGIT_COUNT = 17;
constexpr uint64_t DIGITS_LIMIT = 100000000000000000;
constexpr int MANTISSA_BITS = 53;
constexpr int MAX_LENGTH = 32;

/* In this range the scaled mantissa fits 128 bits, and scaling ends in a shift to the right. */
constexpr double FAST_PATH_MIN = 1e-10;
constexpr double FAST_PATH_LIMIT = 1e15;

__extension__ typedef unsigned __int128 Uint128;

/* mantissa * 2^exponent * 10^decimal_exponent, rounded to the nearest integer, with ties to even. */
static uint64_t
scale_and_round(uint64_t mantissa, int exponent, int decimal_exponent)
{
	int shift = -(exponent + decimal_exponent);
	Uint128 scaled = mantissa;
	Uint128 half = (Uint128) 1 << (shift - 1);

	for (uint64_t square = 5; decimal_exponent > 0; decimal_exponent /= 2, square *= square)
		if (decimal_exponent % 2)
			scaled *= square;
	return (uint64_t) ((scaled + half - 1 + (scaled >> shift & 1)) >> shift);
}

/* Over ten times as fast as glibc's snprintf, which would dominate the cost of hashing a row. */
static char *
put_magnitude(char *end, double magnitude)
{
	int exponent;
	uint64_t mantissa = (uint64_t) (frexp(magnitude, &exponent) * 0x1p53);
	int power = (int) floor((exponent - 1) * (M_LN2 / M_LN10)); /* of ten; exact, or one too low */
	uint64_t digits = scale_and_round(mantissa, exponent - MANTISSA_BITS, DIGIT_COUNT - 1 - power);

	if (digits >= DIGITS_LIMIT)
		digits = scale_and_round(mantissa, exponent - MANTISSA_BITS, DIGIT_COUNT - 1 - ++power);
	put_integer(end + 1, (int64_t) digits);
	end[0] = end[1];
	end[1] = '.';
	end = put_bytes(end + 1 + DIGIT_COUNT, power < 0 ? "e-" : "e+", 2);
	return put_two_digits(end, abs(power));
}

void
canonical_float_add(Buffer *out, double value)
{
	if (value == 0 || isnan(value))
		buffer_add_text(out, value == 0 ? "0" : "nan");
	else if (fabs(value) < FAST_PATH_MIN || fabs(value) >= FAST_PATH_LIMIT)
		buffer_printf(out, "%.16e", value);
	else
	{
		if (value < 0)
			buffer_add_char(out, '-');
		buffer_commit(out, put_magnitude(buffer_reserve(out, MAX_LENGTH), fabs(value)));
	}
}
