/* The plugin options (docs/format.md). */
#ifndef WAL2BQ_OPTIONS_H
#define WAL2BQ_OPTIONS_H

#include "nodes/pg_list.h"

#include "tables/conditions.h"
#include "tables/overrides.h"

typedef struct Options
{
	Selection selection;
	const char *publication; /* or nullptr */
	bool readable_only;
	bool include_children;
	bool report_names;
	HTAB *column_overrides; /* or nullptr */
	HTAB *row_filters;      /* or nullptr */
} Options;

/* Raises an error for an unknown, duplicate or malformed option. Reads no catalog. */
void options_parse(Options *options, List *option_list);

/* Converts the patterns to UTF-8, like the names that they are matched against. Requires a transaction. */
void options_convert_to_utf8(Options *options);

#endif
