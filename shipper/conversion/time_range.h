/* daterange, tsrange and tstzrange as BigQuery's RANGE, which includes its start, excludes its end, and is never empty.
 */
#pragma once

#include "common/memory.h"
#include "format/encode_result.h"
#include "format/kind.h"

/* As value_add. kind is one of the range kinds, and text is the output of range_out. */
EncodeResult time_range_add(Buffer *out, ValueKind kind, const char *text, size_t len);
