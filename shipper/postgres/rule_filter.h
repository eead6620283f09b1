/*
 * The row filter that "where" rules give a table. It is never put in a publication, where it would make the
 * application's UPDATE fail whenever the replica identity did not cover it.
 */
#pragma once

#include "postgres/catalog.h"

/* Sets the rule_filter of each table. connection must be in a transaction, and the column policy up to date. */
[[nodiscard]] bool rule_filter_read_all(Catalog *catalog, Connection *connection, Error *error);

/* Skips the table if its filter cannot be applied. Its published_attributes must be set. */
void rule_filter_check(const Catalog *catalog, SelectedTable *table);

/* Whether the last statement failed because of the condition or of a row's values, so that a retry would fail too. */
bool rule_filter_is_condition_error(const Connection *connection);
