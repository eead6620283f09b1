/* How one column with a type override gets from PostgreSQL's text to its value in a line. */
#pragma once

#include "conversion/source_types.h"
#include "format/value.h"

typedef struct Conversion
{
	ValueKind kind; /* of the element, for an array */
	bool is_array;  /* in BigQuery */
	char delimiter; /* 0 unless the text is a PostgreSQL array, which is converted element by element */

	ElementEncoder *encode; /* takes the Conversion as its context; NULL if the text is stored as it is */
	const SourceType *scalar_type;
	GPtrArray *source_types; /* owns scalar_type */
} Conversion;

/*
 * target is a type of "types" in a rule, or NULL. If it does not apply to the type with that OID, the kind is
 * KIND_STRING, and replica_check_settings reports the difference. Returns NULL if source_types is malformed.
 */
Conversion *conversion_new(const char *target, json_object *source_types, uint32_t oid);
void conversion_free(Conversion *conversion); /* takes NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Conversion, conversion_free)

/* As value_add. encode must be set, and text must be valid UTF-8. */
EncodeResult conversion_add_value(const Conversion *conversion, Buffer *out, const char *text, size_t len);

/* For Column.conversion. The caller frees it. */
char *conversion_get_digest(const Conversion *conversion);
