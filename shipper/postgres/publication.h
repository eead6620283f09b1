/*
 * The publications that wal2bq manages when it uses pgoutput with table patterns. Publishing a table that has no
 * replica identity makes its UPDATEs and DELETEs fail, so such a table goes only into a second publication that
 * publishes neither, and only if the user declares it insert-only.
 */
#pragma once

#include "postgres/catalog.h"

[[nodiscard]] bool publication_set_names(Source *source, Error *error);

/* Fails, with the statement as the hint, if a required publication is missing and the role cannot create it. */
[[nodiscard]] bool publication_check(const Catalog *catalog, Error *error);

/* pgoutput cannot decode WAL from before its publication was created, so this must precede the slot's creation. */
[[nodiscard]] bool publication_sync(Source *source, Error *error);

/* The same for the tables in which the catalog tracker has found a change since either call. */
[[nodiscard]] bool publication_sync_changes(Source *source, Error *error);

/* As publication_check, but logs the problem and fails with ERROR_RETRY, since the user may be replacing it. */
[[nodiscard]] bool publication_await(Source *source, Error *error);

/* The same, and creates the managed ones. A transaction that commits from the LSN on made every change after that. */
[[nodiscard]] bool publication_restore(Source *source, Lsn *first_decodable_lsn, Error *error);

[[nodiscard]] bool publication_drop(Source *source, Error *error);
