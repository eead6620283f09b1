/*
 * Formatting of integers, dates and times. Each put_ function writes at end, where the caller has reserved capacity,
 * adds no terminator, and returns the new end.
 */
#ifndef WAL2BQ_DIGITS_H
#define WAL2BQ_DIGITS_H

#include <stdint.h>

#include "buffer.h"

constexpr size_t INTEGER_MAX_CHARS = 20;
constexpr int64_t MICROSECONDS_PER_DAY = 86'400'000'000;

/* BigQuery's date range, 0001-01-01 to 9999-12-31, in days since PostgreSQL's epoch of 2000-01-01. */
constexpr int BQ_MIN_DAY = -730119;
constexpr int BQ_MAX_DAY = 2921939;

/* "00" to "99", concatenated. */
extern const char digit_pairs[];

static inline bool
is_digit(char c)
{
	return c >= '0' && c <= '9';
}

/* The result is unspecified unless c is a hexadecimal digit. */
static inline unsigned
decode_hex_digit(char c)
{
	return (c & 0xf) + (c & 0x40 ? 9 : 0);
}

static inline char *
put_bytes(char *end, const void *bytes, size_t len)
{
	memcpy(end, bytes, len);
	return end + len;
}

/* value must be below 100. */
static inline char *
put_two_digits(char *end, unsigned value)
{
	return put_bytes(end, digit_pairs + 2 * value, 2);
}

/* value must be below 10000. */
static inline char *
put_four_digits(char *end, unsigned value)
{
	return put_two_digits(put_two_digits(end, value / 100), value % 100);
}

char *put_integer(char *end, int64_t value);

/* Lower case, two digits per byte. */
char *put_hex(char *end, const void *bytes, size_t len);
char *put_hex32(char *end, uint32_t value);

/* YYYY-MM-DD. day must be between BQ_MIN_DAY and BQ_MAX_DAY. */
char *put_date(char *end, int day);

/* HH:MM:SS.ffffff. time must be below MICROSECONDS_PER_DAY and not negative. */
char *put_time(char *end, int64_t time);

/* Date and time. timestamp is in microseconds since 2000-01-01 and must satisfy timestamp_is_in_range. */
char *put_timestamp(char *end, int64_t timestamp);

static inline bool
timestamp_is_in_range(int64_t timestamp)
{
	return timestamp >= BQ_MIN_DAY * MICROSECONDS_PER_DAY && timestamp < (BQ_MAX_DAY + 1) * MICROSECONDS_PER_DAY;
}

static inline void
buffer_add_integer(struct Buffer *out, int64_t value)
{
	buffer_commit(out, put_integer(buffer_reserve(out, INTEGER_MAX_CHARS), value));
}

#endif
