/* The key of a partitioned table that has none of its own, for the include-children option. */
#ifndef WAL2BQ_PARTITION_KEY_H
#define WAL2BQ_PARTITION_KEY_H

#include "nodes/bitmapset.h"

/*
 * Returns the attnums in table of the key that its leaves share, allocated in CurrentMemoryContext. Returns nullptr if
 * no leaf has a key, if two have different ones, or if one with no key has REPLICA IDENTITY FULL: the updates of that
 * leaf can be replicated only in a multiset.
 */
Bitmapset *partition_key_read(Oid table, const List *leaves);

#endif
