/*
 * Applies "types" to lines. Every producer writes such a column as PostgreSQL's text, with "source_types" in its
 * schema, and its lines then pass through here. So both decoders and copies give the same bytes. Not thread-safe.
 */
#pragma once

#include "common/json.h"
#include "config/config.h"

typedef struct TypeConverter TypeConverter;

/* Borrows config. Returns NULL if no rule has "types"; every function here that takes a converter then does nothing. */
TypeConverter *type_converter_new(const Config *config);
void type_converter_free(TypeConverter *converter);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TypeConverter, type_converter_free)

/* Gives the columns of a schema object their kinds and missing values, and "conversion" in place of "source_types". */
void type_converter_convert_schema(const Config *config, json_object *schema);

/* For lines that are not preceded by their schema line. schema must not have been converted. */
void type_converter_register_schema(TypeConverter *converter, json_object *schema);

/* Replaces the lines with their converted form; on failure they must be discarded. */
[[nodiscard]] bool type_converter_convert_lines(TypeConverter *converter, Buffer *lines, Error *error);
