/* Gives the column policy the names in a catalog, and those in pgoutput's Relation messages. */
#pragma once

#include "postgres/catalog.h"

/* Whether a rule for columns applies to the relation or to an ancestor. */
bool relation_is_covered_by_policy(ColumnPolicy *policy, const Relation *relation);

/*
 * pgoutput cannot show that a table joined and left a parent between two reads, so each of the catalog's relations
 * acquires the names of the parents that it may have had. Call it before catalog_observe_names.
 */
[[nodiscard]] bool catalog_observe_former_parents(const Catalog *catalog, Connection *connection, Lsn lsn,
                                                  Error *error);

/* Observes every relation whose attributes were read, and sets catalog->names and policy_revision. */
void catalog_observe_names(Catalog *catalog, Lsn lsn);

typedef struct PublishedRelation
{
	Oid oid;
	const Buffer *names;     /* as in PgoutputMessage */
	const Relation *current; /* NULL if it has been dropped */
	const int *attnums;      /* as in MessageLayout; NULL if they are not certain */
} PublishedRelation;

bool published_relation_is_covered_by_policy(ColumnPolicy *policy, const PublishedRelation *relation);

/*
 * Observes the messages for a table and, unless leaf is NULL, for its partition. Where their numbers are not certain, a
 * column's name is given to every attribute that it may be.
 */
void published_relation_observe_names(ColumnPolicy *policy, const PublishedRelation *table,
                                      const PublishedRelation *leaf, Lsn lsn);
