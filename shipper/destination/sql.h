/* GoogleSQL text. Names and values enter a statement through these functions only. */
#pragma once

#include "common/memory.h"
#include "format/kind.h"

/*
 * Like printf, with %s for SQL text, %d for an int, %L for an int64_t, %N for an identifier, %Q for a string literal
 * and %W for a Watermark, as a string literal.
 */
void sql_add(Buffer *out, const char *format, ...);

/* The same, as a string that the caller frees. */
char *sql_format(const char *format, ...);

void sql_add_table(Buffer *out, const char *project, const char *dataset, const char *name);
void sql_add_type(Buffer *out, ValueKind kind, bool is_array);

/* A constant, from a value as it appears in a line. NULL gives a typed NULL. */
void sql_add_value(Buffer *out, ValueKind kind, bool is_array, const char *json);

/* Converts an expression to a type that holds it without loss, or back. */
void sql_add_cast(Buffer *out, const char *expression, ValueKind from, ValueKind to);

/*
 * Appends a template from sql/bigquery/ without its comment lines. The arguments are pairs of a placeholder's name and
 * the SQL text that replaces each {{name}}. That text is not scanned for placeholders.
 */
[[gnu::sentinel]] void sql_add_template(Buffer *out, const char *template, ...);
