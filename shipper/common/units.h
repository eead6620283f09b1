/* Human-readable quantities. A result lives until the end of the full expression, so pass .text directly to printf. */
#pragma once

#include <stdint.h>

typedef struct Quantity
{
	char text[32];
} Quantity;

Quantity format_count(int64_t count);     /* 1,234,567 */
Quantity format_bytes(int64_t bytes);     /* 1.5 GiB */
Quantity format_duration(double seconds); /* 45s, 3m20s, 2h05m, 3d04h */
Quantity format_timestamp(int64_t time);  /* 2027-01-31T12:00:00Z, from microseconds since 1970 */
