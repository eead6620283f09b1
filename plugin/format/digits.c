#include "digits.h"

const char digit_pairs[] = "00010203040506070809101112131415161718192021222324252627282930313233343536373839"
                           "40414243444546474849505152535455565758596061626364656667686970717273747576777879"
                           "8081828384858687888990919293949596979899";
static_assert(sizeof(digit_pairs) == 2 * 100 + 1);

static inline char *
put_up_to_four_digits(char *end, unsigned value)
{
	if (value >= 1000)
		return put_four_digits(end, value);
	if (value >= 100)
	{
		*end++ = (char) ('0' + value / 100);
		return put_two_digits(end, value % 100);
	}
	if (value >= 10)
		return put_two_digits(end, value);
	*end++ = (char) ('0' + value);
	return end;
}

static char *
put_unsigned(char *end, uint64_t value)
{
	uint32_t low = value % 100000000;

	if (value < 10000)
		return put_up_to_four_digits(end, value);
	if (value < 100000000)
		end = put_up_to_four_digits(end, low / 10000);
	else
		end = put_four_digits(put_unsigned(end, value / 100000000), low / 10000);
	return put_four_digits(end, low % 10000);
}

char *
put_integer(char *end, int64_t value)
{
	if (value >= 0)
		return put_unsigned(end, value);
	*end++ = '-';
	return put_unsigned(end, -(uint64_t) value);
}

char *
put_hex(char *end, const void *bytes, size_t len)
{
	static const char digits[] = "0123456789abcdef";
	const unsigned char *byte = bytes;

	for (size_t i = 0; i < len; i++)
	{
		*end++ = digits[byte[i] >> 4];
		*end++ = digits[byte[i] & 0xf];
	}
	return end;
}

char *
put_hex32(char *end, uint32_t value)
{
	const uint64_t byte_ones = UINT64_C(0x0101010101010101);
	uint64_t digits = value;

	/* Spread the eight nibbles over eight bytes, then convert them to ASCII in parallel. */
	digits = (digits | digits << 16) & UINT64_C(0x0000ffff0000ffff);
	digits = (digits | digits << 8) & UINT64_C(0x00ff00ff00ff00ff);
	digits = (digits | digits << 4) & byte_ones * 0x0f;
	digits += byte_ones * '0' + ((digits + byte_ones * 6) >> 4 & byte_ones) * ('a' - '0' - 10);
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
	digits = __builtin_bswap64(digits);
#endif
	return put_bytes(end, &digits, sizeof(digits));
}

/* Counts days from 0000-03-01, so that each leap day is the last day of its year. */
char *
put_date(char *end, int day)
{
	unsigned quarter_days = 4 * (unsigned) (day + 730425) + 3;
	unsigned century = quarter_days / 146097;
	unsigned century_quarter_days = quarter_days % 146097 | 3;
	unsigned year = 100 * century + century_quarter_days / 1461;
	unsigned day_of_year = century_quarter_days % 1461 / 4;
	unsigned months_since_march = (5 * day_of_year + 2) / 153;

	end = put_four_digits(end, year + (months_since_march >= 10));
	*end++ = '-';
	end = put_two_digits(end, months_since_march >= 10 ? months_since_march - 9 : months_since_march + 3);
	*end++ = '-';
	return put_two_digits(end, day_of_year - (153 * months_since_march + 2) / 5 + 1);
}

char *
put_time(char *end, int64_t time)
{
	unsigned seconds = (uint64_t) time / 1000000;
	unsigned fraction = (uint64_t) time % 1000000;

	end = put_two_digits(end, seconds / 3600);
	*end++ = ':';
	end = put_two_digits(end, seconds / 60 % 60);
	*end++ = ':';
	end = put_two_digits(end, seconds % 60);
	*end++ = '.';
	return put_four_digits(put_two_digits(end, fraction / 10000), fraction % 10000);
}

char *
put_timestamp(char *end, int64_t timestamp)
{
	uint64_t since_min_day = timestamp - BQ_MIN_DAY * MICROSECONDS_PER_DAY;

	end = put_date(end, (int) (since_min_day / MICROSECONDS_PER_DAY) + BQ_MIN_DAY);
	*end++ = ' ';
	return put_time(end, since_min_day % MICROSECONDS_PER_DAY);
}
