/* The source's libpq parameters, as of one read of their secrets. Immutable and reference-counted. */
#pragma once

#include "config/config.h"

typedef struct SourceParameters
{
	char *connection;     /* libpq string, URI or database name; may be NULL */
	GPtrArray *fields;    /* of Label: libpq keywords that override the string */
	char *ca_certificate; /* PEM text; may be NULL */
	int ca_descriptor;    /* of the anonymous file that holds it, or -1 */
} SourceParameters;

/* Reads every secret of the source, and registers its passwords for masking in the log. */
[[nodiscard]] SourceParameters *source_parameters_read(const Config *config, Error *error);
SourceParameters *source_parameters_ref(SourceParameters *parameters);
void source_parameters_unref(SourceParameters *parameters); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SourceParameters, source_parameters_unref)

/* Both must have been read with the same Config. */
bool source_parameters_equal(const SourceParameters *a, const SourceParameters *b);

/* From fields, the connection string or the environment variable; empty if unset. The caller frees it. */
char *source_parameters_get_value(const SourceParameters *parameters, const char *keyword, const char *variable);
