/* Type mapping: the BigQuery type of a column, and the codec for its text representation. */
#ifndef WAL2BQ_TYPES_H
#define WAL2BQ_TYPES_H

#include <stdint.h>

#include "kind.h"

typedef enum Codec
{
	CODEC_TEXT,
	CODEC_BOOL,
	CODEC_INTEGER,
	CODEC_BIGINT,
	CODEC_FLOAT,
	CODEC_NUMERIC,
	CODEC_MONEY,
	CODEC_BYTEA,
	CODEC_DATE,
	CODEC_TIME,
	CODEC_TIMESTAMP,
	CODEC_TIMESTAMPTZ,
	CODEC_JSON,
	CODEC_JSONB,
	CODEC_HSTORE,
	CODEC_VECTOR
} Codec;

/* The pg_type properties of a column's type. The caller must resolve domains to their base types. */
typedef struct CatalogType
{
	uint32_t oid;
	int32_t typmod;     /* the column's, else that of the nearest domain with one, the element's domains included */
	int length;         /* typlen */
	const char *output; /* unqualified name of typoutput, which identifies an extension's type */

	/* Read only if output is array_out. */
	uint32_t element_oid;
	const char *element_output;
	char delimiter; /* the element's typdelim */
} CatalogType;

/* Special values of ColumnType.max_bytes. */
constexpr int TYPE_FIXED = 0;
constexpr int TYPE_UNBOUNDED = -1;

typedef struct ColumnType
{
	uint32_t oid;
	ValueKind kind; /* of the element, for an array */
	bool array;     /* an ARRAY in BigQuery, which includes pgvector types */
	Codec codec;
	char delimiter; /* 0 unless the text is a PostgreSQL array */
	int max_bytes;  /* maximum size of a stored varlena, or TYPE_FIXED or TYPE_UNBOUNDED */
} ColumnType;

/* With as_text, the column is a STRING of PostgreSQL's text representation regardless of its type. */
ColumnType map_column_type(const CatalogType *type, bool as_text);

#endif
