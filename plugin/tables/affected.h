/*
 * Finds the relations that a committing transaction may have altered, from its cache invalidation messages. A
 * transaction without catalog changes has none.
 */
#ifndef WAL2BQ_AFFECTED_H
#define WAL2BQ_AFFECTED_H

#include "tables/oid_set.h"
#include "tables/options.h"

/* OID sets (oid_set.h) in CurrentMemoryContext. */
typedef struct AffectedRelations
{
	List *relations;          /* of any relkind, possibly dropped */
	List *moved_relations;    /* may have left the selection without a change to their own pg_class row */
	List *changed_type_users; /* use a type whose text output changed; computed only if has_rows */
} AffectedRelations;

/* If all_tables is set, every table counts as affected. */
AffectedRelations find_affected_relations(const Options *options, ReorderBufferTXN *txn, bool all_tables,
                                          bool has_rows);

#endif
