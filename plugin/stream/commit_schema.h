/*
 * Commit-time schemas. DDL has no decoding callback, so at commit the plugin sends the final state of each table that
 * the transaction may have altered: a schema with "settled": true, a "stale" line or a "gone" line.
 */
#ifndef WAL2BQ_COMMIT_SCHEMA_H
#define WAL2BQ_COMMIT_SCHEMA_H

#include "stream/session.h"

/* Returns immediately for a transaction without invalidations. Allocates in CurrentMemoryContext. */
void send_commit_time_schemas(DecodingSession *session, ReorderBufferTXN *txn);

#endif
