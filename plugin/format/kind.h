/* The BigQuery types that a column can have. */
#ifndef WAL2BQ_KIND_H
#define WAL2BQ_KIND_H

typedef enum ValueKind
{
	KIND_BOOL,
	KIND_INT64,
	KIND_FLOAT64,
	KIND_NUMERIC,
	KIND_BIGNUMERIC,
	KIND_STRING,
	KIND_BYTES,
	KIND_DATE,
	KIND_TIME,
	KIND_DATETIME,
	KIND_TIMESTAMP,
	KIND_JSON,

	/* Only the shipper's type overrides give these. */
	KIND_INTERVAL,
	KIND_GEOGRAPHY,
	KIND_DATE_RANGE,
	KIND_DATETIME_RANGE,
	KIND_TIMESTAMP_RANGE
} ValueKind;

/* The number of digits that always fit before and after the decimal point. */
constexpr int BQ_NUMERIC_INTEGER_DIGITS = 29;
constexpr int BQ_NUMERIC_SCALE = 9;
constexpr int BQ_BIGNUMERIC_INTEGER_DIGITS = 38;
constexpr int BQ_BIGNUMERIC_SCALE = 38;

static inline bool
kind_is_range(ValueKind kind)
{
	return kind >= KIND_DATE_RANGE;
}

/* The kind of a range's bounds. */
static inline ValueKind
kind_get_range_element(ValueKind range)
{
	return range == KIND_DATE_RANGE ? KIND_DATE : range == KIND_DATETIME_RANGE ? KIND_DATETIME : KIND_TIMESTAMP;
}

/* Returns the GoogleSQL name, such as "INT64". */
const char *kind_get_name(ValueKind kind);

/* Also accepts the REST API's legacy names: INTEGER, FLOAT, BOOLEAN. */
bool kind_from_name(const char *name, ValueKind *kind);

#endif
