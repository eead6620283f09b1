#include "types.h"

#include <string.h>

/* The OIDs of built-in types are the same in every PostgreSQL release. */
static constexpr uint32_t OID_BPCHAR = 1042;
static constexpr uint32_t OID_VARCHAR = 1043;
static constexpr uint32_t OID_NUMERIC = 1700;

/* VARHDRSZ: the size of a varlena header, and the offset that a typmod includes. */
static constexpr int HEADER_BYTES = 4;

typedef struct TypeRule
{
	uint32_t oid;
	const char *output; /* for an extension's type, which has no fixed OID */
	Codec codec;
	ValueKind kind;
} TypeRule;

static const TypeRule rules[] = {
    {16, nullptr, CODEC_BOOL, KIND_BOOL},
    {17, nullptr, CODEC_BYTEA, KIND_BYTES},
    {20, nullptr, CODEC_BIGINT, KIND_INT64},
    {21, nullptr, CODEC_INTEGER, KIND_INT64},
    {23, nullptr, CODEC_INTEGER, KIND_INT64},
    {26, nullptr, CODEC_INTEGER, KIND_INT64},
    {114, nullptr, CODEC_JSON, KIND_JSON},
    {700, nullptr, CODEC_FLOAT, KIND_FLOAT64},
    {701, nullptr, CODEC_FLOAT, KIND_FLOAT64},
    {790, nullptr, CODEC_MONEY, KIND_NUMERIC},
    {1082, nullptr, CODEC_DATE, KIND_DATE},
    {1083, nullptr, CODEC_TIME, KIND_TIME},
    {1114, nullptr, CODEC_TIMESTAMP, KIND_DATETIME},
    {1184, nullptr, CODEC_TIMESTAMPTZ, KIND_TIMESTAMP},
    {OID_NUMERIC, nullptr, CODEC_NUMERIC, KIND_BIGNUMERIC},
    {3802, nullptr, CODEC_JSONB, KIND_JSON},
    {0, "hstore_out", CODEC_HSTORE, KIND_JSON},
    {0, "vector_out", CODEC_VECTOR, KIND_FLOAT64},
    {0, "halfvec_out", CODEC_VECTOR, KIND_FLOAT64},
};

static const TypeRule text_rule = {0, nullptr, CODEC_TEXT, KIND_STRING};

static const TypeRule *
find_rule(uint32_t oid, const char *output)
{
	for (size_t i = 0; i < sizeof(rules) / sizeof(rules[0]); i++)
		if (rules[i].output ? output && strcmp(output, rules[i].output) == 0 : oid == rules[i].oid)
			return &rules[i];
	return &text_rule;
}

static int
get_numeric_precision(int32_t typmod)
{
	return (typmod - HEADER_BYTES) >> 16;
}

static bool
fits_numeric(int32_t typmod)
{
	int scale;

	if (typmod < HEADER_BYTES)
		return false;
	scale = (((typmod - HEADER_BYTES) & 0x7ff) ^ 1024) - 1024; /* an 11-bit signed integer */
	return scale <= BQ_NUMERIC_SCALE && get_numeric_precision(typmod) - scale <= BQ_NUMERIC_INTEGER_DIGITS;
}

static int
get_max_bytes(const CatalogType *type)
{
	if (type->length != -1)
		return TYPE_FIXED;
	if (type->typmod < HEADER_BYTES)
		return TYPE_UNBOUNDED;
	if (type->oid == OID_BPCHAR || type->oid == OID_VARCHAR)
		return HEADER_BYTES + 4 * (type->typmod - HEADER_BYTES);
	if (type->oid == OID_NUMERIC) /* 2 bytes per 4 digits, plus a partial group at each end */
		return 2 * HEADER_BYTES + 2 * (get_numeric_precision(type->typmod) / 4 + 2);
	return TYPE_UNBOUNDED;
}

ColumnType
map_column_type(const CatalogType *type, bool as_text)
{
	bool array = !as_text && type->output && strcmp(type->output, "array_out") == 0;
	const TypeRule *rule =
	    array ? find_rule(type->element_oid, type->element_output) : find_rule(type->oid, type->output);

	/* BigQuery's arrays cannot nest. */
	if (as_text || (array && rule->codec == CODEC_VECTOR))
		rule = &text_rule;

	return (ColumnType){
	    .oid = type->oid,
	    .kind = rule->codec == CODEC_NUMERIC && fits_numeric(type->typmod) ? KIND_NUMERIC : rule->kind,
	    .array = array || rule->codec == CODEC_VECTOR,
	    .codec = rule->codec,
	    .delimiter = array ? type->delimiter : '\0',
	    .max_bytes = get_max_bytes(type),
	};
}
