/* Decodes the values of a line. Each function takes the JSON text of a value that rows/token.h has validated. */
#pragma once

#include "rows/rows.h"

static inline Span
span_unquote(Span value)
{
	return value.at[0] == '"' ? (Span) {value.at + 1, value.len - 2} : value;
}

int64_t decode_integer(Span value);

/* The nearest double. The byte after the value must be readable. */
double decode_float(Span value);

constexpr int INT256_LIMBS = 4;

/* In two's complement, least significant limb first. */
typedef struct Int256
{
	uint64_t limbs[INT256_LIMBS];
} Int256;

/* The value times 10^scale. Returns false if that is not an integer of 256 bits. */
[[nodiscard]] bool decode_decimal(Span value, int scale, Int256 *number);

/* Microseconds since midnight. */
int64_t decode_time(Span value);

/* Days since 1970. */
int32_t decode_date(Span value);

/* Appends the decoded bytes of a base64 string. */
void decode_bytes(Buffer *out, Span value);
