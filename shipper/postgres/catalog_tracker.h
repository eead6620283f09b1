/*
 * Finds which relations have changed in the catalog, at a cost that follows the changes and not the catalog's size.
 * Each poll that finds any starts a new generation. The tracker is guarded by the lock of its Source.
 */
#pragma once

#include "model/oid_set.h"
#include "postgres/session.h"

typedef struct CatalogTracker CatalogTracker;

CatalogTracker *catalog_tracker_new();
void catalog_tracker_free(CatalogTracker *tracker);

/* Sets *generation, which is at least 1. */
[[nodiscard]] bool catalog_tracker_poll(Source *source, uint64_t *generation, Error *error);

/*
 * The relations that may be described otherwise than in *generation, with every other member of their partition or
 * inheritance trees; NULL for all, as for generation 0. Advances *generation. The caller releases the set.
 */
OidSet *catalog_tracker_list_changes(Source *source, uint64_t *generation);
