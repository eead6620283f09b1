/* The schemas of the selected tables, of which a catalog poll reads only those that may have changed. */
#pragma once

#include "postgres/column_hasher.h"
#include "postgres/session.h"

/* Used by one thread at a time. */
typedef struct TableCache TableCache;

TableCache *table_cache_new();
void table_cache_free(TableCache *cache);

/*
 * Returns an array that owns a reference to each schema, by ascending OID. A schema that was not read again is the same
 * pointer as in the previous array.
 */
[[nodiscard]] GPtrArray *table_cache_refresh(Source *source, ColumnHasher *hasher, bool reads_all, Error *error);
