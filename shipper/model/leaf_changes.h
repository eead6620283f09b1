/* What happened to a table's partitions or inheritance children between two catalog versions, with pgoutput. */
#pragma once

#include "model/table_schema.h"

/* A leaf that the new schema lacks is in neither set. */
typedef struct LeafChanges
{
	OidSet *attached;   /* new leaves with rows that the stream may not have sent */
	OidSet *stale;      /* leaves of both schemas whose stored rows may be wrong */
	const char *reason; /* for one of stale */
} LeafChanges;

/* Both schemas are commit-time schemas of one table. One with no version gives no stale leaves. */
LeafChanges leaf_changes_find(const TableSchema *old, const TableSchema *new);
void leaf_changes_clear(LeafChanges *changes);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(LeafChanges, leaf_changes_clear)

/* Whether a leaf has joined, left, or may be stale. Takes any two schemas. */
bool leaf_changes_may_invalidate_rows(const TableSchema *old, const TableSchema *new);

/* Whether rows of a partitioned table may have been stored with no _leaf between the two schemas. */
bool leaf_changes_may_have_unlabeled_rows(const TableSchema *old, const TableSchema *new);

/*
 * Adds the leaves under a DEFAULT bound, if rows are routed by their bounds. That uses the present bounds, so the rows
 * of a partition that has left go to these, and the changes of these can go to a partition that has joined.
 */
void leaf_changes_add_default_leaves(OidSet *leaves, const CatalogVersion *version);
