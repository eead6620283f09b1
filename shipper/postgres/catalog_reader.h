/* Reads the catalog with a fixed number of queries, and decides which tables are selected. */
#pragma once

#include "model/oid_set.h"
#include "postgres/catalog.h"

#define CURRENT_LSN_SQL                                                                                                \
	"SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END AS lsn"

/* The connection must be in a REPEATABLE READ transaction. If oids is NULL, reads every selected table. */
[[nodiscard]] Catalog *catalog_read(Source *source, Connection *connection, const OidSet *oids, Error *error);

/* Reads one table, or all if oid is 0, under a new snapshot on the shared connection. */
[[nodiscard]] Catalog *catalog_read_current(Source *source, Oid oid, Error *error);

/*
 * The same for *oids, which lists entire partition and inheritance trees and is not empty, or is NULL for all. If a
 * tree has gained a member since, it reads all, and releases and clears *oids.
 */
[[nodiscard]] Catalog *catalog_read_trees(Source *source, OidSet **oids, Error *error);

/* An oid[] literal. The caller frees it. */
char *catalog_format_oid_array(const OidSet *oids);

/* The rows of Catalog.types for these types, or for those that still exist. */
[[nodiscard]] PGresult *catalog_read_types(Source *source, const OidSet *oids, Error *error);
