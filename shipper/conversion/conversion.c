#include "conversion/conversion.h"

#include "conversion/composite.h"
#include "conversion/geography.h"
#include "conversion/time_range.h"
#include "format/decimal.h"
#include "rows/interval.h"

static EncodeResult
add_default(Buffer *out, const void *context, const char *text, size_t len)
{
	return value_add(out, &((const Conversion *) context)->scalar_type->default_mapping, text, len);
}

static EncodeResult
add_decimal(Buffer *out, const void *context, const char *text, size_t len)
{
	return decimal_add(out, ((const Conversion *) context)->kind, text, len);
}

/* numeric spells NaN and the infinities as a line does. */
static EncodeResult
add_decimal_as_float(Buffer *out, const void *, const char *text, size_t len)
{
	if (len == 0 || !g_ascii_isdigit(text[len - 1]))
		return value_add(out, &(ColumnType){.kind = KIND_FLOAT64, .codec = CODEC_FLOAT}, text, len);

	size_t start = out->len;

	decimal_add_nearest_double(out, text, len);

	/* A negative number may have underflowed, and BigQuery may lose the sign of a zero. */
	if (string_equal(buffer_text(out) + start, "-0"))
	{
		out->len = start;
		buffer_add_char(out, '0');
	}
	return decimal_is_exact_as_double(text, len) ? ENCODE_EXACT : ENCODE_APPROXIMATE;
}

/* Reads the value as UTC: the Z replaces the closing quote. */
static EncodeResult
add_datetime_as_timestamp(Buffer *out, const void *context, const char *text, size_t len)
{
	EncodeResult result = add_default(out, context, text, len);

	if (result != ENCODE_UNREPRESENTABLE)
	{
		out->len--;
		buffer_add_text(out, "Z\"");
	}
	return result;
}

static EncodeResult
add_interval(Buffer *out, const void *, const char *text, size_t len)
{
	Interval interval = interval_parse((Span){text, len});

	buffer_add_char(out, '"');
	interval_add_iso(out, interval);
	buffer_add_char(out, '"');
	return interval.is_clamped ? ENCODE_APPROXIMATE : ENCODE_EXACT;
}

static EncodeResult
add_range(Buffer *out, const void *context, const char *text, size_t len)
{
	return time_range_add(out, ((const Conversion *) context)->kind, text, len);
}

static EncodeResult
add_composite(Buffer *out, const void *context, const char *text, size_t len)
{
	return composite_add_json(out, ((const Conversion *) context)->scalar_type, text, len);
}

static EncodeResult
add_geography(Buffer *out, const void *, const char *text, size_t len)
{
	return geography_add(out, text, len);
}

typedef struct ConversionRule
{
	const char *target;
	const char *output; /* the type's output function */
	uint32_t oid;       /* 0 for every type with that function */
	ValueKind kind;
	ElementEncoder *encode;
} ConversionRule;

static const ConversionRule rules[] = {
    {"NUMERIC", "numeric_out", 0, KIND_NUMERIC, add_decimal},
    {"FLOAT64", "numeric_out", 0, KIND_FLOAT64, add_decimal_as_float},
    {"TIMESTAMP", "timestamp_out", 0, KIND_TIMESTAMP, add_datetime_as_timestamp},
    {"INTERVAL", "interval_out", 0, KIND_INTERVAL, add_interval},
    {"RANGE", "range_out", 3912, KIND_DATE_RANGE, add_range},
    {"RANGE", "range_out", 3908, KIND_DATETIME_RANGE, add_range},
    {"RANGE", "range_out", 3910, KIND_TIMESTAMP_RANGE, add_range},
    {"JSON", "record_out", 0, KIND_JSON, add_composite},
    {"GEOGRAPHY", "geometry_out", 0, KIND_GEOGRAPHY, add_geography},
    {"GEOGRAPHY", "geography_out", 0, KIND_GEOGRAPHY, add_geography},
};

/* An override may name the default type, so that one rule can cover timestamp and timestamptz columns alike. */
static ConversionRule
find_rule(const char *target, const SourceType *type)
{
	ValueKind default_kind = type->default_mapping.kind;

	for (int i = 0; i < COUNT_OF(rules); i++)
		if (string_equal(rules[i].target, target) && string_equal(rules[i].output, type->output) &&
		    (rules[i].oid == 0 || rules[i].oid == type->oid))
			return rules[i];
	if (string_equal(target, kind_get_name(default_kind)))
		return (ConversionRule){.kind = default_kind, .encode = add_default};
	return (ConversionRule){.kind = KIND_STRING};
}

Conversion *
conversion_new(const char *target, json_object *source_types, uint32_t oid)
{
	g_autoptr(GPtrArray) types = source_types_parse(source_types);
	const SourceType *type = source_types_find(types, oid);

	if (type == nullptr)
		return nullptr;

	const SourceType *scalar_type = type->element ?: type;
	ConversionRule rule = find_rule(target, scalar_type);
	bool is_vector = scalar_type->default_mapping.array;
	Conversion conversion = {KIND_STRING};

	/* BigQuery's arrays cannot nest, and erase cannot compare arrays of GEOGRAPHY. */
	if (rule.kind != KIND_STRING && (type->element == nullptr || (!is_vector && rule.kind != KIND_GEOGRAPHY)))
		conversion = (Conversion){rule.kind,       type->element != nullptr || is_vector,
		                          type->delimiter, rule.encode,
		                          scalar_type,     g_steal_pointer(&types)};
	return g_memdup2(&conversion, sizeof(conversion));
}

void
conversion_free(Conversion *conversion)
{
	if (conversion == nullptr)
		return;
	g_clear_pointer(&conversion->source_types, g_ptr_array_unref);
	g_free(conversion);
}

EncodeResult
conversion_add_value(const Conversion *conversion, Buffer *out, const char *text, size_t len)
{
	if (conversion->delimiter != '\0')
		return value_add_array(out, conversion->delimiter, text, len, conversion->encode, conversion);
	return conversion->encode(out, conversion, text, len);
}

/* ALTER TYPE ... RENAME ATTRIBUTE changes a composite's JSON, but not its text. */
char *
conversion_get_digest(const Conversion *conversion)
{
	return conversion->encode == add_composite ? source_types_digest_names(conversion->source_types) : g_strdup("");
}
