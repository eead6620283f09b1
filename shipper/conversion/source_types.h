/* The "source_types" of docs/format.md: a column's type in PostgreSQL, and every type inside it. */
#pragma once

#include "common/json.h"
#include "format/types.h"

/* Never a domain: a reference to one leads to its base type. */
typedef struct SourceType
{
	uint32_t oid;
	char *output;                     /* the name of its output function */
	const struct SourceType *element; /* NULL unless it is an array */
	char delimiter;                   /* of an array */
	GPtrArray *attributes;            /* of SourceAttribute; NULL unless it is a composite */
	ColumnType default_mapping;       /* for a column with no type modifier */
} SourceType;

typedef struct SourceAttribute
{
	char *member_name; /* as a JSON string */
	const SourceType *type;
} SourceAttribute;

/* Returns an array of SourceType by ascending OID, or NULL if json is malformed or lacks a type that it refers to. */
GPtrArray *source_types_parse(json_object *json);

/* NULL if there is none. */
const SourceType *source_types_find(const GPtrArray *types, uint32_t oid);

/* A digest of the names of all the attributes. The caller frees it. */
char *source_types_digest_names(const GPtrArray *types);
