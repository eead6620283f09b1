/* The schema, encoders and publication settings of a selected table. */
#ifndef WAL2BQ_TABLE_H
#define WAL2BQ_TABLE_H

#include "format/relation_schema.h"
#include "tables/ancestry.h"
#include "values/encoder.h"

typedef struct SelectedTable
{
	RelationSchema schema;
	Encoder *encoders;         /* one per column of schema */
	char **attribute_names;    /* one per column of schema, in the database's encoding */
	Oid *attribute_types;      /* one per column of schema */
	char *column_selections;   /* a string of the ColumnSelection that the options give each attribute number */
	const char *skip_reason;   /* why it cannot be replicated, or nullptr */
	bool is_skipped_for_leaf;  /* skip_reason concerns a partition or an inheritance child */
	List *leaves;              /* its leaf partitions or inheritance children; NIL if they were not read */
	List *composite_relations; /* those of the composite types that the source_types of its columns describe */
	bool has_children;
	bool can_have_leaf_keys;        /* it is partitioned, has no key of its own, and include-children is set */
	const Publication *publication; /* as in PartitionAncestry */
	char *filter;                   /* see PublicationRule */
	TableCondition condition;       /* rows must pass both */
	PublicationActions actions;
	uint64 schema_hash; /* of the "shape" object without its commit-time members */
} SelectedTable;

/*
 * Builds the table for ancestry->table, which must be the first of ancestry->oids, in CurrentMemoryContext.
 *
 * A table can be invalidated once per partition or child that a transaction alters, so reading every leaf each time
 * would be quadratic. If its columns equal those of previous, the properties derived from the leaves are copied from
 * there. Pass nullptr to read all leaves.
 */
SelectedTable *table_build(const Options *options, const PartitionAncestry *ancestry, const SelectedTable *previous);

/* Why the publication does not let the table send the rows of this inheritance child; nullptr if it does. */
const char *table_check_child_publication(const SelectedTable *table, Oid child);

uint64 table_hash_schema(const SelectedTable *table, CommitTimeSchema *commit_schema);

#endif
