/* A user's SQL condition on the rows of one table. The server parses and evaluates it, in read-only transactions. */
#pragma once

#include "common/json.h"
#include "config/config.h"
#include "model/table_schema.h"

typedef struct RowCondition RowCondition;

/*
 * Fails with ERROR_USAGE unless sql is one boolean expression over the table's unqualified columns. On success it is
 * safe between "(" and "\n)" in any statement.
 */
[[nodiscard]] RowCondition *row_condition_open(const Config *config, const TableSchema *schema, const char *sql,
                                               Error *error);
void row_condition_close(RowCondition *condition); /* takes NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RowCondition, row_condition_close)

/* Whether row_condition_select_rows needs this column's values. */
bool row_condition_needs_column(const RowCondition *condition, int attnum);

/*
 * rows is an array of objects, in which "a" and an attribute number names a column's text. Returns a new array of those
 * that meet the condition, and those for which it cannot be evaluated.
 */
[[nodiscard]] json_object *row_condition_select_rows(RowCondition *condition, json_object *rows, Error *error);
