/* _key, the string that identifies a row. */
#ifndef WAL2BQ_KEY_H
#define WAL2BQ_KEY_H

#include "relation_schema.h"

typedef enum CellState
{
	CELL_NULL,
	CELL_TEXT,
	CELL_UNCHANGED, /* an unchanged TOAST value, which the update did not log */
	CELL_DEFERRED   /* encoded on demand by Row.encode_deferred; never in a key column or a table without a key */
} CellState;

/* One column of one row. */
typedef struct Cell
{
	CellState state;
	const char *text; /* PostgreSQL's text representation, without COPY escapes; needs no terminator */
	size_t len;
} Cell;

/* The plugin and the shipper each supply this from their own cryptographic library. */
typedef void (*Sha256)(const void *bytes, size_t len, unsigned char digest[32]);

/*
 * Appends a row's _key as a JSON string. cells has schema->column_count elements.
 *
 * If the table has a key, _key is the text of the key columns in attnum order, joined by commas, with a backslash
 * before each comma and backslash. Otherwise it is 128 bits of a SHA-256 over the attnum and text of each column that
 * is not NULL. BigQuery stores these keys, so the encoding must never change.
 */
void key_add(struct Buffer *out, const RelationSchema *schema, const Cell *cells, Sha256 sha256,
             struct Buffer *scratch);

#endif
