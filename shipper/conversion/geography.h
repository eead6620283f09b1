/* PostGIS's geometry and geography as BigQuery's GEOGRAPHY, in WKT. */
#pragma once

#include "common/memory.h"
#include "format/encode_result.h"

/*
 * As value_add, for EWKB in hex. The result is never ENCODE_EXACT, because BigQuery normalizes a shape's structure and
 * does not store its coordinates as given. A shape that BigQuery might reject is ENCODE_UNREPRESENTABLE.
 */
EncodeResult geography_add(Buffer *out, const char *text, size_t len);
