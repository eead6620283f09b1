/* Compares tables, has the shipper replace the rows that differ, and compares those tables again. */
#pragma once

#include "verify/verify.h"

/*
 * Returns each table's last result, as verify_tables does. conditions is as in VerifyOptions. On failure it logs the
 * error and sets *exit_code.
 */
[[nodiscard]] GPtrArray *repair_tables(const Config *config, GHashTable *conditions, int *exit_code);
