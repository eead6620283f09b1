/*
 * Finds the relations whose relcache entry the server has invalidated, without reading a block or taking a lock.
 *
 * A prepared statement depends on each relation that it names as a regclass constant, and is parsed again after DDL on
 * any of them. The literal 'now' is evaluated by the parser, so it equals now() only in the transaction that did so.
 */
#pragma once

#include "model/oid_set.h"
#include "postgres/connection.h"

typedef struct InvalidationProbe InvalidationProbe;

InvalidationProbe *invalidation_probe_new();
void invalidation_probe_free(InvalidationProbe *probe);

/* The relation need not exist. */
void invalidation_probe_add(InvalidationProbe *probe, Oid oid);

unsigned invalidation_probe_get_size(const InvalidationProbe *probe);

/*
 * Returns a superset of the relations that were invalidated or added since the previous call: all of them after a
 * failure, or on another connection. A snapshot that is taken afterwards sees the changes. The caller releases the set.
 */
[[nodiscard]] OidSet *invalidation_probe_collect(InvalidationProbe *probe, Connection *connection, Error *error);
