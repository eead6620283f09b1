/*
 * What a poll of the catalog means for a table. The catalog is ahead of the stream, so it decides nothing by itself:
 * a table that it has gained or lost is given a copy, which establishes the facts at a known LSN. Only
 * block_reason follows the catalog directly, since it affects the table's status and never its rows.
 */
#pragma once

#include "state/transition.h"

void table_handle_catalog_listed(Transition *t, const TableSchema *schema, Lsn lsn, Lsn last_lsn);
void table_handle_catalog_blocked(Transition *t, const char *reason, Lsn lsn);
void table_handle_catalog_missing(Transition *t, Lsn lsn);
