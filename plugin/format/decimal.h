/* Range and precision checks of decimal numbers for NUMERIC, BIGNUMERIC and numbers inside JSON. */
#ifndef WAL2BQ_DECIMAL_H
#define WAL2BQ_DECIMAL_H

#include "buffer.h"
#include "encode_result.h"
#include "kind.h"

/* text is the output of numeric_out; kind is KIND_NUMERIC or KIND_BIGNUMERIC. */
EncodeResult decimal_add(struct Buffer *out, ValueKind kind, const char *text, size_t len);

/* Whether the number survives a round trip through BigQuery's JSON, which stores 64-bit integers and doubles. */
bool decimal_is_exact_in_json(const char *text, size_t len);

/* Whether the number equals the shortest decimal that identifies its nearest double. */
bool decimal_is_exact_as_double(const char *text, size_t len);

/* Appends the nearest finite double. */
void decimal_add_nearest_double(struct Buffer *out, const char *text, size_t len);

#endif
