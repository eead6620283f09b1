/* What the rules say of columns by name. A column that is hashed or excluded is called restricted. */
#pragma once

#include "config/config.h"
#include "format/selection.h"

/* The values are the letters of the plugin's column-overrides option. */
typedef enum Restriction : char
{
	RESTRICTION_NONE = COLUMN_SELECTION_TYPED,
	RESTRICTION_HASH = COLUMN_SELECTION_AS_TEXT,
	RESTRICTION_EXCLUDE = COLUMN_SELECTION_EXCLUDED
} Restriction;

/* The column names in the rules that match a table, borrowed from those rules. */
typedef struct ColumnLists
{
	GPtrArray *included; /* empty if no rule has include_columns */
	GPtrArray *excluded;
	GPtrArray *hashed;
} ColumnLists;

/* Combines every Rule that matches any of table_names, each a Label of a schema and a table. Either may be NULL. */
ColumnLists column_lists_new(const GPtrArray *rules, const GPtrArray *table_names);
void column_lists_clear(ColumnLists *lists);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ColumnLists, column_lists_clear)

/* Each takes all the names of one column. */
bool column_lists_include(const ColumnLists *lists, const GPtrArray *names);
Restriction column_lists_get_restriction(const ColumnLists *lists, const GPtrArray *names);

bool rule_restricts_columns(const Rule *rule);

/* Whether it restricts columns or filters rows, and so must follow its tables through renames. */
bool rule_withholds_data(const Rule *rule);
bool rule_matches_any_table(const Rule *rule, const GPtrArray *table_names);

/* Whether a rule that withholds data matches schema.table and none of table_names. */
bool rules_have_new_match(const GPtrArray *rules, const GPtrArray *table_names, const char *schema, const char *table);
