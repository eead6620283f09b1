/* Sets of OIDs, represented as sorted Lists. */
#ifndef WAL2BQ_OID_SET_H
#define WAL2BQ_OID_SET_H

#include "nodes/pg_list.h"

/* Sorts in place and removes duplicates. Required before oid_set_contains. */
static inline void
oid_set_sort(List *oids)
{
	list_sort(oids, list_oid_cmp);
	list_deduplicate_oid(oids);
}

static inline bool
oid_set_contains(const List *sorted, Oid oid)
{
	ListCell key = {.oid_value = oid};

	return sorted && bsearch(&key, sorted->elements, sorted->length, sizeof(key),
	                         (int (*)(const void *, const void *)) list_oid_cmp);
}

#endif
