/*
 * The lexical rules for a user's SQL condition on one table's rows. They are PostgreSQL's with
 * standard_conforming_strings on, less every construct whose end a simpler lexer could misjudge.
 */
#ifndef WAL2BQ_CONDITION_H
#define WAL2BQ_CONDITION_H

#include <stdint.h>

#include "buffer.h"

/*
 * Returns nullptr, or why the condition is rejected. One that passes stays within the parentheses that enclose it, has
 * no subquery, and can name only the functions, operators and types of search_path.
 */
const char *condition_check(const char *condition);

/* The first semicolon outside quotes, or else the end of text. */
const char *condition_find_end(const char *text);

/* Whether a checked condition has an identifier that may refer to the column. Such keywords as YEAR count too. */
bool condition_uses_column(const char *condition, const char *column);

/* Whether a string literal of a checked condition has a word such as "today", which a date type reads as relative. */
bool condition_has_relative_time(const char *condition);

/* Appends one column to the "filter_columns" of docs/format.md. */
void condition_describe_column(struct Buffer *out, const char *name, int attnum, uint32_t type, uint32_t collation);

#endif
