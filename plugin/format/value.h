/* The reference encoder: converts a value's text representation, under the GUCs of settings.h, to JSON for BigQuery. */
#ifndef WAL2BQ_VALUE_H
#define WAL2BQ_VALUE_H

#include "buffer.h"
#include "encode_result.h"
#include "types.h"

/* Accepts any bytes. Invalid UTF-8 in a string or a document never yields ENCODE_EXACT. */
EncodeResult value_add(struct Buffer *out, const ColumnType *type, const char *text, size_t len);

/* Appends one element of an array, as value_add does. */
typedef EncodeResult ElementEncoder(struct Buffer *out, const void *context, const char *text, size_t len);

/* As value_add for an array whose elements need another encoding than a Codec's. text must be valid UTF-8. */
EncodeResult value_add_array(struct Buffer *out, char delimiter, const char *text, size_t len, ElementEncoder *encode,
                             const void *context);

/* Appends the JSON string that _exact holds for text: text itself, or \x and its bytes in hex if it is not UTF-8. */
void value_add_exact(struct Buffer *out, const char *text, size_t len);

/* BigQuery returns a NULL array as an empty one, so _exact holds this string for it. */
#define EXACT_NULL_ARRAY "NULL"

#endif
